"""The trigger of real failures in each format, and the rules of the search."""

import json

import numpy as np
import pytest

import tvm_triage as tt
from support import model_of
from tvm_triage.formats.changes.settings import other_values
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober
from tvm_triage.search.neighbours import NeighbourSearch
from tvm_triage.search.oracle import Failing
from tvm_triage.search.trigger import Condition, Trigger
from views.drawn import diagnosis, widget_page

RELAX = "@R.function\ndef main(x: R.Tensor((2, 3), {!r})):\n    y = {}\n    return y\n"
KERNEL = """@T.prim_func(s_tir=True)
def main(A: T.Buffer((8,), "float16"), B: T.Buffer((8,), "float16")):
    for i in range(8):
        B[i] = T.atan(A[i] * T.float16(0.37))
"""


def searched(model, inputs=None):
    case, probe = tt.Case(model, inputs)._case, Prober()
    search = NeighbourSearch(probe, Failing(case.nodes, case, probe(case)))
    return search, search.run()


@pytest.mark.tvm
@pytest.mark.parametrize(
    "model",
    [
        model_of("g (float16[2, 3] x) => (float16[2, 3] y) { y = Atan(x) }"),
        RELAX.format("float16", "R.atan(x)"),
        KERNEL,
        pytest.param("def @main(%x: Tensor[(2, 3), float16]) { atan(%x) }", marks=pytest.mark.relay),
    ],
    ids=["onnx", "relax", "tir", "relay"],
)
def test_one_search_finds_the_dtype_in_each_format(model):
    search, trigger = searched(model)
    (condition,) = trigger.conditions
    assert "fails for float16. It works for float32" in condition.text
    assert trigger.sentences[-1].startswith("The failure stays when we change") and "0.3" not in str(trigger)
    phrase, failing = next(search.failing_like(search.failing.case))
    assert phrase in " ".join(text for row in trigger.does_not_matter for text in row.fails[1:])
    assert failing.outcome.failed and failing.case.model.reference().outputs


@pytest.mark.tvm
def test_a_wrong_result_needs_an_attribute_and_its_values():
    model = model_of("g (float[3] x) => (bool[3] y) { y = IsInf <detect_positive = 0> (x) }")
    _, trigger = searched(model, {"x": np.array([np.nan, np.inf, -np.inf], np.float32)})
    assert "NaN" not in " ".join(trigger.sentences) and "the NaNs" in [row.aspect for row in trigger.does_not_matter]
    assert [condition.text for condition in trigger.conditions] == [
        "IsInf is wrong when the input holds infinities. It is right with finite values.",
        "IsInf is wrong with detect_positive = 0. It is right with detect_positive at its default, 1.",
    ]


@pytest.mark.tvm
def test_another_failure_is_no_pass_and_no_proof_that_an_operator_never_works():
    """With a constant depth, the importer refuses the values instead."""
    model = model_of("g (int64[2] i, int64 depth, float[2] values) => (float[2, 3] y) { y = OneHot(i, depth, values) }")
    _, trigger = searched(model, {"i": np.array([0, 2]), "depth": np.array(3), "values": np.float32([0, 1])})
    assert "when depth is a constant" in [phrase for row in trigger.undecided for phrase in row.fails_otherwise]
    assert "never" not in str(trigger) and not any(
        row.aspect == "which inputs are constants" for row in trigger.conditions
    )


@pytest.mark.tvm
@pytest.mark.parametrize(
    ("signature", "node", "name", "shape"),
    [
        ("float[1, 2, 4] x, float[3, 2, 2] w", "Conv(x, w)", "B", (3,)),
        ("float[2, 3, 4] x, float[4] w", "LayerNormalization(x, w)", "B", (4,)),
        ("float[2, 4] x, float[4, 3] w", "Gemm(x, w)", "C", ()),
    ],
)
def test_an_optional_input_that_the_node_lacks_is_given_in_a_valid_shape(signature, node, name, shape):
    case = tt.Case(model_of(f"g ({signature}) => (float[] y) {{ y = {node} }}"))._case
    search = NeighbourSearch(Prober(), Failing(case.nodes, case, Outcome()))
    neighbour = next(search._next_of([a for a in search._aspects if a.name == f"the optional input {name}"]))
    model = neighbour.case.model
    assert model.value(model.graph.nodes[0].inputs[2]).shape == shape


