"""Does a kernel grow? Quick diagnoses of a tiny model that fails at import, one after another in this process.

python benchmarks/memory.py [--count 200]
"""

import argparse
import threading

import onnx
import psutil

import tvm_triage as tt
from tvm_triage import scratch

MODEL = """<ir_version: 8, opset_import: ["": 17]>
tiny (float[2, 2] x) => (float y) { positive = Relu(x)  y = Det(positive) }"""
COLUMNS = ("diagnoses", "kernel MB", "workers MB", "processes", "threads", "open files", "temporary files")


def measured() -> tuple[float, ...]:
    kernel = psutil.Process()
    workers = kernel.children(recursive=True)
    megabytes = [round(process.memory_info().rss / 2**20, 1) for process in (kernel, *workers)]
    files = sum(1 for _ in scratch.root().rglob("*"))
    return megabytes[0], sum(megabytes[1:]), len(workers), threading.active_count(), kernel.num_fds(), files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    count = parser.parse_args().count
    print(*(f"{column:>16}" for column in COLUMNS))
    for number in range(1, count + 1):
        assert tt.diagnose(onnx.parser.parse_model(MODEL), quick=True, progress=False).finding.stage == "import"
        if number in (1, 10, count) or number % 50 == 0:
            print(*(f"{value:>16g}" for value in (number, *measured())), flush=True)


if __name__ == "__main__":
    main()
