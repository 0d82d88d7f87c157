"""Marked values and names are planted all over a model, and every file of its bundle is searched for them."""

import dataclasses
import re
import shlex
import sys

import numpy as np
import onnx
import pytest

import tvm_triage as tt
from export.marked import KINDS, Marks, marked_model
from export.marked_scripts import marked_script
from support import model_of
from tvm_triage.diagnosis.findings import Finding, Remedy
from tvm_triage.formats.onnx.loading import load_onnx
from tvm_triage.worker.disguise import Disguise

pytestmark = pytest.mark.tvm

FAILS_ON_ADD = "import sys; sys.exit(f'error: in {sys.argv[0]}' if b'Add' in open(sys.argv[1], 'rb').read() else 0)"
RUNNABLE = [kind for kind in KINDS if kind != "custom"]


def diagnose(model, inputs=None, **options):
    return tt.diagnose(model, inputs, **{"quick": True, "progress": False} | options)


def assert_private(report, marks, neutral_names=True):
    contents = report.bundle_contents(neutral_names, whole_graph=True)
    assert marks.found_in(contents.files, names=neutral_names) == []
    return contents


@pytest.mark.parametrize("seed", range(2))
def test_the_search_finds_every_mark_in_the_users_own_model(seed):
    marks = Marks(seed)
    model, inputs = marked_model(marks, KINDS)
    files = {"model": model.SerializeToString(), "input": next(iter(inputs.values())).tobytes()}
    found = {mark for _, mark in marks.found_in(files, names=True)}
    assert b"zq" in found
    assert len(found) > len(marks.numbers) / 2  # A Constant takes only one of the three values that are drawn for it.


@pytest.mark.parametrize("seed", range(6))
def test_no_mark_is_left_when_the_failure_needs_the_whole_model(seed, tmp_path, monkeypatch):
    """The search is stopped at its first result, so every place reaches the bundle. The command has a relative path."""
    marks = Marks(seed)
    model, inputs = marked_model(marks, KINDS if seed % 2 else RUNNABLE)
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / marks.text()).mkdir()
    (folder / "check.py").write_text(FAILS_ON_ADD)
    monkeypatch.setattr("tvm_triage.diagnosis.locate.bisect_operators", lambda *_: None)
    report = diagnose(model, inputs, check=shlex.join([sys.executable, "-S", f"{folder.name}/check.py", "{}"]))
    contents = assert_private(report, marks, neutral_names=seed < 4)
    shared = onnx.ModelProto.FromString(contents.files["model.onnx"])
    assert len(shared.graph.node) == len(model.graph.node)
    assert len(shared.functions) == len(model.functions) - 2


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(["function", "custom", "list_attribute"])))
def test_no_mark_is_left_after_a_real_failure(seed, kind):
    marks = Marks(seed)
    report = diagnose(*marked_model(marks, [kind, "weight", "scalar_attribute"]))
    assert assert_private(report, marks).reproduced


def test_no_mark_is_left_in_the_report_of_a_healthy_or_an_invalid_model():
    marks = Marks(0)
    model, inputs = marked_model(marks, ["weight", "scalar_attribute", "large_weight"], is_dynamic=False)
    healthy = diagnose(model, inputs)
    invalid = diagnose(model, inputs, expected={model.graph.output[0].name: marks.floats(4)})
    assert (healthy.verdict, invalid.verdict) == ("healthy", "invalid")
    assert_private(healthy, marks)
    assert_private(invalid, marks)


def test_a_field_that_nobody_has_allowed_and_a_quoted_value_are_left_out(monkeypatch):
    @dataclasses.dataclass
    class Later(Finding):
        added: str = ""

    marks = Marks(0)
    report = diagnose(*marked_model(marks, ["list_attribute"]))
    (scaler,) = report.diagnosis.graph.nodes
    report.finding.explanation = f"Its scale is {scaler.attributes['scale']}, and it is given {marks.numbers[-1]}."
    report.finding.remedies = [Remedy("Try", "model", False, None, marks.text(), file=marks.text())]
    report.findings[0] = Later(**vars(report.finding), added=marks.text())
    monkeypatch.setattr("tvm_triage.export.shareable.Finding", Later)
    stored = assert_private(report, marks).files["report.json"]
    assert b'"added": ""' in stored
    assert re.search(rb"Its scale is \\u2026, and it is given \\u2026\.", stored)


def test_settings_stay_and_other_attributes_are_values():
    pool = 'MaxPool<auto_pad="SAME_LOWER", kernel_shape=[1], ceil_mode=1>'
    nodes = f"""[pool] a = {pool}(x) [plain] b = Elu<alpha=1.0>(a) [learnt] c = Elu<alpha=0.3>(b)
        [mine] y = custom.Blend<heads=3, mode="SAME_LOWER">(c)"""
    model = load_onnx(model_of(f"g (float[1, 1, 2] x) => (float[1, 1, 2] y) {{ {nodes} }}"), {"x": [[[1, 2]]]}, None)
    disguise = Disguise({"alpha of learnt": np.float32(0.5), "mode of mine": np.array("a", object)})
    replaced = model.anonymiser.copy(disguise)
    assert set(disguise.found_values) == {"x", "alpha of learnt", "heads of mine", "mode of mine"}
    assert [node.attributes for node in replaced.graph.nodes[2:]] == [{"alpha": "0.5"}, {"heads": "3", "mode": "a"}]


def test_a_custom_operator_keeps_its_name_if_the_failure_needs_it():
    model = model_of("g (float[2] acme_x) => (float[2] y) { y = custom.Blend(acme_x) }")
    contents = diagnose(model, check="sh -c '! grep -q Blen. $0' {}").bundle_contents(neutral_names=True)
    assert b"Blend" in contents.files["model.onnx"]
    assert b"acme" not in b"".join(contents.files.values())
    assert any("names remain, since the failure was not seen without them: Blend." in note for note in contents.notes)


def test_a_module_loses_its_inputs_and_keeps_the_constant_that_the_failure_needs():
    marks = Marks(0)
    body = 'y = R.divide(x, R.const(0.0, "float32"))\n    return y'
    report = diagnose(f'@R.function\ndef main(x: R.Tensor((4,), "float32")):\n    {body}\n', {"x": marks.floats(4)})
    contents = assert_private(report, marks, neutral_names=False)
    assert contents.reproduced
    assert any("not seen without them: constant 0 (float32[])." in note for note in contents.notes)


@pytest.mark.parametrize(
    "name",
    [
        *("relax_module", "own_pass", "scheduled_kernel", pytest.param("relay_module", marks=pytest.mark.relay)),
        *(pytest.param(name, marks=pytest.mark.frameworks) for name in ("torch_export", "torchscript", "mxnet")),
    ],
)
def test_no_mark_is_left_of_a_script(name, tmp_path):
    marks = Marks(0)
    report = tt.run(marked_script(name, marks, tmp_path), [marks.text()], quick=True, progress=False)
    contents = assert_private(report, marks)
    assert contents.reproduced
    assert not any("names remain" in note or "rewritten" in note for note in contents.notes)
    if name == "relax_module":
        assert b"zqname_kernel" in assert_private(report, marks, neutral_names=False).files["model.py"]
    if name == "own_pass":
        assert any("code remain, since the failure was not seen without them: 'atan'." in n for n in contents.notes)
