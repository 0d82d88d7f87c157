"""A model that can only be built for its target is also run on this machine. On real TVM."""

import pytest

import tvm_triage as tt
from support import model_of

pytestmark = pytest.mark.tvm

WRONG_POOL = """g (float[1, 1, 8, 8] x) => (float[1, 1, 3, 3] y) {
    n = Neg(x)  [pool] y = MaxPool <auto_pad = "SAME_LOWER", kernel_shape = [3, 3], strides = [3, 3]> (n) }"""
FOREIGN = "llvm -mtriple=riscv64-linux-gnu"
CALL_A_LIBRARY = """import tvm
from tvm import relax
def prepare(mod, params):  # On this machine, the board's function is one that raises an error when it is called.
    tvm.register_global_func("only_on_the_board", tvm.get_global_func("vm.builtin.shape_of"), override=True)
    x, builder = relax.Var("x", relax.TensorType([4], "float32")), relax.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(builder.emit(relax.call_dps_packed("only_on_the_board", [relax.op.abs(x)], x.ty)))
    return builder.get()
"""


def test_a_wrong_result_on_this_machine_is_reported_as_seen_here():
    report = tt.diagnose(model_of(WRONG_POOL), target=FOREIGN, quick=True, progress=False)
    assert (report.finding.symptom, report.finding.culprits) == ("mismatch", ["pool"])
    assert "seen on this machine" in report.warnings[-1] and FOREIGN in report.warnings[-1]
    assert report.diagnosis.build.target == "llvm" and report.reduced.probe().failed


def test_a_function_that_only_the_target_has_is_no_failure(tmp_path):
    (tmp_path / "prepare.py").write_text(CALL_A_LIBRARY)
    model, options = model_of("g (float[4] x) => (float[4] y) { y = Neg(x) }"), {"prepare": tmp_path / "prepare.py"}
    assert tt.Case(model, **options).probe().stage == "run"
    report = tt.diagnose(model, target=FOREIGN, quick=True, progress=False, **options)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "built")
    assert not any("showed no failure" in warning for warning in report.warnings)
