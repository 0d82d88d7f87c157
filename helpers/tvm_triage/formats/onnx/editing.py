"""Replaces some of a model's nodes with others."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx

from tvm_triage.formats.model import CutError
from tvm_triage.formats.onnx.model import OnnxModel
from tvm_triage.formats.onnx.names import fresh, make_names_unique
from tvm_triage.formats.onnx.protos import all_graphs, bodies, copy_of


class Editor:
    """Collects the nodes that a rewrite puts in place of an old one."""

    def __init__(self, model: OnnxModel) -> None:
        self.model = model
        self.nodes: list[onnx.NodeProto] = []
        self.wide_floats: dict[str, str] = {}
        """For a tensor that was computed in a wider dtype, its value before the cast back."""
        self._taken = {*model.graph.tensors, *model.graph.producer}

    def new_tensor(self, like: str) -> str:
        name = fresh(like, self._taken)
        self._taken.add(name)
        return name

    def add(self, op: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        self.nodes.append(onnx.helper.make_node(op, inputs, [output], **attributes))
        return output

    def constant(self, value: Any, output: str) -> str:
        return self.add("Constant", [], output, value=self.model.store.tensor(output, np.asarray(value)))

    def cast(self, tensor: str, dtype: str, output: str) -> str:
        return self.add("Cast", [tensor], output, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


Rewrite = Callable[[onnx.NodeProto, Editor], bool]
"""Given a copy of a node, adds its replacement to the editor, or returns False to leave it as it is."""


def edited(model: OnnxModel, nodes: Collection[str], rewrite: Rewrite) -> OnnxModel | None:
    """Apply the rewrite to these nodes. Return None if it left every node as it was."""
    proto, editor, changed = copy_of(model.proto), Editor(model), False
    for graph in reversed(list(all_graphs(proto.graph))):  # Bodies first: replacing a node copies its bodies.
        replaced: list[onnx.NodeProto] = []
        for node in graph.node:
            editor.nodes = []
            is_rewritten = node.name in nodes and _try_rewrite(rewrite, node, editor)
            replaced += editor.nodes if is_rewritten else [node]
            changed |= is_rewritten
        copies = list(map(copy_of, replaced))
        del graph.node[:]
        graph.node.extend(copies)
    _remove_unused(proto.graph, model)
    make_names_unique(proto.graph)
    return model.variant(proto) if changed else None


def pinned(model: OnnxModel, axes: Collection[tuple[str, int]]) -> OnnxModel:
    proto = copy_of(model.proto)
    for value in proto.graph.input:
        dims = value.type.tensor_type.shape.dim
        for name, axis in axes:
            if name == value.name:
                dims.extend(onnx.TensorShapeProto.Dimension() for _ in range(len(dims), model.inputs[name].ndim))
                dims[axis].dim_value = model.inputs[name].shape[axis]
    return model.variant(proto)


def _remove_unused(graph: onnx.GraphProto, before: OnnxModel) -> None:
    """Remove the nodes that the rewrite left without a use. Those that had none before stay."""
    needed = {value.name for value in graph.output} | (before.graph.producer.keys() - before.graph.consumers.keys())
    makers = {output: node for node in graph.node for output in node.output if output}
    queue = list(needed)
    for tensor in queue:
        if node := makers.get(tensor):
            scopes = [scope for _, body in bodies(node) for scope in all_graphs(body)]
            read = {*node.input, *(value.name for scope in scopes for value in scope.output)}
            read.update(name for scope in scopes for inner in scope.node for name in inner.input)
            queue += read - needed
            needed |= read
    needed.discard("")
    for position in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[position].output):
            del graph.node[position]


def _try_rewrite(rewrite: Rewrite, node: onnx.NodeProto, editor: Editor) -> bool:
    try:
        return rewrite(copy_of(node), editor)
    except CutError:  # It needed a value that the reference does not have.
        return False
