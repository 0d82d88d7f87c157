import os
import sysconfig
import textwrap
import threading
import time
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import psutil
import pytest

from support import ROOT, model_of
from tvm_triage import Report, explain
from tvm_triage.api.workbench import Workbench
from tvm_triage.api.workbench_form import python_call
from tvm_triage.diagnosis.progress import Progress
from tvm_triage.errors import InputError
from tvm_triage.formats.onnx.loading import load_onnx
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.toolchains import settings
from tvm_triage.widgets.forms import fields_in
from tvm_triage.widgets.paste import PasteBox
from tvm_triage.widgets.transfer import Upload
from views.drawn import HOSTILE, chain, diagnosis, widget_page

OPTIONS = {"toolchain": "relay", "executor": "vm", "passes": ("FuseOps",), "shapes": {"x": (1, 3)}}
EXAMPLES = {"one": SimpleNamespace(model=Path("m.onnx"), inputs=Path("i.npz"), options=OPTIONS, summary="Fails.")}
RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
MODEL = model_of(RELU).SerializeToString()


def with_weights():
    model = model_of("g (float[2] x) => (float[2] y) { y = Add(x, w) }", w=np.zeros(2, "float32"))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "w.bin")
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def send(upload, files):
    """Upload as the browser does."""
    for name, content in files.items():
        upload._handle_custom_msg({"name": name, "offset": 0}, [memoryview(content)])
    upload._handle_custom_msg({"done": list(files)}, [])


@pytest.fixture
def bench_with(monkeypatch):
    """Makes a workbench that has one example, and calls the given function in place of diagnose()."""

    def make(diagnose):
        monkeypatch.setattr("tvm_triage.api.workbench.diagnose", diagnose)
        monkeypatch.setattr("tvm_triage.api.workbench_form.examples", lambda: EXAMPLES)
        return Workbench()

    return make


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def evaluated(call):
    scope = {"tt": SimpleNamespace(diagnose=lambda model, **options: (model, options))}
    exec(call, scope)
    return scope["report"]


def test_the_call_shown_is_the_call_made(bench_with):
    calls = []

    def diagnose(model, progress, stop, **options):
        calls.append((model, options))
        return Report(diagnosis())

    bench = bench_with(diagnose)
    bench.form.opt_level.value, bench.form.log_debug.value = 0, " DEFAULT=0 "
    bench.run.click()
    bench.wait()
    assert calls == [("m.onnx", {"inputs": "i.npz", **OPTIONS, "opt_level": 0, "log_debug": "DEFAULT=0"})]
    assert evaluated(widget_page(bench.form.call).text) == calls[0]
    assert "TVM fails in Lower" in widget_page(bench).text and bench.report.diagnosis.verdict == "failed"


def test_users_text_stays_text_in_the_call():
    assert evaluated(python_call(HOSTILE, {"shapes": {HOSTILE: (1,)}})) == (HOSTILE, {"shapes": {HOSTILE: (1,)}})


@pytest.mark.parametrize("chosen", ["one", ""])
def test_another_model_drops_the_examples_inputs_and_hidden_options(bench_with, chosen):
    form = bench_with(None).form
    form.example.value = chosen
    form.model.value = '"my model.onnx" '
    model, options = form.arguments()
    assert model == "my model.onnx" and not {"inputs", "passes", "shapes"} & set(options)


def test_suspects_are_drawn_while_it_runs_and_stop_reaches_the_search(bench_with):
    graph, narrow = chain(12), threading.Event()

    def diagnose(model, progress, stop, **options):
        progress(Progress("bisecting operators", 2, graph, graph.names))
        narrow.wait(60)
        progress(Progress("bisecting operators", 3, graph, ("n4", "n5")))
        return Report(diagnosis(finished=not stop.wait(60), probes=3))

    bench = bench_with(diagnose)
    bench.run.click()
    until(lambda: bench.suspects.children)
    assert "Bisecting operators… · 2 probes · 12 suspects" in bench.status.value and bench.run.disabled
    narrow.set()
    until(lambda: list(bench.suspects.children[0].marks) == ["n4", "n5"])
    bench.stop.click()
    bench.wait()
    assert "Stopped after 3 probes" in bench.status.value and not bench.run.disabled and not bench.suspects.children


