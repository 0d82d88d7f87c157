"""Tries what may work instead. A remedy is verified only if the whole model is right on new inputs too."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

from tvm_triage.diagnosis.conclusion import show_so_far
from tvm_triage.diagnosis.findings import Remedy
from tvm_triage.diagnosis.remedies import build, choices, kernels, model, targets
from tvm_triage.diagnosis.remedies.proposal import Proposal, Situation
from tvm_triage.diagnosis.remedies.verify import Reach, Verification, Verifier, in_dtypes_of, keeps_meaning
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.errors import InputError
from tvm_triage.formats.format import Ability
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import COARSE_FLOATS, Tolerance
from tvm_triage.probe.outcome import PASSED, Outcome
from tvm_triage.probe.signature import unsupported_operators
from tvm_triage.runtime.parallel import in_order
from tvm_triage.search.oracle import verdict_on
from tvm_triage.worker.protocol import Code

logger = logging.getLogger(__name__)

Propose = Callable[[Situation], Iterator[Proposal]]
Changes = Literal["build", "import", "model", "toolchain"]

REMEDIES: list[tuple[Changes, Propose]] = [
    ("build", choices.other_order),
    ("build", kernels.without_steps),
    ("build", kernels.switched_off_pass),
    ("build", build.without_passes),
    ("import", choices.without_a_choice),
    ("build", build.other_executor),
    ("build", build.lower_opt_level),
    ("build", build.generic_schedules),
    ("build", targets.fallback_schedule),
    ("import", build.pinned_shapes),
    ("model", model.tensor_constants),
    ("model", model.explicit_attributes),
    ("model", model.casts),
    ("model", model.wider_region),
    ("model", targets.supported_dtype),
    ("model", model.reshape_barrier),
    ("model", model.fold_constants),
    ("model", model.decompose),
    ("model", model.expand_function),
    ("model", model.other_opset),
    ("toolchain", build.other_toolchains),
]
"""The cheapest comes first. Each yields alternatives, the smallest change first, until one works.

