"""Runs the user's script once, and reads from its events what it asked of TVM and how it ended."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tvm_triage import scratch
from tvm_triage.backends import BACKENDS
from tvm_triage.errors import InputError
from tvm_triage.formats.script import Script
from tvm_triage.logs.message import key_lines
from tvm_triage.paths import scrubbed
from tvm_triage.probe.outcome import Stage, Symptom
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.exit_status import why_it_ended_early
from tvm_triage.runtime.jobs import Result
from tvm_triage.runtime.user_script import run_user_script
from tvm_triage.worker.capture import messages
from tvm_triage.worker.capture.messages import CallBegan, CallRaised, Compared, Record, ScriptStopped
from tvm_triage.worker.kernel_messages import refusal_in
from tvm_triage.worker.protocol import LOG, JobFailed

SECONDS_FOR_A_CALL = 600
MOST_PRINTED_BYTES = 200_000
STAGES: dict[messages.CallKind | None, Stage] = {
    "schedule": "pass",
    "pass": "pass",
    "build": "codegen",
    "load": "codegen",
    "run": "run",
}
NEVER_RETURNED = "A thread or a child process of the script ended during this call."
STACK_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)', re.MULTILINE)
"""As faulthandler prints it at a crash."""


@dataclass(frozen=True)
class ScriptFailure:
    """How the script failed in TVM."""

    symptom: Symptom
    message: str
    line: int | None
    call: CallBegan | None = None
    """None for a wrong result, and for a failure outside the calls that we record."""
    comparison: Compared | None = None
    error_text: str | None = None
    frames: tuple[str, ...] = ()
    stopped_script: bool = False
    """False if the script caught the failure, or only printed it."""

    @property
    def stage(self) -> Stage:
        return "numerics" if self.comparison else STAGES.get(self.call.kind if self.call else None, "import")

    @property
    def refusal(self) -> str | None:
        """TVM's reason, if it checked a step of a schedule and refused it."""
        return refusal_in(self.error_text or "") if self.call and self.call.kind == "schedule" else None

    @property
    def records(self) -> tuple[Record, ...]:
        return self.comparison.records if self.comparison else (self.call.record,) if self.call else ()


@dataclass(frozen=True)
class Recording:
    failures: list[ScriptFailure]
    """Those that stopped the script come first."""
    stop: ScriptStopped | None
    """The first error that stopped the script, unless that was one of `failures`."""
    finished: list[list[Record]]
    """For each build that succeeded, its runs, or else the build alone. With no build, the script's last module."""
    agreed: list[Compared]
    expected_errors: list[CallRaised]
    gaps: list[str]
    """Why some of its calls cannot be repeated."""
    has_left_out_runs: bool
    unrecorded_output: str
    """What it printed, if TVM raised no error that we saw. It may hold an error from another process."""
    last_error: ScriptStopped | None
    """The error that ended the script."""
    calls: list[Record]


@contextmanager
def recorded(script: Script, toolchain: str, timeout: float | None) -> Iterator[Recording]:
    """The files of the recording exist only inside the `with`."""
    found, folder = toolchains.resolve(toolchain), scratch.new_folder()
    plain_llvm = {name: backend.spell_target("llvm") for name, backend in BACKENDS.items()}
    where = str(script.path), script.module, script.arguments, str(script.import_folder)
    lines = script.written.lines if script.written else ()
    job = messages.RunScript(*where, script.framework, timeout or SECONDS_FOR_A_CALL, plain_llvm, lines)
    try:
        result = run_user_script(found, job, script.folder, folder, is_quiet=script.error is not None)
        if other := result.last(messages.OtherTvm):
            raise InputError(_about_other_tvm(script, found, other))
        if failed := result.last(JobFailed):
            raise RuntimeError(f"tvm-triage could not record the script:\n{failed.text}")
        yield _recording(result, job)
    finally:
        scratch.remove(folder)


def _about_other_tvm(script: Script, toolchain: toolchains.Toolchain, other: messages.OtherTvm) -> str:
    variables = [word for name, value in other.variables.items() for word in ("--env", f"{name}={value}")]
    return (
        f"{script.name} chooses its own TVM, in {other.variables['PYTHONPATH']}, but the search would use the TVM of "
        f"the toolchain {toolchain.name}. So the script was ended at `import tvm`. Make its TVM a toolchain:\n"
        f"  {shlex.join(['tvm-triage', 'toolchains', 'add', 'mine', '--python', toolchain.python, *variables])}\n"
        "Then run the script again with --toolchain mine."
    )


