"""What the explorer says and hands out, on real TVM."""

import json
import subprocess
import threading

import pytest
from nbclient.exceptions import CellExecutionError

import notebook_runner
import tvm_triage as tt
from support import model_of
from views.drawn import widget_page

pytestmark = pytest.mark.tvm


def made(takeaway):
    takeaway.start.click()
    takeaway.wait()
    assert not takeaway.alert.value
    return takeaway.made


def test_a_remedy_runs_with_its_command_and_says_that_shapes_are_pinned(tmp_path):
    report = tt.diagnose(model_of("g (float16[N] x) => (float16[N] y) { y = Atan(x) }"), shapes={"N": 3})
    assert "the shapes that you gave pinned" in report.finding.remedies[0].title
    saved = report.save_remedy(tmp_path / "fix")
    assert "built and ran the model" in saved.notes[0] and "It takes x float16[3]" in saved.notes[-1]
    ran = subprocess.run(saved.command, shell=True, cwd=tmp_path / "fix", capture_output=True, text=True, check=True)
    assert "output: float16 (3,)" in ran.stdout
    assert report.explore().tab("Remedies").takeaways


def test_the_bundle_is_of_the_finding_on_screen_and_its_notes_come_first():
    model = model_of("g (float[2, 2] x) => (float y, float[2, 2] z) { y = Det(x) z = LpNormalization(x) }")
    explorer = tt.diagnose(model, progress=False).explore()
    explorer.chooser.value = 1
    bundle = made(explorer.bundle)
    assert json.loads(bundle.files["report.json"])["diagnosis"]["findings"][0]["culprits"] == explorer.finding.culprits
    assert explorer.finding.reduced.nodes[0].op in bundle.files["issue.md"].decode().splitlines()[0]
    assert "no original value remains" in widget_page(explorer).text
    explorer.chooser.value = 0
    assert explorer.bundle.made is None and "no original value remains" not in widget_page(explorer).text


def test_a_guarded_node_that_cannot_run_alone_does_not_make_the_model_invalid():
    tab = tt.diagnose(**tt.example("relax-if-guarded-div"), quick=True, progress=False).explore().tab("Graph")
    tab.view.canvas.selected = "Div_76"
    tab.node.probe.click()
    tab.node.wait()
    text = widget_page(tab.node.outcome).text
    assert "only when If_72 lets it" in text and "invalid" not in text


def test_a_stopped_search_blames_no_suspect_for_a_clash_of_dtypes():
    stop = threading.Event()
    example = tt.example("relax-pow-int-exponent")
    finding = tt.diagnose(**example, stop=stop, progress=lambda step: step.suspects and stop.set()).finding
    assert not finding.bisected and finding.at_fault is None and "same dtype" in finding.explanation


@pytest.fixture(scope="module")
def reassociated():
    return tt.diagnose(**tt.example("relay-add-reassociation"), quick=True, progress=False)


@pytest.mark.relay
def test_numerics_says_when_measuring_hides_the_fault(reassociated):
    assert reassociated.finding.wrong_outputs == list(reassociated.diagnosis.graph.outputs)
    explorer = reassociated.explore()
    tab = explorer.tab("Numerics")
    tab.wait()
    assert "Measuring hides this fault" in widget_page(tab).text and "Wrong outputs" in widget_page(explorer).text
    assert {mark.kind for mark in tab.children[-1].marks.values()} == {"culprit"}


@pytest.mark.relay
def test_numerics_is_of_the_users_model_also_if_another_tensor_is_wrong_in_the_reduced_one():
    """Two Clips are merged. In the model z is then wrong, and in the reduced model it is y."""
    report = tt.diagnose(**tt.example("relay-cse-clip"), quick=True, log_debug="DEFAULT=1", progress=False)
    explorer, sample = report.explore(), report.finding.numerics.sample
    tab = explorer.tab("Numerics")
    tab.wait()
    assert (sample.tensor, sample.of_reduced_model) == ("z", False)
    assert sample.expected == pytest.approx(report.case.value("z").ravel())
    text = widget_page(tab).text
    assert "1 of 5 nodes above the tolerance, first at log_b" in text and "hides" not in text
    assert {name: mark.kind for name, mark in tab.children[-1].marks.items() if mark.kind != "exact"} == {
        "log_b": "far"
    }
    assert "records of the reduced model" in widget_page(explorer.tab("Log")).text
    page = report.bundle_contents().files["report.html"].decode()
    assert "In the reduced model, " in page and "did not occur in that build" not in page


@pytest.mark.parametrize("how", ["quick", "stopped"])
def test_a_quick_or_stopped_result_says_so_and_goes_on(how):
    model, stop = (
        model_of("g (float[2, 2] x) => (float y, float[2, 2] z) { y = Det(x) z = LpNormalization(x) }"),
        threading.Event(),
    )
    report = tt.diagnose(model, quick=how == "quick", stop=stop, progress=lambda state: state.so_far and stop.set())
    explorer = report.explore()
    assert f"search was {how}" in widget_page(explorer).text and len(report.findings) == 1
    explorer.go_on.run.click()
    explorer.go_on.wait()
    text = widget_page(explorer).text
    assert "search was" not in text and "Done after" in text and explorer.go_on.run.layout.display == "none"
    assert report.diagnosis.finished and len(report.findings) == len(explorer.chooser.options) == 2
    assert report.explore().go_on is None and explorer.tabs.titles == report.explore().tabs.titles


@pytest.mark.relay
def test_a_relay_bundles_notebook_runs_in_our_own_kernel(reassociated, tmp_path):
    path = reassociated.save(tmp_path / "bug").folder / "repro.ipynb"
    with pytest.raises(CellExecutionError, match="TVM's result is wrong\nMismatched elements"):
        notebook_runner.execute(path, path.parent)
