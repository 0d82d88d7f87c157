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
    passes: dict[str, str] = {}
    for name, why in _suspected_passes(finding):
        if name not in own:
            passes.setdefault(name, why)
    with state.warning_on_error("The search for the place in TVM"):
        finding.source = find_places(state.probe, search.reproduction, Clues(finding.origin, finding.at_fault, passes))


def _suspected_passes(finding: Finding) -> Iterator[tuple[str, str]]:
    """Yield each pass with its reason, the best reason first. Skipping a pass can also hide another's fault."""
    ladder = finding.levels
    if ladder and len(ladder.suspects) == 1 and ladder.first_bad.state != "fails":
        passes = ladder.first_bad.passes
        if len(passes) == 1 and ladder.first_bad.made_by in ("graph pass", "schedule", "kernel pass"):
            yield passes[0], f"The program is right before {passes[0]}, and {ladder.first_bad.state} after it."
    for name in finding.cured_by_disabling:
        if finding.symptom != "mismatch" or not (ladder and ladder.clears(name)):
            yield name, f"The failure goes away without {name}."
    if finding.pass_name:
        yield finding.pass_name, f"TVM fails while {finding.pass_name} runs."
