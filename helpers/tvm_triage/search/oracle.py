"""Decides whether a case still shows the failure, and keeps the best case that does."""

import logging
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Literal

from tvm_triage.backends.build import Build
from tvm_triage.formats.graph import Graph
from tvm_triage.formats.model import CutError, Model
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober, Until
from tvm_triage.runtime.parallel import in_order
from tvm_triage.search.type_faults import TypeFault, is_made_by_cutting, type_faults
from tvm_triage.wording import listed

logger = logging.getLogger(__name__)

Verdict = Literal["same", "passed", "unresolved"]
"""Unresolved is another failure or an invalid model. Only the same failure is progress."""
LOGGED = {"same": "same failure", "passed": "no failure", "unresolved": "another failure, or not a valid model"}

HANG_MARGIN = 2
STOP_AFTER: dict[str | None, Until] = {"import": "import", "pass": "build", "codegen": "build", "run": "run"}


@dataclass(frozen=True)
class Step:
    nodes: tuple[tuple[int, int], ...]
    """Half-open ranges of positions in the graph."""
    verdict: Verdict

    def names(self, graph: Graph) -> list[str]:
        return [name for start, end in self.nodes for name in graph.names[start:end]]


@dataclass(frozen=True)
class Failing:
    """A case that shows the failure, and the nodes of the user's model that it holds."""

    nodes: list[str]
    case: Case
    outcome: Outcome
    bypassed: tuple[str, ...] = ()
    """Nodes that stand between these in the user's model. Here their inputs go straight to their readers."""


def verdict_on(outcome: Outcome, failure: Outcome) -> Verdict:
    if not outcome.failed:
        return "passed"
    is_alike = failure.loose_signature and outcome.loose_signature == failure.loose_signature
    return "same" if is_alike or outcome.signature == failure.signature else "unresolved"


