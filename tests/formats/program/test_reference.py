"""Modules are compared with our evaluator, on real TVM."""

import numpy as np
import pytest

import tvm_triage as tt
from tvm_triage.formats.script import read_script
from tvm_triage.probe.recording import recorded

pytestmark = pytest.mark.tvm

SCRIPT = """\
import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I, relax as R
{module}
mod = Module
{passes}
x = np.float32([[1, -2, 3, 4], [5, 6, -7, 8]])
got = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_allclose(got, {expected})
"""
X = 'x: R.Tensor((2, 4), "float32")'


def module(*lines, parameters=X):
    body = "".join(f"        {line}\n" for line in (*lines, "return out"))
    return f"@I.ir_module\nclass Module:\n    @R.function\n    def main({parameters}):\n{body}"


def script(folder, lines, expected, passes=""):
    (folder / "script.py").write_text(SCRIPT.format(module=module(*lines), passes=passes, expected=expected))
    return folder / "script.py"


def diagnose(text, inputs=None, **options):
    return tt.diagnose(text, inputs, quick=True, progress=False, **options)


def test_a_fault_of_every_build_is_found_inside_a_module_whose_outputs_hide_it(tmp_path):
    text = module("size = R.abs(x)", "joined = R.log_add_exp(size, x)", "out = R.greater(joined, x)")
    report = diagnose(text, {"x": np.float32([[1, -2, -100, 4]] * 2)})
    assert (report.verdict, report.finding.culprits) == ("failed", ["joined"])
    assert report.save(tmp_path / "bundle").reproduced
    assert "# From tvm-triage's evaluator." in (tmp_path / "bundle" / "repro.py").read_text()


def test_a_node_that_takes_tvms_value_is_named_and_nothing_is_said_to_match():
    text = module("wave = R.sin(x)", "kept = R.nn.relu(wave)", "out = R.negative(kept)")
    inputs = {"x": np.float32([[1, np.nan, 3, 4]] * 2)}
    report = diagnose(text, inputs)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "ran")
    assert "Not checked: kept (nn.relu)." in report.diagnosis.not_checked[0]
    assert "matches" not in str(report)

    report = diagnose(text, inputs, expected={"out": np.ones((2, 4), "float32")})
    assert (report.verdict, report.finding.bisected) == ("failed", False)
    assert any("a node that was not checked: kept" in warning for warning in report.warnings)


def test_rounding_and_undefined_results_are_no_failure():
    text = module(
        "total = R.matmul(x, w)",
        'steps = R.floor(R.multiply(R.sigmoid(x), R.const(50, "float16")))',
        'small = R.astype(R.multiply(v, R.const(300, "float32")), "uint8")',
        "out = (total, steps, small)",
        parameters='x: R.Tensor((4, 1024), "float16"), w: R.Tensor((1024, 4), "float16"), v: R.Tensor((8,), "float32")',
    )
    report = diagnose(text)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")
    assert any("at small, but no result is defined" in warning for warning in report.warnings)


def test_a_crash_on_inputs_without_a_right_result_is_not_blamed_on_tvm():
    text = module("out = R.divide(x, y)", parameters='x: R.Tensor((2,), "int32"), y: R.Tensor((2,), "int32")')
    report = diagnose(text, {"x": np.int32([1, 1]), "y": np.int32([1, 0])})
    assert report.verdict == "invalid" and "divided by zero" in report.finding.explanation


def test_generated_indices_stay_inside_their_tensor():
    case = tt.Case(module("out = R.take(x, rows, axis=0)", parameters=f'{X}, rows: R.Tensor((9,), "int64")'))
    assert set(case.value("rows")) == {0, 1}


def test_wrong_expected_values_clear_tvm_only_if_no_pass_was_lost(tmp_path):
    lines = ["out = R.abs(x)"]
    assert tt.run(script(tmp_path, lines, "x"), quick=True, progress=False).verdict == "invalid"

    edited = 'mod = relax.transform.LegalizeOps()(mod)\nmod["main"] = mod["main"].with_attr("edited", 1)'
    report = tt.run(script(tmp_path, lines, "x", edited), quick=True, progress=False)
    assert report.verdict == "failed" and "a pass that made the module" in report.finding.explanation


def test_a_pass_that_takes_patterns_is_recorded(tmp_path):
    passes = """\
value = relax.dpl.wildcard()
twice = relax.dpl.is_op("relax.add")(value, value)
mod = relax.transform.FuseOpsByPattern([("twice", twice)])(mod)"""
    with recorded(read_script(script(tmp_path, ["out = R.add(x, x)"], "x + x", passes)), "relax", None) as recording:
        (step,) = recording.finished[0][0].passes
    assert step.name == "FuseOpsByPattern"
    assert sum("WildcardPattern" in line for line in step.expression.needs.lines) == 1