@pytest.mark.parametrize(
    ("error", "traced"), [(InputError("There is no file m.onnx."), False), (KeyError("oops"), True)]
)
def test_a_failed_run_is_shown_and_can_be_tried_again(bench_with, error, traced):
    def diagnose(model, **options):
        raise error

    bench = bench_with(diagnose)
    bench.run.click()
    bench.wait()
    text = widget_page(bench.alert).text
    assert str(error) in text and ("Traceback" in text) == traced and not bench.run.disabled


@pytest.mark.parametrize(
    ("field", "value", "said"), [("model", " ", "Pick an example"), ("shapes", "x=a,b", "not 'a,b'")]
)
def test_a_bad_form_starts_nothing(bench_with, field, value, said):
    bench = bench_with(None)
    getattr(bench.form, field).value = value
    bench.run.click()
    assert said in widget_page(bench.alert).text and not bench.run.disabled


def test_an_upload_is_joined_from_its_pieces_inside_its_own_folder():
    received = []
    upload = Upload(Workbench(), received.extend)
    for offset, piece in [(0, b"old"), (0, b"ab"), (2, b"cd")]:
        upload._handle_custom_msg({"name": "../m.onnx", "offset": offset}, [memoryview(piece)])
    upload._handle_custom_msg({"done": ["../m.onnx"]}, [])
    assert received[0].read_bytes() == b"abcd" and received[0].parents[1].name.startswith("tvm-triage-upload-")


def test_the_paste_box_reads_a_text_even_if_the_model_is_missing(tmp_path):
    box = PasteBox("hello")
    assert "not recognised" in widget_page(box).text
    box.text.value = "tvm.error.OpNotImplemented: The following operators are not supported for frontend ONNX: STFT"
    box.model.value = str(tmp_path / "absent.onnx")
    box.explain.click()
    assert "STFT" in widget_page(box.result).text and "absent.onnx" in widget_page(box.alert).text


def test_an_upload_drops_the_examples_build_but_not_the_users_own_changes(bench_with):
    form = bench_with(None).form
    form.opt_level.value = 1
    send(form.model_upload, {"mine.onnx": MODEL})
    assert form.arguments()[1] == {"opt_level": 1} and not form.alert.value and not form.left_over.children


def test_any_change_of_any_field_marks_the_result_and_the_error_as_old(bench_with):
    bench = bench_with(lambda model, **options: Report(diagnosis(verdict="healthy", findings=[])))
    fields = list(fields_in(bench.kind, bench.form, bench.script))
    assert len(fields) == 17
    for field in fields:
        bench.kind.index, bench.form.example.value = 0, ""
        bench.form.example.value = "one"
        bench.run.click()
        bench.wait()
        assert not bench.latest.notice.value
        label = "Old error." if bench.alert.value else "Old result."
        if hasattr(field, "index"):
            field.index = (field.index + 1) % len(field.options)
        else:
            field.value += 1 if isinstance(field, Upload) else " "
        assert label in bench.latest.notice.value, field
    bench.kind.index, bench.form.shapes.value = 0, "x=a"
    bench.run.click()
    assert "Old result. What follows is from an earlier run." in widget_page(bench.earlier).text
    bench.form.shapes.value = ""
    assert "Old error." in bench.latest.notice.value


