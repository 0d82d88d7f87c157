"""Checks each node on the values that TVM itself gave it, so that no error is inherited from an earlier node.

If every node is right, a wrong output comes from rounding, from a choice that the specification leaves open, or from
a mistake of the reference. None of those is a compiler bug.
"""

from dataclasses import dataclass, field

import numpy as np

from tvm_triage.formats.graph import Node
from tvm_triage.formats.model import CutError, Model, type_of
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import Difference, Tolerance, compare
from tvm_triage.search.allowed import why_allowed
from tvm_triage.search.numerics import can_run_alone
from tvm_triage.search.rounding import Rounding, is_about_as_near
from tvm_triage.worker.arrays import Value


@dataclass
class Review:
    wrong: list[str] = field(default_factory=list)
    """The review ends at the first wrong node, because the second reference is slow."""
    unchecked: list[str] = field(default_factory=list)
    allowed: dict[str, str] = field(default_factory=dict)
    """Each node whose difference is allowed, with the reason."""
    disputed: list[str] = field(default_factory=list)
    """The nodes at which the second reference agrees with TVM, and not with the first."""

    @property
    def finds_every_node_right(self) -> bool:
        return not self.wrong and not self.unchecked


def review_nodes(case: Case, nodes: list[str], tvm_values: dict[str, Value]) -> Review:
    """Check each node. `tvm_values` are from one run of these nodes in which every tensor is an output."""
    model, review = case.model, Review()
    checkable = [node for node in map(model.graph.node, nodes) if _can_be_checked(model, node, tvm_values)]
    expected = _results(model, checkable, tvm_values)
    review.unchecked = sorted(set(nodes) - {node.name for node in checkable if expected})
    suspects = [n for n in checkable if expected and not _rounding(case, n).explains(expected, tvm_values)]
    spread = _fed(model, suspects, tvm_values).spread() if suspects else {}
    for node in suspects:
        rounding = _rounding(case, node, spread)
        if not rounding.explains(expected, tvm_values):
            _review_suspect(case, node, rounding, expected, tvm_values, review)
        if review.wrong:
            break
    return review


def shows_the_same(wrong: list[Difference], tvm_values: dict[str, Value]) -> bool:
    """Return False if the outputs are much nearer with every tensor exposed. Exposing them has then hidden a fault."""
    return all(d.tensor in tvm_values and is_about_as_near(d, tvm_values[d.tensor]) for d in wrong)


def overflowing_node(model: Model, tvm_values: dict[str, Value]) -> Node | None:
    """Return the first node that overflows float16. The reference may hide that, by computing in float32."""

    def is_infinite(tensor: str) -> bool:
        value = tvm_values[tensor] if tensor in tvm_values else model.value_or_none(tensor)
        return type_of(value).dtype == "float16" and bool(np.isinf(value).any())

    makers = (node for node in model.graph.nodes if any(is_infinite(t) for t in node.outputs if t in tvm_values))
    return next((node for node in makers if not any(map(is_infinite, filter(None, node.inputs)))), None)


def _review_suspect(
    case: Case,
    node: Node,
    rounding: Rounding,
    expected: dict[str, Value],
    tvm_values: dict[str, Value],
    review: Review,
) -> None:
    def compared(results: dict[str, Value], atol: float | None = None) -> list[Difference]:
        limits = {t: Tolerance(atol=atol).for_dtype(expected[t].dtype.name) for t in node.outputs if t}
        return [compare(t, expected[t], results[t], *limits[t]) for t in limits]

    model = case.model
    reason = why_allowed(case, node, lambda t: tvm_values.get(t, model.value_or_none(t)), compared(tvm_values, atol=0))
    if reason:
        review.allowed[node.name] = reason
        return
    alone = _fed(model, [node], tvm_values)
    # In float64 a value that is exactly on a threshold can move off it.
    is_stepped = model.format.operators.is_stepped(node)
    for in_float64 in (False,) if is_stepped else (True, False):
        opinion = alone.second_reference.outputs(in_float64) if alone.second_reference else None
        if opinion and rounding.explains(opinion, tvm_values):
            if any(difference.kind for difference in compared(opinion, atol=0)):
                review.disputed.append(node.name)
            return
        if opinion and rounding.explains(opinion, expected):
            break
    if not rounding.near_zero_too().explains(expected, tvm_values):
        review.wrong.append(node.name)


def _can_be_checked(model: Model, node: Node, tvm_values: dict[str, Value]) -> bool:
    if not can_run_alone(model, node) or not all(tensor in tvm_values for tensor in node.outputs if tensor):
        return False
    return all(type_of(tvm_values[t]) == type_of(model.value(t)) for t in node.inputs if t in tvm_values)


def _results(model: Model, nodes: list[Node], tvm_values: dict[str, Value]) -> dict[str, Value]:
    try:
        return (_fed(model, nodes, tvm_values).reference().outputs or {}) if nodes else {}
    except CutError:
        return {}


def _fed(model: Model, nodes: list[Node], tvm_values: dict[str, Value]) -> Model:
    """Return a model in which each of the nodes runs on its own, on TVM's values."""
    apart = model.cut([node.name for node in nodes], static=True, expose="apart")
    pairs = (pair for node in nodes for pair in zip(apart.graph.node(node.name).inputs, node.inputs, strict=True))
    given = {name: tvm_values[tensor] for name, tensor in pairs if name in apart.inputs and tensor in tvm_values}
    return apart.with_inputs(apart.inputs | given)


def _rounding(case: Case, node: Node, spread: dict[str, Value] | None = None) -> Rounding:
    shapes = [np.shape(case.model.value_or_none(tensor)) for tensor in node.inputs if tensor]
    return Rounding(node, case.model.format.operators, shapes, spread or {}, case.tolerance.computed_in)
