"""A report claims no more than was seen. On real TVM."""

import numpy as np
import pytest

import tvm_triage as tt
from support import model_of

pytestmark = pytest.mark.tvm

WRONG_RESIZE = '[resize] e = Resize <mode = "linear"> (x, "", scales)'
SCALES = np.float32([1, 1, 1.25, 1.25])


def diagnose(graph, inputs=None, weights=None, **options):
    return tt.diagnose(model_of(graph, **weights or {}), inputs, progress=False, **options)


def test_a_float16_overflow_is_no_rounding():
    nodes = "[square] s = Mul(x, x)  m = ReduceMean <axes = [1]> (s)  r = Sqrt(m)  y = Div(x, r)"
    x = np.float16([[300, *[1] * 63]])
    finding = diagnose(f"g (float16[1, 64] x) => (float16[1, 64] y) {{ {nodes} }}", {"x": x}).finding
    assert (finding.symptom, finding.known_start) == ("mismatch", "square")
    assert "infinity in float16" in finding.explanation


def test_a_cut_does_not_bring_about_a_clash_by_pinning_one_side_of_it():
    nodes = """m = Slice(x, zero, one, zero)  [count] n = NonZero(m)  f = Cast <to = 1> (n)
               h = Slice(f, zero, one, zero)  [clash] q = Add(x, h)  s = Sigmoid(q)  [innocent] y = Add(s, x)"""
    weights = {"zero": np.int64([0]), "one": np.int64([1])}
    finding = diagnose(f"g (float[N, 8] x) => (float[N, 8] y) {{ {nodes} }}", weights=weights, quick=True).finding
    assert {"count", "clash"} <= set(finding.culprits)
    assert "innocent" not in finding.culprits


def test_a_wrong_result_that_is_small_is_a_failure_and_verifies_no_remedy():
    graph = f"g (float[1, 1, 6, 6] x) => (float[1, 1, 7, 7] y) {{ {WRONG_RESIZE}  %s  y = Mul(c, small) }}"
    weights = {"scales": SCALES, "small": np.float32(1e-4), "one": np.int64(1)}
    tiny = {"x": np.float32(np.arange(36).reshape(1, 1, 6, 6) % 5 * 1e-4)}
    finding = diagnose(graph % "c = Neg(e)", tiny, weights, quick=True).finding
    assert (finding.culprits, finding.wrong_outputs) == (["resize"], ["y"])
    assert diagnose(graph % "c = Neg(e)", tiny, weights, quick=True, atol=1e-3).verdict == "healthy"
    remedies = diagnose(graph % "c = Pow(e, one)", weights=weights).finding.remedies
    assert [(r.verified, r.checked) for r in remedies if "one dtype" in r.title] == [(False, None)]


@pytest.mark.parametrize("hiding", ["c = Mul(e, small)  y = Add(c, z)", "c = Add(e, z)  y = Sub(c, e)"])
def test_a_full_diagnosis_finds_a_wrong_node_whose_error_does_not_reach_the_outputs(hiding):
    graph = f"g (float[1, 1, 6, 6] x, float[1, 1, 7, 7] z) => (float[1, 1, 7, 7] y) {{ {WRONG_RESIZE}  {hiding} }}"
    inputs = {"x": np.float32(np.arange(36).reshape(1, 1, 6, 6) % 5), "z": np.float32(np.arange(49) + 50)}
    inputs["z"] = inputs["z"].reshape(1, 1, 7, 7)
    report = diagnose(graph, inputs, {"scales": SCALES, "small": np.float32(1e-4)}, quick=True)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")
    finding = report.go_on(progress=False).finding
    assert finding.culprits == ["resize"] and "hide this failure" in finding.explanation
    assert not [remedy for remedy in finding.remedies if remedy.verified and "opt level" in remedy.title]


def test_nan_is_tvms_failure_only_if_the_users_own_inputs_lead_to_it():
    graph = "g (float[16] x) => (float[16] y) { t = Tanh(x)  l = Log(t)  [relu] y = Relu(l) }"
    report = diagnose(graph, quick=True)
    assert report.verdict == "healthy" and "that come from the generated inputs" in report.warnings[0]
    finding = diagnose(graph, {"x": -np.ones(16, np.float32)}).finding
    assert finding.culprits == ["relu"] and "is wrong when the input holds NaNs" in finding.trigger.conditions[0].text


@pytest.mark.parametrize("quick", [False, True])
def test_passes_that_fail_on_any_model_are_named(quick):
    graph = "g (float[4] x) => (float[4] y) { y = Tanh(x) }"
    finding = diagnose(graph, disabled_passes="LegalizeOps", quick=quick).finding
    assert "The problem is in your passes, not in this node" in finding.explanation
    assert finding.at_fault is None


def test_a_misspelt_disabled_pass_draws_a_warning():
    graph = "g (float[4] x) => (float[4] y) { y = Tanh(x) }"
    [warning] = diagnose(graph, disabled_passes="RewriteDataflowReshap").warnings
    assert warning.endswith("Did you mean RewriteDataflowReshape?")
    assert not diagnose(graph, disabled_passes="RewriteDataflowReshape").warnings


def test_a_healthy_verdict_says_what_it_rests_on():
    branch = "%s_branch = b () => (float[N] r) { r = %s(x) }"
    nodes = f"y = If(c) <{branch % ('then', 'Neg')}, {branch % ('else', 'Abs')}>"
    graph = f"g (float[N] x, bool c) => (float[N] y) {{ {nodes} }}"
    text = " ".join(repr(diagnose(graph, shapes="N=3")).split())
    assert "The inputs were generated: x float32[3] and c bool[]." in text and "Only the branches" in text
    assert "generated" not in repr(diagnose(graph, {"x": [1.0], "c": True}))


@pytest.mark.relay
def test_a_smaller_model_with_other_words_counts_if_it_has_the_same_pass_and_cure(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"w1": (4, 8), "w2": (4, 8), "w3": (4, 8), "b": (1, 1, 8), "k": (1, 2, 3)}
    weights = {name: rng.random(shape, np.float32) for name, shape in shapes.items()}
    heads = "".join(f"[dense{i}] m{i} = MatMul(x, w{i})  [bias{i}] a{i} = Add(m{i}, b)  " for i in (1, 2, 3))
    tail = "s = Sum(a1, a2, a3)  r = Relu(s)  t = Tanh(r)  y = Concat <axis = 2> (t, k)"
    graph = f"g (float[2, 4] x) => (float[1, 2, 11] y) {{ {heads} {tail} }}"
    report = diagnose(graph, weights=weights, toolchain="relay", opt_level=4)
    assert sorted(report.finding.culprits) == ["bias1", "bias2", "bias3", "dense1", "dense2", "dense3"]
    assert report.finding.cured_by_disabling == ["CombineParallelDense"]
    assert "relay.concatenate" in report.finding.message
    assert "other words: The Relay type checker is unable to show" in report.finding.explanation
    report.save(tmp_path / "bundle")
    assert "unable to show" in (tmp_path / "bundle" / "issue.md").read_text()