def test_another_model_of_the_same_name_outdates_the_result_and_questions_the_inputs(bench_with):
    bench = bench_with(lambda model, **options: Report(diagnosis(verdict="healthy", findings=[])))
    form = bench.form
    form.example.value = ""
    send(form.inputs_upload, {"inputs.npz": b"PK"})
    send(form.model_upload, {"model.onnx": MODEL})
    bench.run.click()
    bench.wait()
    assert not bench.latest.notice.value and not form.left_over.children
    send(form.model_upload, {"model.onnx": MODEL.replace(b"Relu", b"Atan")})
    assert "Old result." in bench.latest.notice.value and "Check Inputs." in widget_page(form.left_over).text
    form.left_over.clear.click()
    assert form.arguments()[1] == {} and not form.left_over.children


@pytest.mark.parametrize(
    ("files", "selected", "said"),
    [
        ({"model.tflite": b"\x1c\0\0\0TFL3"}, "model.tflite", "it is a TensorFlow Lite model"),
        ({"exported": MODEL}, "exported", ""),
        ({"notes.txt": b"hello", "exported": MODEL}, "exported", "Not selected: notes.txt."),
        ({"a.onnx": MODEL, "b.onnx": MODEL}, "a.onnx", "Not selected: b.onnx."),
        ({"w.bin": bytes(8)}, "first.onnx", "kept beside first.onnx"),
        ({"second.onnx": with_weights()}, "second.onnx", "weights from an earlier upload: w.bin"),
    ],
)
def test_an_uploaded_model_is_selected_or_the_reason_is_given(bench_with, files, selected, said):
    form = bench_with(None).form
    send(form.model_upload, {"w.bin": bytes(8), "first.onnx": with_weights()})
    send(form.model_upload, files)
    assert Path(form.arguments()[0]).name == selected
    assert said in widget_page(form.alert).text and bool(said) == bool(form.alert.value)


@pytest.mark.parametrize(
    ("files", "selected", "said"),
    [
        ({"second.txt": b"import tvm"}, "second.txt", ""),
        ({"second": b"from tvm import relax", "x.npy": b"\x93NUMPY"}, "second", "Not selected: x.npy."),
        ({"first.py": b"import tvm"}, "first.py", ""),
        ({"helper.py": b"import tvm"}, "first.py", "The script imports it."),
        ({"labels.txt": b"cat"}, "first.py", "kept beside first.py"),
    ],
)
def test_an_uploaded_script_is_selected_or_the_reason_is_given(bench_with, files, selected, said):
    form = bench_with(None).script
    send(form.upload, {"helper.py": b"", "first.py": b"import helper"})
    send(form.upload, files)
    assert Path(form.path.value).name == selected
    assert said in widget_page(form.alert).text and bool(said) == bool(form.alert.value)


def test_a_second_file_of_inputs_is_not_dropped_in_silence(bench_with):
    form = bench_with(None).form
    send(form.inputs_upload, {"x.npy": b"1", "mask.npy": b"2"})
    assert form.inputs.value.endswith("x.npy") and "Not selected: mask.npy." in form.alert.value


def test_a_pasted_error_gets_the_reading_of_explain_and_a_script_that_quotes_one_does_not(bench_with):
    bench = bench_with(None)
    bench.kind.value = "A script"
    errors = [path.read_text() for path in (ROOT / "tests/logs/errors").glob("*.txt")]
    for text in [*errors, "InternalError: CheckFailed"]:
        bench.script.text.value = text
        assert bench.script.pasted_error() == (reading if (reading := explain(text).reading).recognised else None)
        bench.script.text.value = f"import tvm\n{textwrap.indent(text, '# ')}"
        assert bench.script.pasted_error() is None
    bench.script.text.value = 'import tvm\nif True\n    print("TVMError: x")'
    assert bench.script.pasted_error() is None
    bench.script.text.value = errors[0]
    bench.run.click()
    assert explain(errors[0]).reading.summary in widget_page(bench.result).text and not bench.alert.value


