"""The steps of a diagnosis, in their order. Stopping, go_on(), --quick, the progress line and the timings read this."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product, takewhile
from typing import Generic, TypeVarTuple

from tvm_triage.diagnosis import analyse, edge_values, inside_kernel, levels, locate, on_host, other_functions, validity
from tvm_triage.diagnosis.causes.place import find_place, may_be_in_tvm
from tvm_triage.diagnosis.conclusion import show_so_far
from tvm_triage.diagnosis.fixes import remedies
from tvm_triage.diagnosis.other_inputs import has_other_inputs, try_other_inputs
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.probe.prober import purpose
from tvm_triage.runtime.stopping import Stopped, raise_if_stopped, stopping_when
from tvm_triage.wording import counted

TIMES_THE_BUILD, LEAST_SECONDS = 20, 60
"""The time for further failures, if the user gave no budget."""
BEST_FIX, FURTHER = "verifying the best remedy", "looking for further failures"

Arguments = TypeVarTuple("Arguments")


@dataclass(frozen=True)
class Step(Generic[*Arguments]):
    name: str
    """What the progress line and the timings call it. No two steps have the same name."""
    run: Callable[[*Arguments], object]
    applies: Callable[[*Arguments], object]
    quick: bool = False
    """A quick diagnosis takes it too."""
    repeats: bool = False
    """go_on() takes it again if it still applies."""
    builds: int = 0
    """How often it may build the whole model, if that has one failure and its best fix holds. The rest runs on cuts."""

    def is_due(self, has_ended: dict[str, bool], *arguments: *Arguments) -> bool:
        """Return whether to take this step now. A step that was stopped is taken again from its start."""
        if self.name in has_ended:
            return not has_ended[self.name]
        return bool(self.applies(*arguments))

    def take(self, state: DiagnosisState, has_ended: dict[str, bool], *arguments: *Arguments) -> None:
        """Take this step if it is due, and note in `has_ended` how far it got."""
        if state.diagnosis.verdict == "invalid" or not self.is_due(has_ended, *arguments):
            return
        if not self.quick:
            show_so_far(state)
        state.progress.begins_step(self.name)
        has_ended[self.name] = False
        purpose.set(self.name)
        self.run(*arguments)
        has_ended[self.name] = True
        if self.repeats:
            del has_ended[self.name]


class ModelStep(Step[DiagnosisState]):
    """A step that is taken once for the whole model."""


class FailureStep(Step[DiagnosisState, FailureSearch]):
    """A step that is taken for each failure."""


@dataclass(frozen=True)
class FromHereOn:
    """A context that holds for all later steps, if a failure has been found."""

    context: Callable[[DiagnosisState], AbstractContextManager[None]]
    works_for: str = ""
    """The later step whose probes it starts early."""
    quick: bool = False


@contextmanager
def _time_limit(state: DiagnosisState) -> Iterator[None]:
    """End the block at our own limit, and say in a warning what is left."""
    deadline = time.monotonic() + max(LEAST_SECONDS, TIMES_THE_BUILD * state.searches[0].oracle.failure.seconds)
    try:
        with stopping_when(lambda: state.is_limited and time.monotonic() > deadline):
            yield
    except Stopped:
        raise_if_stopped()  # It was the user's stop, and not our limit.
        _say_what_is_left(state, f"{TIMES_THE_BUILD} times the model's own build time, and at least {LEAST_SECONDS} s")
    else:
        if state.unsearched:
            _say_what_is_left(state, f"{locate.MOST_ROUNDS} failures at a time")


def _is_first(state: DiagnosisState, search: FailureSearch) -> bool:
    return search is state.searches[0]


def _is_further(state: DiagnosisState, search: FailureSearch) -> bool:
    return not _is_first(state, search)


def _has_found_more(state: DiagnosisState, search: FailureSearch) -> bool:
    return _is_first(state, search) and bool(len(state.searches) > 1 or search.finding.alike or search.is_hidden)


def _is_verified_on_whole(state: DiagnosisState, search: FailureSearch) -> bool:
    return _is_first(state, search) and not search.is_hidden


def _look_at_passes(state: DiagnosisState, search: FailureSearch) -> None:
    analyse.look_at_passes(state, search, is_checked_later=_is_verified_on_whole(state, search))


def _always(_: DiagnosisState) -> bool:
    return True


STEPS: tuple[ModelStep | FailureStep | FromHereOn, ...] = (
    ModelStep("checking the model", validity.check_model, _always, quick=True),
    ModelStep("building the whole model", validity.build_whole_model, _always, quick=True, builds=1),
    ModelStep("building the other functions", other_functions.locate_in_another, other_functions.may_fail, quick=True),
    ModelStep("running the model on this machine", on_host.run_on_host, on_host.was_only_built, quick=True, builds=1),
    ModelStep("looking for the node that fails", locate.locate_shown_failure, locate.is_in_doubt, quick=True, builds=2),
    ModelStep("trying your other inputs", try_other_inputs, has_other_inputs, quick=True),
    ModelStep("running each node on its own", locate.locate_hidden_failure, locate.may_hide_a_failure, builds=1),
    ModelStep("trying edge values", edge_values.try_edge_values, edge_values.can_try_edge_values, builds=1),
    FailureStep("bisecting the schedule", inside_kernel.look_at_schedule, inside_kernel.has_schedule),
    FailureStep("tracing and bisecting passes", _look_at_passes, analyse.has_passes),
    FailureStep("leaving out your passes and arguments", analyse.look_at_choices, analyse.has_choices),
    FailureStep("comparing the levels", levels.look_at_levels, levels.has_levels),
    FailureStep("trying neighbours", analyse.find_trigger, analyse.can_vary),
    FailureStep("explaining", analyse.find_cause, lambda _, search: search.is_minimal),
    FailureStep("trying remedies", remedies.try_remedies, _is_verified_on_whole),
    FailureStep("trying remedies on the reduced model", remedies.complete_remedies, _is_further),
    FromHereOn(remedies.building_early, BEST_FIX),
    FromHereOn(locate.probing_the_rest_early, FURTHER),
    FailureStep("shrinking tensors", analyse.shrink, analyse.can_shrink),
    FromHereOn(analyse.checking_early, analyse.COLD_CHECK),
    FailureStep("comparing the levels on small tensors", levels.look_at_smaller_levels, levels.was_too_large),
    FailureStep("reducing the kernel", inside_kernel.look_inside_kernel, inside_kernel.has_kernel),
    FailureStep("finding the place in TVM", find_place, may_be_in_tvm),
    FailureStep(BEST_FIX, remedies.verify_best_fix, remedies.has_best_fix, builds=1),
    FailureStep(analyse.COLD_CHECK, analyse.check_again, analyse.can_check_again),
    ModelStep("reading the log", analyse.keep_log, analyse.has_log, quick=True),
    FromHereOn(_time_limit),
    ModelStep(FURTHER, locate.locate_further_failures, lambda state: state.unsearched, repeats=True, builds=2),
    FailureStep("trying remedies for all that was found", remedies.complete_remedies, _has_found_more),
)
"""What matters most comes first. The first failure goes down this table, and then each further failure does."""
FAILURE_STEPS = [step for step in STEPS if isinstance(step, FailureStep)]


def take_steps(state: DiagnosisState, quick: bool) -> None:
    """Take each step that is due."""
    state.withdraw(state.limit_warning)
    with ExitStack() as contexts:
        for row in (row for row in STEPS if row.quick or not quick):
            if isinstance(row, ModelStep):
                row.take(state, state.has_ended, state)
            elif state.searches and isinstance(row, FailureStep):
                row.take(state, state.searches[0].has_ended, state, state.searches[0])
            elif state.searches and isinstance(row, FromHereOn):
                purpose.set(row.works_for)
                contexts.enter_context(row.context(state))
        for search, step in product(state.searches[1:], FAILURE_STEPS):
            step.take(state, search.has_ended, state, search)
    if not quick:
        show_so_far(state)


def has_verdict(state: DiagnosisState) -> bool:
    """Return whether a failure was found, or the quick steps at the top of the table have found none."""
    at_the_top = takewhile(lambda step: step.quick, (step for step in STEPS if isinstance(step, ModelStep)))
    return bool(state.searches) or not any(step.is_due(state.has_ended, state) for step in at_the_top)


def _say_what_is_left(state: DiagnosisState, limit: str) -> None:
    lines = [f"The search for further failures stopped at its limit, which is {limit}."]
    if rest := state.unsearched:
        lines.append(f"{counted(len(set(rest.last.nodes) - set(rest.located)), 'node')} may hold more failures.")
    if left := sum(any(step.is_due(s.has_ended, state, s) for step in FAILURE_STEPS) for s in state.searches):
        lines.append(f"The search for causes and remedies is unfinished for {counted(left, 'failure')}.")
    state.limit_warning = " ".join([*lines, "To go on, call report.go_on(), or give a --budget."])
    state.warn(state.limit_warning)
    state.diagnosis.finished = False
