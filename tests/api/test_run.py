"""Scripts as users have them, on real TVM."""

import json
import re
import textwrap

import numpy as np
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

import tvm_triage as tt
from support import DATA, model_of
from tvm_triage.api.workbench import Workbench
from tvm_triage.cli import main
from views.drawn import widget_page

pytestmark = pytest.mark.tvm
SCRIPTS = DATA / "scripts"
NET = """\
import numpy as np
import tvm
from tvm import relax

x, builder = relax.Var("x", relax.TensorType((2, 3), "float32")), relax.BlockBuilder()
with builder.function("main", [x]):
    builder.emit_func_output(relax.op.negative(relax.op.exp(relax.op.abs(x))))
mod, data = builder.get(), np.linspace(-1, 1, 6, dtype="float32").reshape(2, 3)

def run(mod):
    machine = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
    return machine["main"](tvm.runtime.tensor(data)).numpy()
"""
FIRST_LINE = NET.count("\n") + 1
OWN_PASSES = """
@tvm.transform.module_pass(opt_level=0)
def SpareSecretPass(mod, context):
    return mod

@relax.expr_functor.mutator
class Rewriter(relax.PyExprMutator):
    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        return relax.op.add(call, relax.const(1, "int32")) if call.op.name == "relax.exp" else call

@relax.transform.function_pass(opt_level=0)
def AddOne(function, mod, context):
    return Rewriter(mod).visit_expr(function)

PASSWORD = "unrelated-secret"
run(tvm.transform.Sequential([SpareSecretPass, relax.transform.CanonicalizeBindings(), AddOne])(mod))
"""


def script_of(folder, rest, head=NET):
    path = folder / "script.py"
    path.write_text(head + textwrap.dedent(rest).lstrip("\n"))
    return path


def quick(path, *arguments, **options):
    return tt.run(path, arguments, quick=True, progress=False, **options)


@pytest.fixture(scope="module")
def own_pass(tmp_path_factory):
    return tt.run(script_of(tmp_path_factory.mktemp("own"), OWN_PASSES), progress=False)


def test_a_pass_of_the_script_is_found_guilty(own_pass):
    (finding,) = own_pass.to_json()["findings"]
    assert (finding["stage"], finding["pass"], finding["operators"]) == ("pass", "AddOne", ["exp"])
    assert finding["script_line"] == FIRST_LINE + OWN_PASSES.strip().count("\n")
    assert "own code runs in the pass AddOne" in finding["explanation"]
    assert "Build without AddOne" in [remedy["title"] for remedy in finding["remedies"] if remedy["verified"]]


def test_the_bundle_holds_only_what_the_failure_needs_of_the_script(own_pass, tmp_path):
    bundle = own_pass.save(tmp_path / "bug")
    assert bundle.reproduced and "test_repro.py" in bundle.files
    held = "".join(file.read_text(errors="replace") for file in bundle.folder.iterdir())
    assert "class Rewriter" in (bundle.folder / "repro.py").read_text()
    assert [text for text in ("SpareSecretPass", "unrelated-secret", "linspace") if text in held] == []
    assert tt.load(bundle.folder).finding.script_line == own_pass.finding.script_line


def test_nodes_that_only_carry_a_wrong_shape_are_bypassed():
    finding = quick(SCRIPTS / "resize_channels.py").finding
    assert (finding.culprits, finding.at_fault) == (["resize5", "add8"], "resize5")
    assert "without sigmoid6 and neg7" in finding.explanation


def test_the_record_survives_a_crash():
    finding = quick(SCRIPTS / "branch_crash.py").finding
    assert (finding.stage, finding.symptom, finding.bisected) == ("run", "crash", True)
    assert "invoke_stateful" in (SCRIPTS / "branch_crash.py").read_text().splitlines()[finding.script_line - 1]


def test_wrong_numbers_from_a_registered_function_are_traced_to_its_operator(tmp_path):
    rest = """
    @tvm.ir.register_op_attr("relax.exp", "FLegalize", level=20)
    def cheap_exp(builder, call):
        return builder.call_te(tvm.topi.sigmoid, call.args[0])

    np.testing.assert_allclose(run(mod), -np.exp(np.abs(data)), rtol=1e-4)
    """
    (finding,) = quick(script_of(tmp_path, rest)).to_json()["findings"]
    assert (finding["stage"], finding["operators"], finding["script_line"]) == ("numerics", ["exp"], FIRST_LINE + 4)


def test_a_converter_that_the_script_puts_into_the_importer_is_kept(tmp_path):
    text = """
    import onnx
    from tvm import relax
    from tvm.relax.frontend.onnx import onnx_frontend

    class Tanh(onnx_frontend.OnnxOpConverter):
        @classmethod
        def _impl_v1(cls, builder, inputs, attributes, params):
            return relax.op.matmul(inputs[0], inputs[0])

    usual = onnx_frontend._get_convert_map
    onnx_frontend._get_convert_map = lambda: {**usual(), "Tanh": Tanh}
    graph = "g (float[2, 3] x) => (float[2, 3] y) { a = Abs(x)  b = Tanh(a)  y = Neg(b) }"
    onnx_frontend.from_onnx(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph))
    """
    (finding,) = tt.run(script_of(tmp_path, text, head=""), progress=False).to_json()["findings"]
    assert (finding["stage"], finding["operators"]) == ("import", ["Tanh"])
    assert "own code runs in the script's change to TVM (onnx_frontend._get_convert_map)" in finding["explanation"]
    assert any(remedy["verified"] and remedy["title"].startswith("Leave out") for remedy in finding["remedies"])


