import math
from dataclasses import replace
from unittest import mock

import pytest
from matplotlib.figure import Figure

from tvm_triage.diagnosis.error_text import Reading
from tvm_triage.logs.records import Log, Record
from tvm_triage.probe.trace import Trace
from tvm_triage.search.numerics import NodeError, Numerics, Sample
from tvm_triage.views.figures import plot_errors, plot_sample, plot_timeline
from tvm_triage.views.graph import show_errors
from tvm_triage.views.logs import instead_of_log, show_log
from tvm_triage.views.reading import show_reading
from tvm_triage.views.table import Table
from tvm_triage.views.text import one_line, portable
from views.drawn import HOSTILE, Page, chain, diagnosis, toolchain, trace

pytestmark = pytest.mark.filterwarnings("error")


def test_a_table_escapes_every_cell_and_aligns_as_text():
    shown = Page(Table([HOSTILE], [[HOSTILE]], caption=HOSTILE)._repr_html_())
    shown.assert_inert()
    assert shown.pieces.count(HOSTILE) == 3
    assert (
        repr(Table(["TVM", "result"], iter([["0.27.0", None], [1, "a\nb"]]))) == "TVM     result\n0.27.0\n1       a\\nb"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/home/a b/env/lib/site-packages/tvm/x.py", line 1', 'File "tvm/x.py", line 1'),
        ('File "C:\\Users\\ada\\tvm\\python\\tvm\\x.py"', 'File "tvm/x.py"'),
        ("[10:20:30] /home/ada/tvm/src/ir/a.cc:12: at 0x00007f0123456789", "src/ir/a.cc:12: at 0x…"),
        ("(/home/ada/build/libtvm.so)", "(libtvm.so)"),
        ("node /enc_p/encoder/attn_layers.0/Gather", None),
        ("node /transformer/h.0/attn.c/MatMul", None),
        ("see https://tvm.apache.org/docs/errors.html or a/b/c.py, 0x7fffffff", None),
    ],
)
def test_folders_go_and_node_names_stay(text, expected):
    assert portable(text) == (expected or text)


def test_a_long_name_keeps_both_ends():
    assert one_line("/encoder/layer.11/attention/self/MatMul_1", 22) == "/encode…/self/MatMul_1"


def test_a_log_shows_its_end_and_marks_what_was_lowered_last():
    records = tuple(Record("a.cc", i, ("Pass",), f"body {i}\nmore") for i in range(100))
    text = Page(show_log(Log(records, 100, records[-1]), limit=2).html).text
    assert show_log(Log(records, 100), limit=2).text.count("body") == 2
    assert "body 98" in text and "body 97" not in text and "a.cc:99 · Pass lowered last" in text


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, "compiled out"),
        ({"toolchain": toolchain(debug_logging=True)}, "no TVM_LOG_DEBUG spec was given"),
        ({"toolchain": toolchain(debug_logging=True), "log": Log()}, "logged nothing"),
    ],
)
def test_without_a_log_the_reason_is_given_and_our_trace_is_marked_as_ours(changes, reason):
    found = diagnosis(**changes)
    text = Page(instead_of_log(found, found.findings[0])).text
    spec = "ir/transform.cc" if changes else "DEFAULT=1"
    assert reason in text and f'log_debug="{spec}' in text and "not TVM's log" in text and "Lower" in text


def test_a_reading_shows_its_path_and_calls_no_node_a_culprit():
    reading = Reading(HOSTILE, "TensorRT", [HOSTILE], nodes=["n2", "n5"], highlighted=["n2", "n5"], meaning=HOSTILE)
    reading.chain = ["n2", "n3", "n4", "n5"]
    html = show_reading(reading, chain(9)).html
    Page(html).assert_inert()
    assert "n2 (Relu): in the text; n3 (Relu): on the path" in html and "culprit" not in html


def test_a_sample_counts_the_elements_that_cannot_be_drawn():
    sample = Sample("y", "f32[4]", "f32[4]", (0, 1, 2, 3), (1.0, "nan", 2.0, 3.0), (1.0, "nan", "-inf", 4.0), 1e-3, 0)
    assert "2 of the 4 elements" in plot_sample(sample).text
    assert "2 with NaN or infinity, 1 of them wrong" in plot_sample(sample).text


def test_a_wrong_shape_is_told_in_words():
    view = plot_sample(Sample("y", "f32[4]", "f32[5]", (), (), (), 0, 0))
    assert "expected f32[4], got f32[5]" in Page(view.html).text


@pytest.mark.parametrize(
    ("values", "points"),
    [([], set()), ([(0.0, None)], {(0, -4)}), ([(None, 1e12), (float("inf"), 0.1)], {(0, 12), (1, 12), (1, -1)})],
)
def test_errors_of_any_size_are_plotted(values, points):
    """A point is a node's position and the exponent of its error. Zero and infinity sit at the ends of the axis."""
    errors = tuple(NodeError(f"n{i}", "t", alone, inside, i == 0) for i, (alone, inside) in enumerate(values))
    with mock.patch.object(Figure, "savefig", autospec=True, side_effect=Figure.savefig) as saving:
        assert "img" in Page(plot_errors(Numerics(errors)).html).tags
    (axes,) = saving.call_args.args[0].axes
    marked = [line.get_xydata() for line in axes.lines if line.get_marker() != "None"]
    assert {(x, round(y)) for line in marked for x, y in line if not math.isnan(y)} == points


def test_the_text_of_the_error_views_counts_what_they_draw():
    errors = [NodeError(f"n{i}", "t", 0.01, 40.0 if i >= 10 else 0.01, False) for i in range(12)]
    assert plot_errors(Numerics(tuple(errors))).text == (
        "In the graph: 2 of 12 nodes above the tolerance, first at n10. Alone: 0 of 12 nodes above the tolerance."
    )
    assert "n10 (Relu): 40×" in show_errors(chain(12), Numerics(tuple(errors)), depth=12).text
    assert plot_errors(Numerics((NodeError("top", "t", 9.0, None, False, "unsorted"),), of_part=True)).text == (
        "In the graph: not measured. Alone: 1 of 1 node above the tolerance, first at top. The difference at top is "
        "harmless. Only a part of your model was built for this, with the reference's values as its inputs."
    )


def test_a_timeline_ignores_the_clock_unless_asked():
    slower = Trace(tuple(replace(run, start=run.start * 7) for run in trace().runs), trace().snapshots)
    assert plot_timeline(trace(), 2).html == plot_timeline(slower, 2).html
    assert plot_timeline(trace(), 2, timed=True).html != plot_timeline(slower, 2, timed=True).html
