"""Where to look first. A hint is always checked by a probe, so a wrong one only costs time."""

import re
from collections.abc import Iterator, Sequence

from tvm_triage.formats.graph import Graph
from tvm_triage.formats.model import Model
from tvm_triage.logs.onnx_operators import comes_from
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.signature import unsupported_operators
from tvm_triage.search.type_faults import TypeFault

ABOUT_DYNAMIC_SHAPES = re.compile(r"symbolic|dynamic|T\.Any|\[\?|, \?|tir\.Any|unknown shape", re.I)


def hints_for(failure: Outcome, model: Model, nodes: list[str], lost: Sequence[TypeFault]) -> Iterator[list[str]]:
    """Yield sets of suspects among `nodes`, the most specific first."""
    graph = model.graph
    for operator in unsupported_operators(failure.message):
        yield [name for name in nodes if graph.node(name).op == operator][:1]
    for fault in lost[:1]:
        end = failure.node if failure.node in graph.position else fault.node
        yield [end]
        yield from _along(model, [*graph.path(fault.starts[0], fault.node), *graph.path(fault.node, end)])
    if failure.node in graph.position:
        yield from around(graph, [failure.node])
    if is_about_dynamic_shapes(failure):
        origins = {origin.node for origin in model.flow.dynamic.values()}
        yield [name for name in nodes if name in origins]
    # A converter's or a schedule's function is named after its operator.
    texts = [failure.message, *(frame.partition(" ")[2] for frame in failure.frames[-3:])]
    words = _words(" ".join(failure.function.operators if failure.function else texts))
    if failure.function and failure.stage != "import":  # During import, it is a constant that was folded earlier.
        yield [name for name in nodes if any(comes_from(op, graph.node(name).op) for op in failure.function.operators)]
    operators = {graph.node(name).op for name in nodes}
    operators = {op for op in operators if _words(op) & words or any(comes_from(word, op) for word in words)}
    named = [name for name in nodes if graph.node(name).op in operators]
    if named:
        yield named
        neighbours = {*graph.ancestors(named, 1), *graph.descendants(named, 1)}
        yield [*neighbours, *(outer for name in neighbours for outer in graph.enclosing(name))]
    if failure.stage == "run":  # Most kernels cannot fail; those that check shapes or branch can.
        risky = [node.name for node in graph.nodes if node.parent or node.results]
        yield risky + [origin.node for origin in model.flow.dynamic.values() if origin.node]


def is_about_dynamic_shapes(failure: Outcome) -> bool:
    is_error = failure.symptom == "error" and not unsupported_operators(failure.message)  # Such as DynamicQuantizeLSTM.
    return is_error and bool(ABOUT_DYNAMIC_SHAPES.search(failure.message))


def around(graph: Graph, nodes: list[str]) -> Iterator[list[str]]:
    """Yield these nodes with more and more of the nodes before them."""
    yield nodes
    for depth in (1, 3, None):
        near = list(graph.ancestors(nodes, depth))
        yield near + [outer for name in nodes for outer in graph.enclosing(name)]


def _along(model: Model, path: list[str]) -> Iterator[list[str]]:
    """Yield a path with the nodes that compute its sizes, which a cut would freeze. Then yield all before it."""
    graph, flow = model.graph, model.flow
    kept = list(path)
    for name in kept:
        sizes = (t for t in graph.node(name).inputs if t in flow.known and not flow.is_fixed(t))
        kept += {graph.producer[t].name for t in sizes if not flow.is_symbolic(t)}.difference(kept)
    yield kept
    yield list(graph.ancestors(path))


def _words(text: str) -> set[str]:
    """Return each word without its number, and each name that joins words with underscores."""
    words = re.findall(r"[a-z][a-z\d]*", text.lower()) + re.findall(r"[a-z][a-z\d]*_\w+", text.lower())
    return {re.sub(r"\dd$|\d+$", "", word) for word in words}
