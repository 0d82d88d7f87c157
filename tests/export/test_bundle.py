"""Bundles of real failures. Saving runs repro.py cold, so `reproduced` is a second opinion from a real process."""

import ast
import io
import json
import shlex
import subprocess
import sys
import zipfile

import nbformat
import numpy as np
import onnx
import psutil
import pytest

import tvm_triage as tt
from support import model_of, truth
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.scripts import run_script

pytestmark = pytest.mark.tvm

ODD = 'acme \'""" ``` <script>alert(1)</script>\nimport os # 名'
WITHOUT_US = "import runpy, sys; sys.modules['tvm_triage'] = None; runpy.run_path('repro.py')"
SECRET = 0.7312


def diagnose(model, inputs=None, **options):
    return tt.diagnose(model, inputs, **{"quick": True, "progress": False} | options)


def contents(bundle):
    return {path.name: path.read_bytes() for path in bundle.folder.iterdir()}


def run(bundle, python=sys.executable):
    return subprocess.run(
        [python, "-c", WITHOUT_US], cwd=bundle, capture_output=True, text=True, timeout=300, check=False
    )


@pytest.fixture(scope="module")
def private():
    """An importer error on a node with a weight, among names and metadata that the user would not share."""
    model = model_of(
        """acme (float[acme_rows, 4] acme_in) => (float[acme_rows, 4] acme_out) {
            acme_t = Hardmax(acme_in)
            acme_u = Mul(acme_t, acme_t)
            acme_out = custom.Blend(acme_u, acme_w)
        }""",
        acme_w=np.full(4, SECRET, np.float32),
    )
    for node, name in zip(model.graph.node, ["acme_far", "acme_near", ODD], strict=True):
        node.name, node.doc_string = name, "/home/ada/net.py"
    model.producer_name = model.graph.initializer[0].doc_string = "/home/ada"
    return diagnose(model, {"acme_in": np.full((2, 4), SECRET, np.float32)}, toolchain=sys.executable)


def test_a_bundle_holds_no_value_no_path_and_no_other_node(private, tmp_path):
    bundle = private.save(tmp_path / "bug")
    files = contents(bundle)
    assert bundle.reproduced
    assert set(files) == set(bundle.files) >= {"repro.py", "repro.ipynb", "issue.md", "report.html", "report.json"}
    for name, content in files.items():
        for secret in (
            np.float32(SECRET).tobytes(),
            *(s.encode() for s in (str(SECRET), "/home/ada", sys.prefix, "acme_far")),
        ):
            assert secret not in content, name
    assert b"<script>" not in files["report.html"]
    assert "no original value remains" in str(bundle)
    assert tt.load(bundle).finding.culprits == [ODD]
    notebook = nbformat.reads(files["repro.ipynb"].decode(), 4)
    nbformat.validate(notebook)
    assert notebook.cells[-1].source == files["repro.py"].decode().rstrip()


def test_neutral_names_hold_in_every_file_of_the_zip(private):
    archive = zipfile.ZipFile(io.BytesIO(private.zip_bytes(neutral_names=True, whole_graph=True)))
    assert [name for name in archive.namelist() if b"acme" in archive.read(name)] == []
    stored = json.loads(archive.read("report.json"))
    assert stored["bundle"]["reproduced"]
    assert [node["name"] for node in stored["diagnosis"]["graph"]["nodes"]][:2] == ["Hardmax_0", "Mul_1"]
    assert private.finding.culprits == [ODD]


def test_only_the_value_that_the_failure_needs_remains(tmp_path):
    model = model_of("g (float[4] top) => (float[4] y) { y = Div(top, bottom) }", bottom=np.float32(0))
    bundle = diagnose(model, {"top": np.full(4, SECRET, np.float32)}).save(tmp_path / "bug")
    assert bundle.reproduced
    assert "not seen without them: bottom." in str(bundle)
    assert np.float32(SECRET) not in np.load(bundle.folder / "inputs.npz")["top"]


def test_a_crash_is_reproduced_and_spares_the_notebooks_kernel(tmp_path):
    bundle = diagnose(**tt.example("relax-if-guarded-div")).save(tmp_path / "bug")
    assert bundle.reproduced
    cell = ast.parse(nbformat.read(bundle.folder / "repro.ipynb", 4).cells[-1].source)
    (script,) = (line.value.value for line in cell.body if ast.unparse(line).startswith("script ="))
    assert script.strip() == (bundle.folder / "repro.py").read_text().strip()