class Oracle:
    """Owns the best case for one failure, and the cache of probes. The searches only propose cases to it."""

    def __init__(
        self,
        probe: Prober,
        whole: Case,
        start: Failing,
        static: bool = False,
        on_step: Callable[[list[str]], None] = lambda suspects: None,
    ) -> None:
        """Cuts are made from `whole`; `start` is all of it, or what is left after cutting around other failures."""
        self.probe, self.whole, self.failure = probe, whole, start.outcome
        self.start, self._history = start, [start]
        self._shrunk: Failing | None = None
        self._builds: list[tuple[Verdict, Failing]] = []
        self.steps: list[Step] = []
        self._pinning_choices = (
            (False, True) if not static and any(map(whole.model.flow.is_symbolic, whole.model.inputs)) else (True,)
        )
        self._on_step = on_step
        self._not_failing: set[tuple[str, ...]] = set()
        self._invalid_cuts: set[tuple[str, ...]] = set()
        self._may_mix = True
        self.passes_when_pinned = False
        """The best cut has symbolic sizes, and a probe has shown that it passes without them."""
        self.other_wordings: list[Failing] = []
        """The cuts that raised another error in the same pass. That may be the same fault."""
        self._signatures = {self.failure.signature}

    @classmethod
    def of(cls, probe: Prober, case: Case, failure: Outcome) -> "Oracle":
        """Return an oracle that starts from a whole case."""
        return cls(probe, case, Failing(case.nodes, case, failure))

    @property
    def best(self) -> Failing:
        """The best case with tensors of the user's own sizes."""
        return self._history[-1]

    @property
    def smallest(self) -> Failing:
        """The best case, with shrunk tensors if there is such a one."""
        return self._shrunk or self.best

    @property
    def each_is_needed(self) -> bool:
        """Whether every smaller cut was tried. A node may have stayed because the others are invalid without it."""
        nodes = self.best.nodes
        return self._invalid_cuts.isdisjoint(tuple(name for name in nodes if name != gone) for gone in nodes)

    @cached_property
    def lost_shapes(self) -> list[TypeFault]:
        """Where TVM loses a shape in the model that the search starts from."""
        return type_faults(self.start.case.model, self.failure, ["lost shape"])

    def keeps_the_cause(self, case: Case, outcome: Outcome) -> bool:
        """Return False if the cut loses a shape for a reason of its own. TVM's error is the same for any lost shape."""
        faults = type_faults(case.model, outcome, ["lost shape"])
        if not faults or not self.failure.types:
            return True
        starts = {name for fault in self.lost_shapes for name in (*fault.starts, fault.node)}
        real = (fault for fault in faults if not is_made_by_cutting(fault, case.model, outcome, self.whole.model))
        return any(starts.issuperset(fault.starts) for fault in real)

    def has_seen(self, nodes: list[str], verdict: Verdict) -> bool:
        """Return whether the search has had this verdict on these nodes. This runs no probe."""
        return Step(_ranges(self.whole.model.graph, nodes), verdict) in self.steps

    def shows_in_a_cut(self) -> bool:
        """Return False if a cut of the best nodes is valid and does not fail in the same way."""
        nodes = self.best.nodes
        return bool(nodes) and (self.try_nodes(nodes)[0] == "same" or tuple(nodes) in self._invalid_cuts)

    def mixes_sizes(self, case: Case) -> bool:
        """Return whether a cut has a symbolic size and a pinned data-dependent one. Those may clash in a cut alone."""
        flow, inputs = self.whole.model.flow, case.model.inputs
        pins_one = any(name in flow.dynamic and not flow.is_symbolic(name) for name in inputs)
        return pins_one and any(map(case.model.flow.is_symbolic, inputs))

    def stop_mixing(self) -> None:
        """Go back to before the first such cut, and pin all their sizes from now on."""
        self._may_mix = False
        self._not_failing.clear()
        self._history[1:] = takewhile(lambda failing: not self.mixes_sizes(failing.case), self._history[1:])

    def pin_shapes(self) -> None:
        """Pin the symbolic sizes of the best cut, if it then still fails."""
        reduced, self.passes_when_pinned = self.best.case.model, False
        if self.best.nodes and any(map(reduced.flow.is_symbolic, reduced.inputs)):
            verdict, pinned = self.try_nodes(self.best.nodes, pinning=(True,))
            self.passes_when_pinned = verdict == "passed"
            self._history += [pinned] if pinned else []

    def confirm_hang(self) -> None:
        """Go back to a larger cut if the best one finishes in twice the time-out, as it would on a faster machine."""
        while len(self._history) > 1 and self.try_case(self.best.case, patience=HANG_MARGIN)[0] != "same":
            self._history.pop()

    def go_on_in_other_words(self, start: Failing, search: Callable[[], bool]) -> bool:
        """Count this cut's error as the same failure, and search on from it. Undo both if `search` returns False."""
        length, signatures = len(self._history), self._signatures
        self._signatures = signatures | {start.outcome.signature}
        self._not_failing.clear()
        self._history.append(start)
        if not (is_kept := search()):
            self._history, self._signatures = self._history[:length], signatures
        return is_kept

    def keep_bypassed(self, node: str, model: Model) -> None:
        """Make this model the best case if it still fails. It is the best case's model, with the node bypassed."""
        best, case = self.best, self.best.case.with_model(model)
        verdict, outcome = self.try_case(case)
        if verdict == "same":
            self._history.append(Failing([n for n in best.nodes if n != node], case, outcome, (*best.bypassed, node)))

    def keep_first_smaller(self, models: Iterable[Model]) -> bool:
        """Make the first of these models that still fails the smallest case. Return whether there is one."""

        def failing(case: Case) -> Failing | None:
            if not self.is_valid(case):  # That is far cheaper to find out than a compile.
                return None
            verdict, outcome = self.try_case(case)
            return Failing(self.best.nodes, case, outcome) if verdict == "same" else None

        with closing(in_order(failing, map(self.best.case.with_model, models))) as answers:
            found = next((found for _, found in answers if found), None)
        self._shrunk = found or self._shrunk
        return found is not None

    def try_build(self, build: Build, keep: bool = False) -> Verdict:
        """Probe the best model with another build, once. With `keep`, that is the best case if it still fails."""
        best = self.best
        known: list[tuple[Verdict, Failing]] = [("same", best), *self._builds]
        answer = next(((v, f) for v, f in known if f.case.model is best.case.model and f.case.build == build), None)
        if answer is None:
            verdict, outcome = self.try_case(case := replace(best.case, build=build))
            self._builds.append(answer := (verdict, replace(best, case=case, outcome=outcome)))
        if keep and answer[0] == "same":
            self._history.append(answer[1])
        return answer[0]

    def first_failing(self, candidates: Iterable[list[str]]) -> list[str] | None:
        untried = (nodes for nodes in candidates if tuple(nodes) not in self._not_failing)
        with closing(in_order(self.try_nodes, untried)) as answers:
            for nodes, (verdict, failing) in answers:
                self.steps.append(Step(_ranges(self.whole.model.graph, nodes), verdict))
                logger.info("Cut to %s: %s", listed(nodes), LOGGED[verdict])
                if failing:
                    self._history.append(failing)
                else:
                    self._not_failing.add(tuple(nodes))
                self._on_step(self.best.nodes)
                if failing:
                    return nodes
        return None

    def try_nodes(self, nodes: list[str], pinning: tuple[bool, ...] = ()) -> tuple[Verdict, Failing | None]:
        """Probe a cut. If it fails in another way, try it pinned: our symbolic shapes can be less exact than TVM's."""
        for static in pinning or self._pinning_choices:
            try:
                case = self.whole.cut(nodes, static=static)
            except CutError:
                self._invalid_cuts.add(tuple(nodes))
                break
            if not self._may_mix and self.mixes_sizes(case):
                continue
            verdict, outcome = self.try_case(case)
            if verdict == "same" and not self.keeps_the_cause(case, outcome):
                verdict = "unresolved"
            if verdict != "unresolved":
                return verdict, Failing(nodes, case, outcome) if verdict == "same" else None
            if outcome.signature in self._signatures:
                self._invalid_cuts.add(tuple(nodes))
            elif outcome.symptom == "error" and outcome.pass_name and outcome.open_passes == self.failure.open_passes:
                self.other_wordings.append(Failing(nodes, case, outcome))
        return "unresolved", None

    def try_case(
        self, case: Case, *, cold: bool = False, detail: bool = False, patience: float = 1
    ) -> tuple[Verdict, Outcome]:
        timeout = patience * self.failure.seconds if self.failure.symptom == "hang" else None
        until = STOP_AFTER.get(self.failure.stage, "compare")
        outcome = self.probe(case, until=until, cold=cold, detail=detail, timeout=timeout)
        verdict = "same" if outcome.signature in self._signatures else verdict_on(outcome, self.failure)
        return "unresolved" if verdict == "same" and not self.is_valid(case) else verdict, outcome

    def is_valid(self, case: Case) -> bool:
        """Return whether the reference runs this case. A node from a branch that is not taken may divide by zero."""
        reference = case.model.reference()
        return reference.outputs is not None or not (reference.rejected or self.whole.model.reference().outputs)


def _ranges(graph: Graph, nodes: list[str]) -> tuple[tuple[int, int], ...]:
    ranges: list[tuple[int, int]] = []
    for position in sorted(graph.position[name] for name in nodes):
        start = ranges.pop()[0] if ranges and ranges[-1][1] == position else position
        ranges.append((start, position + 1))
    return tuple(ranges)
