"""Probes with another compiler's command instead of TVM."""

import os
import re
from pathlib import Path

from tvm_triage.logs.message import key_lines
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.replay import describe_failure
from tvm_triage.runtime.exit_status import describe_status
from tvm_triage.runtime.jobs import run_job
from tvm_triage.runtime.processes import REFERENCE
from tvm_triage.worker.protocol import LOG, CommandExited, RunCommand

LONGEST_LINE = 10_000
LOOKS_LIKE_AN_ERROR = re.compile(r"error|fail|\[E\]", re.I)


def probe_command(case: Case, timeout: float) -> Outcome:
    """Run the command. It fails if its status is not 0, or, with a fail_regex, if its output matches that."""
    arguments = tuple(part.replace("{}", case.model.source().path) for part in case.build.command)
    with run_job(REFERENCE, RunCommand(arguments, str(Path.cwd()), dict(os.environ)), timeout=timeout) as result:
        outcome = Outcome(seconds=result.seconds)
        exited = result.last(CommandExited)
        if exited is None:
            outcome.stage = "codegen"
            describe_failure(outcome, result, case.model)
            return outcome
        status, pattern = exited.status, case.build.fail_regex
        matched = _first_match(result.folder / LOG, re.compile(pattern) if pattern else LOOKS_LIKE_AN_ERROR)
        if not (matched if pattern else status):
            if status:
                outcome.notes.append(f"The command ended with status {status}, but its output did not match.")
            return outcome
        outcome.stage, outcome.symptom = "codegen", "crash" if status < 0 else "error"
        outcome.error_text = case.model.scrubbed(result.log_tail())
        if status < 0:
            outcome.message = describe_status(status)
        elif matched and (pattern or "Traceback" not in outcome.error_text):
            outcome.message = case.model.scrubbed(matched)[:400]
        else:
            outcome.message = key_lines(outcome.error_text) or f"The command ended with status {status}."
        if pattern:
            outcome.signature = f"matches {pattern}"
        return outcome


def _first_match(log: Path, pattern: re.Pattern[str]) -> str | None:
    with log.open(errors="replace") as file:
        lines = iter(lambda: file.readline(LONGEST_LINE), "")
        return next((line.strip() or line for line in lines if pattern.search(line)), None)
