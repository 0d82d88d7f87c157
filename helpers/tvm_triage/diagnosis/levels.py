"""The steps that compare the levels of a build."""

from dataclasses import replace

from tvm_triage.diagnosis.analyse import find_cause, has_passes
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.search.levels import Ladder, compare_levels
from tvm_triage.search.oracle import Failing
from tvm_triage.worker.level_messages import FOLDING, UNWRITTEN


def has_levels(state: DiagnosisState, search: FailureSearch) -> bool:
    """A build that crashes or hangs would do so again before any level is evaluated."""
    finding = search.finding
    ends_well = finding.stage in ("run", "numerics") or (finding.stage != "import" and finding.symptom == "error")
    return has_passes(state, search) and ends_well and finding.symptom != "hang"


def look_at_levels(state: DiagnosisState, search: FailureSearch) -> None:
    finding, failing = search.finding, search.reproduction
    with state.warning_on_error("The comparison of the levels"):
        ladder = _ladder(state, replace(failing, outcome=replace(failing.outcome, trace=finding.trace)), search)
        finding.levels = ladder
        is_undefined = ladder and ladder.first_bad.state == "invalid" and finding.stage in ("run", "numerics")
        if ladder and is_undefined and finding.first_bad_pass and not ladder.may_have_begun_by(finding.first_bad_pass):
            finding.passes = None  # A later pass only changes what happens to be in memory.
        if ladder and is_undefined and ladder.first_bad.fault == UNWRITTEN:
            search.oracle.try_build(replace(search.oracle.best.case.build, fills_memory=True), keep=True)


def _ladder(state: DiagnosisState, failing: Failing, search: FailureSearch) -> Ladder | None:
    ladder, case = compare_levels(state.probe, failing), failing.case
    is_folded = ladder and ladder.first_bad.passes == (FOLDING,) and failing.outcome.symptom == "mismatch"
    if is_folded and FOLDING not in search.finding.cured_by_disabling:  # It runs kernels, and those may be wrong.
        unfolded = case.with_build(disabled_passes=(*case.build.disabled_passes, FOLDING))
        verdict, outcome = search.oracle.try_case(unfolded)
        return compare_levels(state.probe, Failing(failing.nodes, unfolded, outcome)) if verdict == "same" else None
    return ladder


def was_too_large(state: DiagnosisState, search: FailureSearch) -> bool:
    ladder = search.finding.levels
    return bool(ladder and not search.finding.origin and search.reproduction is not search.oracle.best)


def look_at_smaller_levels(state: DiagnosisState, search: FailureSearch) -> None:
    before = search.finding.levels
    look_at_levels(state, search)
    after = search.finding.levels
    if before and after and len(after.suspects) < len(before.suspects):
        find_cause(state, search)
    else:
        search.finding.levels = before
