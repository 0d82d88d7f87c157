"""The steps of a diagnosis that go below the graph: the schedule, the kernel and its statement."""

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.probe.recording import ScriptFailure
from tvm_triage.search.kernels import kernel_text, marked_kernel, reduce_kernel
from tvm_triage.search.schedules import bisect_schedule

MOST_REASON_LINES = 8


def has_schedule(state: DiagnosisState, search: FailureSearch) -> bool:
    return search.is_minimal and bool(state.case.build.schedule)


def look_at_schedule(state: DiagnosisState, search: FailureSearch) -> None:
    search.finding.schedule = bisect_schedule(search.oracle)


def has_kernel(state: DiagnosisState, search: FailureSearch) -> bool:
    is_known = search.finding.function or marked_kernel(search.oracle.best.case.model, search.reproduction)
    return search.can_be_smaller and bool(is_known)


def look_inside_kernel(state: DiagnosisState, search: FailureSearch) -> None:
    finding, best = search.finding, search.oracle.best
    finding.kernel = marked_kernel(best.case.model, search.reproduction)
    text = kernel_text(finding.function.text, finding.trace) if finding.function else None
    if text and not finding.kernel:
        with state.warning_on_error("The search inside the kernel"):
            if found := reduce_kernel(state.probe, text, best.case.build, best.outcome):
                finding.kernel = found[0]
            else:
                search.statements.append("The kernel does not fail this way on its own, so no statement is named.")


def refused_step(failure: ScriptFailure) -> Finding:
    """Explain a ScheduleError as the user's."""
    step = failure.records[0].schedule[-1:]
    lines = [
        f"TVM checked the step {step[0].text if step else 'on this line'} and refused it.",
        "So the schedule is at fault, and not TVM. Change this step, or the earlier steps that it depends on.",
        "If the step does meet the conditions in TVM's message, the check itself is too strict: report that to TVM.",
    ]
    reason = "\n".join((failure.refusal or "").splitlines()[:MOST_REASON_LINES])
    return Finding("model", "error", reason, failure.error_text, explanation="\n".join(lines), script_line=failure.line)