All other toolchains are tried. Older ones wait for the results of the other remedies.
"""

SECONDS_FOR_ANOTHER_TVM = 120
RESULTS: dict[Reach, str] = {
    "other sizes": f"{PASSED['compared']}, also on new inputs of another size",
    "other values": f"{PASSED['compared']}, also on new inputs",
    "pinned": f"{PASSED['compared']}, also on new inputs, but only of these sizes",
    "cannot be pinned": "it is right for inputs of these sizes, but may be wrong for others",
    "untried": "it is right on these inputs, but no other inputs could be checked",
    "fails": "it is right on these inputs, but fails on others",
}


def try_remedies(state: DiagnosisState, search: FailureSearch) -> None:
    """The first failure hides the later ones, so only its remedies can be verified on the whole model."""
    if search is state.searches[0] and not search.is_hidden:
        search.finding.remedies, state.repaired = [], {}
        last = [propose for changes, propose in REMEDIES if changes == "toolchain" and not state.case.build.command]
        own = _for_this_tvm(state, search)
        groups = [own, last] if not last or state.case.backend.is_current else [own + last]
        _try_on_whole_model(state, search, *groups)


def complete_remedies(state: DiagnosisState, search: FailureSearch) -> None:
    """Add the remedies that depend on what the search for further failures has found."""
    finding, is_first = search.finding, search is state.searches[0] and not search.is_hidden
    has_found_more = finding.alike and not unsupported_operators(finding.message)
    if is_first and has_found_more and not state.repaired and state.can(Ability.EDIT):
        finding.remedies = [remedy for remedy in finding.remedies if remedy.kind != "model"]
        _try_on_whole_model(state, search, [propose for changes, propose in REMEDIES if changes == "model"])
    if len(state.searches) > 1 or search.is_hidden:
        _try_on_reduced_model(state, search)


def _try_on_whole_model(state: DiagnosisState, search: FailureSearch, *groups: list[Propose]) -> None:
    state.progress.begins("trying remedies")
    verify = Verifier(state.probe, state.case)
    for group in groups:
        for _, tried in in_order(lambda propose: _try_proposals(state, search, propose, verify), group, needs_all=True):
            for proposal, remedy in tried:
                if remedy.checked and proposal.model:
                    remedy.file = f"repaired-{len(state.repaired) + 1}{proposal.model.format.suffix}"
                    state.repaired[remedy.file] = proposal.model
                    remedy.title += ", with the shapes that you gave pinned" if state.case.has_given_shapes else ""
                if remedy.checked:
                    state.remedy_cases.append((remedy, _applied(state.case, proposal)))
                search.finding.remedies.append(remedy)
            search.finding.remedies.sort(key=lambda remedy: (not remedy.verified, remedy.checked is None))
            if any(remedy.checked for _, remedy in tried):
                show_so_far(state)


def _try_on_reduced_model(state: DiagnosisState, search: FailureSearch) -> None:
    finding, best = search.finding, search.oracle.best
    if not search.is_minimal or any(remedy.checked and not remedy.toolchain for remedy in finding.remedies):
        return
    state.progress.begins("trying remedies on the reduced model")
    at_fault = finding.at_fault if finding.at_fault in best.nodes else None
    situation = Situation(best.case, best, replace(finding, alike=[], at_fault=at_fault))

    def first_that_helps(propose: Propose) -> Remedy | None:
        with state.warning_on_error(f"The remedy {propose.__name__}"):
            for proposal in propose(situation):
                case = _applied(best.case, proposal)
                if _changes_the_result(best.case, proposal) or (outcome := state.probe(case)).failed:
                    continue
                code = _changed_code(best.case, case) if proposal.kind == "build" else ""
                remedy = Remedy(proposal.title, proposal.kind, False, None, "", code, partial=True)
                return _with_result(remedy, f"the reduced model then {PASSED[outcome.checked]}")
        return None

    answers = in_order(first_that_helps, _for_this_tvm(state, search), needs_all=True)
    found = [remedy for _, remedy in answers if remedy]
    others = [remedy for remedy in finding.remedies if all(remedy.title != new.title for new in found)]
    finding.remedies = sorted(found + others, key=lambda remedy: (not remedy.verified, not remedy.checked))


def _for_this_tvm(state: DiagnosisState, search: FailureSearch) -> list[Propose]:
    is_tvm = not state.case.build.command
    applies = {"build": is_tvm and search.finding.stage != "import", "import": is_tvm, "model": state.can(Ability.EDIT)}
    return [propose for changes, propose in REMEDIES if applies.get(changes)]


def _changes_the_result(before: Case, proposal: Proposal) -> bool:
    return proposal.model is not None and not keeps_meaning(_applied(before, proposal))


def _try_proposals(
    state: DiagnosisState, search: FailureSearch, propose: Propose, verify: Verifier
) -> list[tuple[Proposal, Remedy]]:
    tried = []
    with state.warning_on_error(f"The remedy {propose.__name__}"):
        situation = Situation(state.case, search.oracle.best, search.finding, search.choices, state.probe)
        for proposed in propose(situation):
            proposal, remedy = _try(state, search, proposed, verify)
            logger.info("Remedy %s: %s", remedy.title, remedy.result)
            tried.append((proposal, remedy))
            if remedy.checked and not proposal.toolchain:
                break
    return tried


def _applied(whole: Case, proposal: Proposal) -> Case:
    right = whole.expected or whole.model.reference().outputs
    if right and proposal.model and proposal.replaced_dtype:
        right = in_dtypes_of(proposal.model.reference().outputs, right)
        if proposal.replaced_dtype in COARSE_FLOATS:  # The expected outputs are no more exact than they were.
            whole = replace(whole, tolerance=Tolerance(*whole.tolerance.for_dtype(proposal.replaced_dtype)))
    return replace(whole.with_build(**proposal.build), model=proposal.model or whole.model, expected=right)


def _verified(whole: Case, proposal: Proposal, remedy: Remedy, found: Verification) -> tuple[Proposal, Remedy]:
    """Say how far a remedy holds on new inputs. If it holds only for these sizes, it pins them."""
    remedy = replace(remedy, verified=found.holds, checked=None if found.failure else remedy.checked)
    if found.reach == "pinned":
        remedy.title += ", and pin the input shapes"
        if proposal.model:
            proposal = replace(proposal, model=found.case.model)
        else:
            before = _applied(whole, proposal) if proposal.toolchain else whole
            remedy.code = _changed_code(before, found.case)
            pins = {"importer_arguments": found.case.build.importer_arguments}
            proposal = replace(proposal, build=proposal.build | pins)
    return proposal, _with_result(remedy, RESULTS[found.reach])


def _try(state: DiagnosisState, search: FailureSearch, proposal: Proposal, verify: Verifier) -> tuple[Proposal, Remedy]:
    whole, case = state.case, _applied(state.case, proposal)
    remedy = Remedy(
        proposal.title, proposal.kind, verified=False, checked=None, result="", toolchain=proposal.toolchain
    )
    if _changes_the_result(whole, proposal):
        return proposal, _with_result(remedy, "it would change what the model computes")
    try:
        remedy.code = _changed_code(whole, case) if proposal.kind == "build" else ""
        outcome = _probe(state, search, proposal, case, verify)
    except InputError as error:  # For example, another TVM has no pass of the name that the user gave.
        return proposal, _with_result(remedy, "this TVM does not accept the options", str(error))
    remedy = _after(outcome, remedy, search.oracle.failure)
    return (
        _verified(whole, proposal, remedy, verify(case, outcome))
        if remedy.checked == "compared"
        else (proposal, remedy)
    )


def _after(outcome: Outcome, remedy: Remedy, failure: Outcome) -> Remedy:
    if outcome.left_on_host and outcome.stage in (None, "codegen"):
        return _with_result(remedy, "the build then has no GPU kernel for a part of the model")
    if not outcome.failed:
        remedy.checked = outcome.checked
        return _with_result(remedy, "built, not run" if outcome.checked == "built" else PASSED[outcome.checked])
    if verdict_on(outcome, failure) != "same":
        return _with_result(
            remedy, f"it then fails at the {outcome.stage} stage", outcome.message.splitlines()[0][:160]
        )
    return _with_result(
        remedy, "the result is still wrong" if outcome.symptom == "mismatch" else "it fails the same way"
    )


def _probe(state: DiagnosisState, search: FailureSearch, proposal: Proposal, case: Case, verify: Verifier) -> Outcome:
    timeout = state.probe.patient_timeout(case)
    if proposal.toolchain:
        timeout = min(timeout, max(SECONDS_FOR_ANOTHER_TVM, state.probe.usual_timeout(case)))
    # A change that does not help the reduced model is not worth a whole build. A cut has other names, though.
    if proposal.kind == "build" and proposal.build.keys().isdisjoint(("importer_arguments", "build_arguments")):
        verdict, outcome = search.oracle.try_case(search.oracle.best.case.with_build(**proposal.build))
        if verdict == "same":
            return outcome
    return verify.probe(case, timeout)


def _changed_code(before: Case, after: Case) -> str:
    """Return the parts of the recipe that a remedy changes."""
    if before.build.schedule == after.build.schedule:
        before, after = (case.with_build(schedule=()) for case in (before, after))
    old, new = (
        (recipe.convert, recipe.target + recipe.build, recipe.device + recipe.load + recipe.run)
        for recipe in (before.recipe(), after.recipe())
    )
    return str(sum((part for part, old_part in zip(new, old, strict=True) if part != old_part), Code()))


def _with_result(remedy: Remedy, result: str, quote: str = "") -> Remedy:
    return replace(remedy, short_result=result, result=f"{result}: {quote}" if quote else result)