def test_a_finding_is_shown_while_the_search_goes_on(bench_with):
    def diagnose(model, progress, stop, **options):
        progress(Progress("trying remedies", 9, chain(12), ("n5",), so_far=diagnosis(finished=False)))
        return Report(diagnosis(finished=not stop.wait(60)))

    bench = bench_with(diagnose)
    bench.run.click()
    until(lambda: bench.so_far.value)
    assert "TVM fails in Lower still running" in widget_page(bench).text and "stopped" not in widget_page(bench).text
    bench.stop.click()
    bench.wait()
    assert "The search was stopped" in widget_page(bench.result).text and not bench.so_far.value


def test_the_paste_box_marks_its_reading_as_old():
    box = PasteBox("hello")
    box.text.value += "!"
    assert "Old result." in widget_page(box).text


def test_another_toolchain_drops_an_executor_that_it_lacks(bench_with):
    form = bench_with(None).form
    form.executor.value, form.toolchain.value = "graph", "relax"
    assert "executor" not in form.arguments()[1] and ("graph", "graph") not in form.executor.options


def test_shapes_are_read_as_tvmc_writes_them(bench_with):
    form = bench_with(None).form
    form.shapes.value = "a:[1,3] b:[1,4]; c=2"
    assert form.arguments()[1]["shapes"] == {"a": (1, 3), "b": (1, 4), "c": (2,)}


def test_a_clash_of_shapes_and_inputs_is_not_blamed_on_the_model():
    with pytest.raises(InputError, match=r"shapes that you gave make 'x' float32\[2\], but in your inputs it is \[3\]"):
        load_onnx(model_of("g (float[N] x) => (float[N] y) { y = Relu(x) }"), {"x": [1.0, 2.0, 3.0]}, {"N": 2})


SLOW_BUILD = """
import os, pathlib, time, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    mark = pathlib.Path(__file__).with_name("building")
    if not mark.exists():
        mark.write_text(str(os.getpid()))
        time.sleep(600)
    with zipfile.ZipFile(f"{folder}/slow-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("slow-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: slow\\nVersion: 1\\n")
        wheel.writestr("slow-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("slow-1.dist-info/RECORD", "")
    return "slow-1-py3-none-any.whl"
"""


@pytest.mark.tvm
def test_stop_ends_a_first_install_and_the_next_run_installs_again(monkeypatch, tmp_path):
    """Real pip installs a local package whose first build never ends. The toolchain borrows our own TVM."""
    package, mark = tmp_path / "slow", tmp_path / "slow" / "building"
    package.mkdir()
    (package / "backend.py").write_text(SLOW_BUILD)
    (package / "pyproject.toml").write_text('[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]')
    for name, value in {"TVM_TRIAGE_HOME": str(tmp_path), "PIP_NO_INDEX": "1", "PIP_NO_CACHE_DIR": "1"}.items():
        monkeypatch.setenv(name, value)
    with settings.editing() as saved:
        saved["slow"] = settings.Saved(requirements=(str(package),), env={"PYTHONPATH": sysconfig.get_path("purelib")})
    onnx.save(model_of(RELU), tmp_path / "m.onnx")
    bench = Workbench()
    bench.form.model.value, bench.form.toolchain.value = str(tmp_path / "m.onnx"), "slow"
    bench.run.click()
    until(lambda: (mark.exists() and mark.read_text()) or not bench.run.disabled)
    until(lambda: "Installing the slow toolchain" in bench.status.value)
    builder = psutil.Process(int(mark.read_text()))
    installers = [builder, *takewhile(lambda process: process.pid != os.getpid(), builder.parents())]
    bench.stop.click()
    bench.wait()
    assert "The install of the slow toolchain was stopped" in bench.alert.value and bench.report is None
    assert len(installers) > 1 and not [p for p in installers if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert not [path for path in (tmp_path / "toolchains").iterdir() if path.is_dir()]
    assert "slow" not in [toolchain.name for toolchain in toolchains.installed()]
    bench.run.click()
    bench.wait()
    assert not bench.alert.value and (bench.report.verdict, bench.report.diagnosis.toolchain.name) == (
        "healthy",
        "slow",
    )
    assert list((tmp_path / "toolchains" / "slow").glob("**/slow-1.dist-info"))
