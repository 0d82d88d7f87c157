"""%triage and %%triage in real kernels, on real TVM."""

import pytest

from live.kernels import old_spec, own_spec, started
from support import DATA, truth

pytestmark = pytest.mark.tvm

START = '''
import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.script import ir as I, relax as R

def half(operator):
    """TVM has no float16 atan for LLVM."""
    nodes = f"[clamp] a = Relu(x) [the_{operator}] b = {operator}(a) [size] y = Abs(b)"
    graph = f"g (float16[4] x) => (float16[4] y) {{ {nodes} }}"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')
'''


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def kernel(folder):
    with started(own_spec(), folder) as running:
        assert "not found" in running.run("%triage")
        running.passes("%load_ext tvm_triage")
        assert "There is no error" in running.run("%triage")
        running.fails("1 / 0")
        assert "TVM did not raise this error: ZeroDivisionError" in running.run("%triage")
        assert not running.value("'tvm' in __import__('sys').modules")
        running.passes(START)
        yield running


def only(report):
    (finding,) = report["findings"]
    return finding


def test_from_a_call_inside_the_users_function_to_the_node_of_the_onnx_model(kernel, folder):
    kernel.passes("""
def build(module, level):
    with open("calls.txt", "a") as calls:
        calls.write("once")
    try:
        with tvm.transform.PassContext(opt_level=level, disabled_pass=["DeadCodeElimination"]):
            return tvm.compile(module, target=tvm.target.Target("llvm"))
    except Exception as error:
        raise RuntimeError("The build failed.") from error
mod = from_onnx(half("Neg"))
""")
    kernel.passes("model = half('Atan')\nmod = from_onnx(model)\nmod = relax.transform.FuseOps(fuse_opt_level=1)(mod)")
    kernel.fails("before = mod.script()\nlib = build(mod, 1)")
    report = kernel.triage()
    assert (only(report)["culprits"], only(report)["script_line"]) == (["the_Atan"], 2)
    assert "the_Atan" in kernel.html and "<img" in kernel.html
    build = kernel.passes("b = report.diagnosis.build; print(b.opt_level, b.disabled_passes, b.script_passes)")
    assert build.startswith("1 ('DeadCodeElimination',)") and "FuseOps(fuse_opt_level=1)" in build
    assert (folder / "calls.txt").read_text() == "once" and kernel.value("mod.script() == before")


def test_a_mistyped_magic_does_not_lose_the_error(kernel):
    kernel.fails("lib = tvm.compile(from_onnx(half('Atan')), 'llvm')")
    assert "unrecognized arguments: --quik" in kernel.run("%triage --quik")
    assert "not found" in kernel.run("%traige")
    assert only(kernel.triage())["culprits"] == ["the_Atan"]


def test_a_kept_error_has_its_own_model_and_not_a_later_one_with_the_same_words(kernel):
    kernel.passes("""
import tvm_triage as tt
errors, twin = [], half("Atan")
twin.graph.node[1].name = "twin"
twin.graph.node[0].op_type = "Sigmoid"
for model in (half("Atan"), twin):
    try:
        relax.build(from_onnx(model), "llvm")
    except Exception as error:
        errors.append(error)
""")
    shown = kernel.passes("first = tt.diagnose(errors[0], quick=True); print(first.case and first.case.text())")
    assert "relu" in shown.lower() and "sigmoid" not in shown.lower()


def test_a_failed_check_leads_back_through_the_run_to_the_node(kernel):
    kernel.passes("""
text = "[keep] a = Relu(x) [pool] y = MaxPool<kernel_shape=[3, 3], strides=[3, 3], auto_pad=\\"SAME_LOWER\\">(a)"
model = onnx.parser.parse_model(
    f'<ir_version: 8, opset_import: ["": 17]> g (float[1, 1, 8, 8] x) => (float[1, 1, 3, 3] y) {{ {text} }}'
)
x = np.arange(64, dtype="float32").reshape(1, 1, 8, 8)
def run(model, x):
    vm = relax.VirtualMachine(tvm.compile(from_onnx(model), "llvm"), tvm.cpu())
    return vm["main"](tvm.runtime.tensor(x)).numpy()
""")
    kernel.fails("%%time\nout = run(model, x)\nnp.testing.assert_allclose(out, x[..., 1::3, 1::3])")
    finding = only(kernel.triage())
    assert (finding["stage"], finding["culprits"], finding["script_line"]) == ("numerics", ["pool"], 3)


def test_with_too_little_to_go_on_the_text_is_read_and_the_user_is_told_what_to_pass(kernel):
    kernel.passes("tvm.compile(from_onnx(half('Neg')), 'llvm').export_library('neg.so')")
    kernel.passes(
        "import pathlib\nvm = relax.VirtualMachine(tvm.runtime.load_module(str(pathlib.Path('neg.so'))), tvm.cpu())"
    )
    kernel.fails("vm['main'](tvm.runtime.tensor(np.zeros(5, 'float16')))")
    for _ in range(2):
        assert only(kernel.triage())["culprits"] == []
        shown = kernel.passes("report")
        assert "`vm`" in shown and "tt.diagnose(mod," in " ".join(shown.split())


def test_a_cell_sees_the_notebooks_variables_and_one_that_cannot_be_carried_is_named(kernel):
    kernel.passes("""
import threading
lock, target, model = threading.Lock(), tvm.target.Target("llvm"), half("Atan")
level = 1
steps = [relax.transform.FuseOps(level)]
steps.append(relax.transform.FoldConstant())
level = 2
def lowered(module):
    return tvm.transform.Sequential(steps)(module)
""")
    finding = only(kernel.triage("mod = lowered(from_onnx(model))\nmade_here = tvm.compile(mod, target)"))
    assert (finding["culprits"], finding["script_line"]) == (["the_Atan"], 3)
    passes = kernel.value("[step.expression.text for step in report.diagnosis.build.script_passes]")
    assert passes == ["relax.transform.FuseOps(1)", "relax.transform.FoldConstant()"]
    assert "`lock`, of the type lock" in kernel.run("%%triage\nwith lock:\n    pass")
    assert not kernel.value("'made_here' in globals()")


@pytest.mark.relay
def test_relays_old_python_needs_none_of_our_dependencies(pytestconfig, tmp_path):
    case = "relay-atan-fp16"
    with started(old_spec("relay", pytestconfig.cache.mkdir("old-kernel")), tmp_path) as old:
        old.passes(f"import onnx, tvm\nfrom tvm import relay\nmodel = onnx.load('{DATA}/cases/{case}/model.onnx')")
        old.passes("mod, params = relay.frontend.from_onnx(model)\ntarget = 'llvm -mtriple=x86_64-linux-gnu'")
        old.fails("with tvm.transform.PassContext(opt_level=1):\n    lib = relay.build(mod, target, params=params)")
        old.passes("%load_ext tvm_triage")
        finding = only(old.triage())
        assert (finding["culprits"], finding["script_line"]) == (truth(case)["culprits"], 2)
        assert "opt level 1" in old.passes("report") and "<img" in old.html
        assert "with --out DIR to save" in old.run("report.save('bug')")
        assert "bug" in old.passes("%triage --quick --out bug") and (tmp_path / "bug" / "issue.md").exists()
        old.passes("import importlib.util, sys, numpy")
        seen = "[sys.version[:4], numpy.__version__[0], onnx.__version__, importlib.util.find_spec('onnxruntime')]"
        assert old.value(seen) == ["3.10", "1", "1.16.2", None]
        assert "unrecognized arguments: --nope" in old.run("%triage --nope")
