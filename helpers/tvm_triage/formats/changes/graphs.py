"""All that can be varied in a graph, in the order in which it tells most."""

from collections.abc import Iterable

from tvm_triage.formats.changes import operands, settings, shapes
from tvm_triage.formats.changes.change import Aspect, Sketch
from tvm_triage.formats.graph import Graph, Node


def aspects_of(sketch: Sketch, of_nodes: Iterable[Aspect[Sketch]]) -> list[Aspect[Sketch]]:
    """`of_nodes` is what only the format knows, such as attributes."""
    return [
        *shapes.empty_operands(sketch),
        *shapes.dynamic_sizes(sketch),
        *operands.twins(sketch),
        *operands.constants(sketch),
        *operands.dtypes(sketch),
        *of_nodes,
        *shapes.ranks(sketch),
        *operands.values(sketch),
        *settings.settings(sketch),
        *shapes.sizes(sketch),
        *shapes.broadcasts(sketch),
    ]


def symbols_of(graph: Graph, tensor: str, rank: int) -> dict[int, str]:
    """Sizes without a name get one each, which starts with a question mark."""
    shape = graph.tensor(tensor).shape
    dims = zip(range(-rank, 0), ("?",) * rank if shape is None else shape, strict=False)
    return {axis: f"?{tensor}{axis}" if dim == "?" else dim for axis, dim in dims if isinstance(dim, str)}


def role_of(node: Node, position: int, has_several_nodes: bool, name: str = "") -> str:
    is_plain = not name or name in ("input", "data", "x", "X")
    own = ("the input" if len(node.inputs) == 1 else name or f"input {position + 1}") if is_plain else name
    return f"{own} of {node.op}" if has_several_nodes else own
