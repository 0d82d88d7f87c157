"""What a remedy shows must work when a user pastes it into plain TVM code."""

import logging

import numpy as np
import onnx
import pytest

import tvm_triage as tt
from support import model_of
from tvm_triage.cli import main
from tvm_triage.diagnosis import causes
from tvm_triage.diagnosis.fixes import catalogue
from tvm_triage.diagnosis.fixes.catalogue import Entry
from tvm_triage.diagnosis.fixes.failure import Turn
from tvm_triage.diagnosis.fixes.fix import model_fix
from tvm_triage.runtime.scripts import run_script
from tvm_triage.runtime.toolchains import resolve

pytestmark = pytest.mark.tvm

X = np.array([[1, 0, 2], [0, 3, 4]], np.float32)
POW = "g (float[2,3] x) => (float[2,3] y) <int64 two = {2}> { y = Pow(x, two) }"
START = "import numpy as np, onnx, tvm\nmodel = onnx.load('model.onnx')\ninputs = [np.array(x, 'float32') for x in {}]"
RELAY_IMPORT = "from tvm import relay\nmod, params = relay.frontend.from_onnx(model)"
RELAX_IMPORT = "from tvm.relax.frontend.onnx import from_onnx\nmod = from_onnx(model)"
RELAX_BUILD = "built = tvm.compile(mod, 'llvm')"
RELAX_RUN = "result = tvm.relax.VirtualMachine(built, tvm.cpu())['main'](*map(tvm.runtime.tensor, inputs))"
RELAY_BUILD_AND_RUN = """
target = 'llvm -mtriple=x86_64-linux-gnu'
result = tvm.relay.create_executor('graph', mod, tvm.cpu(), target, params).evaluate()(*inputs)"""


def pasted(report, model, title, before, after, toolchain):
    """Run the user's own lines around the code of a remedy, and return the result."""
    (remedy,) = [remedy for remedy in report.finding.remedies if title in remedy.title]
    assert remedy.verified
    x = [report.case.value(name).tolist() for name in report.case.graph.inputs]
    script = "\n".join([START.format(x), before, remedy.code, after, "print('=>', result.numpy().tolist())"])
    ran = run_script(
        resolve(toolchain), {"s.py": script.encode(), "model.onnx": model.SerializeToString()}, "s.py", 300
    )
    assert ran.status == 0, ran.output
    return eval(ran.output.rpartition("=>")[2])


@pytest.mark.relay
def test_the_code_for_the_vm_and_for_pinned_shapes_runs_on_relay():
    model = model_of("g (float[n,3] x) => (float[n,3] y) { y = Neg(x) }")
    report = tt.diagnose(model, {"x": X}, toolchain="relay", progress=False)
    assert pasted(report, model, "the VM", RELAY_IMPORT, "", "relay") == (-X).tolist()
    assert pasted(report, model, "Pin", "", RELAY_BUILD_AND_RUN, "relay") == (-X).tolist()


def test_the_code_for_pinned_shapes_runs_on_relax():
    graph = "g (float[1,1,h,w] x) => (float[1,1,a,b] y) "
    model = model_of(graph + '{ y = MaxPool<kernel_shape=[2,2], auto_pad="SAME_UPPER">(x) }')
    report = tt.diagnose(model, {"x": X[None, None]}, progress=False)
    assert pasted(report, model, "Pin", "", f"{RELAX_BUILD}\n{RELAX_RUN}", "relax") == [[[[3, 4, 4], [3, 4, 4]]]]


def test_the_code_without_a_pass_runs_on_relax():
    example = tt.example("relax-matmul-order-vector")
    reduced = tt.diagnose(**example, quick=True, progress=False).reduced
    model = onnx.parser.parse_model(reduced.text())
    report = tt.diagnose(model, passes=example["passes"], progress=False)
    right = report.case.value(report.case.graph.outputs[0])
    np.testing.assert_allclose(pasted(report, model, "without", RELAX_IMPORT, RELAX_RUN, "relax"), right, atol=1e-4)


