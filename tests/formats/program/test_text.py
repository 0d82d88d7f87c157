"""Relay text and TVMScript, on real TVM."""

import numpy as np
import pytest

import tvm_triage as tt
from support import DATA, truth
from tvm_triage.backends.build import Build
from tvm_triage.formats.onnx.loading import load_onnx
from tvm_triage.probe.case import Case
from tvm_triage.runtime.jobs import run_job
from tvm_triage.runtime.processes import WorkerSpec
from tvm_triage.runtime.toolchains import resolve
from tvm_triage.worker.protocol import ProgramJob

pytestmark = pytest.mark.tvm

RELAY = """
def @main(%x: Tensor[(?, 4), float32]) {
  %7 = split(%x, indices_or_sections=2, axis=1);
  %8 = %7.0;
  let %y = exp(%8);
  %3 = (%y, %7.1);
  concatenate(%3, axis=1)
}
"""
RELAX = """
import no_such_module

@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor(("n", 4), "float32")):
        with R.dataflow():
            halves = R.split(x, 2, axis=1)
            left = halves[0]
            y = R.exp(left)
            right = halves[1]
            joined = R.concat((y, right), axis=1)
            R.output(joined)
        return joined

raise SystemExit
"""
PASTED = """Error during compile function
-----------------------------
fn (%p0: Tensor[(4), float16] /* ty=Tensor[(4), float16] */, Primitive=1, hash="5f1") -> Tensor[(4), float16] {
  %0 = add(%p0, meta[relay.Constant][3] /* ty=Tensor[(4), float16] */) /* ty=Tensor[(4), float16] */;
  %1 = atan(%0) /* ty=Tensor[(4), float16] */;
  nn.relu(%1) /* ty=Tensor[(4), float16] */
}
and some more of the error {
"""
X = np.arange(12, dtype="float32").reshape(3, 4) / 10


def operators(report):
    return [report.diagnosis.graph.node(name).op for name in report.finding.culprits]


@pytest.mark.parametrize(
    ("text", "nodes", "options"),
    [
        pytest.param(RELAY, ["%7", "%y", "concatenate"], {"executor": "vm"}, marks=pytest.mark.relay, id="relay"),
        pytest.param(RELAX, ["halves", "left", "y", "right", "joined"], {}, id="relax"),
    ],
)
def test_a_healthy_module_is_healthy_and_can_be_cut(text, nodes, options):
    report = tt.diagnose(text, {"x": X}, progress=False, **options)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")
    assert (report.diagnosis.reference, report.warnings) == ("tvm-triage's evaluator", [])
    assert report.case.nodes == nodes
    middle = nodes[len(nodes) // 2]
    for static in (False, True):
        cut = report.case.cut([middle], static=static)
        assert cut.graph.tensor(cut.graph.inputs[0]).is_static == static
        np.testing.assert_allclose(cut.probe().outputs[middle], np.exp(X[:, :2]), rtol=1e-5)


@pytest.mark.relay
def test_a_lone_fn_that_fails_in_every_build_is_located_and_reproduced(tmp_path):
    report = tt.diagnose(PASTED, quick=True, progress=False)
    assert (report.verdict, report.finding.culprits, operators(report)) == ("failed", ["%1"], ["atan"])
    assert report.diagnosis.reference == "tvm-triage's evaluator"
    assert any("without its weights" in warning for warning in report.warnings)
    assert "atan(" in report.finding.reduced_text and "relu" not in report.finding.reduced_text
    assert report.save(tmp_path / "bundle").reproduced


def printed(case, path):
    """The module that TVM's importer makes of a case's ONNX file."""
    onnx_case = Case(load_onnx(DATA / "cases" / case / "model.onnx", None, None), Build(truth(case)["backend"]))
    job = ProgramJob("save_ir_text", onnx_case.model.source(), onnx_case.recipe(), str(path))
    with run_job(WorkerSpec.for_tvm(resolve(truth(case)["backend"])), job, timeout=600):
        return path


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        pytest.param("relay-cse-clip", {"clip", "log"}, marks=pytest.mark.relay),
        ("relax-matmul-order-vector", {"matmul"}),
    ],
)
def test_a_case_as_text_leads_to_the_operators_of_its_onnx_file(case, expected, tmp_path):
    known = truth(case)
    report = tt.diagnose(**tt.example(case) | {"model": printed(case, tmp_path / "module")}, quick=True, progress=False)
    assert (report.finding.stage, report.finding.pass_name) == (known["stage"], known["pass"])
    assert set(operators(report)) == expected
    graph = tt.Case(**tt.example(case)).graph
    assert {graph.node(name).op.lower() for name in known["culprits"]} == expected
    assert report.save(tmp_path / "bundle").reproduced


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        pytest.param(RELAY.replace("exp", "no_such_op"), {}, "no_such_op", marks=pytest.mark.relay),
        pytest.param(RELAY.replace("}", ""), {}, "cut short", marks=pytest.mark.relay),
        (RELAY, {"toolchain": "relax"}, "needs Relay"),
        (RELAX.replace("R.exp(left)", "R.exp(left"), {}, "is not Python"),
        (RELAX.replace("R.exp(left)", "R.no_such_op(left)"), {}, "no_such_op"),
        (RELAX.replace("R.exp(left)", 'R.add(left, metadata["relax.expr.Constant"][0])'), {}, "show_meta=True"),
    ],
    ids=range(6),
)
def test_bad_text_gets_a_sentence(text, options, words):
    with pytest.raises(tt.InputError, match=words):
        tt.Case(text, **options)


BRANCHES = """
@R.function
def twice(x: R.Tensor((3, 4), "float32"), c: R.Tensor((), "bool")):
    e = R.exp(x)
    if c:
        a = R.negative(e)
    else:
        a = e
    if c:
        b = R.add(a, R.multiply(e, e))
    else:
        b = a
    return b
"""


def test_an_if_keeps_the_nodes_of_its_branches_in_a_cut():
    case = tt.Case(BRANCHES, {"x": X, "c": np.array(True)})
    assert [node.name for node in case.graph.nodes if not node.parent] == ["e", "a", "b"]
    assert [node.op for node in case.graph.nodes if node.parent == "b"] == ["multiply", "add"]
    outputs = case.cut(case.nodes[1:]).probe().outputs
    np.testing.assert_allclose(outputs["b"], np.exp(2 * X) - np.exp(X), atol=1e-5)


def test_a_reduced_model_with_a_symbolic_size_can_be_read_back():
    text = tt.Case(RELAX, {"x": X}).cut(["y"]).text()
    again = tt.Case(text, shapes={"left": (5, 2)})
    assert again.nodes == ["y"] and again.probe().outputs["y"].shape == (5, 2)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(
            "def @main(%x: Tensor[(2), float32]) {\n  %0 = exp(%x);\n  tanh(%0)\n}\n", marks=pytest.mark.relay
        ),
        '@R.function\ndef main(x: R.Tensor((2,), "float32")):\n    y = R.exp(x)\n    return y\n',
    ],
    ids=["relay", "relax"],
)
def test_a_mistyped_target_is_a_bad_option_for_ir_text_too(text):
    with pytest.raises(tt.InputError, match="one Relu"):
        tt.diagnose(text, target="llvm -mtriple=arch64-linux-gnu", quick=True, progress=False)
