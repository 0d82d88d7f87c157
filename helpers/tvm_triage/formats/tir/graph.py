"""A function's graph: blocks are nodes, and buffers are edges."""

import ast

from tvm_triage.formats.graph import Dim, Graph, Node, Tensor
from tvm_triage.formats.tir import syntax
from tvm_triage.formats.tir.function import Function
from tvm_triage.formats.tir.sizes import Unknown, compute

VERSION = "@"
"""A buffer that is written more than once is several edges. This joins its name and its writer's."""


def buffer_of(tensor: str) -> str:
    return tensor.partition(VERSION)[0]


def graph_of(function: Function) -> Graph:
    """A parameter is an input unless it is written before it is read. Such an output starts as zeros."""
    parts, parameters = function.parts.values(), [parameter.name for parameter in function.parameters]
    last_writer = {name: part.name for part in parts for name in part.writes}
    first_use: dict[str, str] = {}
    for part in parts:
        first_use = dict.fromkeys(part.writes, "write") | dict.fromkeys(part.reads, "read") | first_use
    inputs = [name for name in parameters if first_use.get(name) != "write"]
    latest, nodes = {name: name for name in inputs}, []
    for part in parts:
        # A later writer may leave some elements as they are.
        read = [latest[name] for name in part.reads | part.writes if name in latest]
        for name in part.writes:
            is_plain = last_writer[name] == part.name and name not in inputs
            latest[name] = name if is_plain else f"{name}{VERSION}{part.name}"
        made = tuple(latest[name] for name in part.writes)
        attributes = {"statement": ast.unparse(part.actions[-1])}
        nodes.append(Node(part.name, part.operator, tuple(read), made, attributes))
    edges = [*inputs, *(tensor for node in nodes for tensor in node.outputs)]
    outputs = tuple(latest[name] for name in parameters if name in last_writer)
    return Graph(tuple(nodes), {edge: type_in(function, buffer_of(edge)) for edge in edges}, tuple(inputs), outputs)


def type_in(function: Function, name: str) -> Tensor:
    if name not in function.buffers:
        return Tensor(next(p.scalar_type for p in function.parameters if p.name == name), ())
    return Tensor(function.buffers[name].dtype, tuple(map(_dim, function.buffers[name].shape)))


def _dim(size: ast.expr) -> Dim:
    try:
        return int(compute(size, {}))
    except Unknown:
        return ast.unparse(size)


def symbols_of(function: Function) -> list[str]:
    """Return the names in the shapes of the parameters."""
    shapes = (function.buffers[p.name].shape for p in function.parameters if not p.scalar_type)
    return [name for shape in shapes for size in shape for name in syntax.names_in(size) if name != "T"]
