from dataclasses import replace

import onnx
import pytest

import tvm_triage as tt
from support import DATA, model_of
from tvm_triage.diagnosis.findings import Finding, Remedy
from tvm_triage.logs.records import Log, Record, read_log
from tvm_triage.views.report import to_html
from tvm_triage.widgets import netron
from tvm_triage.widgets.explorer import Explorer
from tvm_triage.widgets.log import LogView
from tvm_triage.widgets.panel import Panel, Selection
from views.drawn import branching, chain, diagnosis, hostile_diagnosis, widget_page

pytestmark = pytest.mark.slow

TABS = ("Graph", "Netron", "Passes", "Numerics", "Source", "Log", "Remedies")


def outline_of(graph):
    nodes = [onnx.helper.make_node(node.op, node.inputs, node.outputs, node.name) for node in graph.nodes]
    return onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [], [])).SerializeToString()


def drawn(view):
    return {box["node"]: box["kind"] for box in view.canvas.scene["boxes"] if box["details"]}


@pytest.mark.tvm
def test_a_node_is_imported_and_probed_alone():
    model = model_of("g (float16[4] x) => (float16[4] y) { [clamp] a = Relu(x) [angle] y = Atan(a) }")
    tab = tt.diagnose(model, quick=True, progress=False).explore().tab("Graph")
    for name, ir, result in [("angle", "R.atan", "On its own: TVM fails"), ("clamp", "R.nn.relu", "On its own, it")]:
        tab.view.canvas.selected = name
        tab.node.probe.click()
        tab.node.wait()
        assert ir in widget_page(tab.node.ir).text and result in widget_page(tab.node.outcome).text


def test_a_click_describes_the_node_and_reaches_the_other_tabs():
    explorer = Explorer(diagnosis(), outline=outline_of(chain(12)))
    tab = explorer.tab("Graph")
    assert explorer.selection.node == "n5" and drawn(tab.view)["n5"] == "culprit"
    tab.view.canvas.selected = "n6"
    assert "t6float32[1, N]" in widget_page(tab.node).text
    frame = explorer.tab("Netron").frame
    assert frame.selected == "n6" and frame.notes["n5"]["tag"] == "culprit"
    frame.selected = "n0"
    assert "n0" in drawn(tab.view)
    frame.selected = "a Constant, which only Netron has"
    assert explorer.selection.node == "n0"


def test_search_prefers_the_exact_name_and_goes_round():
    explorer = Explorer(diagnosis())
    explorer.selection.node = "n1"  # A new search must not step past the node that is selected already.
    found = []
    for _ in range(4):
        explorer.search._handle_custom_msg(" N1 ", [])
        found.append(explorer.selection.node)
    assert found == ["n1", "n10", "n11", "n1"]
    explorer.find("<b>")
    assert "No node or tensor matches “<b>”" in widget_page(explorer).text


def test_search_finds_tensors():
    explorer = Explorer(diagnosis())
    for text, node, said in [("t12", "n11", "makes t12"), ("t0", "n0", "reads t0"), ("relu", "n0", "1 of 12")]:
        explorer.find(text)
        assert explorer.selection.node == node and said in widget_page(explorer).text


@pytest.mark.parametrize(
    ("remedies", "said"), [([], "tried any remedies"), ([Remedy("Skip", "build", False, None, "no")], "tried all")]
)
def test_remedies_after_a_stop_are_not_said_to_have_failed(remedies, said):
    found = diagnosis(finished=False)
    found.findings[0].remedies = remedies
    for text in (widget_page(Explorer(found).tab("Remedies")).text, to_html(found)):
        assert said in text and "helped" not in text
    assert "report.go_on()" in to_html(found) and "report.go_on()" not in to_html(found, running=True)


def test_the_neighbourhood_widens_and_bodies_can_be_entered():
    tab = Explorer(diagnosis()).tab("Graph")
    before = set(drawn(tab.view))
    tab.view._wider.click()
    assert set(drawn(tab.view)) - before == {"n2", "n8"}
    explorer = Explorer(diagnosis(branching(), findings=[Finding("import", "error", "bad", culprits=["if"])]))
    tab = explorer.tab("Graph")
    next(button for button in tab.node._actions.children if button.description == "Enter else_branch").click()
    assert explorer.selection.node == "other" and set(drawn(tab.view)) == {"other", "if"}


def test_stepping_replays_the_probes_and_ends_at_the_finding():
    tab = Explorer(diagnosis()).tab("Graph")
    tab.replay.slider.value = 1
    assert [name for name, kind in drawn(tab.view).items() if kind == "suspect"] == ["n4", "n5", "n6", "n7"]
    assert "Probe 2 of 2: 4 nodes ✗ same failure" in widget_page(tab).text
    tab.replay.slider.value = 2
    assert drawn(tab.view)["n5"] == "culprit"


def test_the_pass_slider_opens_on_the_culprit_and_skips_idle_runs():
    view = Explorer(diagnosis()).tab("Passes")
    assert view.run == 2 and "first bad run" in view.status.value
    view.stepper.slider.value += 2
    assert view.run == 4 and "failed here" in view.status.value and "did not finish" in view.diff.value
    view.idle.value = True
    assert view.run == 4 and view.stepper.slider.max == 4
    view.idle.value = False
    assert view.run == 4 and view.stepper.slider.max == 2 and not view.alert.value


