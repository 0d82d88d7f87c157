"""Causes in dynamic shapes: a symbolic dimension of an input, or a shape that depends on the data."""

import re

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.formats.changes.change import DYNAMIC
from tvm_triage.formats.flow import Origin
from tvm_triage.formats.graph import Node
from tvm_triage.search.hints import is_about_dynamic_shapes
from tvm_triage.search.trigger import Trigger
from tvm_triage.wording import arrowed

LAYERS = re.compile(r"Conv|MatMul|Gemm|Einsum|LSTM|GRU|RNN|QLinear|Attention")
GRAPH_EXECUTOR_ERROR = "Cannot allocate memory symbolic tensor shape"


def symbolic_shape(evidence: Evidence) -> Explanation | None:
    reduced, graph = evidence.reduced.model, evidence.graph
    symbolic = [name for name in reduced.inputs if reduced.flow.is_symbolic(name) and evidence.flow.is_symbolic(name)]
    if not symbolic or not evidence.finding.bisected or not evidence.passes_when_pinned:
        return None
    reader = next((node for node in evidence.culprits if symbolic[0] in node.inputs), None)
    if reader is None:
        return None
    source = evidence.flow.dynamic[symbolic[0]].tensor
    paths = (graph.path(node.name, reader.name) for node in graph.consumers[source])
    chain = min(filter(None, paths), key=len, default=[reader.name])
    text = f"The input {source} is {graph.tensor(source)}, and its symbolic size goes {arrowed([source, *chain])}."
    if not any(row.aspect == DYNAMIC for row in (evidence.finding.trigger or Trigger()).conditions):
        text = f"The failure needs a dynamic shape: with the sizes pinned, these nodes do not fail this way.\n{text}"
    # Among several nodes, the one that the size reaches first is no likelier to be at fault than the others.
    return Explanation(text, reader.name, chain) if len(evidence.culprits) == 1 else Explanation(text)


def data_dependent_shape(evidence: Evidence) -> Explanation | None:
    for node in evidence.culprits if evidence.finding.bisected else ():
        origin = evidence.flow.dynamic.get(node.outputs[0]) if node.outputs else None
        if origin and origin.node == node.name and _is_the_cause(evidence, node, origin):
            return _describe_dynamic_shape(evidence, node, origin)
    return None


def _is_the_cause(evidence: Evidence, node: Node, origin: Origin) -> bool:
    """Return whether the failure needs this dynamic shape. A probe decides, or else TVM's error does."""
    is_named = is_about_dynamic_shapes(evidence.outcome)
    if origin.kind != "shape tensor":
        return is_named
    shapes = evidence.operators.shape_arguments(node)
    rest = [other.name for other in evidence.culprits if set(other.outputs).isdisjoint(shapes)]
    frozen = evidence.whole.cut(rest, freeze=shapes, static=True)
    return not evidence.fails_alike(frozen) if is_named else evidence.passes_in(frozen)


def _describe_dynamic_shape(evidence: Evidence, node: Node, origin: Origin) -> Explanation:
    graph = evidence.graph
    start, chain = node.name, graph.path(node.name, evidence.culprits[-1].name) or [node.name]
    text = f"The shape of {node.outputs[0]} is dynamic: "
    if origin.kind == "data":
        text += f"the size of the result of {graph.label(node.name)} depends on the values of its input."
    else:
        text += f"{node.name} takes it from the tensor {origin.tensor}, whose values are known only at run time."
        if layer := _nearest_layer(evidence, origin.tensor):
            start, chain = layer, graph.path(layer, node.name)[:-1] + chain
            text += f" {graph.label(layer)} computes them from the data."
        else:
            text += f" They come from {evidence.source_of(origin.tensor)}."
    if len(chain) > 1:
        text += f"\nThe path is {arrowed(chain)}."
    if GRAPH_EXECUTOR_ERROR in evidence.outcome.message:
        text += "\nThe graph executor plans all its memory at build time, so it needs every shape to be static."
    return Explanation(text, start, chain)


def _nearest_layer(evidence: Evidence, tensor: str) -> str | None:
    """Return the nearest layer whose values, and not only whose shape, reach the tensor."""
    queue, seen = [tensor], {tensor}
    for name in queue:
        node = evidence.graph.producer.get(name)
        if node is None or name in evidence.flow.known:
            continue
        if LAYERS.match(node.op):
            return node.name
        queue += [source for source in node.inputs if source not in seen]
        seen.update(node.inputs)
    return None