def test_wrong_numbers_are_asserted_without_this_project(tmp_path):
    pool = 'MaxPool<auto_pad="SAME_LOWER", kernel_shape=[3, 3], strides=[3, 3]>'
    model = model_of(f"g (float[1, 1, 8, 8] x) => (float[1, 1, 3, 3] y) {{ y = {pool}(x) }}")
    bundle = diagnose(model).save(tmp_path / "bug")
    ran = run(bundle)
    assert bundle.reproduced
    assert ran.returncode == 1
    assert "AssertionError" in ran.stderr
    assert "TVM's result is wrong" in ran.stderr
    assert len((bundle.folder / "repro.py").read_text().splitlines()) < 60


@pytest.mark.relay
def test_relays_old_onnx_reads_the_inline_model(tmp_path):
    bundle = diagnose(**tt.example("thread-bufferstore")).save(tmp_path / "bug")
    (bundle.folder / "model.onnx").unlink()
    assert bundle.reproduced
    assert truth("thread-bufferstore")["message"] in run(bundle, toolchains.resolve("relay").python).stderr
    assert "fork" in (bundle.folder / "issue.md").read_text().splitlines()[0]


def test_a_hang_in_the_users_own_pass_meets_the_watchdog(tmp_path):
    (tmp_path / "slow.py").write_text(
        f"import time\n# {tmp_path}/notes.txt\ndef prepare(mod, params):\n    time.sleep(600)\n"
    )
    model = model_of("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    bundle = diagnose(model, prepare=tmp_path / "slow.py", timeout=5).save(tmp_path / "bug")
    assert bundle.reproduced
    assert b"dump_traceback_later(5" in contents(bundle)["repro.py"]
    assert b"cancel_dump_traceback_later" in contents(bundle)["test_repro.py"]
    assert not any(str(tmp_path).encode() in content for content in contents(bundle).values())


def test_a_script_that_does_not_reproduce_is_called_so(tmp_path):
    """The pass needs a file by its absolute path, which the bundle does not give away."""
    (tmp_path / "on").touch()
    source = (
        f"import os\ndef prepare(mod, params):\n    return mod if not os.path.exists('{tmp_path}/on') else os.abort()\n"
    )
    (tmp_path / "passes.py").write_text(source)
    model = model_of("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    bundle = diagnose(model, prepare=tmp_path / "passes.py").save(tmp_path / "bug")
    assert bundle.reproduced is False
    assert "did NOT reproduce" in (bundle.folder / "issue.md").read_text().splitlines()[0]
    assert "test_repro.py" not in bundle.files


def test_a_script_that_overstays_ends_with_its_children():
    script = b"import subprocess, time\nprint(subprocess.Popen(['sleep', '600']).pid)\ntime.sleep(600)"
    ran = run_script(toolchains.resolve("relax"), {"s.py": script}, "s.py", timeout=5)
    assert ran.status is None
    child = int(ran.output)
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_healthy_model_gets_only_its_report(tmp_path):
    bundle = diagnose(model_of("g (float[2] x) => (float[2] y) { y = Relu(x) }")).save(tmp_path)
    assert (bundle.files, bundle.reproduced) == (("report.html", "report.json"), None)
    assert tt.load(tmp_path).verdict == "healthy"


def test_an_invalid_model_is_not_to_be_filed(tmp_path):
    model = model_of("g (float[2] acme_x, int64[1] i) => (float[1] y) { y = Gather(acme_x, i) }")
    bundle = diagnose(model, {"acme_x": np.ones(2, "float32"), "i": np.array([9])}).save(tmp_path, neutral_names=True)
    assert "repro.py" not in bundle.files
    assert "at fault, not TVM" in (tmp_path / "issue.md").read_text().splitlines()[0]
    assert not any(b"acme" in content for content in contents(bundle).values())


def test_a_check_command_gets_the_model_and_the_command_without_its_paths(tmp_path):
    (tmp_path / "check.py").write_text(
        "import sys; sys.exit('error: no' if b'Neg' in open(sys.argv[1], 'rb').read() else 0)"
    )
    model = model_of("g (float[2] x) => (float[2] y) { t = Relu(x) y = Neg(t) }")
    check = shlex.join([sys.executable, str(tmp_path / "check.py"), "{}"])
    bundle = diagnose(model, check=check).save(tmp_path / "bug")
    assert [node.op_type for node in onnx.load(bundle.folder / "model.onnx").graph.node] == ["Neg"]
    assert " check.py model.onnx" in (bundle.folder / "issue.md").read_text()
    assert not any(str(tmp_path).encode() in content for content in contents(bundle).values())


def test_a_healthy_report_has_none_of_the_values_in_a_prepare_file(tmp_path):
    (tmp_path / "passes.py").write_text(
        "TOKEN = 'MARKVALUE'  # MARKCOMMENT\ndef prepare(mod, params):\n    return mod\n"
    )
    model = model_of("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    files = diagnose(model, prepare=tmp_path / "passes.py").bundle_contents().files
    assert b"def prepare" in files["report.json"] and not any(b"MARK" in content for content in files.values())
