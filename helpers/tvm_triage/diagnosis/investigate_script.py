"""The order of a script's diagnosis: run it, find the case that fails as it did, and investigate that case."""

from collections.abc import Callable

from tvm_triage.diagnosis.conclusion import conclude
from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.diagnosis.investigate import investigate
from tvm_triage.diagnosis.progress import ProgressReporter, Watcher
from tvm_triage.diagnosis.script_replay import ScriptReplay
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.errors import InputError
from tvm_triage.formats.graph import Graph
from tvm_triage.probe.prober import Prober
from tvm_triage.probe.recording import recorded
from tvm_triage.probe.script_cases import CaseMaker
from tvm_triage.runtime.stopping import Stopped, stopping_when


def investigate_script(
    maker: CaseMaker,
    quick: bool,
    timeout: float | None,
    should_stop: Callable[[], bool],
    watcher: Watcher | None,
    is_limited: bool,
) -> tuple[Diagnosis, DiagnosisState | None]:
    """There is no state if the script gave no case to search."""
    progress = ProgressReporter(Graph((), {}, (), ()), watcher)
    probe = Prober(timeout, on_probe=progress.probed)
    text = maker.script.path.read_text(encoding="utf-8-sig", errors="replace")
    progress.begins("running the script")
    try:
        with stopping_when(should_stop), recorded(maker.script, maker.build["toolchain"], timeout) as recording:
            progress.begins("repeating the script's calls")
            replay = ScriptReplay(recording, maker, probe)
            found = replay.run()
    except Stopped:
        raise InputError("The search was stopped, or its budget ran out, before there was a verdict.") from None
    if isinstance(found, Diagnosis):
        found.probes, found.is_of_script = probe.count, True
        return found, None
    search = {
        "quick": quick,
        "timeout": timeout,
        "should_stop": should_stop,
        "watcher": watcher,
        "is_limited": is_limited,
    }
    state = investigate(found.case, **search, probed=(probe, found.outcome))  # type: ignore[arg-type]
    diagnosis, failure = state.diagnosis, recording.failure
    if diagnosis.verdict == "healthy" and failure and recording.ending and recording.ending.how != "success":
        diagnosis, warnings = replay.too_strict(failure), diagnosis.warnings
        diagnosis.probes, diagnosis.warnings, diagnosis.is_of_script = probe.count, warnings, True
        return diagnosis, None
    diagnosis.is_of_script = True
    state.script_text = text
    for warning in found.warnings:
        state.warn(warning)
    state.failing_line = failure.line if failure else None
    if failure and diagnosis.verdict == "invalid":
        diagnosis.findings[0].script_line = failure.line
    conclude(state)
    return diagnosis, state
