"""Locates every independent failure: reduces one, cuts around it, and probes what is left."""

from collections.abc import Iterator
from dataclasses import replace

from tvm_triage.diagnosis import results
from tvm_triage.diagnosis.findings import Finding
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch, Unsearched
from tvm_triage.formats.format import Ability
from tvm_triage.formats.model import CutError
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.signature import unsupported_operators
from tvm_triage.runtime.parallel import in_order
from tvm_triage.search.controls import own_passes_fail_on_any_model
from tvm_triage.search.numerics import Numerics, node_errors, numeric_hints, run_exposed, sample_of
from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import Failing, Oracle
from tvm_triage.search.type_faults import is_made_by_cutting, type_faults
from tvm_triage.wording import listed

MOST_ROUNDS = 16
FURTHER_FAILURES = "looking for further failures"


def locate_first_failure(state: DiagnosisState, outcome: Outcome) -> None:
    state.wrong = {difference.tensor for difference in outcome.judgement.wrong}
    for _ in _Locator(state).rounds(Failing(state.case.nodes, state.case, outcome)):
        if state.searches:
            return


def locate_hidden_failure(state: DiagnosisState) -> None:
    """Run each node on its own, although the outputs match. Later nodes can shrink or cancel an error."""
    outcome, case = state.unquestioned, state.case
    if outcome is None or case.build.command or Ability.TIES not in case.model.format.abilities:
        return
    state.progress.begins("running each node on its own")
    try:
        locate_first_failure(state, replace(outcome, judgement=replace(outcome.judgement, may_hide_a_fault=True)))
    finally:
        state.has_verdict = True
    state.unquestioned = None


def probe_rest(state: DiagnosisState) -> Failing | None:
    """Probe what the last failure leaves of the model. This changes no state, so other steps may run beside it."""
    start = state.unsearched
    if start is None or len(unsupported_operators(start.last.outcome.message)) > 1:  # More is to be cut around.
        return None
    return _Locator(state, start.is_static).probe_without(start.last, start.located)


def locate_further_failures(state: DiagnosisState, rest: Failing | None) -> Iterator[None]:
    """Go on from the last failure, and yield whenever another one has been located. `rest` is from probe_rest()."""
    if start := state.unsearched:
        del state.searches[start.searches :]
        locator = _Locator(state, start.is_static, start.is_hidden)
        yield from locator.rounds(locator.rest_of(start.last, start.located, rest))


