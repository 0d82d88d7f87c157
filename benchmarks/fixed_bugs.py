"""Diagnoses bugs that TVM has since fixed, and compares each report with the fix.

It also runs each bundle's test_repro.py: its first test on the old TVM, where it must fail, and all its tests on this
environment's TVM, where they must pass. The old run is a cold build of the reduced model, so the time that the trigger
and the place add is given in multiples of it.

It needs: tvm-triage toolchains add tvm-0.25 --pip apache-tvm==0.25.0rc0 apache-tvm-ffi==0.1.12

Usage: fixed_bugs.py [--keep FOLDER] [CASE...]    The default is every case in data/fixed.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import tvm_triage as tt
from tvm_triage.diagnosis.progress import Progress
from tvm_triage.export.regression import TEST, runner

CASES = Path(__file__).parents[1] / "data" / "fixed"
OLD_TVM = "tvm-0.25"
ADDED_STEPS = ("trying neighbours", "finding the place in TVM")
COLUMNS = ("Node", "Origin", "Trigger", "Place", "Test fails before", "Test passes after", "So do its neighbours")
MARKS = {True: "yes", False: "NO", None: ""}


def diagnosed(folder: Path) -> tuple[tt.Report, float]:
    """Return the report, and the seconds that the trigger and the place took."""
    steps = [("", time.monotonic())]

    def watch(progress: Progress) -> None:
        if progress.step != steps[-1][0]:
            steps.append((progress.step, time.monotonic()))

    if (folder / "script.py").exists():
        report = tt.run(folder / "script.py", toolchain=OLD_TVM, progress=watch)
    else:
        report = tt.diagnose(folder / "model.onnx", folder / "inputs.npz", toolchain=OLD_TVM, progress=watch)
    pairs = itertools.pairwise([*steps, ("", time.monotonic())])
    return report, sum(end - start for (name, start), (_, end) in pairs if name in ADDED_STEPS)


def has_word(words: list[str], texts: list[str | None]) -> bool | None:
    """Return None if the case has no answer to compare with."""
    return any(word.lower() in (text or "").lower() for word in words for text in texts) if words else None


def is_place(fixed: dict[str, str], place: dict[str, Any]) -> bool:
    """TVM's libraries are stripped, so in C++ the file or the function is enough."""
    matches = (place["file"] == fixed["file"], fixed["function"] in re.findall(r"\w+", place["function"] or ""))
    return all(matches) if fixed["file"].endswith(".py") else any(matches)


def scored(truth: dict[str, Any], found: dict[str, Any]) -> list[bool | None]:
    return [
        has_word(truth["operators"], found["operators"] if found["bisected"] else []),
        has_word(truth["origin"], [found["origin"]]),
        has_word(truth["trigger"], [condition["text"] for condition in found["trigger"][:3]]),
        any(is_place(fixed, place) for fixed in truth["fixed_in"] for place in found["source"][:3]),
    ]


def tested(bundle: Path) -> tuple[list[bool | None], float]:
    """Return the last three columns, and the seconds of the run on the old TVM."""
    first, *others = re.findall(r"^def (test_\w+)", (bundle / TEST).read_text(encoding="utf-8"), re.MULTILINE)
    started = time.monotonic()
    old = subprocess.run([*tt.python_command(OLD_TVM), "-c", runner(first)], cwd=bundle, capture_output=True)
    seconds = time.monotonic() - started
    pytest = [sys.executable, "-m", "pytest", "-rA", "-p", "no:cacheprovider", TEST]
    new = subprocess.run(pytest, cwd=bundle, capture_output=True, text=True).stdout
    (bundle / "pytest.log").write_text(new, encoding="utf-8")
    passed = set(re.findall(r"^PASSED \S*::(\w+)", new, re.MULTILINE))
    return [old.returncode != 0, first in passed, passed >= set(others) if others else None], seconds


def measure(folder: Path, out: Path) -> tuple[list[bool | None], float | None]:
    truth = json.loads((folder / "truth.json").read_text(encoding="utf-8"))
    report, added = diagnosed(folder)
    (out / f"{folder.name}.txt").write_text(repr(report), encoding="utf-8")
    nothing = {"operators": [], "bisected": False, "origin": None, "trigger": [], "source": []}
    marks = scored(truth, next(iter(report.to_json()["findings"]), nothing))
    bundle = report.save(out / folder.name) if report.reduced else None
    if bundle is None or TEST not in bundle.files:
        return [*marks, False, False, None], None
    tests, cold = tested(bundle.folder)
    return marks + tests, added / cold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=sorted(path.name for path in CASES.iterdir()))
    parser.add_argument("--keep", type=Path, help="keep the reports and the bundles in this folder")
    args, rows, ratios = parser.parse_args(), [], []
    print(f"| Case | {' | '.join(COLUMNS)} | Added cold builds |\n|{' --- |' * (len(COLUMNS) + 1)} ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        out = (args.keep or Path(scratch)).absolute()
        out.mkdir(parents=True, exist_ok=True)
        for name in args.cases:
            marks, ratio = measure(CASES / name, out)
            rows.append(marks)
            ratios += [] if ratio is None else [ratio]
            added = "" if ratio is None else f"{ratio:.1f}"
            print(f"| {name} | {' | '.join(MARKS[mark] for mark in marks)} | {added} |", flush=True)
    shares = (f"{column.count(True)} of {len(column) - column.count(None)}" for column in zip(*rows, strict=True))
    print(f"| **All** | {' | '.join(shares)} | {f'median {statistics.median(ratios):.1f}' if ratios else ''} |")


if __name__ == "__main__":
    main()
