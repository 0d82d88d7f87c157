"""All that can be varied in a graph, in the order in which it tells most."""

from collections.abc import Iterable, Sequence

from tvm_triage.formats.changes import operands, settings, shapes
from tvm_triage.formats.changes.change import Aspect, Sketch
from tvm_triage.formats.graph import UNKNOWN, Graph, Node


def aspects_of(
    sketch: Sketch, attributes: Sequence[settings.Attribute], are_several: bool, more: Iterable[Aspect[Sketch]] = ()
) -> list[Aspect[Sketch]]:
    """`more` is what only one format has. With several nodes, each phrase names its operator."""
    return [
        *shapes.empty_operands(sketch),
        *shapes.dynamic_sizes(sketch),
        *operands.twins(sketch),
        *operands.constants(sketch),
        *operands.values(sketch),
        *operands.dtypes(sketch),
        *settings.attributes(attributes, are_several),
        *more,
        *shapes.ranks(sketch, settings.counts_axes_from_the_front(sketch, attributes)),
        *settings.settings(sketch),
        *shapes.sizes(sketch),
        *shapes.broadcasts(sketch),
    ]


def symbols_of(graph: Graph, tensor: str, rank: int) -> dict[int, str]:
    """Sizes without a name get one each, which starts with a question mark."""
    shape = graph.tensor(tensor).shape
    dims = zip(range(-rank, 0), (UNKNOWN,) * rank if shape is None else shape, strict=False)
    return {axis: f"{UNKNOWN}{tensor}{axis}" if dim == UNKNOWN else dim for axis, dim in dims if isinstance(dim, str)}


def role_of(node: Node, position: int, has_several_nodes: bool, name: str = "") -> str:
    if len(node.inputs) == 1:
        return f"{node.op}'s input" if has_several_nodes else "the input"
    return f"{node.op}'s " * has_several_nodes + (name or f"input {position + 1}")