def test_a_rule_or_a_remedy_that_raises_is_named_and_costs_nothing_else(monkeypatch):
    def broken_rule(evidence):
        raise IndexError("rule")

    def broken_remedy(failure):
        raise KeyError("remedy")

    monkeypatch.setattr(causes, "RULES", [broken_rule, *causes.RULES])
    monkeypatch.setattr(catalogue, "CATALOGUE", [Entry(broken_remedy, "model", Turn.FIRST), *catalogue.CATALOGUE])
    report = tt.diagnose(model_of(POW), {"x": X}, progress=False)
    rule, remedy = report.warnings
    assert "broken_rule" in rule and "IndexError" in rule and "broken_remedy" in remedy
    assert (report.finding.culprits, report.finding.remedies[0].verified) == (["Pow#0"], True)
    assert "int64" in report.finding.explanation


def test_verbose_logs_the_cuts(tmp_path, caplog):
    caplog.set_level(logging.NOTSET, "tvm_triage")  # Puts the level back afterwards.
    onnx.save(model_of(POW.replace("y = Pow(x", "t = Neg(x)\n y = Pow(t")), tmp_path / "model.onnx")
    arguments = ["diagnose", str(tmp_path / "model.onnx"), "--quick"]
    assert main(arguments) == 1 and caplog.messages == []
    assert main([*arguments, "--verbose"]) == 1
    assert "Cut to Pow#1: same failure" in caplog.messages


def only_fixes(monkeypatch, given, **graphs):
    """Make the catalogue one function and one line. It proposes to replace the model with each of these graphs."""

    def replacements(failure):
        for title, graph in graphs.items():
            yield model_fix(title, lambda model, graph=graph: tt.Case(model_of(graph), given)._case.model)

    monkeypatch.setattr(catalogue, "CATALOGUE", [Entry(replacements, "model", Turn.FIRST)])


def test_one_new_fix_serves_a_diagnosis_and_a_repair(monkeypatch):
    def multiply(failure):
        product = tt.Case(model_of("g (float[2,3] x) => (float[2,3] y) { y = Mul(x, x) }"), {"x": X})._case.model
        yield model_fix(f"Multiply in place of {failure.finding.culprits[0]}", lambda model: product)

    monkeypatch.setattr(catalogue, "CATALOGUE", [Entry(multiply, "model", Turn.WITH_NODES)])
    report = tt.diagnose(model_of(POW), {"x": X}, progress=False)
    assert [(r.title, r.verified) for r in report.finding.remedies] == [("Multiply in place of Pow#0", True)]
    repair = report.repair(progress=False)
    assert repair.repaired and [step.title for step in repair.steps] == ["Multiply in place of Pow#0"]


def test_a_remedy_that_is_right_only_on_some_values_is_not_verified(monkeypatch):
    given = {"x": np.float32([[0, 2, 2], [2, 0, 0]])}
    graph = "g (float[2,3] x) => (float[2,3] y) <float most = {1000}> { %s }"
    nodes = {"Add": "y = Add(x, x)", "Min": "s = Mul(x, x)  y = Min(s, most)", "Mul": "y = Mul(x, x)"}
    only_fixes(monkeypatch, given, **{title: graph % text for title, text in nodes.items()})
    product, total, clipped = tt.diagnose(model_of(POW), given, progress=False).finding.remedies
    assert (product.title, product.verified) == ("Mul", True)
    assert (total.verified, total.checked, total.file) == (False, None, None)
    assert total.result.endswith("but fails on others")
    assert not clipped.verified and clipped.result.endswith("but fails on large values")


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("y = ReduceSum(s)", ("n",)),
        ("m = ReduceMean(s)  y = Mul(m, count)", (4,)),
        ("a = ReduceSum(s)  n = Size(x)  f = Cast<to=1>(n)  b = Min(f, count)  c = Mul(a, b)  y = Div(c, count)", (4,)),
    ],
    ids=["right at all sizes", "right at one size", "wrong only at smaller sizes"],
)
def test_a_remedy_that_is_wrong_at_another_size_is_pinned(monkeypatch, nodes, shape):
    given, graph = (
        {"x": np.float32([1, 2, 3, 4])},
        "g (float[n] x) => (float[1] y) <int64 two = {2}, float count = {4}>",
    )
    only_fixes(monkeypatch, given, Sum=f"{graph} {{ s = Mul(x, x)  {nodes} }}")
    report = tt.diagnose(model_of(graph + "{ s = Pow(x, two)  y = ReduceSum(s) }"), given, progress=False)
    (remedy,) = report.finding.remedies
    assert remedy.verified and report._state.repaired[remedy.file].graph.tensor("x").shape == shape
    assert ("pin the input shapes" in remedy.title) == (shape == (4,)) != ("of another size" in remedy.result)
