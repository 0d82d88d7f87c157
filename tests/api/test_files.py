"""Models and inputs as people have them, from the file to the finding, on real TVM."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tvm_triage as tt
from support import model_of
from tvm_triage.cli import main

pytestmark = pytest.mark.tvm

RNG = np.random.default_rng(0)
TOOLCHAINS = ["relax", pytest.param("relay", marks=pytest.mark.relay)]
WEIGHT = RNG.random((64, 64), np.float32)
HEALTHY = "g (float[2, 64] x) => (float[2, 64] y) { a = MatMul(x, w)  b = Relu(a)  y = Neg(b) }"
FAILING = HEALTHY.replace("b = Relu(a)", "[odd] b = custom.Odd(a)")


def diagnose(model, inputs=None, **options):
    return tt.diagnose(model, inputs, **{"quick": True, "progress": False} | options)


def assert_healthy(report):
    assert (report.verdict, report.diagnosis.checked, report.warnings) == ("healthy", "compared", [])


def with_bad_pow(head="float[2, 64] x", result="float[2, 64] y"):
    graph = f"g ({head}) => ({result}) {{ a = MatMul(x, w)  b = Abs(a)  [pow] c = Pow(b, two)  y = Neg(c) }}"
    return model_of(graph, w=WEIGHT, two=np.int64(2))


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize("opset", [7, 9, 11, 13, 18, 21])
def test_each_opset_is_built_and_cut(opset, toolchain):
    assert_healthy(diagnose(model_of(HEALTHY, opset, w=WEIGHT), toolchain=toolchain))
    assert diagnose(model_of(FAILING, opset, w=WEIGHT), toolchain=toolchain).finding.culprits == ["odd"]


def test_an_opset_too_old_for_the_reference_is_not_called_invalid():
    report = diagnose(model_of("g (float[2] x) => (float[2] y) { y = Add(x, x) }", opset=6))
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")
    assert report.diagnosis.reference == "onnx's evaluator"


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize("ir_version", [3, onnx.IR_VERSION, onnx.IR_VERSION + 1])
def test_old_and_future_ir_versions_with_initializers_listed_as_inputs(ir_version, toolchain):
    model = model_of(HEALTHY.replace("x)", "x, float[64, 64] w)", 1), 9, w=WEIGHT)
    model.ir_version = ir_version
    assert_healthy(diagnose(model, toolchain=toolchain))


def test_missing_shapes():
    model = with_bad_pow()
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.ClearField("shape")
    assert diagnose(model, shapes="x=2,64").finding.culprits == ["pow"]
    unpinned = diagnose(model)
    assert unpinned.verdict == "failed"
    assert len(unpinned.finding.culprits) == 1


def test_onnx_text_with_names_that_hold_colons_and_slashes(tmp_path, capsys):
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[N, 4] "in/x:0") => (float[N, 4] y) { y = Neg("in/x:0") }'
    (tmp_path / "model.onnxtxt").write_text(text)
    for shape in ("in/x:0=3,4", "in/x:0:[3,4]", "in/x:0:3x4", "N=3"):
        assert tt.Case(tmp_path / "model.onnxtxt", shapes=[shape]).graph.tensor("y").shape == (3, 4)
    assert main(["diagnose", str(tmp_path / "model.onnxtxt"), "--shape", "in/x:0:3x4"]) == 0
    assert "matches the reference" in capsys.readouterr().out


def test_a_zoo_folder_brings_its_expected_outputs(tmp_path):
    x = RNG.random((2, 64), np.float32)
    for name, value in (("input_0", x), ("output_0", -(x @ WEIGHT))):
        onnx.save_tensor(numpy_helper.from_array(value), tmp_path / f"{name}.pb")
    report = diagnose(model_of(HEALTHY, w=WEIGHT), tmp_path)
    assert_healthy(report)
    assert report.diagnosis.reference == "the expected outputs"
    assert diagnose(model_of(HEALTHY, w=WEIGHT + 1), tmp_path).verdict == "invalid"


@pytest.mark.parametrize("is_external", [False, True])
def test_a_sparse_weight_is_no_fault_of_the_model(is_external, tmp_path):
    model = model_of(HEALTHY.replace("a = MatMul", "[product] a = MatMul"))
    values, indices = numpy_helper.from_array(WEIGHT[:32].ravel(), "w"), numpy_helper.from_array(np.arange(2048) * 2)
    if is_external:
        (tmp_path / "w.bin").write_bytes(values.raw_data)
        onnx.external_data_helper.set_external_data(values, "w.bin")
        values.ClearField("raw_data")
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, (64, 64)))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    report = diagnose(tmp_path / "model.onnx", quick=False)
    assert (report.verdict, report.finding.stage, report.finding.culprits) == ("failed", "import", ["product"])
    assert report.save(tmp_path / "bundle").reproduced


def test_a_repaired_model_too_large_for_one_file_gets_a_second(tmp_path, monkeypatch):
    report = diagnose(with_bad_pow(), quick=False)
    monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", WEIGHT.nbytes)
    (tmp_path / "model.onnx.data").write_text("mine")
    with pytest.raises(tt.InputError, match="cannot be written"):
        report.save_repaired(tmp_path / "model.onnx.data" / "model.onnx")
    path = report.save_repaired(tmp_path / "model.onnx")
    assert {file.name for file in tmp_path.iterdir()} == {"model-2.onnx", "model-2.onnx.data", "model.onnx.data"}
    assert (tmp_path / "model-2.onnx.data").read_bytes() == WEIGHT.tobytes()
    monkeypatch.undo()
    assert_healthy(diagnose(path))


def test_a_tilde_is_the_home_folder_in_every_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    onnx.save(with_bad_pow(), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones((2, 64), np.float32))
    (tmp_path / "mine.py").write_text("def prepare(mod, params):\n    return mod")
    (tmp_path / "log.txt").write_text("[12:00:00] src/ir/transform.cc:1: Running pass InferType")
    diagnose("~/model.onnx", "~/x.npy", prepare="~/mine.py").save("~/bundle")
    assert tt.load("~/bundle").finding.culprits == ["pow"]
    assert tt.read_log("~/log.txt").total == 1


@pytest.mark.parametrize("model", [None, 7, b"model.onnx", ["model.onnx"]])
def test_what_is_neither_a_model_nor_a_path(model):
    with pytest.raises(tt.InputError, match=f"not {type(model).__name__}"):
        diagnose(model)
