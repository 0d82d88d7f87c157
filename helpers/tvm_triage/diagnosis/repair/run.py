"""The order of a repair: check the model, search for steps, and reduce the failure that remains if there is one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.diagnosis.investigate import investigate
from tvm_triage.diagnosis.progress import ProgressReporter, Watcher
from tvm_triage.diagnosis.repair.changes import described
from tvm_triage.diagnosis.repair.result import RepairResult
from tvm_triage.diagnosis.repair.script_diff import script_diff
from tvm_triage.diagnosis.repair.search import RepairSearch
from tvm_triage.diagnosis.repair.verify import Verification
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.diagnosis.validity import check_expected, check_model
from tvm_triage.errors import InputError
from tvm_triage.probe.case import Case
from tvm_triage.runtime.identity import identify
from tvm_triage.runtime.stopping import Stopped, stopping_when
from tvm_triage.search.controls import refuse_a_useless_build

PINNED_AS_GIVEN = "The repaired model is pinned to the shapes that you gave. Leave them out to keep its dynamic sizes."
NO_CHECK_COMMAND = "A repair writes a build for TVM, so it cannot use a check command."


@dataclass
class RepairState:
    result: RepairResult
    files: dict[str, bytes] = field(default_factory=dict)
    """build.py and what it reads, exactly as they were verified."""
    remaining: DiagnosisState | None = None


def repair(
    case: Case,
    *,
    script_text: str = "",
    timeout: float | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    watcher: Watcher | None = None,
) -> RepairState:
    if case.build.command:
        raise InputError(NO_CHECK_COMMAND)
    started, case = time.monotonic(), _as_given(case)
    model = case.model
    diagnosis = Diagnosis(model.name, model.graph, case.build, None, None, "healthy", "built")
    state = DiagnosisState(case, diagnosis, timeout, ProgressReporter(model.graph, watcher))
    repairing, search = RepairState(RepairResult(model.name, model.graph, warnings=diagnosis.warnings)), None
    result = repairing.result
    try:
        with stopping_when(should_stop):
            search = _start(state)
            if not search.run() and search.furthest.outcome.failed:
                left = replace(search.furthest.case, expected=case.expected)
                remaining = investigate(left, quick=True, timeout=timeout, should_stop=should_stop, watcher=watcher)
                repairing.remaining, result.remaining = remaining, remaining.diagnosis
                result.probes = remaining.probe.count
    except Stopped:
        result.finished = False
    if search and (verified := search.best):
        result.steps = described(state.case, search.with_own_reasons(verified.attempt))
        result.script_diff = script_text and script_diff(script_text, state.case, verified.attempt.case)
        _keep(state, repairing, verified)
    elif search:
        result.steps = described(state.case, search.furthest.changes)
    result.toolchain, result.reference = diagnosis.toolchain, diagnosis.reference
    result.probes, result.seconds = result.probes + state.probe.count, round(time.monotonic() - started, 2)
    state.progress.watcher = None
    return repairing


def _as_given(case: Case) -> Case:
    """A repair changes the user's own model, and not the IR that a diagnosis may have made of it.

    It goes on to run the model, also where the user's script does not.
    """
    model, case = case.model.as_given(), case.with_build(stops_after=None)
    if case.expected is None:
        return replace(case, model=model)
    names = dict(zip(case.model.output_names, model.output_names, strict=True))
    return replace(case, model=model, expected={names[name]: value for name, value in case.expected.items()})


def _start(state: DiagnosisState) -> RepairSearch:
    case = state.case
    state.progress.begins("checking the model")
    if is_valid := check_model(state):
        state.progress.begins("building the whole model")
        state.diagnosis.toolchain = identify(case.build.toolchain, case.model.format.framework)
        outcome = state.probe(case, timeout=state.probe.patient_timeout(case))
    if not is_valid or not check_expected(state, outcome):
        finding = state.diagnosis.findings[0]
        raise InputError(f"There is nothing to repair in TVM. {finding.explanation}\n{finding.message}")
    if outcome.failed:
        refuse_a_useless_build(state.probe, case, outcome)
    state.given = replace(case, expected=(case.model.reference().outputs or {}) | (case.expected or {}) or None)
    return RepairSearch(state, outcome)


def _keep(state: DiagnosisState, repairing: RepairState, verified: Verification) -> None:
    result, repairing.files = repairing.result, verified.files
    result.repaired, result.checked, result.accepts = True, verified.checked, verified.accepts
    result.trials = verified.trials
    result.pinned = {dimension.name: dimension.size for dimension in verified.pinned}
    if state.case.has_given_shapes:
        state.warn(PINNED_AS_GIVEN)
    for warning in (*verified.attempt.outcome.notes, *verified.warnings):
        state.warn(warning)
