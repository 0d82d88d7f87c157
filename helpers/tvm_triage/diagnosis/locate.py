"""Locates every independent failure: reduces one, cuts around it, and probes what is left."""

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.diagnosis.work import Lead, Work
from tvm_triage.models.model import CutError
from tvm_triage.probe.judge import FAINT_SHARE, STEPPED
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.parallel import in_order
from tvm_triage.probe.signature import unsupported_operators
from tvm_triage.search.numerics import Numerics, measure_errors, numeric_hints, sample_of
from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import Failing, Oracle
from tvm_triage.search.rounding import is_only_rounding
from tvm_triage.wording import listed

MOST_ROUNDS = 16
ROUNDING = "That is rounding that grows along the graph, and no miscompile"


def locate_failures(work: Work, outcome: Outcome, only_first: bool) -> None:
    _Locator(work).run(Failing(work.case.nodes, work.case, outcome), only_first)


class _Locator:
    def __init__(self, work: Work) -> None:
        self._work, self._model, self._graph = work, work.case.model, work.case.model.graph
        self._static = False

    def run(self, whole: Failing, only_first: bool) -> None:
        current: Failing | None = whole
        for _ in range(MOST_ROUNDS):
            current = current and self._with_rounding_examined(current)
            if current is None or not current.outcome.failed:
                return
            dealt_with = self._locate(current, among=current.nodes)
            if not dealt_with or (only_first and self._work.leads):
                return
            self._work.teller.begins("looking for further failures")
            dealt_with += self._other_unsupported(current, dealt_with)
            current = self._probe_nodes(self._without(current.nodes, dealt_with))
        if current and current.outcome.failed:
            self._work.warn(f"There are more failures; the search ends after cutting around {MOST_ROUNDS}.")

    def _other_unsupported(self, current: Failing, dealt_with: list[str]) -> list[str]:
        """TVM names them all at once, so each needs one probe of one node, and none of the rest of the model."""
        known = {self._graph.node(name).op for name in dealt_with}
        found: list[str] = []
        for operator in sorted(set(unsupported_operators(current.outcome.message)) - known):
            alone = self._probe_nodes([name for name in current.nodes if self._graph.node(name).op == operator][:1])
            if alone and alone.outcome.signature == current.outcome.signature:
                found += self._locate(alone, among=current.nodes)
        return found

    def _locate(self, start: Failing, among: list[str]) -> list[str]:
        """Returns the nodes to cut around."""
        work, failure = self._work, start.outcome
        numerics = None
        if failure.symptom == "mismatch":
            if self._model.reference().outputs is None and start.case.expected is not None:
                self._open_lead(start)
                work.warn("With expected outputs but no reference, a wrong result cannot be traced to a node.")
                return []
            work.teller.begins("comparing node by node")
            numerics = measure_errors(work.probe, work.case, start.nodes)
            if harmless := self._harmless(numerics):
                return harmless
            if not any(error.wrong for error in numerics.errors) and self._is_rounding(start):
                return []
        lead = self._open_lead(start)
        work.teller.begins("bisecting operators")
        bisect_operators(lead.oracle, numeric_hints(numerics, failure, self._model) if numerics else None)
        best = lead.oracle.best
        if best.case is work.case and failure.symptom in ("error", "crash"):  # No cut has shown it yet.
            lead.needs_more_than_nodes = not lead.oracle.shows_in_a_cut()
        lead.is_minimal = not lead.needs_more_than_nodes
        lead.take_best()
        if not lead.is_minimal:
            return []
        if numerics and self._is_rounding(best):
            work.leads.pop()
            work.has_verdict = bool(work.leads)
            return best.nodes
        if numerics:
            lead.finding.numerics = Numerics(numerics.errors, sample_of(best.outcome.judgement.wrong[0]))
        # If a symbolic input is the trouble, it is so for most nodes; what else fails shows with the shapes pinned.
        self._static |= any(map(best.case.model.flow.is_symbolic, best.case.model.inputs))
        work.teller.begins(f"found {listed(self._graph.label(name) for name in best.nodes)}")
        return best.nodes + self._group(lead, among)

    def _open_lead(self, start: Failing) -> Lead:
        work, failure = self._work, start.outcome
        assert failure.stage and failure.symptom
        finding = Finding(failure.stage, failure.symptom, failure.message, None, failure.pass_name, failure.signature)
        work.leads.append(Lead(finding, Oracle(work.probe, work.case, start, self._static, work.teller.suspects)))
        work.teller.suspects(start.nodes)
        work.has_verdict = True
        return work.leads[-1]

    def _group(self, lead: Lead, nodes: list[str]) -> list[str]:
        """The other nodes that fail alike. They are looked for only once a failure has come up twice."""
        culprits, operators = lead.finding.culprits, self._operators(lead)
        same_operator = [name for name in nodes if self._graph.node(name).op in operators and name not in culprits]
        if len(culprits) == 1 and operators[0] in unsupported_operators(lead.finding.message):
            lead.finding.alike = same_operator
            if lead is not self._work.leads[0]:
                lead.finding.message = lead.oracle.best.outcome.message
            return same_operator
        key = lead.finding.signature, operators
        twin = next(other for other in self._work.leads if (other.finding.signature, self._operators(other)) == key)
        if twin is lead:
            return []
        self._work.leads.pop()
        twin.finding.alike += culprits
        if len(culprits) > 1:
            return []
        verdicts = in_order(lambda name: lead.oracle.try_nodes([name])[0], same_operator)
        alike = [name for name, verdict in verdicts if verdict == "same"]
        twin.finding.alike += alike
        return alike

    def _operators(self, lead: Lead) -> list[str]:
        return sorted(self._graph.node(name).op for name in lead.finding.culprits)

    def _without(self, nodes: list[str], gone: list[str]) -> list[str]:
        """An If or Loop goes whole: lifted out its body may be invalid, and thinned it has failures of our making."""
        removed = {*gone, *(outer for name in gone for outer in self._graph.enclosing(name))}
        return self._model.feedable([n for n in nodes if removed.isdisjoint([n, *self._graph.enclosing(n)])])

    def _probe_nodes(self, nodes: list[str]) -> Failing | None:
        work = self._work
        try:
            case = work.case.cut(nodes, static=self._static) if nodes else None
        except CutError:
            return None
        if case is None or case.model.reference().rejected:
            return None
        return Failing(nodes, case, work.probe(case, timeout=work.probe.patient_timeout(case)))

    def _harmless(self, numerics: Numerics) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for error in numerics.errors:
            if error.harmless:
                reasons.setdefault(error.harmless, []).append(error.node)
        for reason, nodes in reasons.items():
            self._work.warn(f"TVM differs at {listed(nodes)}, but {reason}, which is no miscompile.")
        return [name for nodes in reasons.values() for name in nodes]

    def _with_rounding_examined(self, current: Failing) -> Failing:
        """Rounding excuses a flipped Floor or Round, unless it also flips when it is given exact values."""
        work, judgement = self._work, current.outcome.judgement
        if judgement.random:
            work.warn(f"Random operators feed {listed(judgement.random)}, so those values were not compared.")
        if judgement.faint:
            work.warn(
                f"TVM is off by over {FAINT_SHARE:.0%} of the largest value in {listed(judgement.faint)}, which passes "
                "only because those values are so small. Give a smaller atol to find out where."
            )
        if current.outcome.failed or not judgement.rounding:
            return current
        stepped = [n for n in current.nodes if STEPPED.match(self._graph.node(n).op) and not self._is_folded(n)]
        errors = measure_errors(work.probe, work.case, stepped, in_graph=False).errors
        for error in errors:
            if error.wrong and (alone := self._probe_nodes([error.node])) and alone.outcome.failed:
                return alone
        work.warn(
            f"{judgement.rounding[0]}. {ROUNDING}: "
            "the reference moves as far when its own inputs are rounded differently."
        )
        return current

    def _is_rounding(self, failing: Failing) -> bool:
        if not is_only_rounding(self._work.probe, failing.case):
            return False
        self._work.warn(f"{failing.outcome.judgement.wrong[0]}. {ROUNDING}: each node is right on the values it gets.")
        return True

    def _is_folded(self, name: str) -> bool:
        return self._model.flow.known.issuperset(self._graph.node(name).outputs)
