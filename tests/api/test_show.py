"""The slips of a newcomer are accepted, or answered with what is needed."""

from dataclasses import replace

import pytest
from IPython.core.interactiveshell import InteractiveShell

import tvm_triage as tt
from support import model_of
from tvm_triage.probe.outcome import Outcome
from views.drawn import Page, diagnosis, hostile_diagnosis, trace


def test_a_view_takes_what_holds_its_argument():
    report = tt.Report(diagnosis())
    assert "n5 (Relu): culprit" in repr(tt.show.graph(report))
    assert "n5" not in repr(tt.show.graph(report, ["n1"]))
    for holder in (report, report.finding, Outcome(trace=trace())):
        subject = (
            "" if isinstance(holder, Outcome) else "\nThis view is of the reduced model, which has only the node n5."
        )
        assert repr(tt.show.passes(holder)) == repr(tt.show.passes(trace())) + subject
        assert repr(tt.show.timeline(holder)) == repr(tt.show.timeline(trace())) + subject
        assert repr(tt.show.diff(holder, "Simplify")).startswith("Simplify changed the IR")
    wrong = tt.Report(hostile_diagnosis())
    assert "Alone: 1 of 1 node above the tolerance" in repr(tt.show.errors_along_graph(wrong))
    assert "wrong: 5×" in repr(tt.show.errors_on_graph(wrong))
    assert repr(tt.show.values(wrong)) == repr(tt.show.values(wrong.finding.numerics.sample))


@pytest.mark.parametrize(
    ("view", "given", "advice"),
    [
        ("passes", None, "trace=True"),
        ("timeline", Outcome(), "trace=True"),
        ("graph", "model.onnx", "a case or a report"),
        ("values", tt.Report(diagnosis()), "measure_errors"),
        ("errors_on_graph", diagnosis().graph, "measure_errors"),
        ("log", tt.Report(diagnosis()), "log_debug"),
    ],
)
def test_a_view_says_what_it_needs(view, given, advice):
    with pytest.raises(tt.InputError, match=advice):
        getattr(tt.show, view)(given)


def test_a_name_shows_every_run_that_changed_the_ir():
    runs = trace().runs
    twice = replace(trace(), runs=(*runs[:3], replace(runs[3], name="Simplify")))
    shown = repr(tt.show.diff(twice, "Simplify"))
    assert "Simplify changed the IR" in shown and "Simplify #2 changed the IR" in shown and "('Simplify', 2)" in shown
    assert repr(tt.show.diff(twice, "Simplify #2")) == repr(tt.show.diff(twice, ("Simplify", 2)))
    with pytest.raises(tt.InputError, match="Did you mean 'Simplify'"):
        tt.show.diff(twice, "tir.Simplify")


def test_the_strip_under_a_graph_is_explained():
    assert "The strip is the whole model" in Page(tt.show.graph(tt.Report(diagnosis()))._repr_html_()).text


@pytest.mark.parametrize("call", ["diagnose", "run", "load", "sweep", "read_log"])
def test_a_missing_path_says_where_we_looked_without_a_traceback(call, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").touch()
    shell = InteractiveShell(ipython_dir=str(tmp_path / "ipython"), user_ns={"tt": tt})
    shell.run_cell(f"tt.{call}('modle.onnx')")
    (line,) = capsys.readouterr().out.strip().splitlines()
    assert line.startswith("InputError: ") and str(tmp_path) in line and line.endswith("model.onnx?")


@pytest.mark.tvm
def test_a_case_is_diagnosed_and_so_is_a_cut_of_it():
    nodes = "[clamp] a = Relu(x) [angle] b = Atan(a) [size] y = Abs(b)"
    case = tt.Case(model_of(f"g (float16[4] x) => (float16[4] y) {{ {nodes} }}"), opt_level=2)
    report = tt.diagnose(case.cut(["angle", "size"]), quick=True, progress=False, disabled_passes="FoldConstant")
    build = report.diagnosis.build
    assert (report.finding.culprits, build.opt_level, build.disabled_passes) == (["angle"], 2, ("FoldConstant",))
    assert "angle (Atan): culprit" in repr(tt.show.graph(case, report.reduced))
    with pytest.raises(tt.InputError, match="has its own shapes"):
        tt.diagnose(case, shapes={"x": (4,)})
