"""Counts false alarms and misses on seeded random models.

A healthy model holds only operators that TVM gets right, in float32, float16 or integers. Its twin is the same model
with one node spliced in that TVM really miscompiles. A false alarm is a healthy model that is not called healthy. A
miss is a twin whose first finding does not name the spliced node. Each model gets a quick diagnosis. If that calls it
healthy, the diagnosis goes on to its end, which gives the second answer.

With --time, it times the full diagnosis of each healthy model instead, beside one build and run in the same workers.

    python benchmarks/honesty.py [--kind onnx|modules|kernels] [--time] [--count 200] [--first-seed 0] [--keep FOLDER]
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from random_kernels import quick_report, random_kernel
from random_models import SPLICED, dtype_of, random_model
from random_modules import random_module

import tvm_triage as tt
from tvm_triage.probe.prober import Prober
from tvm_triage.runtime.parallel import at_once, in_order

RIGHT_ANSWERS = ("healthy, compared", "healthy, ran", "found")
Maker = Callable[[int, bool], Any]
KINDS: dict[str, Maker] = {"onnx": random_model, "modules": random_module, "kernels": random_kernel}


def answers_for(make: Maker, seed: int, is_spliced: bool) -> tuple[str, str]:
    """Return the answers of the quick and of the full diagnosis. A full one keeps the first finding of a quick one."""
    at_once.set(1)
    report = quick_report(make(seed, is_spliced))
    quick = answer_of(report, is_spliced)
    return quick, answer_of(report.go_on(progress=False), is_spliced) if report.verdict == "healthy" else quick


def answer_of(report: tt.Report, is_spliced: bool) -> str:
    if report.verdict == "failed" and report.finding.needs_values:
        return f"FAILS on {report.finding.needs_values}"  # TVM may really be wrong there, so look at each one.
    if not is_spliced:
        return f"healthy, {report.diagnosis.checked}" if report.verdict == "healthy" else "FALSE ALARM"
    if report.verdict != "failed":
        return "MISS, with a warning" if report.warnings else "MISS"
    return "found" if SPLICED in report.finding.culprits else "MISS, another node is blamed"


def time_ratio(model: Any) -> float:
    """Divide a full diagnosis by reading, building and running the model once, with no reference."""
    started = time.monotonic()
    tt.diagnose(model, progress=False)
    diagnosis = time.monotonic() - started
    inputs = tt.Case(model)._case.model.inputs
    started = time.monotonic()
    Prober()(tt.Case(model, inputs)._case, until="run")
    return diagnosis / (time.monotonic() - started)


def keep(model: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(model, str):
        path.with_suffix(".py").write_text(model)
    else:
        onnx.save(model, path.with_suffix(".onnx"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kind", choices=KINDS, default="onnx")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--count", type=int, default=200, help="of the healthy models, and of their twins")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="save each model with a wrong answer in this folder")
    args = parser.parse_args()
    make, seeds = KINDS[args.kind], range(args.first_seed, args.first_seed + args.count)
    if args.time:
        _, *ratios = (time_ratio(make(seed, False)) for seed in (seeds[0], *seeds))  # The first starts the workers.
        print(
            f"A full diagnosis takes {statistics.median(ratios):.1f} times one build and run (most: {max(ratios):.1f})."
        )
        return
    jobs = [(seed, splice) for seed in seeds for splice in (False, True)]
    answers: Counter[tuple[str, str, str]] = Counter()
    started = time.monotonic()
    for (seed, splice), (quick, full) in in_order(lambda job: answers_for(make, *job), jobs):
        answers[quick, full, dtype_of(seed)] += 1
        if quick not in RIGHT_ANSWERS or full not in RIGHT_ANSWERS:
            print(f"seed {seed} ({dtype_of(seed)}): quick: {quick}; full: {full}", flush=True)
            if args.keep:
                keep(make(seed, splice), args.keep / f"{seed}-{'spliced' if splice else 'healthy'}")
    print(f"\n{len(jobs)} models in {time.monotonic() - started:.0f} s")
    for (quick, full, dtype), number in sorted(answers.items()):
        print(f"{number:5}  {dtype:8} quick: {quick:20} full: {full}")


if __name__ == "__main__":
    main()
