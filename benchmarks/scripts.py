"""Times `tvm-triage run --quick` beside the script on its own. Both are whole processes.

It also times the recording alone, from the start of the script's process to its end.

Usage: scripts.py [--repeats N] [SCRIPT...]    The default is every script in data/scripts.
"""

import argparse
import contextlib
import io
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tvm_triage.formats.script import read_script
from tvm_triage.probe.recording import recorded
from tvm_triage.runtime import toolchains

SCRIPTS = Path(__file__).parents[1] / "data" / "scripts"
COLUMNS = ("Script", "Verdict", "On its own", "Recorded", "Ratio", "`run --quick`", "Ratio")


def timed(command: list[str], folder: Path) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return time.perf_counter() - started, done.stdout


def timed_recording(path: Path, toolchain: str) -> tuple[float, str]:
    started = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()), recorded(read_script(path), toolchain, None):
        return time.perf_counter() - started, ""


def measure(path: Path, repeats: int) -> tuple[list[float], str]:
    """Return the median seconds of the script, of its recording and of the diagnosis, and the verdict."""
    toolchain = read_script(path).toolchain_for(None)
    alone = [toolchains.resolve(toolchain).python, path.name]
    triage = [str(Path(sys.executable).with_name("tvm-triage")), "run", "--quick", "--json", path.name]
    runs = [
        (timed(alone, path.parent), timed_recording(path, toolchain), timed(triage, path.parent))
        for _ in range(repeats)
    ]
    printed = runs[-1][-1][1]
    medians = [statistics.median(seconds for seconds, _ in side) for side in zip(*runs, strict=True)]
    return medians, json.loads(printed)["verdict"] if printed else "refused"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", type=Path, default=sorted(SCRIPTS.glob("*.py")))
    parser.add_argument("--repeats", type=int, default=3)
    args, ratios = parser.parse_args(), []
    print(f"| {' | '.join(COLUMNS)} |\n| --- | --- |{' ---: |' * 5}")
    for path in args.scripts:
        (own, recording, ours), verdict = measure(path.absolute(), args.repeats)
        ratios.append((recording / own, ours / own))
        name = path.parent.name if path.stem == "script" else path.stem
        figures = (own, recording, recording / own, ours, ours / own)
        print(f"| {name} | {verdict} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True)
    first, second = map(statistics.median, zip(*ratios, strict=True))
    print(f"| **Median** | | | | {first:.1f} | | {second:.1f} |")


if __name__ == "__main__":
    main()
