"""The remedies of a diagnosis: the search for fixes at depth 1."""

import logging
from dataclasses import replace

from tvm_triage.diagnosis.conclusion import show_so_far
from tvm_triage.diagnosis.findings import Remedy
from tvm_triage.diagnosis.fixes.builds import pinned_shapes
from tvm_triage.diagnosis.fixes.catalogue import Entry, entries
from tvm_triage.diagnosis.fixes.failure import Failure
from tvm_triage.diagnosis.fixes.fix import Attempt, Fix, applied, pinning
from tvm_triage.diagnosis.fixes.search import FixSearch
from tvm_triage.diagnosis.fixes.verify import Verification, Verifier
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import PASSED, Outcome
from tvm_triage.probe.signature import unsupported_operators
from tvm_triage.runtime.parallel import in_order
from tvm_triage.search.fresh_inputs import dimensions
from tvm_triage.search.oracle import verdict_on
from tvm_triage.wording import listed
from tvm_triage.worker.protocol import Code

logger = logging.getLogger(__name__)

IN_THIS_TVM = ("build", "arguments", "model")


def try_remedies(state: DiagnosisState, search: FailureSearch) -> None:
    """Try each fix on the whole model. That works only for the first failure, because it hides the later ones."""
    search.finding.remedies, state.repaired = [], {}
    state.can(state.case.model.editor, "No remedy that changes the model was tried")
    own, others = entries(*IN_THIS_TVM), entries("toolchain")
    # An older TVM is tried only if nothing else helps, so it waits for the other results.
    for group in [own, others] if state.case.backend.is_current else [own + others]:
        _try_on_whole_model(state, search, group)


def complete_remedies(state: DiagnosisState, search: FailureSearch) -> None:
    """Add the remedies that depend on what the search for further failures has found."""
    finding, is_first = search.finding, search is state.searches[0] and not search.is_hidden
    has_found_more = finding.alike and not unsupported_operators(finding.message)
    if is_first and has_found_more and not state.repaired and state.case.model.editor:
        finding.remedies = [remedy for remedy in finding.remedies if remedy.kind != "model"]
        _try_on_whole_model(state, search, entries("model"))
    has_remedy = any(remedy.checked and not remedy.toolchain for remedy in finding.remedies)
    if (len(state.searches) > 1 or search.is_hidden) and search.is_minimal and not has_remedy:
        _try_on_reduced_model(state, search)


def _with_expected(case: Case) -> Case:
    return replace(case, expected=case.expected or case.model.reference().outputs)


def _try_on_whole_model(state: DiagnosisState, search: FailureSearch, group: list[Entry]) -> None:
    case, finding = _with_expected(state.case), search.finding
    failure = Failure(
        case, search.oracle.failure, finding, state.probe, search.oracle, search.choices, search.neighbour_fixes
    )
    fixes, verify = FixSearch(state, case, failure.outcome), Verifier(state.probe, case)

    def until_one_helps(entry: Entry) -> list[tuple[Remedy, Case]]:
        tried = []
        with state.warning_on_error(f"The fix {entry.propose.__name__}"):
            for attempt in fixes.run(fixes.start, [entry], 1, failure):
                tried.append(_judged(attempt, failure, verify))
                logger.info("Remedy %s: %s", (remedy := tried[-1][0]).title, remedy.result)
                if remedy.checked and not remedy.toolchain:
                    break
        return tried

    for _, tried in in_order(until_one_helps, group, needs_all=True):
        for remedy, fixed in tried:
            if remedy.checked and remedy.kind == "model":
                remedy.file = f"repaired-{len(state.repaired) + 1}{fixed.model.format.suffix}"
                state.repaired[remedy.file] = fixed.model
                remedy.title += ", with the shapes that you gave pinned" if case.has_given_shapes else ""
            if remedy.checked:
                state.remedy_cases.append((remedy, fixed))
            finding.remedies.append(remedy)
        finding.remedies.sort(key=_best_first)
        if any(remedy.checked for remedy, _ in tried):
            show_so_far(state)


def _try_on_reduced_model(state: DiagnosisState, search: FailureSearch) -> None:
    finding, best = search.finding, search.oracle.best
    own = replace(finding, alike=[], at_fault=finding.at_fault if finding.at_fault in best.nodes else None)
    failure = Failure(_with_expected(best.case), best.outcome, own, state.probe, neighbour_fixes=search.neighbour_fixes)
    fixes = FixSearch(state, failure.case, best.outcome, is_reduced=True)

    def first_that_helps(entry: Entry) -> Attempt | None:
        return next((tried for tried in fixes.run(fixes.start, [entry], 1, failure) if not tried.outcome.failed), None)

    found = [
        replace(_remedy(attempt, f"the reduced model then {PASSED[attempt.outcome.checked]}"), partial=True)
        for _, attempt in in_order(first_that_helps, entries(*IN_THIS_TVM), needs_all=True)
        if attempt
    ]
    others = [remedy for remedy in finding.remedies if all(remedy.title != new.title for new in found)]
    finding.remedies = sorted(found + others, key=_best_first)


