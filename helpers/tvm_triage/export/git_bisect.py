"""git_bisect.py: a script for `git bisect run`, which tells this failure from any other."""

import re

from tvm_triage.export.regression import runner
from tvm_triage.export.script import WRONG, Script
from tvm_triage.logs.message import whole_key_lines
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.signature import masked

BISECT = "git_bisect.py"
TEXT = '''\
"""Finds the commit of TVM that brought this failure, or the one that fixed it.

Keep this folder outside your checkout of TVM, and run this in the checkout:

    git bisect start NEWER OLDER
    git bisect run python /path/to/git_bisect.py --build "git submodule update --recursive && cmake --build build"

OLDER must pass and NEWER must fail. If it is the other way round, add --find-fix.
A commit is skipped if it does not build, or if it fails in another way.
"""

import argparse
import os
import re
import subprocess
import sys

OLD, NEW, SKIP, ABORT = 0, 1, 125, 128
TEST = {test!r}
# How this failure shows: the exit status, and words that stand in this order in one line of the output.
STATUS, WORDS = {status}, {words!r}
OTHER = "This Python does not import the checkout's TVM"
GUARD = f"import sys, importlib.util as u; u.find_spec('tvm').origin.startswith(sys.argv[1]) or sys.exit({{OTHER!r}})"


def is_this_failure(status, output):
    lines = [iter(re.findall("[A-Za-z]+", line)) for line in output.split("\\n")]
    return status == STATUS and any(all(word in line for word in WORDS) for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", required=True, help="the shell command that builds TVM; 'true' builds nothing")
    parser.add_argument("--find-fix", action="store_true", help="look for the first commit that passes")
    parser.add_argument("--timeout", type=float, default={timeout}, help="seconds for the test (default: %(default)s)")
    try:
        args = parser.parse_args()
    except SystemExit:  # git would take the status of a wrong argument for a failing commit.
        return ABORT
    package, here = os.path.abspath("python"), os.path.dirname(os.path.abspath(__file__))
    if not os.path.isdir(os.path.join(package, "tvm")):
        print("Run this at the root of a checkout of TVM.")
        return ABORT
    if subprocess.run(args.build, shell=True).returncode:
        print("Skipping this commit: it does not build.")
        return SKIP
    paths = os.pathsep.join(filter(None, [package, os.environ.get("PYTHONPATH")]))
    try:
        ran = subprocess.run(
            [sys.executable, "-c", f"{{GUARD}}; {{TEST}}", package],
            cwd=here,
            env=dict(os.environ, PYTHONPATH=paths),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=args.timeout,
        )
    except subprocess.TimeoutExpired:
        print("Skipping this commit: the test did not end in time.")
        return SKIP
    output = ran.stdout.decode(errors="replace")
    print(ascii(output[-2000:])[1:-1].replace("\\\\n", "\\n"))
    if output.strip().endswith(OTHER):
        return ABORT
    if ran.returncode and not is_this_failure(ran.returncode, output):
        print("Skipping this commit: it fails in another way.")
        return SKIP
    print("This commit has the failure." if ran.returncode else "This commit passes.")
    return NEW if bool(ran.returncode) != args.find_fix else OLD


if __name__ == "__main__":
    sys.exit(main())
'''


def bisect_script(test: str, case: Case, failure: Outcome, timeout: float) -> Script | None:
    """Return None if nothing in the output tells this failure from another."""
    status, words = (failure.exit_status if failure.symptom == "crash" else 1), _words(case, failure)
    if status is None or (failure.symptom != "crash" and not words):
        return None
    return Script(TEXT.format(test=runner(test), status=status, words=words, timeout=round(timeout)), (), name=BISECT)


def _words(case: Case, failure: Outcome) -> list[str]:
    """Leave out what changes between commits: the error's class, the text of a C++ condition, names and numbers."""
    if failure.symptom != "error":
        return re.findall("[A-Za-z]+", {"mismatch": WRONG, "hang": "Timeout"}.get(failure.symptom or "", ""))
    line, graph = next(iter(whole_key_lines(failure.error_text or "")), ""), case.model.graph
    words = re.findall("[A-Za-z]+", masked(line, {*graph.names, *graph.tensors}))
    return words[1:] if len(words) > 1 and re.match(r"[\w.]+:", line) else words
