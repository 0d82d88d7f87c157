import numpy as np
import onnx
import pytest

from support import model_of
from tvm_triage.formats.graph import Tensor
from tvm_triage.formats.model import CutError
from tvm_triage.formats.onnx.graphs import to_graph
from tvm_triage.formats.onnx.loading import load_onnx

X = np.float32([[1, -2, 3], [-4, 5, -6]])
CHAIN = """g (float[N, 3] x) => (float[N, 3] y) {
    [neg] a = Neg(x)  [size] s = Shape(a)  [relu] b = Relu(a)  [reshape] y = Reshape(b, s) }"""
LOOP = """g (float[2, 3] x) => (float[2, 3] y) {
    [loop] y = Loop("", go, x) <body = b (int64 i, bool c, float[2, 3] v) => (bool more, float[2, 3] next) {
        [less] more = Less(i, three)  [double] d = Add(v, v)  [negate] next = Neg(d) }> }"""


def load(graph, inputs=None, **weights):
    return load_onnx(model_of(graph, **weights), {"x": X} if inputs is None else inputs, None)


def test_a_severed_edge_is_fed_its_real_value_and_stays_symbolic():
    cut = load(CHAIN).cut(["relu"])
    np.testing.assert_array_equal(cut.inputs["a"], -X)
    assert cut.graph.tensor("a") == Tensor("float32", ("N", 3))
    assert load(CHAIN).cut(["relu"], static=True).graph.tensor("a") == Tensor("float32", (2, 3))


def test_what_an_importer_would_fold_becomes_a_constant():
    cut = load(CHAIN).cut(["reshape"])
    assert list(cut.inputs) == ["b"]
    assert cut.value("s").tolist() == [2, 3]


def test_only_loose_ends_are_outputs():
    assert load(CHAIN).cut(["neg", "relu"]).output_names == ("b",)
    assert load(CHAIN).cut(["neg", "relu"], expose="all").output_names == ("a", "b")
    assert list(load(CHAIN).cut(["neg", "relu"], expose="apart").inputs) == ["x", "a_given"]


def test_a_shape_that_depends_on_data_is_pinned_so_that_its_maker_must_stay():
    model = load("g (float[2, 3] x) => (int64[2, ?] y) { [find] i = NonZero(x)  [neg] y = Neg(i) }")
    assert model.flow.dynamic["y"].node == "find"
    assert model.cut(["neg"]).graph.tensor("i") == Tensor("int64", (2, 6))


def test_a_node_is_lifted_out_of_a_loop_with_the_first_iterations_values():
    cut = load(LOOP, go=True, three=np.int64(3)).cut(["negate"])
    assert cut.graph.node("negate").parent is None
    np.testing.assert_array_equal(cut.reference().outputs["next"], -2 * X)


def test_a_loop_that_loses_its_condition_still_ends():
    cut = load(LOOP, go=True, three=np.int64(3)).cut(["double", "negate", "loop"])
    assert cut.graph.node("double").parent == "loop"
    assert cut.reference().outputs["y"].shape == (2, 3)


def test_the_graph_goes_on_behind_an_operator_that_the_reference_lacks():
    graph = "g (float[2, 3] x) => (float[2, 3] y) %s { [odd] a = custom.Odd(x)  [neg] y = Neg(a) }"
    typed, untyped = load(graph % "<float[2, 3] a>"), load(graph % "")
    assert (typed.reference().outputs, typed.reference().rejected) == (None, False)
    assert typed.cut(["neg"]).reference().outputs["y"].shape == (2, 3)
    assert untyped.feedable(["neg"]) == []
    with pytest.raises(CutError, match="'a'"):
        untyped.cut(["neg"])


def test_large_weights_are_written_once_and_shared_by_cuts():
    weight = np.random.default_rng(0).random((3, 5000), np.float32)
    model = load("g (float[2, 3] x) => (float[2, 5000] y) { [neg] a = Neg(x)  [mm] y = MatMul(a, w) }", w=weight)
    cut = model.cut(["mm"])
    assert cut.path.stat().st_size < 1000
    np.testing.assert_allclose(cut.reference().outputs["y"], -X @ weight, rtol=1e-4, atol=1e-5)
    assert len(cut.file_bytes()) > weight.nbytes


def test_unnamed_and_duplicate_nodes_are_named_by_their_place_in_the_file():
    proto = model_of("""g (float[2, 3] x, bool c) => (float[2, 3] y) {
        a = Neg(x)  [twin] b = Neg(a)  [twin] d = Neg(b)
        [choose] y = If(c) <then_branch = t () => (float[2, 3] r) { r = Abs(d) },
                            else_branch = e () => (float[2, 3] r) { r = Relu(d) }> }""")
    graph = to_graph(proto)
    expected = ("Neg#0", "twin#1", "twin#2", "choose/then_branch/Abs#0", "choose/else_branch/Relu#0", "choose")
    assert graph.names == expected == to_graph(proto).names
    assert len(set(graph.node("choose").results)) == 2
    onnx.checker.check_model(proto, full_check=True)


def test_nodes_out_of_order_are_run_in_order_but_given_to_tvm_as_they_were():
    model = load("g (float[2, 3] x) => (float[2, 3] y) { [second] y = Abs(a)  [first] a = Neg(x) }")
    assert model.graph.names == ("first", "second")
    assert [node.name for node in model.cut(model.graph.names).proto.graph.node] == ["second", "first"]
    assert "checker" in model.warnings()[0]


@pytest.mark.tvm
def test_the_second_reference_of_a_cut_outlives_the_cut():
    model = load_onnx(model_of("g (float[2] x) => (float[2] y) { y = Neg(x) }"), {"x": [1, 2]}, None)
    second = model.cut(model.graph.names).second_reference
    assert second.outputs(False)["y"].tolist() == [-1, -2]