def _best_first(remedy: Remedy) -> tuple[bool, bool]:
    return not remedy.verified, not remedy.checked


def _judged(attempt: Attempt, failure: Failure, verify: Verifier) -> tuple[Remedy, Case]:
    """Return what to say about an attempt, and its case. If it holds only at these sizes, that case pins them."""
    outcome = attempt.outcome
    if outcome.failed or outcome.left_on_host:
        return _remedy(attempt, *_why_not(outcome, failure.outcome)), attempt.case
    if outcome.checked != "compared":
        result = "built, not run" if outcome.checked == "built" else PASSED[outcome.checked]
        return replace(_remedy(attempt, result), checked=outcome.checked), attempt.case
    found, pins = verify(attempt), []
    if not found.failure and not found.is_safe_at_other_sizes and (pins := _pins(attempt, failure)):
        found = verify(replace(attempt, fixes=(*attempt.fixes, *pins), case=applied(attempt.case, pins)))
    verified, result = _how_far(found, is_pinned=bool(pins))
    remedy = replace(_remedy(attempt, result), verified=verified, checked=None if found.failure else "compared")
    if not (verified and pins):
        return remedy, attempt.case
    before = attempt.case if remedy.toolchain else attempt.original
    code = "" if remedy.kind == "model" else _changed_code(before, found.attempt.case)
    return replace(remedy, title=f"{remedy.title}, and pin the input shapes", code=code), found.attempt.case


def _pins(attempt: Attempt, failure: Failure) -> list[Fix]:
    """Return the fixes that pin all sizes. A changed model is pinned itself, because it is used without our build."""
    if attempt.fixes[0].kind == "model":
        return list(map(pinning, dimensions(attempt.case.model)))
    return list(pinned_shapes(replace(failure, case=attempt.case)))


def _how_far(found: Verification, is_pinned: bool) -> tuple[bool, str]:
    """Return whether a fix that is right on the given inputs is verified, and the words for that."""
    kinds, also = {trial.kind for trial in found.trials}, f"{PASSED['compared']}, also on new inputs"
    if found.failure:
        others = "others" if found.failure.kind in ("given", "other values") else found.failure.kind
        return False, f"it is right on these inputs, but fails on {others}"
    if not found.is_safe_at_other_sizes:
        return False, "it is right for inputs of these sizes, but may be wrong for others"
    if found.checked != "compared" or (kinds == {"given"} and found.attempt.case.model.inputs):
        return False, "it is right on these inputs, but no other inputs could be checked"
    if "other sizes" not in kinds:
        return True, f"{also}, but only of these sizes" if is_pinned else also
    is_limited = any(dimension.problem for dimension in found.dimensions)
    return True, f"{also} of another size{'; TVM raises an error for some smaller sizes' * is_limited}"


def _why_not(outcome: Outcome, failure: Outcome) -> tuple[str, str]:
    """Return why a fix did not help, and a quote from its error."""
    if outcome.stage == "model":
        return outcome.message, outcome.error_text or ""
    if outcome.left_on_host and outcome.stage in (None, "codegen"):
        return "the build then has no GPU kernel for a part of the model", ""
    if verdict_on(outcome, failure) != "same":
        return f"it then fails at the {outcome.stage} stage", outcome.message.splitlines()[0][:160]
    return "the result is still wrong" if outcome.symptom == "mismatch" else "it fails the same way", ""


def _remedy(attempt: Attempt, result: str, quote: str = "") -> Remedy:
    fix, title = attempt.fixes[0], listed(fix.title for fix in attempt.fixes)
    remedy = Remedy(title, "build", False, None, f"{result}: {quote}" if quote else result, short_result=result)
    if fix.kind in ("model", "toolchain"):
        return replace(remedy, kind="toolchain" if fix.toolchain else "model", toolchain=fix.toolchain)
    is_refused = attempt.outcome.stage == "model"
    return remedy if is_refused else replace(remedy, code=_changed_code(attempt.original, attempt.case))


def _changed_code(before: Case, after: Case) -> str:
    """Return the parts of the recipe that a remedy changes."""
    if before.build.schedule == after.build.schedule:
        before, after = (case.with_build(schedule=()) for case in (before, after))
    old, new = (
        (recipe.convert, recipe.target + recipe.build, recipe.device + recipe.load + recipe.run)
        for recipe in (before.recipe(), after.recipe())
    )
    return str(sum((part for part, old_part in zip(new, old, strict=True) if part != old_part), Code()))
