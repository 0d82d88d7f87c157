"""The evaluator as the reference of kernels: whose fault a bad access is, rounding, and what is undefined."""

import numpy as np
import pytest

import tvm_triage as tt

pytestmark = pytest.mark.tvm

STAGES = """\
import numpy as np, tvm
from tvm import te, topi
a, b = te.placeholder((2, 4), name="a"), te.placeholder((3, 2), name="b")
c = {}
built = tvm.compile(te.create_prim_func([a, b, c]), "llvm")
built(*(tvm.runtime.tensor(np.ones(shape, "float32")) for shape in [(2, 4), (3, 2), (2, 2)]))
"""
MODULE = """\
@I.ir_module(s_tir=True)
class Module:
    @T.prim_func(private=True, s_tir=True)
    def total(x: T.Buffer((4,), "float32"), y: T.Buffer((1,), "float32")):
        for i in range(4):
            y[0] = y[0] + x[i]

    @R.function
    def main(x: R.Tensor((4,), "float32")):
        cls = Module
        y = R.call_tir(cls.total, (x,), out_ty=R.Tensor((1,), "float32"))
        return y
"""


def run(tmp_path, text):
    (tmp_path / "script.py").write_text(text)
    return tt.run(tmp_path / "script.py", quick=True, progress=False)


def diagnose(body, inputs=None, x="float32", y="float32"):
    text = f'@T.prim_func(s_tir=True)\ndef f(x: T.Buffer((8,), "{x}"), y: T.Buffer((8,), "{y}")):\n'
    return tt.diagnose(f"{text}    for i in range(8):\n        y[i] = {body}\n", inputs, quick=True, progress=False)


def test_a_stage_of_the_script_is_the_users_although_topi_has_one_of_that_name(tmp_path):
    report = run(tmp_path, STAGES.format("(lambda e: te.compute((2, 2), lambda i, j: e[i + 1, j]))(topi.exp(a))"))
    assert (report.verdict, report.finding.origin, report.finding.script_line) == ("invalid", "user code", 6)
    assert "reads compute[2, 0]" in report.finding.message
    assert "shape (2, 4)" in report.finding.message


def test_a_stage_of_topi_is_tvms_with_the_function_that_wrote_it(tmp_path):
    report = run(tmp_path, STAGES.format("topi.exp(topi.matmul(a, b))"))
    assert (report.verdict, report.finding.origin) == ("failed", "legalisation")
    assert "reads b[3, 0]" in report.finding.message
    assert "in matmul (python/tvm/topi/transform.py, line " in report.finding.explanation


def test_stages_of_the_script_clear_tvm_if_they_do_not_give_what_it_expects(tmp_path):
    script = STAGES.format("te.compute((2, 2), lambda i, j: a[i, j] + b[i, j])").replace(
        "built(*(", "built(*(t := list("
    )
    report = run(tmp_path, script.rstrip() + ")\nnp.testing.assert_allclose(t[2].numpy(), 3)")
    assert report.verdict == "invalid"
    assert "both differ from the expected outputs" in report.finding.explanation


def test_a_result_that_create_prim_func_changes_is_tvms(tmp_path):
    """Its simplifier cancels the two large terms."""
    script = STAGES.format("te.compute((2, 2), lambda i, j: a[i, j] + b[0, 0] * 1e9 - b[0, 0] * 1e9, name='c')")
    script = script.replace("built(*(", "built(*(t := list(").rstrip()
    finding = run(tmp_path, script + ")\nnp.testing.assert_allclose(t[2].numpy(), 0)").finding
    assert (finding.stage, finding.origin) == ("numerics", "legalisation")
    assert finding.explanation.endswith("The first stage that differs is c.")


def test_a_kernel_under_call_tir_that_reads_its_empty_output_is_the_users(tmp_path):
    report = tt.diagnose(MODULE, progress=False)
    assert (report.verdict, report.finding.origin) == ("invalid", "user code")
    assert report.finding.message == "`y[0] = y[0] + x[i]` reads y[0] before anything has written it."
    assert "Do not file this with TVM" in report.bundle_contents().files["issue.md"].decode()


def test_generated_indices_do_not_make_a_function_invalid():
    report = diagnose("x[x[i] * 5]", x="int32", y="int32")
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")
    assert report.diagnosis.reference == "tvm-triage's evaluator of TIR"


def test_undefined_elements_are_not_compared():
    report = diagnose('T.Cast("int8", x[i])', {"x": np.arange(8, dtype="float32") * 1e12}, y="int8")
    assert report.verdict == "healthy"
    assert "does not define 7 of the elements of y" in report.warnings[0]


def test_a_difference_that_rounding_explains_is_no_failure():
    """TVM cancels the two large terms, which is more exact than the text."""
    report = diagnose("x[i] + x[0] * T.float32(1e9) - x[0] * T.float32(1e9)", {"x": np.linspace(1, 2, 8, dtype="f")})
    assert report.verdict == "healthy"


def test_an_unknown_intrinsic_falls_back_on_tvms_plainest_build():
    report = diagnose('T.call_pure_extern("float32", "cbrtf", x[i])')
    assert (report.verdict, report.diagnosis.reference) == (
        "healthy",
        "TVM's plainest build of the unscheduled function",
    )
    assert "call_pure_extern" in report.warnings[0]
