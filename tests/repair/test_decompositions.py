"""Each decomposition gives what ONNX Runtime's own operator gives, on other values than it was made with."""

import numpy as np
import onnx
import pytest

from tvm_triage.formats.onnx.decompositions import DECOMPOSITIONS
from tvm_triage.formats.onnx.loading import load_onnx

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
SCALE, ZERO = np.float32(0.05), np.uint8(120)


def real(*shape):
    return RNG.uniform(-1, 1, shape).astype(np.float32)


def steps(*shape):
    return RNG.integers(90, 150, shape).astype(np.uint8)


def quantised(*shape):
    return [steps(*shape), SCALE, ZERO]


# The first array is the model's input. The other operands are constants.
CASES = {
    "ConvInteger": ([steps(1, 2, 5), steps(3, 2, 2), ZERO, ZERO], {"pads": [1, 1]}),
    "DynamicQuantizeMatMul": ([real(2, 4), steps(4, 3), SCALE, ZERO, real(3)], {}),
    "FusedConv": ([real(1, 2, 4, 4), real(3, 2, 2, 2), real(3)], {"activation": "Relu"}),
    "FusedGemm": ([real(2, 4), real(4, 3), real(3)], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
    "FusedMatMul": ([real(2, 3, 4), real(2, 5, 4)], {"transB": 1, "alpha": 0.5}),
    "LpNormalization": ([real(2, 3)], {"p": 1, "axis": 0}),
    "MatMulIntegerToFloat": ([steps(2, 4), steps(4, 3), SCALE, SCALE, ZERO, ZERO, real(3)], {}),
    "MatMulNBits": ([real(2, 32), steps(3, 2, 8), real(6)], {"K": 32, "N": 3, "bits": 4, "block_size": 16}),
    "QGemm": ([*quantised(2, 4), *quantised(3, 4), np.int32([5, -9, 70]), SCALE, ZERO], {"transB": 1}),
    "QLinearAdd": ([*quantised(2, 3), *quantised(3), np.float32(0.07), ZERO], {}),
    "QLinearAveragePool": ([*quantised(1, 2, 3, 3), SCALE, ZERO], {"kernel_shape": [3, 3]}),
    "QLinearConcat": ([np.float32(0.07), ZERO, *quantised(2, 3), *quantised(2, 1)], {"axis": 1}),
    "QLinearConv": ([*quantised(1, 2, 4, 4), *quantised(3, 2, 2, 2), SCALE, ZERO, np.int32([5, -9, 70])], {}),
    "QLinearGlobalAveragePool": ([*quantised(1, 2, 3, 3), SCALE, ZERO], {}),
    "QLinearLeakyRelu": ([*quantised(2, 3), SCALE, ZERO], {"alpha": 0.2}),
    "QLinearMatMul": ([*quantised(2, 4), *quantised(4, 3), SCALE, ZERO], {}),
    "QLinearMul": ([*quantised(2, 3), *quantised(3), SCALE, ZERO], {}),
    "QLinearSigmoid": ([*quantised(2, 3), np.float32(0.004), np.uint8(0)], {}),
    "QuickGelu": ([real(2, 3)], {}),
    "STFT": ([real(2, 24, 1), np.int64(4), real(8), np.int64(8)], {}),
    "SimplifiedLayerNormalization": ([real(2, 3, 4), real(4)], {}),
    "SkipSimplifiedLayerNormalization": ([real(2, 3, 4), real(2, 3, 4), real(4)], {}),
}


@pytest.mark.parametrize("operator", DECOMPOSITIONS)
def test_gives_what_the_operator_gives(operator):
    operands, attributes = CASES[operator]
    values = {f"v{position}": np.asarray(value) for position, value in enumerate(operands)}
    name, x = next((name, value) for name, value in values.items() if value.ndim)
    is_standard = onnx.defs.has(operator) or operator == "SimplifiedLayerNormalization"
    domain = None if is_standard else "com.microsoft"
    node = onnx.helper.make_node(operator, list(values), ["y"], "node", domain=domain, **attributes)
    declared = onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    weights = [onnx.numpy_helper.from_array(value, other) for other, value in values.items() if other != name]
    graph = onnx.helper.make_graph([node], "g", [declared], [onnx.ValueInfoProto(name="y")], weights)
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = load_onnx(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), {name: x}, None)
    edited = model.editor.edited("decompose", ["node"])
    assert operator not in {node.op for node in edited.graph.nodes}
    other = {name: RNG.permuted(x)}
    right, got = (each.with_inputs(other).reference().outputs["y"] for each in (model, edited))
    assert got.dtype == right.dtype
    np.testing.assert_allclose(got, right.astype(float), atol=1 if right.dtype == np.uint8 else 1e-5)
