"""TVM is blamed for a result only if it is wrong, and is cleared only if something was compared. On real TVM."""

import numpy as np
import pytest

import tvm_triage as tt
from support import model_of

pytestmark = pytest.mark.tvm

IMAGE = "float[1, 1, 8, 8] x"
WRONG_RESIZE = '[resize] e = Resize <mode = "linear"> (x, "", scales)'
SCALES = np.float32([1, 1, 1.3, 1.3])
DILATED_POOL = '[pool] p = MaxPool <auto_pad = "SAME_UPPER", kernel_shape = [2, 2], dilations = [3, 3]> (x)'


def diagnose(graph, inputs=None, weights=None, quick=True, **options):
    return tt.diagnose(model_of(graph, **weights or {}), inputs, progress=False, quick=quick, **options)


def test_tvm_is_right_where_the_second_reference_agrees_with_it():
    graph = "g (int64[2] x) => (int64[1] y) { n = Neg(x)  [sum] y = ReduceSum(n) }"
    report = diagnose(graph, {"x": np.int64([2**60 + 1, 2])})
    assert report.verdict == "healthy"
    assert "The references differ at sum (ReduceSum)" in report.warnings[0]


def test_a_wrong_result_says_who_was_asked_and_who_agreed():
    report = diagnose(f"g ({IMAGE}) => (float[1, 1, 10, 10] e) {{ {WRONG_RESIZE} }}", weights={"scales": SCALES})
    [finding] = report.to_json()["findings"]
    assert finding["second_opinion"] == {"name": "onnx's evaluator", "agrees_with": "reference"}
    assert "It agrees with ONNX Runtime" in finding["explanation"]


def test_no_node_is_at_fault_for_a_shape_that_only_onnx_runtime_gives():
    graph = f"g ({IMAGE}) => (float[?] y) {{ {DILATED_POOL}  y = Reshape(p, shape) }}"
    finding = diagnose(graph, weights={"shape": np.int64([36])}, quick=False).finding
    assert "The references differ at pool" in finding.explanation
    assert finding.at_fault is None


def test_rounding_that_a_threshold_enlarges_is_no_failure():
    graph = "g (float[4] x) => (bool[4] y) { s = Sigmoid(x)  [step] y = Greater(s, zero) }"
    report = diagnose(graph, {"x": np.float32([-20, -30, -40, 1])}, {"zero": np.float32(0)})
    assert report.verdict == "healthy" and report.warnings


def test_rounding_in_a_deep_float16_model_is_no_failure():
    rng = np.random.default_rng(1)
    weights = {f"w{i}": rng.normal(0, 0.2, (256, 256)).astype(np.float16) for i in range(3)}
    layers = "".join(f"m{i} = MatMul(h{i}, w{i})  h{i + 1} = Relu(m{i})  " for i in range(3))
    report = diagnose(f"g (float16[4, 256] h0) => (float16[4, 256] h3) {{ {layers} }}", weights=weights)
    assert report.verdict == "healthy" and "rounding" in report.warnings[0]


def test_a_wrong_node_is_found_behind_an_output_that_hides_it():
    nodes = f"{WRONG_RESIZE}  m = ReduceMax <keepdims = 0> (e)  y = Less(m, large)"
    weights = {"scales": SCALES, "large": np.float32(100)}
    finding = diagnose(f"g ({IMAGE}) => (bool y) {{ {nodes} }}", weights=weights).finding
    assert finding.culprits == ["resize"]
    assert "the outputs of the whole model hide this failure" in finding.explanation


@pytest.mark.parametrize(("is_taken", "culprits"), [(True, [["resize"]]), (False, [])])
def test_a_hidden_node_in_a_branch_is_checked_if_the_inputs_lead_there(is_taken, culprits):
    wrong, right = (
        f"t () => (float[1, 1, 10, 10] e) {{ {WRONG_RESIZE} }}",
        "f () => (float[1, 1, 10, 10] p) { p = Pad(x, pads) }",
    )
    nodes = f"r = If(c) <then_branch = {wrong}, else_branch = {right}>  y = Less(r, large)"
    weights = {"scales": SCALES, "large": np.float32(100), "pads": np.int64([0, 0, 1, 1] * 2)}
    inputs = {"x": np.float32(np.arange(64).reshape(1, 1, 8, 8) % 5), "c": is_taken}
    report = diagnose(f"g ({IMAGE}, bool c) => (bool[1, 1, 10, 10] y) {{ {nodes} }}", inputs, weights)
    assert [finding.culprits for finding in report.findings] == culprits


def test_outputs_that_are_all_nan_verify_nothing():
    report = diagnose("g (float[4] x) => (float[4] y) { y = Sqrt(x) }", {"x": -np.ones(4, np.float32)})
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "ran")
    assert "verifies nothing" in report.warnings[0]


def test_a_failure_on_edge_values_says_which_values_it_needs():
    graph = "g (float[3, 5] x) => (bool[3, 5] y) { n = Neg(x)  [test] y = IsInf <detect_positive = 0> (n) }"
    assert diagnose(graph).verdict == "healthy"
    finding = diagnose(graph, quick=False).finding
    assert (finding.culprits, finding.needs_values) == (["test"], "infinities")
    assert "your data may never hold" in finding.explanation


def test_edge_values_raise_no_alarm_on_a_healthy_model():
    report = diagnose("g (float[3, 5] x) => (float[3, 5] y) { s = Softmax(x)  y = Mul(s, x) }", quick=False)
    assert (report.verdict, report.warnings) == ("healthy", [])
    assert {"zeros", "large values", "tiny values"} <= set(report.diagnosis.edge_values_tried)


def test_a_mixed_precision_pass_is_not_blamed_for_rounding():
    weights = np.random.default_rng(0).normal(size=(512, 8)).astype("float32")
    model = model_of("g (float[4, 512] x) => (float[4, 8] y) { y = MatMul(x, w) }", w=weights)
    report = tt.diagnose(model, passes=["ToMixedPrecision"], progress=False)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")
