"""What a rule may look at, and what it returns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.formats.graph import Node, Tensor
from tvm_triage.formats.model import type_of
from tvm_triage.probe.case import Case
from tvm_triage.search.numerics import exposed_values
from tvm_triage.search.review import overflowing_node
from tvm_triage.search.type_faults import FaultKind, TypeFault, type_faults


@dataclass(frozen=True)
class Explanation:
    text: str
    at_fault: str | None = None
    chain: Sequence[str] = ()
    clears_nodes: bool = False
    """The cause lies outside the culprits, so none of them is at fault."""
    doubts_tvm: bool = False
    """TVM may not be at fault at all, so no step of it is the origin."""
    blames_importer: bool = False
    """The imported graph has a bad type, and the failure needs that."""


class Evidence:
    def __init__(self, state: DiagnosisState, search: FailureSearch, may_probe: bool) -> None:
        self.finding = search.finding
        self.whole = state.case
        self.reduced = search.oracle.best.case
        """The reduced case with the user's own shapes. Its tensors are not shrunk."""
        self.outcome = search.oracle.best.outcome
        self.failure = search.oracle.failure
        """The outcome from which the search began."""
        self.graph = state.case.model.observed_graph()
        self.flow = state.case.model.flow
        self.operators = state.case.model.format.operators
        self.toolchain = state.diagnosis.toolchain
        self.culprits: list[Node] = [self.graph.node(name) for name in search.finding.culprits]
        self.each_is_needed = search.oracle.each_is_needed
        self.needs_more_than_nodes = search.needs_more_than_nodes
        self.is_hidden = search.is_hidden
        self.choices, self.bypassed = search.choices, search.oracle.best.bypassed
        self.is_first = search is state.searches[0]
        self.every_model_fails = state.every_model_fails and self.is_first
        self.own_passes_fail = search.own_passes_fail
        self.passes_when_pinned = search.oracle.passes_when_pinned
        self.detail = search.detail
        self.typed = search.detail if search.detail and search.detail.types else self.outcome
        """An outcome of the reduced case, with TVM's types if any has them."""
        self._oracle, self._may_probe = search.oracle, may_probe

    def passes_in(self, case: Case) -> bool:
        """Probe `case` and return whether it passes. A quick diagnosis runs no such probe, and gets False."""
        return self._may_probe and self._oracle.try_case(case)[0] == "passed"

    def fails_alike(self, case: Case) -> bool:
        """Probe `case` and return whether it fails in the same way, whatever the reference says of it."""
        return self._may_probe and self._oracle.try_case(case)[1].signature == self.outcome.signature

    def overflowing_node(self) -> Node | None:
        """Run the reduced case, and return the first node that overflows float16."""
        model = self.reduced.model
        if not self._may_probe or not any(tensor.dtype == "float16" for tensor in model.graph.tensors.values()):
            return None
        return overflowing_node(model, exposed_values(self._oracle.probe, self.reduced, "all", self.reduced.nodes))

    def passes_without(self, nodes: Collection[str]) -> bool:
        """Return whether the other culprits pass when they are given the right results of these nodes."""
        rest = [name for name in self.finding.culprits if name not in nodes]
        if not rest or self._oracle.has_seen(rest, "passed"):
            return bool(rest)
        return self._may_probe and self._oracle.try_nodes(rest)[0] == "passed"

    def type_faults(self, *kinds: FaultKind) -> list[TypeFault]:
        """Return where TVM's types go bad in the reduced case. A lost shape is also lost in the whole model."""
        return type_faults(self.reduced.model, self.typed, kinds) if self.finding.bisected else []

    def second_reference_gives(self, node: str, tensor: str, type_: Tensor) -> bool:
        """Run one node in the second reference, and return whether its result has this type."""
        model = self.whole.model
        second = model.second_reference and model.cut([node], static=True).second_reference
        opinion = (second.outputs(False) or {}) if second else {}
        return tensor in opinion and type_of(opinion[tensor]) == type_

    def source_of(self, tensor: str) -> str:
        if tensor in self.graph.producer:
            return self.graph.label(self.graph.producer[tensor].name)
        return f"the {'constant' if self.graph.tensor(tensor).constant else 'input'} {tensor}"
