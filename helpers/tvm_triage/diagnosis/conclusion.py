"""Turns the state of a diagnosis into its report. This runs no probe, so it can follow an interrupt."""

from dataclasses import replace

from tvm_triage.diagnosis.causes import explain
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch


def conclude(state: DiagnosisState) -> None:
    diagnosis = state.diagnosis
    diagnosis.graph = state.case.model.observed_graph()
    diagnosis.probes = state.probe.count
    for search in state.searches:
        search.update_finding()
        reduced = search.reproduction.case.model
        search.finding.reduced, search.finding.reduced_text = reduced.graph, reduced.text()
        if diagnosis.is_of_script:
            search.finding.script_line = _script_line(state, search)
        if not search.is_explained:
            explain(state, search, may_probe=False)
    if diagnosis.verdict != "invalid":
        diagnosis.findings = [search.finding for search in state.searches]
        diagnosis.verdict = "failed" if state.searches else "healthy"


def _script_line(state: DiagnosisState, search: FailureSearch) -> int | None:
    """Return the line of the call that would meet this failure. None if the script did not get that far."""
    if search is state.searches[0] and state.failing_line:
        return state.failing_line
    build, outcome = search.oracle.whole.build, search.oracle.failure
    own = [step.line for step in build.script_passes if step.name in outcome.open_passes[:2]]
    return own[0] if own and outcome.last_step == "build" else build.script_lines.get(outcome.last_step)


def show_so_far(state: DiagnosisState) -> None:
    """Give the watcher a copy of the report as it is now."""
    if state.progress.watcher and state.searches:
        conclude(state)
        findings = [replace(f, remedies=list(f.remedies), alike=list(f.alike)) for f in state.diagnosis.findings]
        warnings = list(state.diagnosis.warnings)
        state.progress.found(replace(state.diagnosis, findings=findings, warnings=warnings, finished=False))
