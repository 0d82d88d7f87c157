"""What matters comes first, is shown at once, and the rest can be asked for. On real TVM."""

import threading

import numpy as np
import onnx
import pytest

import tvm_triage as tt
from support import model_of
from tvm_triage.diagnosis import steps
from tvm_triage.runtime import parallel

pytestmark = pytest.mark.tvm

TWO_FAILURES = "g (float[2, 4] x) => (float[2, 4] y) { [pow] a = Pow(x, two)  b = Neg(a)  [div] y = Div(b, zero) }"
ONE_FAILURE_TWICE = "g (float[2, 4] x) => (float[2, 4] y) { [pow] a = Pow(x, two)  [again] y = Pow(a, two) }"


def diagnose(graph, **options):
    return tt.diagnose(model_of(graph, two=np.int64(2), zero=np.float32(0)), **{"progress": False} | options)


def test_the_first_finding_is_shown_and_given_remedies_before_others_are_looked_for(monkeypatch):
    monkeypatch.setattr(steps, "LEAST_SECONDS", 0)
    monkeypatch.setattr(steps, "TIMES_THE_BUILD", 0)
    monkeypatch.setattr(parallel, "MOST_AT_ONCE", 1)  # A second core may find the next failure before the limit counts.
    seen = []
    report = diagnose(TWO_FAILURES, progress=seen.append)
    activities = [progress.activity for progress in seen]
    assert activities.index("trying remedies") < activities.index("looking for further failures")
    earliest = next(progress for progress in seen if progress.so_far)
    assert "explaining" not in activities[: seen.index(earliest)]
    assert [(f.culprits, f.remedies) for f in earliest.so_far.findings] == [(["pow"], [])]

    assert (len(report.findings), report.diagnosis.finished) == (1, False)
    assert "2 nodes may hold more failures" in report.warnings[-1] and "go_on()" in report.warnings[-1]
    assert report.go_on(progress=False) is report
    assert [finding.culprits for finding in report.findings] == [["pow"], ["div"]]
    assert report.diagnosis.finished and not any("go_on()" in warning for warning in report.warnings)
    probes = report.diagnosis.probes
    assert report.go_on(progress=False).diagnosis.probes == probes


def test_a_quick_report_goes_on_to_a_remedy_that_covers_the_nodes_found_later(capsys):
    report = diagnose(ONE_FAILURE_TWICE, quick=True).go_on()
    assert (report.finding.culprits, report.finding.alike) == (["pow"], ["again"])
    assert any(remedy.verified for remedy in report.finding.remedies if remedy.kind == "model")
    assert "fails in the same way at again" in report.finding.explanation
    printed = capsys.readouterr().err
    assert printed.index("Failure 1: ") < printed.index("trying remedies") < printed.index("has a verified remedy")


def test_each_step_has_a_name_of_its_own():
    names = [row.name for row in steps.STEPS if isinstance(row, steps.Step)]
    assert len(set(names)) == len(names)


def test_a_diagnosis_that_is_stopped_in_each_step_repeats_only_that_step():
    taken, stop = [], threading.Event()

    def stop_in_each_new_step(progress):
        if taken[-1:] != [progress.step]:
            taken.append(progress.step)
            stop.set()

    report = diagnose("g (float[2, 4] x) => (float[2, 4] y) { [pow] y = Pow(x, two) }", quick=True)
    for _ in steps.STEPS:
        stop.clear()
        report.go_on(progress=stop_in_each_new_step, stop=stop)
    assert report.diagnosis.finished and report.finding.remedies[0].verified
    table = [row.name for row in steps.STEPS if isinstance(row, steps.Step)]
    assert "trying remedies" in taken and taken[1:] == sorted(set(taken[1:]), key=table.index)


def test_a_failure_that_go_on_finds_in_a_script_has_its_line(tmp_path):
    graph = "g (float[2, 4] x) => (float[2, 4] y) { [norm] a = LpNormalization(x)  [pow] y = Pow(a, two) }"
    onnx.save(model_of(graph, two=np.int64(2)), tmp_path / "model.onnx")
    lines = ["import onnx", "from tvm.relax.frontend.onnx import from_onnx", 'from_onnx(onnx.load("model.onnx"))']
    (tmp_path / "script.py").write_text("\n".join(lines))
    stop = threading.Event()
    report = tt.run(tmp_path / "script.py", quick=True, progress=False)
    report.go_on(progress=lambda now: now.so_far and len(now.so_far.findings) > 1 and stop.set(), stop=stop)
    assert [(finding.culprits, finding.script_line) for finding in report.findings] == [(["norm"], 3), (["pow"], 3)]