class _Locator:
    def __init__(self, state: DiagnosisState, is_static: bool = False, is_hidden: bool = False) -> None:
        self._state, self._model, self._graph = state, state.case.model, state.case.model.graph
        self._static, self._is_hidden = is_static, is_hidden

    def rounds(self, current: Failing | None) -> Iterator[None]:
        state = self._state
        for _ in range(MOST_ROUNDS):
            current = current and self._with_hidden_failure(current)
            located = []
            if current and current.outcome.failed:  # Random nodes are cut around first, if they hid the failure.
                located = current.outcome.judgement.replaced or self._locate(current, among=current.nodes)
            if not (current and located):
                state.unsearched = None
                return
            state.unsearched = Unsearched(current, located, len(state.searches), self._static, self._is_hidden)
            yield
            current = self.rest_of(current, located)
        if not (current and current.outcome.failed):
            state.unsearched = None
        elif not state.searches:
            state.warn(f"More nodes differ, but the search ends after it has cut around {MOST_ROUNDS}.")
            state.diagnosis.checked, state.unsearched = "ran", None

    def rest_of(self, current: Failing, located: list[str], probed: Failing | None = None) -> Failing | None:
        """Cut around the located nodes, and probe what is left, unless that is `probed` already."""
        self._state.progress.begins(FURTHER_FAILURES)
        rest = probed or self.probe_without(current, located + self._other_unsupported(current, located))
        if rest and not self._static and self._follows_from_cutting(rest):
            self._static = True
            return self._probe_nodes(rest.nodes)
        return rest

    def probe_without(self, current: Failing, gone: list[str]) -> Failing | None:
        return self._probe_nodes(self._without(current.nodes, gone))

    def _follows_from_cutting(self, rest: Failing) -> bool:
        """Whether TVM loses a shape only because the nodes of an earlier failure are gone."""
        model, outcome = rest.case.model, rest.outcome
        faults = type_faults(model, outcome, ["lost shape"])
        return any(is_made_by_cutting(fault, model, outcome, self._model) for fault in faults)

    def _other_unsupported(self, current: Failing, located: list[str]) -> list[str]:
        """TVM names them all at once, so each needs one probe of one node, and none of the rest of the model."""
        known = {self._graph.node(name).op for name in located}
        found: list[str] = []
        for operator in sorted(set(unsupported_operators(current.outcome.message)) - known):
            alone = self._probe_nodes([name for name in current.nodes if self._graph.node(name).op == operator][:1])
            if alone and alone.outcome.signature == current.outcome.signature:
                found += self._locate(alone, among=current.nodes)
        return found

    def _locate(self, start: Failing, among: list[str]) -> list[str]:
        """Reduce one failure, and return the nodes to cut around."""
        state, failure = self._state, start.outcome
        numerics = review = None
        if failure.symptom == "mismatch":
            if self._model.reference().outputs is None and start.case.expected is not None:
                self._start_search(start)
                state.warn("With expected outputs but no reference, a wrong result cannot be traced to a node.")
                return []
            state.progress.begins("comparing node by node")
            runs = run_exposed(state.probe, state.case, start.nodes)
            numerics, review = node_errors(state.case, start.nodes, runs), results.review(state, start, runs.in_graph)
            if review is None:
                return []
            if allowed := results.allowed_nodes(state, numerics):
                return allowed
        search = self._start_search(start)
        state.progress.begins("bisecting operators")
        hints = numeric_hints(numerics, review.wrong, failure, self._model) if numerics and review else None
        bisect_operators(search.oracle, hints)
        best = search.oracle.best
        if best.case is state.case and failure.symptom in ("error", "crash"):  # No cut has shown it yet.
            search.needs_more_than_nodes = not search.oracle.shows_in_a_cut()
        search.own_passes_fail = not search.needs_more_than_nodes and own_passes_fail_on_any_model(search.oracle)
        search.is_minimal = not search.needs_more_than_nodes
        search.update_finding()
        if failure.symptom == "mismatch":
            search.finding.wrong_outputs = [o for o in self._graph.outputs_fed_by(best.nodes) if o in state.wrong]
        if not search.is_minimal:
            return []
        if numerics and review:
            is_right, search.finding.second_opinion = results.clears_tvm(state, best, review)
            if is_right:
                state.searches.pop()
                state.has_verdict = bool(state.searches)
                return best.nodes
            search.finding.numerics = Numerics(numerics.errors, sample_of(best.outcome.judgement.wrong[0]))
        # If a symbolic input is the trouble, it is so for most nodes; what else fails shows with the shapes pinned.
        self._static |= any(map(best.case.model.flow.is_symbolic, best.case.model.inputs))
        state.progress.begins(f"found {listed(self._graph.label(name) for name in best.nodes)}")
        return best.nodes + self._group(search, among)

    def _start_search(self, start: Failing) -> FailureSearch:
        state, failure = self._state, start.outcome
        assert failure.stage and failure.symptom
        finding = Finding(failure.stage, failure.symptom, failure.message, None, failure.pass_name, failure.signature)
        oracle = Oracle(state.probe, state.case, start, self._static, state.progress.suspects)
        finding.needs_values = state.edge_values or None
        state.searches.append(FailureSearch(finding, oracle, is_hidden=self._is_hidden))
        state.progress.suspects(start.nodes)
        state.has_verdict = True
        return state.searches[-1]

    def _group(self, search: FailureSearch, nodes: list[str]) -> list[str]:
        """Return the other nodes that fail in the same way. We look for them once a failure has come up twice."""
        culprits, operators = search.finding.culprits, self._operators(search)
        same_operator = [name for name in nodes if self._graph.node(name).op in operators and name not in culprits]
        if len(culprits) == 1 and operators[0] in unsupported_operators(search.finding.message):
            search.finding.alike = same_operator
            if search is not self._state.searches[0]:
                search.finding.message = search.oracle.best.outcome.message
            return same_operator
        key = search.finding.signature, operators
        earlier = next(
            other for other in self._state.searches if (other.finding.signature, self._operators(other)) == key
        )
        if earlier is search:
            return []
        self._state.searches.pop()
        candidates = same_operator if len(culprits) == 1 else []
        verdicts = in_order(lambda name: search.oracle.try_nodes([name])[0], candidates)
        alike = [name for name, verdict in verdicts if verdict == "same"]
        earlier.finding.alike += culprits + alike
        return alike

    def _operators(self, search: FailureSearch) -> list[str]:
        return sorted(self._graph.node(name).op for name in search.finding.culprits)

    def _without(self, nodes: list[str], gone: list[str]) -> list[str]:
        """Remove an If or Loop as a whole. A part of its body may be invalid, or fail because of our cut."""
        removed = {*gone, *(outer for name in gone for outer in self._graph.enclosing(name))}
        return self._model.feedable([n for n in nodes if removed.isdisjoint([n, *self._graph.enclosing(n)])])

    def _probe_nodes(self, nodes: list[str]) -> Failing | None:
        state = self._state
        try:
            case = state.case.cut(nodes, static=self._static) if nodes else None
        except CutError:
            return None
        if case is None or case.model.reference().rejected:
            return None
        return Failing(nodes, case, state.probe(case, timeout=state.probe.patient_timeout(case)))

    def _with_hidden_failure(self, current: Failing) -> Failing:
        if current.outcome.failed:
            return current
        alone = self._probe_nodes(results.hidden_suspects(self._state, current))
        self._is_hidden |= current.case is self._state.case
        return alone or current
