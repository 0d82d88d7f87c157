"""Finds the first value whose shape or dtype TVM has lost or got wrong. One import shows it, with no bisection."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tvm_triage.formats.graph import UNKNOWN, Tensor
from tvm_triage.formats.model import Model, type_of
from tvm_triage.probe.outcome import Outcome

FaultKind = Literal["lost shape", "wrong shape", "wrong dtype"]
SYMBOL = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?![\w.(])")
"""A name in a size such as `T.min(seq, T.int64(64))`."""


@dataclass(frozen=True)
class NewSymbol:
    """A name that TVM made up for a size. TVM cannot tell that it equals any other size."""

    symbol: str
    node: str
    tensor: str


@dataclass(frozen=True)
class TypeFault:
    """A value with a bad type in TVM, although the inputs of its node have none."""

    kind: FaultKind
    node: str
    tensor: str
    in_tvm: Tensor
    right: Tensor
    """The type of the reference's value."""
    new_symbols: tuple[NewSymbol, ...] = ()
    """For a lost shape: those in the shapes of the node's inputs."""

    @property
    def starts(self) -> list[str]:
        """The nodes at which the fault begins."""
        return list(dict.fromkeys(new.node for new in self.new_symbols)) or [self.node]


def type_faults(model: Model, outcome: Outcome, kinds: Iterable[FaultKind] | None = None) -> list[TypeFault]:
    """Return the faults in `outcome.types`, in running order. This runs no probe."""
    types = _Types(model, outcome.types, set(kinds or ("lost shape", "wrong shape", "wrong dtype")))
    graph = model.graph
    queue = list(graph.node(outcome.node).inputs if outcome.node in graph.position else graph.producer)
    faults, seen = [], set(queue)
    for tensor in queue:
        node = graph.producer.get(tensor)
        # A value that is no tensor in TVM, such as a shape, has no type here, and may pass a fault on.
        if node is None or (tensor in outcome.types and not types.kind(tensor)):
            continue
        queue += [name for name in node.inputs if name not in seen]
        seen.update(node.inputs)
        if fault := types.fault_beginning_at(tensor):
            faults.append(fault)
    return sorted(faults, key=lambda fault: graph.position[fault.node])


def is_made_by_cutting(fault: TypeFault, cut: Model, outcome: Outcome, whole: Model) -> bool:
    """Return True if our own cut, and not TVM, may have caused the lost shape."""
    if fault.kind != "lost shape" or not any(map(cut.flow.is_symbolic, cut.inputs)):
        return False
    read = {tensor for name in cut.graph.ancestors([fault.node]) for tensor in cut.graph.node(name).inputs}
    severed = [tensor for tensor in read if tensor in whole.graph.producer and tensor not in cut.graph.producer]
    if any(
        tensor in whole.flow.known and tensor not in cut.inputs and not whole.flow.is_fixed(tensor)
        for tensor in severed
    ):
        return True
    unnamed = _symbols(outcome.types, severed) - _symbols(whole.graph.tensors, whole.inputs)
    return bool(unnamed & _symbols(outcome.types, cut.graph.node(fault.node).inputs))


def _symbols(types: Mapping[str, Tensor], tensors: Iterable[str]) -> set[str]:
    dims = (dim for name in tensors if name in types for dim in types[name].shape or ())
    return {symbol for dim in dims if isinstance(dim, str) for symbol in SYMBOL.findall(dim)}


class _Types:
    def __init__(self, model: Model, in_tvm: Mapping[str, Tensor], kinds: set[str]) -> None:
        self._model, self._graph, self._in_tvm, self._kinds = model, model.graph, in_tvm, kinds
        self._known: dict[str, FaultKind | None] = {}
        inputs = ((in_tvm[name].shape, type_of(v).shape) for name, v in model.inputs.items() if name in in_tvm)
        self._sizes = {dim: size for dims, sizes in inputs for dim, size in zip(dims or (), sizes or (), strict=False)}
        # Relay has no names for sizes, so there an unknown size is normal.
        self._has_names = self._sizes.pop(UNKNOWN, None) is None

    def fault_beginning_at(self, tensor: str) -> TypeFault | None:
        node, kind = self._graph.producer[tensor], self.kind(tensor)
        if kind is None or any(self.kind(name) for name in node.inputs) or not (right := self._right(tensor)):
            return None
        new_symbols = self._new_symbols(node.name) if kind == "lost shape" else ()
        return TypeFault(kind, node.name, tensor, self._in_tvm[tensor], right, new_symbols)

    def kind(self, tensor: str) -> FaultKind | None:
        if tensor not in self._known:
            self._known[tensor] = self._compare(tensor) if tensor in self._graph.producer else None
        return self._known[tensor]

    def _compare(self, tensor: str) -> FaultKind | None:
        in_tvm = self._in_tvm.get(tensor)
        if in_tvm is None:
            return None
        is_unknown = in_tvm.shape is None or UNKNOWN in in_tvm.shape
        if is_unknown and "lost shape" in self._kinds and (self._has_names or tensor not in self._model.flow.dynamic):
            return "lost shape"
        if self._kinds == {"lost shape"} or in_tvm == self._graph.tensor(tensor) or not (right := self._right(tensor)):
            return None
        if "wrong shape" in self._kinds and in_tvm.shape is not None and right.shape is not None:
            sizes = zip((self._sizes.get(dim, dim) for dim in in_tvm.shape), right.shape, strict=False)
            if len(in_tvm.shape) != len(right.shape) or any(isinstance(a, int) and a != b for a, b in sizes):
                return "wrong shape"
        is_wrong = in_tvm.dtype and in_tvm.dtype != right.dtype and in_tvm.dtype[-1].isdigit()
        return "wrong dtype" if is_wrong and "wrong dtype" in self._kinds else None

    def _right(self, tensor: str) -> Tensor | None:
        value = self._model.value_or_none(tensor)
        return type_of(value) if isinstance(value, np.ndarray) else None

    def _new_symbols(self, name: str) -> tuple[NewSymbol, ...]:
        """Find the node at which each symbol first occurs. TVM gives the same name to different symbols."""
        graph, types = self._graph, self._in_tvm
        wanted = _symbols(types, graph.node(name).inputs) - _symbols(types, self._model.inputs)
        found: list[NewSymbol] = []
        inherited: dict[str, set[str]] = {}
        for node in map(graph.node, graph.in_order(graph.ancestors(graph.predecessors(name)) if wanted else ())):
            before = {symbol for earlier in graph.predecessors(node.name) for symbol in inherited.get(earlier, ())}
            for tensor in node.outputs:
                found += [NewSymbol(s, node.name, tensor) for s in sorted(_symbols(types, [tensor]) & wanted - before)]
            inherited[node.name] = before | (_symbols(types, node.outputs) & wanted)
        return tuple(found)
