"""Runs a bundle's tests, on the installed TVM or with a patch to one function. No file of TVM is written."""

import re
from dataclasses import dataclass

from tvm_triage.export.regression import TEST, Regression
from tvm_triage.logs.message import key_lines
from tvm_triage.probe.case import Case
from tvm_triage.probe.devices import run_script_of
from tvm_triage.runtime.exit_status import describe_status
from tvm_triage.search.source import Patch
from tvm_triage.wording import counted, printable

START, SECONDS_FOR_A_TEST, LONGEST_LINE = "run_tests.py", 180, 200
MARK = "tvm-triage test:"
RUN_TESTS = f"""\
import importlib.machinery, os, sys, traceback

class Patched(importlib.machinery.SourceFileLoader):
    def get_code(self, name):
        lines = self.get_source(name).split("\\n")
        above, rest = "".join(f"{{line}}\\n" for line in lines[: LINE - 1]), "\\n".join(lines[LINE - 1 :])
        if not rest.startswith(OLD):
            sys.exit("The installed function has changed since the diagnosis.")
        return compile(above + NEW + rest[len(OLD) :], self.path, "exec")

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == MODULE else None
        if spec:
            spec.loader = cls(name, spec.origin)
        return spec

sys.meta_path.insert(0, Patched)
import {TEST.removesuffix(".py")} as tests

results = []
for name in TESTS:
    test = getattr(tests, name)
    try:
        test(*[os] * test.__code__.co_argcount)
        error = ""
    except Exception as raised:
        error = " ".join("".join(traceback.format_exception_only(type(raised), raised)).split())
    results.append(f"{MARK} {{name}} {{ascii(error[:1000])[1:-1]}}")
    print("", *results, sep="\\n")  # All of them each time, since only the end of the output is read.
"""


@dataclass(frozen=True, repr=False)
class Trial:
    """The result of a bundle's tests."""

    errors: dict[str, str]
    """For each test, its error. That is empty if it passed."""

    @property
    def passed(self) -> bool:
        return not any(self.errors.values())

    def __repr__(self) -> str:
        lines = [f"FAILED {name}\n    {error}" if error else f"passed {name}" for name, error in self.errors.items()]
        passing = sum(not error for error in self.errors.values())
        return "\n".join([f"{passing} of {counted(len(self.errors), 'test')} passed.", *lines])


def run_tests(case: Case, test: Regression, patch: Patch | None) -> Trial:
    settings: dict[str, object] = {"TESTS": test.tests, "MODULE": None}
    if patch:
        module = patch.file.removeprefix("python/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        settings |= {"MODULE": module, "LINE": patch.first_line, "OLD": patch.before, "NEW": patch.after}
    script = "".join(f"{name} = {value!a}\n" for name, value in settings.items()) + RUN_TESTS
    files = test.files | {TEST: test.script.text.encode(), START: script.encode()}
    ran = run_script_of(case, files, START, SECONDS_FOR_A_TEST * len(test.tests))
    ended = dict(re.findall(rf"^{MARK} (\w+) (.*)$", ran.output, re.MULTILINE))
    cause = "It took too long." if ran.status is None else key_lines(ran.output) if ran.status == 1 else ""
    stop = f"The process ended before this test did. {cause or describe_status(ran.status or 0)}"
    errors = {name: printable(case.model.scrubbed(ended.get(name, stop))) for name in test.tests}
    return Trial({name: error[:LONGEST_LINE] + "…" * (len(error) > LONGEST_LINE) for name, error in errors.items()})
