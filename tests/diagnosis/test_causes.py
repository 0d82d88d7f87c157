"""A cause is the whole model's, and is stated only after the experiment that could refute it. On real TVM."""

import numpy as np
import pytest

import tvm_triage as tt
from support import model_of
from tvm_triage.probe.prober import Prober
from tvm_triage.search.type_faults import type_faults

pytestmark = pytest.mark.tvm

POSITIONS = """g (float[n, 4] x) => (float[m] y)
    <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, int64[1] flat = {-1}> {
    s = Shape(x)  length = Gather(s, zero)  [range] r = Range(zero, length, one)  f = Cast <to = 1> (r)
    column = Unsqueeze(f, last)  [same] t = Reshape(x, s)  [add] a = Add(t, x)  [loses] b = Add(a, column)
    c = Relu(b)  [raises] y = Reshape(c, flat) }"""
X = {"x": np.ones((3, 4), np.float32)}
TANH = "g (float[4] x) => (float[4] y) { y = Tanh(x) }"


def diagnose(graph, inputs=None, **options):
    return tt.diagnose(model_of(graph), inputs, progress=False, **{"quick": True} | options)


def test_one_import_shows_where_a_shape_is_lost_and_why():
    def faults_of(case):
        return type_faults(case.model, probe(case, until="import", detail=True))

    probe = Prober()
    fault = faults_of(tt.Case(model_of(POSITIONS), X)._case)[0]
    assert (fault.kind, fault.node, fault.starts, probe.count) == ("lost shape", "loses", ["range"], 1)
    assert faults_of(tt.Case(model_of(TANH))._case) == []


def test_a_cut_that_loses_a_shape_by_a_frozen_size_does_not_count():
    """With s frozen, `same` is float[3, 4], and `add` loses its shape: the same error for another reason."""
    finding = diagnose(POSITIONS, X).finding
    assert finding.at_fault == "range" and (finding.chain[0], finding.chain[-1]) == ("range", "raises")
    assert "loses" in finding.culprits and "add" not in finding.culprits


def test_a_lost_shape_is_not_blamed_for_an_error_that_does_not_need_it():
    finding = diagnose(POSITIONS.replace("Reshape(c, flat)", "Pow(c, one)").replace("[m]", "[n, 4]"), X).finding
    assert (finding.culprits, finding.at_fault) == (["raises"], "raises")
    assert "TVM loses" not in finding.explanation


def test_an_unsupported_operator_needs_no_dynamic_shape():
    body = "b (float[n] a) => (float[n] c) { c = Neg(a) }"
    graph = f"g (seq(float[n]) x) => (seq(float[n]) y) {{ y = SequenceMap <body: graph = {body}> (x) }}"
    explanation = diagnose(graph, {"x": [np.ones(2, np.float32)]}).finding.explanation
    assert "no converter for the operator SequenceMap" in explanation and "dynamic" not in explanation


@pytest.mark.parametrize("declared", ["float[1, 1, 7, 7] r", "float[n, 1, 7, 7] r"])
def test_a_stale_declared_shape_keeps_no_node_in_the_cut(declared):
    nodes = 'r = Relu(x)  [pool] y = MaxPool <kernel_shape = [3, 3], auto_pad = "SAME_UPPER"> (r)'
    graph = f"g (float[n, 1, h, w] x) => (float[n, 1, h, w] y) <{declared}> {{ {nodes} }}"
    finding = diagnose(graph, {"x": np.ones((1, 1, 7, 7), np.float32)}).finding
    assert (finding.culprits, finding.at_fault) == (["pool"], "pool")
    assert "needs a dynamic shape" in finding.explanation


def test_the_message_is_the_whole_models_and_shrunk_tensors_are_announced():
    nodes = '[resize] e = Resize <mode = "linear"> (x, "", scales)  y = Neg(e)'
    graph = f"g (float[1, 8, 6, 6] x) => (float[1, 8, 7, 7] y) <float[4] scales = {{1, 1, 1.25, 1.25}}> {{ {nodes} }}"
    finding = diagnose(graph, quick=False).finding
    assert finding.culprits == ["resize"] and finding.message.startswith("y")
    assert "were shrunk" in finding.explanation and "were shrunk" not in diagnose(graph).finding.explanation


@pytest.mark.parametrize("line", ["json.loads('')", "mod['no_such_function']"])
def test_an_error_in_a_library_that_prepare_calls_is_the_users(line, tmp_path):
    (tmp_path / "mine.py").write_text(f"import json\ndef prepare(mod, params):\n    {line}")
    with pytest.raises(tt.InputError, match="Line 3 of the prepare file"):
        diagnose(TANH, prepare=tmp_path / "mine.py")


def test_an_error_in_a_pass_that_prepare_calls_is_tvms(tmp_path):
    source = "from tvm import relax\ndef prepare(mod, params):\n    return relax.transform.LegalizeOps()(mod)"
    (tmp_path / "mine.py").write_text(source)
    graph = "g (int32[4] x) => (int32[4] y) { y = Pow(x, x) }"
    assert diagnose(graph, prepare=tmp_path / "mine.py").finding.pass_name == "LegalizeOps"


def test_a_timeout_in_which_nothing_finishes_is_no_hang():
    with pytest.raises(tt.InputError, match="does not show a hang"):
        diagnose(TANH, timeout=0.01)


def test_a_misspelt_pass_is_named_in_any_format():
    text = (
        'from tvm.script import relax as R\n@R.function\ndef main(x: R.Tensor((4,), "float32")):\n    return R.tanh(x)'
    )
    case = tt.Case(text)
    with pytest.raises(tt.InputError, match="Did you mean LegalizeOps"):
        case.probe(skip="legalizeops")
    with pytest.warns(UserWarning, match="no pass called Nothing"):
        case.with_build(disabled_passes="Nothing").probe()
    assert case.probe(skip="LegalizeOps").failed
