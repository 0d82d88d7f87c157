"""From the user's ONNX file to a model with inputs."""

import onnx

from tvm_triage.files import PathLike
from tvm_triage.formats.finite import with_finite_outputs
from tvm_triage.formats.generated import candidates
from tvm_triage.formats.inputs import Source, check_against_shapes, read_values
from tvm_triage.formats.onnx.full_model import FullOnnxModel
from tvm_triage.formats.onnx.graphs import declared_inputs
from tvm_triage.formats.onnx.names import make_names_unique
from tvm_triage.formats.onnx.reading import read_onnx
from tvm_triage.formats.onnx.store import Store
from tvm_triage.formats.onnx.types import value_info
from tvm_triage.formats.shapes import Shapes, pin

# Before 4 every initializer had to be an input. What came after 10 changes no operator, and older readers refuse it.
IR_VERSIONS = (4, 10)


def trivial_model(operator: str = "Relu") -> onnx.ModelProto:
    graph = f"trivial (float[4] x) => (float[4] y) {{ y = {operator}(x) }}"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {graph}')


def load_onnx(source: PathLike | onnx.ModelProto, inputs: Source | None, shapes: Shapes | None) -> FullOnnxModel:
    """Read the model. Without `inputs`, use the first seeded ones that the reference accepts."""
    file, store = read_onnx(source), Store()
    store.take_weights(file.proto, file.folder)
    # Protobuf frees a message's memory only all at once, so the copy is what drops the weights.
    name, proto = file.name, onnx.ModelProto.FromString(file.proto.SerializeToString())
    del file
    proto.ir_version = min(max(proto.ir_version, IR_VERSIONS[0]), IR_VERSIONS[1])
    make_names_unique(proto.graph)
    declared = declared_inputs(proto)
    if shapes:
        _pin_inputs(proto, shapes)
    if inputs is not None:
        given = read_values(inputs, declared)
        check_against_shapes(given, declared_inputs(proto) if shapes else {})
        return _with_a_reference([FullOnnxModel(name, proto, given, store)])
    without_inputs = FullOnnxModel(name, proto, {}, store)
    without_inputs.has_generated_inputs = bool(without_inputs.graph.inputs)
    tried = []
    for values in candidates(without_inputs.graph):
        tried.append(without_inputs.with_inputs(values))
        if not tried[-1].reference().rejected and not tried[-1].misdeclared_outputs():
            return with_finite_outputs(_with_a_reference(tried[-1:]))
    return with_finite_outputs(_with_a_reference(tried))


def _with_a_reference(models: list[FullOnnxModel]) -> FullOnnxModel:
    """Choose the first that ONNX Runtime accepts. If it cannot run that one, try onnx's evaluator."""
    model = next((model for model in models if not model.reference().rejected), models[0])
    if model.reference().outputs is not None:
        return model
    fallback = model.with_inputs(model.inputs)
    fallback.falls_back = True
    return fallback if fallback.reference().is_fallback else model


def _pin_inputs(proto: onnx.ModelProto, shapes: Shapes) -> None:
    declared = declared_inputs(proto)
    pinned = pin(declared, shapes)
    for value in proto.graph.input:
        if pinned.get(value.name) != declared.get(value.name):
            value.CopyFrom(value_info(value.name, pinned[value.name]))