def _recording(result: Result, job: messages.RunScript) -> Recording:
    failures: list[ScriptFailure] = []
    stops: list[ScriptStopped] = []
    for event in (*_with_unmet_expectations(result.events), *_sudden_ends(result, job)):
        if failure := _failure_in(event):
            failures.append(failure)
        elif isinstance(event, ScriptStopped) and failures and _is_stopped_by(event, failures[-1]):
            failures[-1] = replace(failures[-1], stopped_script=True)
        elif isinstance(event, ScriptStopped):
            stops.append(event)
    # Scripts try steps of a schedule that may not apply.
    failures = sorted((f for f in failures if f.stopped_script or not f.refusal), key=lambda f: not f.stopped_script)
    records = [event.record for event in result.every(messages.CallEnded)]
    printed_bytes = stops[0].printed_bytes if stops else (result.folder / LOG).stat().st_size
    return Recording(
        failures,
        next(iter(stops), None),
        _finished([record for record in records if record.starts]),
        [check for check in result.every(Compared) if check.agreed],
        [e for e in result.every(CallRaised) if e.is_expected and all(e.line != f.line for f in failures)],
        list(dict.fromkeys(record.gap for record in records if record.gap and not record.starts)),
        bool(result.last(messages.RunsLeftOut)),
        "" if result.last(CallRaised) else _printed(result, printed_bytes),
        result.last(ScriptStopped),
        [event.record for event in result.every(CallBegan)],
    )


def _with_unmet_expectations(events: list[object]) -> Iterator[object]:
    """Yield the events. An error that seemed expected is yielded again as a failure, if it then stops the script."""
    raised = None
    for event in events:
        if isinstance(event, ScriptStopped) and event.how == "TVM's error" and raised and raised.is_expected:
            yield replace(raised, is_expected=False)
        raised = event if isinstance(event, CallRaised) else raised
        yield event


def _failure_in(event: object) -> ScriptFailure | None:
    match event:
        case ScriptFailure():
            return event
        case CallRaised(call, line, error, is_expected=False):
            text = scrubbed(error.text)
            return ScriptFailure("error", key_lines(text), line, call, error_text=text, frames=error.frames)
        case Compared(agreed=False):
            message = f"The script's check of TVM's result fails, with rtol={event.rtol:g} and atol={event.atol:g}."
            return ScriptFailure("mismatch", message, event.line, comparison=event)
    return None


def _is_stopped_by(stop: ScriptStopped, failure: ScriptFailure) -> bool:
    if failure.comparison:
        return stop.how != "crash" and (failure.comparison.is_required or failure.line == stop.line)
    return stop.how == "TVM's error"


def _sudden_ends(result: Result, job: messages.RunScript) -> Iterator[ScriptFailure | ScriptStopped]:
    """Yield what the script could not report itself: a crash, a hang, or a call that a forked process died in."""
    ended = {event.number for event in result.every(messages.CallEnded)}
    unfinished = [call for call in result.every(CallBegan) if call.number not in ended]
    is_sudden = result.ending != "died" or (result.status or 0) < 0
    if result.ending == "timeout":
        stuck = result.last(messages.Stuck)
        line, call = (stuck.line, stuck.call) if stuck else (unfinished[0].line, unfinished[0])
        message = f"One call of TVM did not return in {result.seconds:g} s."
        yield ScriptFailure("hang", message, line, call, error_text=message, stopped_script=True)
    elif is_sudden or (result.status and not result.last(messages.ScriptEnded)):
        printed, _, stack = result.log_tail().partition("Fatal Python error:")
        frames, message = STACK_FRAME.findall(stack), why_it_ended_early(result).replace(" twice", "")
        call = unfinished[-1] if unfinished else None
        line = call.line if call else job.line_among((file, int(line)) for file, line, _ in frames)
        if call or any(_is_in_tvm(Path(file), function) for file, _, function in frames):
            text = scrubbed("\n".join([*printed.splitlines()[-20:], message]))
            yield ScriptFailure("crash", message, line, call, error_text=text, stopped_script=True)
        else:
            yield ScriptStopped("crash", line, message)
    else:
        yield from (ScriptFailure("crash", NEVER_RETURNED, call.line, call) for call in unfinished)


def _is_in_tvm(file: Path, function: str) -> bool:
    """A run that was not written down has only our own frame."""
    return bool({"tvm", "tvm_ffi"} & set(file.parts)) or (*file.parts[-2:], function) == ("capture", "runs.py", "run")


def _printed(result: Result, end: int) -> str:
    with (result.folder / LOG).open("rb") as log:
        start = log.seek(max(0, end - MOST_PRINTED_BYTES))
        return log.read(end - start).decode(errors="replace")


def _finished(records: list[Record]) -> list[list[Record]]:
    builds: dict[int, dict[tuple[str | None, str | None], Record]] = {}
    for record in records:
        if record.build_number is not None and (record.inputs is None or Path(record.inputs).exists()):
            builds.setdefault(record.build_number, {}).setdefault((record.entry, record.inputs), record)
    runs = [[run for run in found.values() if run.inputs] or list(found.values()) for found in builds.values()]
    return runs or [[record] for record in records[-1:]]
