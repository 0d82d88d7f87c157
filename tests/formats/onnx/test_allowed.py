"""Two different results of a node are both right only where ONNX says so."""

import numpy as np
import pytest

from tvm_triage.formats.graph import Node
from tvm_triage.formats.onnx.allowed import why_allowed

DATA = np.float32([3, 9, 9, 5])
HALVES = [np.float32([0.5, 2.5]), np.float32(1)]


@pytest.mark.parametrize(
    ("op", "attributes", "inputs", "expected", "actual", "is_allowed"),
    [
        ("ArgMax", {}, [DATA], [[1]], [[2]], False),
        ("ArgMax", {}, [DATA], [[1]], [[3]], False),
        ("ArgMax", {}, [DATA], [[1]], [[-2]], False),
        ("TopK", {"sorted": "0"}, [DATA], [[9, 9, 5], [1, 2, 3]], [[5, 9, 9], [3, 1, 2]], True),
        ("TopK", {}, [DATA], [[9, 9, 5], [1, 2, 3]], [[5, 9, 9], [3, 1, 2]], False),
        ("TopK", {}, [DATA], [[9, 9], [1, 2]], [[9, 9], [1, 1]], False),
        ("Cast", {}, [np.float32([300, 1])], [np.int8([44, 1])], [np.int8([127, 1])], True),
        ("Cast", {}, [np.float32([300, 1.5])], [np.int8([44, 1])], [np.int8([44, 2])], False),
        ("ScatterElements", {}, [DATA, np.int64([0, 0])], [[1, 9, 9, 5]], [[2, 9, 9, 5]], True),
        ("ScatterElements", {}, [DATA, np.int64([0, 1])], [[1, 2, 9, 5]], [[2, 2, 9, 5]], False),
        ("QuantizeLinear", {}, [HALVES[0] + np.float32(1e-6), HALVES[1]], [[1, 3]], [[0, 2]], True),
        ("QuantizeLinear", {}, HALVES, [[0, 2]], [[1, 3]], False),
    ],
)
def test_what_onnx_leaves_open(op, attributes, inputs, expected, actual, is_allowed):
    node = Node("n", op, ("x",), ("y",), attributes=attributes)
    reason = why_allowed(node, inputs, list(map(np.asarray, expected)), list(map(np.asarray, actual)))
    assert bool(reason) == is_allowed
