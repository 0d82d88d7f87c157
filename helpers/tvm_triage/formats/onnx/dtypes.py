"""Computes a whole model in another dtype, for a target that lacks its own."""

import numpy as np
import onnx

from tvm_triage.formats.onnx.model import OnnxModel
from tvm_triage.formats.onnx.protos import all_graphs, copy_of, stored_tensors

NAMES_A_DTYPE = ("to", "dtype", "output_dtype", "stash_type")


def with_dtype_replaced(model: OnnxModel, old: str, new: str) -> OnnxModel:
    before, after = (onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in (old, new))
    proto = copy_of(model.proto)
    for tensor in stored_tensors(proto):
        if tensor.data_type == before:
            tensor.CopyFrom(model.store.tensor(tensor.name, model.store.array(tensor).astype(new)))
    graphs = list(all_graphs(proto.graph))
    for value in (value for graph in graphs for value in (*graph.input, *graph.output, *graph.value_info)):
        if value.type.tensor_type.elem_type == before:
            value.type.tensor_type.elem_type = after
    nodes = [node for graph in graphs for node in graph.node] + [n for f in proto.functions for n in f.node]
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.name in NAMES_A_DTYPE and attribute.i == before:
            attribute.i = after
    inputs = {
        name: value.astype(new) if getattr(value, "dtype", None) == np.dtype(old) else value
        for name, value in model.inputs.items()
    }
    return model.variant(proto, inputs)
