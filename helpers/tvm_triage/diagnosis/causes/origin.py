"""Decides at which step of the build a failure begins. Without an experiment that shows it, there is no origin."""

from collections.abc import Sequence

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.probe.outcome import Origin
from tvm_triage.search.choices import Choice, choices_in
from tvm_triage.search.levels import Ladder
from tvm_triage.search.oracle import verdict_on
from tvm_triage.search.origins import origin_of_failing_step, origin_of_pass
from tvm_triage.worker.level_messages import FOLDING, kind_of_pass

STEPS_WITH_CALLBACKS = ("importer", "legalisation", "schedule")
"""A user's function can take the place of TVM's in these."""


def where_it_breaks(evidence: Evidence) -> Explanation | None:
    """Say what the levels show on each side of the step that breaks."""
    ladder = evidence.finding.levels
    if ladder is None or ladder.first_bad.state == "fails":
        return None
    good, bad = ladder.title(ladder.suspects.start - 1), ladder.title(ladder.suspects[-1])
    is_given = ladder.suspects[-1] == 1 and ladder.first_bad.made_by is None
    if is_given or (ladder.suspects.start == 1 and len(ladder.suspects) > 1):
        return None
    if ladder.first_bad.fault:
        return Explanation(f"In {bad}, {ladder.first_bad.fault}.")
    if ladder.suspects.start == 1:
        return Explanation(f"The result is already wrong in {bad}, when that is evaluated without TVM's build.")
    between = " What lies between them was not checked." if len(ladder.suspects) > 1 else ""
    return Explanation(f"The result is still right in {good}, and wrong in {bad}.{between}")


def find_origin(evidence: Evidence, explanations: Sequence[Explanation]) -> Origin | None:
    if not evidence.reduced.backend.has_passes:
        return None
    if evidence.outcome.is_in_own_code:
        return "user code"
    if evidence.every_model_fails or any(found.doubts_tvm for found in explanations):
        return None
    origin = _by_experiments(evidence, any(found.blames_importer for found in explanations))
    if origin != "user code" and evidence.own_passes_fail:
        return None
    return _unless_own_code(evidence, origin)


def _by_experiments(evidence: Evidence, has_bad_type: bool) -> Origin | None:
    finding, has_importer = evidence.finding, evidence.reduced.model.format.has_importer
    if finding.stage == "import":
        return "importer" if has_importer else None
    if has_bad_type and has_importer:
        # With a wrong result, our evaluator and TVM then disagree about an operator, and either may be wrong.
        is_disputed = finding.symptom == "mismatch" and finding.levels and finding.levels.suspects.start > 1
        return None if is_disputed else "importer"
    if finding.stage in ("pass", "codegen"):
        return _of_failed_build(evidence)
    origin = _in_ladder(evidence, finding.levels) if finding.levels else _of_cure(evidence)
    return None if origin == "importer" and _was_folded_on_import(evidence) else origin


def _in_ladder(evidence: Evidence, ladder: Ladder) -> Origin | None:
    """Return the one kind of step among the suspects. Of several, the pass that the bisection found decides."""
    suspects = [ladder.levels[position] for position in ladder.suspects]
    if any(evidence.finding.first_bad_pass in level.passes for level in suspects):
        return _of_cure(evidence)
    kinds = {level.made_by for level in suspects}
    return kinds.pop() if len(kinds) == 1 else None


def _of_cure(evidence: Evidence) -> Origin | None:
    name = evidence.finding.first_bad_pass
    return origin_of_pass(evidence.reduced, name) if name and "Verify" not in name else None


def _of_failed_build(evidence: Evidence) -> Origin | None:
    """Blame the step that failed, unless an earlier one gave it a bad program."""
    finding, ladder, detail = evidence.finding, evidence.finding.levels, evidence.detail
    if detail is None or verdict_on(detail, evidence.outcome) != "same":
        return None
    failing = origin_of_failing_step(evidence.reduced, detail)
    if ladder and ladder.first_bad.state == "invalid":
        return _in_ladder(evidence, ladder) if ladder.first_bad.made_by else None
    cure, name = _of_cure(evidence), finding.first_bad_pass or ""
    if failing == "user code" or (failing and failing == cure):
        return failing
    if ladder and any(ladder.levels[position].state == "differs" for position in ladder.suspects):
        return None  # The program was wrong before. That may be the cause, or a second fault.
    # The VM's code generator needs a form of the graph that no value shows.
    needs_a_form = failing == "codegen" and not _has_begun_kernels(evidence)
    if cure is None or (ladder and ladder.clears(name) and not needs_a_form):
        return failing
    return None if cure == "user code" else cure  # The user's pass may give valid IR, on which TVM fails.


def _has_begun_kernels(evidence: Evidence) -> bool:
    trace = evidence.finding.trace
    return bool(trace and any(kind_of_pass(run.name) == "kernel pass" for run in trace.runs))


def _was_folded_on_import(evidence: Evidence) -> bool:
    """Relay's importers compute nodes of constants with TVM's own kernels, which may be what is wrong."""
    trace = evidence.finding.trace
    folds = trace and any(run.stage == "import" and run.name == FOLDING for run in trace.runs)
    return bool(folds and evidence.reduced.model.graph.constant_nodes)


def _unless_own_code(evidence: Evidence, origin: Origin | None) -> Origin | None:
    """The script's own function may have run inside the step. It is to blame if the step works without it."""
    choices = evidence.choices
    needed = choices.needed if choices else choices_in(evidence.reduced.build)
    own = [choice for choice in needed if choice.is_own_code and _may_run_in(evidence, choice, origin)]
    if origin == "user code" or not own:
        return origin
    is_cured = choices and any(choice in choices.curing for choice in own)
    return "user code" if is_cured and origin in STEPS_WITH_CALLBACKS else None


def _may_run_in(evidence: Evidence, choice: Choice, origin: Origin | None) -> bool:
    if choice.field == "script_passes":
        return origin == origin_of_pass(evidence.reduced, choice.value.name)
    if choice.field == "importer_arguments":
        return origin == "importer"
    return origin != "importer" or choice.field == "setup"
