"""The comparison on results that the test gives it. Only the reference runs, and not TVM."""

import numpy as np
import pytest

from support import model_of
from tvm_triage.formats.graph import Node
from tvm_triage.formats.onnx.allowed import why_allowed
from tvm_triage.formats.onnx.loading import load_onnx
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import Tolerance
from tvm_triage.probe.judge import judge

X = np.float32([0.3, -1.1, 0.9, 2.0])
WEIGHTS = {"one": np.float32(1), "twelve": np.float32(12), "small": np.float32(1e-8)}


def is_wrong(nodes, change, x=X, atol=None):
    model = load_onnx(model_of(f"g (float[4] x) => (float[4] y) {{ {nodes} }}", **WEIGHTS), {"x": x}, None)
    expected = model.reference().outputs
    return bool(judge(Case(model, tolerance=Tolerance(atol=atol)), expected, {"y": change(expected["y"])}).wrong)


@pytest.mark.parametrize(
    ("nodes", "x", "rounding", "fault"),
    [
        ("s = Mul(x, x)  y = Sub(s, s)", X, 2e-7, 1e-4),
        ("a = Add(x, twelve)  s = Sigmoid(a)  y = Sub(one, s)", X, 1e-7, 1e-4),
        ("s = Mul(x, x)  d = Sub(s, s)  m = Mul(x, small)  y = Add(d, m)", X, 2e-7, 1e-4),
        ("y = Elu(x)", X * 1e-6, 6e-8, 1e-4),
        ("a = Add(x, one)  y = Mul(a, small)", X, 1e-14, 1e-9),
        ("t = Tanh(x)  y = Mul(t, small)", X, 1e-14, 1e-9),
        ("y = Add(x, x)", X * 1e-12, 1e-18, 1e-13),
    ],
)
def test_a_small_result_may_have_the_rounding_error_of_its_terms_and_no_more(nodes, x, rounding, fault):
    assert not is_wrong(nodes, lambda y: y + np.float32(rounding), x)
    assert is_wrong(nodes, lambda y: y + np.float32(fault), x)


def test_the_users_atol_is_neither_scaled_nor_widened():
    assert not is_wrong("y = Mul(x, small)", np.zeros_like, atol=1e-6)
    assert is_wrong("y = Sub(x, x)", lambda y: y + np.float32(2e-7), atol=1e-9)


def test_hardmax_must_take_the_first_of_equal_values():
    assert is_wrong("y = Hardmax(x)", lambda y: np.roll(y, 1), np.float32([0, 7, 7, 0]))


@pytest.mark.parametrize(
    ("is_sorted", "indices", "is_allowed"), [("0", [0, 1], True), ("1", [0, 1], False), ("0", [1, 2], False)]
)
def test_top_k_may_change_its_order_if_it_is_not_sorted_but_never_its_choice(is_sorted, indices, is_allowed):
    data, node = np.float32([5, 9, 5]), Node("top", "TopK", ("x", "k"), ("v", "i"), attributes={"sorted": is_sorted})
    right, given = np.int64([1, 0]), np.int64(indices)
    assert bool(why_allowed(node, [data, np.int64([2])], [data[right], right], [data[given], given])) == is_allowed
