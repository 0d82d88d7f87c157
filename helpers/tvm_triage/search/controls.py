"""Tries models of one node. If they fail as the user's model does, its nodes are not the cause."""

import difflib
from collections.abc import Callable, Iterable

from tvm_triage.backends.build import Build, usual_passes
from tvm_triage.errors import InputError
from tvm_triage.formats.loading import control_models
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober
from tvm_triage.search.oracle import Oracle, verdict_on

HANG_FACTOR = 4
"""A time-out shows a hang only if it is this many times as long as a model of one node takes."""


def control_cases(case: Case) -> list[Case]:
    return [Case(model, case.with_build(schedule=()).build) for model in control_models(case.model.format, case.build)]


def _controls_fail_alike(case: Case, failure: Outcome, probe: Callable[[Case], Outcome]) -> bool:
    return all(verdict_on(probe(control), failure) == "same" for control in control_cases(case))


def without_own_passes(case: Case) -> Case:
    return case.with_build(**usual_passes())


def refuse_a_useless_build(probe: Prober, case: Case, failure: Outcome) -> bool:
    """Raise InputError for a mistyped target or a command that does not start, which fail on every model.

    Return True if a script's other settings make every model fail. Those are searched, since a remedy can change them.
    """
    if failure.symptom == "hang":
        _refuse_a_short_timeout(probe, case)
        return False
    plain, subject = without_own_passes(case), case.backend.may_fail_on_any_model(case.build, failure.stage)
    if not subject or not _controls_fail_alike(plain, failure, probe):
        return False
    usual = plain.with_build(opt_level=Build.opt_level, executor=None)
    if case.build.is_recorded and not _controls_fail_alike(usual, failure, probe):
        return True
    message = " ".join(failure.message.split())
    raise InputError(f"{subject} the same way on a model of one Relu, so your model is not at fault: {message}")


def own_passes_fail_on_any_model(oracle: Oracle) -> bool:
    """Return whether the user's own passes fail on any node, as they do on the one node that is left."""
    build = oracle.best.case.build
    if not build.has_own_passes or len(oracle.best.nodes) != 1 or oracle.failure.stage == "import":
        return False
    if build.schedule:  # Its steps name blocks that no other model has.
        return False
    try:
        return _controls_fail_alike(oracle.best.case, oracle.failure, lambda control: oracle.try_case(control)[1])
    except InputError:  # The user's code may be written for their own model alone.
        return False


def _refuse_a_short_timeout(probe: Prober, case: Case) -> None:
    timeout = probe.patient_timeout(case)
    for control in control_cases(without_own_passes(case)):
        outcome = probe(control, timeout=timeout)
        if outcome.symptom != "hang" and outcome.seconds * HANG_FACTOR <= timeout:
            return
    took = "does not finish in that time either" if outcome.symptom == "hang" else f"takes {outcome.seconds:.2g} s"
    raise InputError(
        f"Your model did not finish in {timeout:g} s, but a model of one node {took}. "
        "So this does not show a hang. Give a longer time-out."
    )


def unknown_passes(probe: Prober, case: Case, names: Iterable[str]) -> dict[str, str | None]:
    """Return the names that no pass of this build has, each with the nearest real name. TVM ignores such names."""
    unknown, known = set(names), set[str]()
    if not unknown:
        return {}
    plain = case.with_build(disabled_passes=())
    # A small model is quick to trace, and gets past the failure. Only the user's shows the passes that it brings in.
    for traced in (control_cases(plain)[0], plain):
        trace = probe(traced, until="build", detail=True).trace if unknown else None
        known |= {run.name for run in trace.runs} if trace else set()
        unknown -= known
    unknown -= set(case.build.passes)
    by_spelling = {name.lower().rpartition(".")[2]: name for name in known} | {name.lower(): name for name in known}
    near = {name: difflib.get_close_matches(name.lower(), by_spelling, n=1, cutoff=0.8) for name in sorted(unknown)}
    return {name: by_spelling[matches[0]] if matches else None for name, matches in near.items()}


def about_unknown_pass(name: str, near: str | None) -> str:
    advice = f"Did you mean {near}?" if near else "Skipping it changes nothing."
    return f"This build runs no pass called {name}, and TVM ignores unknown names. {advice}"
