"""Writes repro.py, runs it in a new process, and says whether it failed the same way."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tvm_triage.export.git_bisect import bisect_script
from tvm_triage.export.local_reproducer import local_scripts
from tvm_triage.export.regression import Regression, regression, runner
from tvm_triage.export.script import SCRIPT, Script, write_script
from tvm_triage.logs.message import key_lines, whole_key_lines
from tvm_triage.probe.case import Case
from tvm_triage.probe.devices import run_script_of
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.signature import masked
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.exit_status import describe_status
from tvm_triage.runtime.parallel import in_order
from tvm_triage.runtime.scripts import ScriptResult
from tvm_triage.runtime.toolchains import ToolchainInfo
from tvm_triage.search.oracle import Failing

SECONDS_TO_START, TIMES_THE_PROBE = 180, 5
START = "run_test.py"
SESSION_DIED = re.compile(r"kShutdown|Channel closes|Connection reset|Broken pipe")

Candidate = tuple[Script, dict[str, bytes]]
"""A script, and the files that it reads."""


@dataclass(frozen=True)
class Reproduction:
    script: Script
    reproduced: bool | None
    """None if it was not run."""
    result: str
    """A sentence on what happened."""
    test: Regression | None = None
    local: Script | None = None
    """The failing pass alone, if that is enough."""
    local_files: dict[str, bytes] = field(default_factory=dict)
    bisect: Script | None = None

    @property
    def scripts(self) -> list[Script]:
        return [script for script in (self.script, self.local, self.test and self.test.script, self.bisect) if script]


def reproduce(
    case: Case,
    failure: Outcome,
    info: ToolchainInfo,
    files: dict[str, bytes],
    neighbours: Iterable[tuple[str, Failing]],
) -> Reproduction:
    for reader in case.model.bundle_readers(toolchains.resolve(case.build.toolchain)):
        script = write_script(case, failure, info, reader)
        if failure.out_of_memory:
            return Reproduction(script, None, f"{SCRIPT} was not run, since this failure uses up the machine's memory.")
        needed = {name: files[name] for name in script.needs}
        ran = _run(script, needed, case, failure)
        if _fails_the_same_way(script, ran, failure, case):
            result = f"{SCRIPT} reproduced the failure in a fresh process."
            test = regression(Failing(case.nodes, case, failure), reader, neighbours, info)
            return _with_scripts_for_maintainers(Reproduction(script, True, result), test, needed, case, failure)
    return Reproduction(script, False, f"{SCRIPT} did NOT reproduce the failure in a fresh process. {_ending(ran)}")


def checked_script(case: Case, failure: Outcome, info: ToolchainInfo) -> Script | None:
    """Return a script that needs no other file, if it fails in the same way."""
    script = write_script(
        case, failure, info, next(case.model.bundle_readers(toolchains.resolve(case.build.toolchain)))
    )
    if script.needs or failure.out_of_memory:
        return None
    return script if _fails_the_same_way(script, _run(script, {}, case, failure), failure, case) else None


def _with_scripts_for_maintainers(
    made: Reproduction, test: Regression, needed: dict[str, bytes], case: Case, failure: Outcome
) -> Reproduction:
    """Each is kept only if it fails in the same way. Of the tests the first is run, and probes have run the others."""

    def first_failing(candidates: Iterable[Candidate]) -> Candidate | tuple[None, dict[str, bytes]]:
        for script, files in candidates:
            start = runner(test.tests[0]) if script is test.script else None
            if _fails_the_same_way(script, _run(script, files, case, failure, start), failure, case):
                return script, files
        return None, {}

    single_passes = local_scripts(case, failure, needed | {SCRIPT: made.script.text.encode()}, _timeout(failure))
    candidates: list[Iterable[Candidate]] = [[(test.script, test.files)], single_passes]
    (tested, _), (local, files) = (found for _, found in in_order(first_failing, candidates))
    bisect = tested and bisect_script(test.tests[0], case, failure, _timeout(failure))
    return replace(made, test=test if tested else None, local=local, local_files=files, bisect=bisect)


def _run(
    script: Script, files: dict[str, bytes], case: Case, failure: Outcome, start: str | None = None
) -> ScriptResult:
    """`start` is code to run in place of the script."""
    given = files | {script.name: script.text.encode()} | ({START: start.encode()} if start else {})
    session_seconds = failure.seconds + 1 if failure.symptom == "hang" else None  # A hang holds a board that long.
    return run_script_of(case, given, START if start else script.name, _timeout(failure), session_seconds)


def _timeout(failure: Outcome) -> float:
    return SECONDS_TO_START + TIMES_THE_PROBE * failure.seconds


def _fails_the_same_way(script: Script, ran: ScriptResult, failure: Outcome, case: Case) -> bool:
    lines = re.findall(rf'\b{re.escape(script.name)}", line (\d+),? in ', ran.output)
    if max(map(int, lines), default=0) < script.first_check_line:
        return False
    if failure.symptom == "hang":
        return ran.status == 1 and re.search(r"^Timeout \(\d+:\d\d:\d\d\)!$", ran.output, re.MULTILINE) is not None
    if failure.symptom == "crash" and case.build.board and failure.exit_status is None:
        return ran.status == 1 and SESSION_DIED.search(ran.output) is not None
    if failure.symptom == "crash":
        return ran.status is not None and ran.status == failure.exit_status
    if ran.status != 1:
        return False
    if failure.symptom == "mismatch":
        return "\nAssertionError" in ran.output
    graph = case.model.graph
    names = {*graph.names, *graph.tensors}
    names |= {re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") for name in names} | {n.replace(".", "_") for n in names}
    messages = [
        masked(next(iter(whole_key_lines(text)), ""), names)
        for text in (case.model.scrubbed(ran.output), failure.error_text or "")
    ]
    return messages[0] == messages[1]


def _ending(ran: ScriptResult) -> str:
    if ran.status is None:
        return "It did not end in time."
    if ran.status == 0:
        return "It ended without an error."
    return f"It ended with: {key_lines(ran.output)}" if ran.status == 1 else describe_status(ran.status)
