"""Says what kind of step a pass is, and in which step a build failed. This runs no probe."""

import re

from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Origin, Outcome
from tvm_triage.probe.trace import Trace
from tvm_triage.worker.level_messages import RELAY_LOWERING, SEQUENCES, TYPE_CHECKER, BuildStep, kind_of_pass

LEFT_OPERATOR = re.compile(r"CodeGenVM cannot (?:handle|emit)(?:.*?\b(?:relax|R)\.([\w.]*\w))?", re.DOTALL)
LOWERED_BY_OTHER_PASSES = ("builtin.", "memory.", "vm.", "call_", "make_closure", "invoke_")
SCHEDULE_CODE = re.compile(r"\bin _?schedule_\w+$|\bInferBound\b", re.MULTILINE)
MACHINE_CODE = re.compile(r"llvm|\bjit", re.IGNORECASE)


def origin_of_step(case: Case, step: BuildStep) -> Origin:
    if step.passes:
        return "user code" if all(is_own_pass(case, name) for name in step.passes) else step.kind
    return "user code" if step.kind == "graph pass" and case.build.prepare is not None else step.kind


def origin_of_pass(case: Case, name: str) -> Origin:
    return origin_of_step(case, BuildStep(kind_of_pass(name), (name,)))


def is_own_pass(case: Case, name: str) -> bool:
    """Return whether the script or the prepare file defines this pass."""
    definition = rf"""\b(?:def|class)\s+{re.escape(name)}\b|\bname\s*=\s*["']{re.escape(name)}["']"""
    return bool(re.search(definition, f"{case.recipe().build}\n{case.build.prepare}"))


def origin_of_failing_step(case: Case, outcome: Outcome) -> Origin | None:
    """Return the step that raised, crashed or hung while TVM was building. An earlier step may be the cause."""
    passes = _hanging_passes(outcome) if outcome.symptom == "hang" else list(outcome.open_passes)
    if passes is None:
        return None
    passes = [name for name in passes if name not in SEQUENCES]
    if passes[1:] and passes[-1] == TYPE_CHECKER:  # It checks the result of the pass that called it.
        passes.pop()
    if not passes:
        return _outside_the_passes(outcome)
    if "Verify" in passes[-1]:  # It only reports what an earlier step did, or left out.
        return None
    if passes[-1] in RELAY_LOWERING and SCHEDULE_CODE.search(outcome.error_text or ""):
        return "schedule"
    return origin_of_pass(case, passes[-1])


def _hanging_passes(outcome: Outcome) -> list[str] | None:
    """Return the passes that were open for most of the time. None if no single step took that long."""
    runs = [run for run in outcome.trace.runs if run.stage == "build"] if outcome.trace else []
    half = outcome.seconds / 2
    slow = [run.name for run in runs if run.seconds is None and run.start < half and not run.is_sequence]
    is_after_passes = runs and all(run.seconds is not None and run.start + run.seconds < half for run in runs)
    if slow[-1:] and slow[-1] in RELAY_LOWERING and any(run.start > half for run in runs):
        return None  # It lowers, schedules and runs the kernel passes, and all of those may be slow.
    return slow if slow or is_after_passes else None


def _outside_the_passes(outcome: Outcome) -> Origin | None:
    text, trace = outcome.error_text or "", outcome.trace
    if trace is None or not any(run.stage == "build" for run in trace.runs):
        return None
    if left := LEFT_OPERATOR.search(text):
        return "legalisation" if left[1] and _was_left_by_legalisation(left[1], trace) else None
    if outcome.last_step == "load" and outcome.symptom == "error":  # It may lack a function of the user's.
        return "codegen" if outcome.rejected_language or MACHINE_CODE.search(outcome.message) else None
    return "codegen"


def _was_left_by_legalisation(operator: str, trace: Trace) -> bool:
    results = [trace.snapshots[run.after] for run in trace.runs if run.name == "LegalizeOps" and run.after is not None]
    is_left = bool(results) and f"R.{operator}(" in results[-1]
    return is_left and not operator.startswith(LOWERED_BY_OTHER_PASSES)