@pytest.mark.tvm
def test_two_wrong_settings_do_not_clear_each_other():
    """TVM ignores both center and scale. With both flipped the result is wrong again, for the other reason."""
    weights = 'R.const([2.0, 3.0, 4.0], "float32")'
    _, trigger = searched(RELAX.format("float32", f"R.nn.layer_norm(x, {weights}, {weights}, axes=[1], center=False)"))
    assert trigger.sentences[0] == "nn.layer_norm is wrong with center = False. It is right with center = True."


@pytest.mark.tvm
def test_a_diagnosis_reports_and_stores_the_trigger_and_a_quick_one_has_none(tmp_path):
    model = model_of("g (float[2, 3] x, int64[1] k) => (float[2, 2] y, int64[2, 2] i) { y, i = TopK(x, k) }")
    inputs = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "k": np.array([2])}
    report = tt.diagnose(model, inputs, progress=False)
    sentence = "TopK fails when K is given at run time. It works when K is a constant."
    assert report.finding.explanation.splitlines()[0] == sentence
    report.save(folder := tmp_path / "bug")
    assert json.loads((folder / "report.json").read_text())["findings"][0]["trigger"][0]["text"] == sentence
    assert tt.load(folder).finding.trigger == report.finding.trigger
    assert tt.diagnose(model, inputs, quick=True, progress=False).finding.trigger is None


@pytest.mark.tvm
def test_a_change_that_computes_the_same_is_made_to_each_alike_node_of_the_whole_model():
    graph = "g (float[1, 2, 3] x) => (float[1, 2, 3] y) { [a] t = PRelu(x, u)  [b] y = PRelu(t, v) }"
    model = tt.Case(model_of(graph, u=np.float32([[2], [3]]), v=np.float32([4, 5, 6])))._case.model
    fixed = model.editor.like_neighbour("Reshape slope to the rank of X", ["a", "b"], together=False)
    assert [fixed.graph.tensor(name).shape for name in "uv"] == [(1, 2, 1), (1, 1, 3)]
    np.testing.assert_array_equal(fixed.reference().outputs["y"], model.reference().outputs["y"])


@pytest.mark.parametrize(
    ("name", "value", "first"),
    [("dilations", [2, 2], [1, 1]), ("pads", [1, 1], [0, 0]), ("axis", -1, 0), ("mode", "cubic", "nearest")],
)
def test_the_first_other_value_is_the_plainest(name, value, first):
    assert other_values(name, value, rank=3)[0] == first


def test_what_may_matter_is_not_said_to_be_harmless():
    def row(aspect, **results):
        return Condition(aspect, "Text.", ("now",), **results)

    cleared = tuple(map(row, ("the dtype of x", "the sizes of 1", "the sizes above 1", "the rank")))
    trigger = Trigger((row("the dtype of y", passes=("other",)),), cleared, (row("the rank", fails_otherwise=("b",)),))
    assert trigger.sentences == ["Text.", "The failure stays when we change the dtype of x and the sizes."]


def test_the_table_keeps_text_as_text():
    from tvm_triage.widgets.explorer import Explorer

    found = diagnosis()
    found.findings[0].trigger = Trigger((Condition("<b>mode", "It fails.", ("<i>a",), ("<u>b",), ("<s>c",)),))
    text = widget_page(Explorer(found).tab("Trigger")).text
    assert all(phrase in text for phrase in ("<b>mode", "<i>a", "<u>b", "<s>c"))
