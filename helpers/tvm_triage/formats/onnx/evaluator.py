"""onnx's own evaluator, as a second reference.

It checks little: it runs many invalid models, and gives a wrong shape for some valid ones. So its result counts only
if onnx's strict shape inference accepts the model, and gives the same shapes.
"""

from pathlib import Path

import numpy as np
import onnx

from tvm_triage.formats.graph import Tensor
from tvm_triage.formats.model import type_of
from tvm_triage.formats.onnx.protos import all_graphs, copy_of
from tvm_triage.formats.onnx.reference import run_reference
from tvm_triage.formats.onnx.types import to_tensor, value_info
from tvm_triage.formats.shapes import fits
from tvm_triage.limits import MAX_RANK
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.protocol import RunOnnx

NAME = "onnx's evaluator"
KNOWN_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}


def evaluate(
    proto: onnx.ModelProto, path: Path, inputs: dict[str, Value], in_float64: bool = False
) -> dict[str, Value] | None:
    """Return the outputs in the model's own dtypes, or None if the evaluator has no result that can be trusted."""
    domains = {node.domain for graph in all_graphs(proto.graph) for node in graph.node}
    if domains - KNOWN_DOMAINS - {function.domain for function in proto.functions}:
        return None
    types = output_types(proto, inputs)
    outputs = types and run_reference(RunOnnx(str(path), use_evaluator=True, in_float64=in_float64), inputs).outputs
    if not types or not outputs:
        return None
    arrays = {name: value for name, value in outputs.items() if isinstance(value, np.ndarray)}
    if not all(fits(types[name], value.shape) for name, value in arrays.items()):
        return None
    with np.errstate(all="ignore"):
        numbers = (name for name in arrays if types[name].dtype in np.sctypeDict)
        return outputs | {name: arrays[name].astype(types[name].dtype) for name in numbers}


def output_types(proto: onnx.ModelProto, inputs: dict[str, Value]) -> dict[str, Tensor] | None:
    """Infer them from these inputs, and ignore the shapes that the file declares. None means an invalid model."""
    bare = copy_of(proto)
    del bare.graph.value_info[:]
    for output in bare.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for declared in bare.graph.input:
        value = inputs.get(declared.name)
        if isinstance(value, np.ndarray) and declared.type.HasField("tensor_type"):
            declared.CopyFrom(value_info(declared.name, type_of(value)))
            if value.dtype.kind == "i" and value.size <= 2 * MAX_RANK:  # It may be a shape, an axis or a count.
                bare.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
    try:
        inferred = onnx.shape_inference.infer_shapes(bare, check_type=True, strict_mode=True, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return None
    return {output.name: to_tensor(output.type) for output in inferred.graph.output}