def test_the_log_is_filtered_and_paged():
    view = LogView(Log(tuple(Record(f"{'ab'[i % 2]}.cc", i, (), f"body {i}.") for i in range(300)), 300), Selection())
    assert "body 250." in view.records.value and "body 249." not in view.records.value
    view.earlier.click()
    assert "body 249." in view.records.value
    view.file.value, view.text.value = "b.cc", "BODY 1"
    assert "body 199." in widget_page(view).text and "body 198." not in widget_page(view).text


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("run 25", ["fusing"]),
        ("run 2 ", ["folding"]),
        ("FuseOps ", ["fusing"]),
        ("sequential › fuseops", ["fusing"]),
        ("tvm-triage a.cc", ["fusing", "folding"]),
        ("2 times", ["theirs"]),
        ("[", []),
        ("/home/ada", []),
        ("<i>  x", ["theirs"]),
        (" ", ["fusing", "folding", "theirs"]),
    ],
)
def test_the_log_filter_matches_the_text_on_screen(text, found):
    theirs = Record("b.cc", 7, (), "theirs in /home/ada/tvm/src/ir/a.cc\n<i> x")
    fusing = Record("a.cc", 0, ("sequential", "FuseOps"), "fusing", 25, own=True)
    view = tt.search_log(Log((fusing, Record("a.cc", 0, ("Fold",), "folding", 2, own=True), theirs, theirs), 4))
    view.text.value = text
    shown = widget_page(view)
    assert [body for body in ("fusing", "folding", "theirs") if body in shown.text] == found and "i" not in shown.tags


def test_a_match_in_the_middle_of_a_long_record_is_unfolded_and_marked():
    lines = [f"%{index} = relu(%{index - 1})" for index in range(900)]
    view = tt.search_log(Log((Record("a.cc", 1, (), "\n".join(lines)),), 1))
    assert "%450 " not in view.records.value and "<details open" not in view.records.value
    view.text.value = "%450 ="
    assert "<details open" in view.records.value and "(%448)\n<mark>%450 =</mark> relu" in view.records.value


def test_each_tab_of_a_reduced_model_says_so():
    found = hostile_diagnosis()
    found.log = replace(found.log, of_reduced_model=True)
    explorer = Explorer(found)
    explorer.chooser.value = 1
    for title in ("Passes", "Numerics", "Log"):
        assert "This view is of the reduced model, which has" in widget_page(explorer.tab(title)).text
    assert "Only finding 1 has a log" in widget_page(explorer.tab("Log")).text
    assert "Pass trace of the reduced model" in widget_page(Explorer(diagnosis()).tab("Log")).text


def test_the_log_tab_searches_the_records_of_a_real_debug_build():
    log = read_log(DATA / "logs" / "default-1.txt.gz")
    view = LogView(log, Selection())
    assert "lowered last" in view.records.value and "tvm-triage</span>" not in view.records.value
    assert view.own not in view.children[2].children  # All of them are TVM's.
    view.file.value, view.pass_name.value, view.text.value = "relay/backend/te_compiler.cc", "LowerTE", "lowering:"
    lowered = [record for record in log.records if record.body.startswith("lowering:") and "LowerTE" in record.context]
    assert f"{len(lowered)} records" in view.records.value and "argwhere(" in view.records.value
    view.text.value = "no such words"
    assert "0 records" in view.records.value and not view.alert.value


def test_the_log_tab_separates_our_records_from_tvms():
    view = tt.search_log(Log((Record("a.cc", 1, (), "theirs"), Record("a.cc", 0, (), "ours", own=True)), 2))
    assert view.records.value.count("tvm-triage</span>") == 1
    view.own.value = False
    assert "theirs" in view.records.value and "ours" not in view.records.value


def test_an_error_in_a_callback_is_shown():
    panel = Panel()
    panel.button("Divide", lambda: panel.in_background(lambda: 1 / 0)).click()
    panel.wait()
    assert "ZeroDivisionError" in panel.alert.value


def test_a_loaded_report_asks_for_nothing_live_and_says_why():
    explorer = Explorer(diagnosis())
    assert "cannot be probed" in widget_page(explorer.tab("Graph")).text and explorer.tab("Graph").node.probe.disabled
    assert "Netron needs an ONNX model" in widget_page(explorer.tab("Netron")).text


def test_choosing_another_finding_moves_every_tab():
    found = diagnosis()
    found.findings.append(replace(found.findings[0], culprits=["n9"], at_fault="n9", message="another"))
    explorer = Explorer(found)
    explorer.chooser.value = 1
    assert drawn(explorer.tab("Graph").view)["n9"] == "culprit" and "another" in widget_page(explorer).text


@pytest.mark.parametrize(
    "found", [hostile_diagnosis(), diagnosis(verdict="healthy", findings=[]), diagnosis(chain(0), findings=[])]
)
def test_every_tab_opens_and_users_text_stays_text(found):
    explorer = Explorer(found)
    for title in TABS:
        getattr(explorer.tab(title), "wait", list)()
    shown = widget_page(explorer)
    shown.assert_inert()
    assert "error in tvm-triage itself" not in shown.text


def test_netron_gets_an_excerpt_of_a_large_model_that_follows_the_selection():
    graph = chain(2000)
    explorer = Explorer(diagnosis(graph), outline=outline_of(graph))
    tab = explorer.tab("Netron")
    explorer.selection.node = "n1500"
    names = [node.name for node in onnx.load_from_string(tab.frame._files["model.onnx"]).graph.node]
    assert "n1500" in names and len(names) == netron.MOST_NODES


def test_a_netron_that_does_not_fit_gives_way_to_our_graph(monkeypatch):
    outline = outline_of(chain(12))
    tab = Explorer(diagnosis(), outline=outline).tab("Netron")
    tab.frame.problem = "view.open is not a function"
    assert "view.open is not a function" in widget_page(tab).text and drawn(tab.children[-1])["n5"] == "culprit"
    monkeypatch.setattr(netron, "_ASSETS", ("renamed.html",))
    assert "renamed.html is missing" in widget_page(Explorer(diagnosis(), outline=outline).tab("Netron")).text