def test_a_failure_that_the_record_does_not_repeat_is_not_called_healthy(tmp_path):
    report = quick(script_of(tmp_path, "setattr(relax.transform, 'LegalizeOps', None)\nrun(mod)"))
    assert report.verdict == "failed" and report.finding.culprits == []
    assert "do not fail in the same way" in report.finding.explanation
    assert re.search(rf"Line\s*{FIRST_LINE - 2}", widget_page(report.explore()).text)


def test_a_script_runs_once_in_its_folder_with_its_arguments_and_siblings(tmp_path, capfd):
    (tmp_path / "sibling.py").write_text("SCALE = 1\n")
    rest = """
    import sys, sibling
    open("runs.txt", "a").write(sys.argv[1])
    print("from the script")
    np.testing.assert_allclose(run(mod), -sibling.SCALE * np.exp(np.abs(data)), rtol=1e-4)
    """
    assert main(["run", "--quick", "--json", str(script_of(tmp_path, rest)), "--json"]) == 0
    printed = capfd.readouterr()
    assert json.loads(printed.out)["checked"] == "compared" and "from the script" in printed.err
    assert (tmp_path / "runs.txt").read_text() == "--json"


@pytest.mark.parametrize("mistake", ["print(reslut)", "open('missing.npy')", "def broken(:", "import not_installed"])
def test_the_scripts_own_mistake_is_refused_with_its_line(tmp_path, mistake):
    with pytest.raises(tt.InputError, match=rf"Line {FIRST_LINE} of script\.py has an error that is not TVM's"):
        quick(script_of(tmp_path, mistake))


@pytest.mark.relay
def test_of_two_builds_the_failing_one_is_diagnosed_and_no_node_is_blamed_for_its_opt_level():
    report = quick(SCRIPTS / "relay_vm_levels.py")
    assert (report.verdict, report.diagnosis.build.opt_level, report.finding.at_fault) == ("failed", 0, None)


@pytest.mark.relay
def test_rounding_in_a_build_by_create_executor_is_not_tvms_failure():
    report = quick(SCRIPTS / "relay_tight_tolerance.py")
    assert report.verdict == "invalid" and "rounding error" in report.finding.explanation


@pytest.mark.frameworks
def test_an_exported_program_is_reduced():
    (finding,) = quick(SCRIPTS / "torch_diagonal.py").to_json()["findings"]
    assert (finding["pass"], finding["minimal_nodes"]) == ("LegalizeOps", 1) and "index_put" in finding["operators"][0]


def test_the_magic_counts_lines_as_the_cell_does_and_stores_the_report():
    shell = InteractiveShell()
    tt.load_ipython_extension(shell)
    report = shell.run_cell_magic("triage", "found --quick", NET + OWN_PASSES.lstrip())
    assert shell.user_ns["found"] is report
    assert report.finding.script_line == 1 + FIRST_LINE + OWN_PASSES.strip().count("\n")
    for line in ("--no-such-option", "not-a-name", "'open"):
        with pytest.raises(UsageError, match="%%triage"):
            shell.run_cell_magic("triage", line, "pass")


def test_the_workbench_takes_a_pasted_script_and_says_what_is_missing():
    bench = Workbench()
    bench.kind.value = "A script"
    bench.run.click()
    assert "upload one, or paste one" in widget_page(bench.alert).text
    bench.script.text.value = NET.replace("    ", "\xa0" * 4) + "run(mod)\nprint('0%\\r<b>ready')"
    bench.run.click()
    bench.wait()
    assert not widget_page(bench.alert).text
    assert (bench.report.verdict, bench.report.diagnosis.model_name) == ("healthy", "the pasted script")
    assert widget_page(bench.printed).text == "What the script printed <b>ready"


@pytest.mark.parametrize(
    ("options", "in_recipe"),
    [
        ({"importer_arguments": {"keep_params_in_input": True}, "pipeline": "zero"}, "get_pipeline('zero')"),
        pytest.param(
            {"toolchain": "relay", "executor": "aot", "importer_arguments": {"freeze_params": False}},
            "Executor('aot'",
            marks=pytest.mark.relay,
        ),
    ],
)
def test_diagnose_can_be_told_what_a_script_would_choose(options, in_recipe):
    model = model_of("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=np.array([1, 2], "float32"))
    report = tt.diagnose(model, quick=True, progress=False, **options)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")
    recipe = report.case._case.recipe()
    assert in_recipe in str(recipe.build) and all(name in str(recipe.convert) for name in options["importer_arguments"])
