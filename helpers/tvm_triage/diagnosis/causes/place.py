"""The step that looks for the place of the fix in TVM's source."""

from collections.abc import Iterator

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.search.places import Clues, find_places


def may_be_in_tvm(state: DiagnosisState, search: FailureSearch) -> bool:
    is_users = search.finding.origin == "user code" or search.own_passes_fail
    return search.is_minimal and state.case.toolchain is not None and not is_users


def find_place(state: DiagnosisState, search: FailureSearch) -> None:
    finding = search.finding
    own = {step.name for step in state.case.build.script_passes if step.expression.is_own}
    passes = {name: why for name, why in _suspected_passes(finding) if name not in own}
    with state.warning_on_error("The search for the place in TVM"):
        finding.source = find_places(state.probe, search.reproduction, Clues(finding.origin, finding.at_fault, passes))


def _suspected_passes(finding: Finding) -> Iterator[tuple[str, str]]:
    for name in finding.cured_by_disabling:
        yield name, f"The failure goes away without {name}."
    if finding.pass_name and finding.pass_name not in finding.cured_by_disabling:
        yield finding.pass_name, f"TVM fails while {finding.pass_name} runs."
