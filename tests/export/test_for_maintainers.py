"""repro_pass.py, test_repro.py and git_bisect.py."""

import ast
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import tvm_triage as tt
from support import model_of
from tvm_triage.export.regression import indented
from tvm_triage.probe.prober import Prober


def test_code_is_indented_without_a_change_to_its_strings():
    code = 'text = """\na\n  b\n"""\n\nassert text\n'
    (function,) = ast.parse(f"def test():\n{indented(code)}").body
    assert list(map(ast.dump, function.body)) == list(map(ast.dump, ast.parse(code).body))


@pytest.mark.tvm
def test_one_pass_fails_alone_and_the_test_passes_once_that_pass_is_mended(tmp_path):
    """The pass gets an argument in the user's own file. To mend it, we put a pass that does nothing in its place."""
    call = "relax.transform.CombineParallelMatmul(check=None)"
    (tmp_path / "mine.py").write_text(f"from tvm import relax\ndef prepare(mod, params):\n    return {call}(mod)\n")
    nodes = "a = MatMul(x, v) b = MatMul(x, w)"
    model = model_of(f"g (float[8] x, float[8, 8] v, float[8, 8] w) => (float[8] a, float[8] b) {{ {nodes} }}")
    bundle = tt.diagnose(model, prepare=tmp_path / "mine.py", quick=True, progress=False).save(tmp_path / "bug")
    local = (bundle.folder / "repro_pass.py").read_text()
    assert local.endswith(f"{call}(Module)\n")
    assert "R.matmul" in local
    assert "onnx" not in local
    assert local in (bundle.folder / "issue.md").read_text()
    assert "test_repro.py" in bundle.files

    def bisect(*arguments):
        command = [sys.executable, bundle.folder / "git_bisect.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    assert bisect("--build", "true") == bisect() == 128  # There is no checkout; an argument is missing.
    (tmp_path / "python").mkdir()
    (tmp_path / "python" / "tvm").symlink_to(Path(find_spec("tvm").origin).parent)
    assert (bisect("--build", "false"), bisect("--build", "true")) == (125, 1)
    (bundle.folder / "prepare.py").write_text("def prepare(mod, params):\n    return mod['absent']\n")
    assert bisect("--build", "true") == 125
    (bundle.folder / "prepare.py").write_text("def prepare(mod, params):\n    return mod\n")
    assert bisect("--build", "true", "--find-fix") == 1
    ran = subprocess.run([sys.executable, "-m", "pytest", "bug"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in ran.stdout


@pytest.mark.tvm
def test_a_result_that_is_never_written_is_wrong_in_each_run():
    """With an inner size of 0 the loop never runs, and new memory often holds the zeros that would be right."""
    model = model_of("g (float[4, 0] a, float[0, 6] b) => (float[4, 6] y) { y = MatMul(a, b) }")
    case = tt.Case(model)._case.with_build(fills_memory=True)
    assert {Prober()(case, cold=cold).symptom for cold in (False, True)} == {"mismatch"}


@pytest.mark.tvm
def test_small_constants_of_relax_are_written_as_numbers():
    text = """@R.function
def main(x: R.Tensor((2,), "float16")):
    a = R.add(x, R.const([0.1, -3], "float16"))
    y = R.atan(a)
    return y
"""
    (written,) = tt.Case(text)._case.model.bundle_files().values()
    assert b'R.const([0.1, -3.0], "float16")' in written and b"metadata" not in written
