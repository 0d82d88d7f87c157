"""The views in real JupyterLab, on real TVM."""

import re
import zipfile

import nbformat
import onnx
import pytest
from playwright.sync_api import expect

import tvm_triage as tt
from browser.lab import find_browser, open_lab, write_notebook
from live.kernels import old_spec, own_spec, write_spec
from support import DATA, model_of
from tvm_triage.views.logs import show_log
from tvm_triage.views.passes import show_diff, show_trace
from tvm_triage.views.report import to_html
from views.drawn import HOSTILE, hostile_diagnosis, trace

pytestmark = [
    pytest.mark.tvm,
    pytest.mark.skipif(find_browser() is None, reason="no Chromium or Chrome on PATH"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture(scope="module")
def running_lab(folder, kernels):
    with open_lab(folder, kernels=kernels) as lab:
        yield lab


@pytest.fixture
def lab(running_lab):
    running_lab.outside.clear()
    yield running_lab
    assert running_lab.outside == []


def half_precision_atan():
    """TVM has no float16 arctangent for LLVM."""
    nodes = "[clamp] a = Relu(x) [flip] b = Neg(a) [angle] c = Atan(b) [size] y = Abs(c)"
    return model_of(f"g (float16[4] x) => (float16[4] y) {{ {nodes} }}")


def test_from_an_upload_to_the_bundle(lab, folder):
    model, culprit = half_precision_atan(), "angle"
    model.doc_string = "More than Jupyter takes in one message. " * 300_000
    onnx.save(model, folder / "upload.onnx")
    write_notebook(folder / "workbench.ipynb", "import tvm_triage as tt\ntt.workbench()")
    lab.open("workbench.ipynb")
    lab.run_all()
    bench = lab.output(0)

    bench.locator("select").first.select_option("My own model")
    bench.locator("input[type=file]").first.set_input_files(folder / "upload.onnx")
    expect(bench.locator(".tt-form pre")).to_contain_text("upload.onnx")
    bench.get_by_role("button", name="Diagnose").click()
    expect(bench.locator(".tt-culprit.tt-selected")).to_have_attribute("data-node", culprit)

    neighbour = bench.locator(".tt-plain").nth(1)
    neighbour.click()
    expect(bench.locator(".tt-node-name")).to_have_text(neighbour.get_attribute("data-node"))
    bench.locator(".tt-culprit").click()
    bench.get_by_role("button", name="Probe this node alone").click()
    expect(bench.locator(".tt-side")).to_contain_text("On its own: TVM fails")

    bench.get_by_role("tab", name="Netron").click()
    netron = bench.frame_locator("iframe")
    expect(netron.locator(".tt-finding")).to_contain_text("tvm-triage: culprit")
    expect(netron.locator(f"[id='node-name-{culprit}'].select")).to_be_in_viewport()

    bench.get_by_role("tab", name="Passes").click()
    status = bench.get_by_text(re.compile(r"^Run \d+ "))
    before = status.inner_text()
    bench.locator(".noUi-handle:visible").press("ArrowLeft")
    expect(status).not_to_have_text(before)

    search = bench.get_by_placeholder("Find a node")
    search.fill("a")  # The tensor a, and then the names that hold an a.
    for node in ("clamp", "angle"):
        search.press("Enter")
        expect(bench.locator(".tt-node-name")).to_have_text(node)

    bench.get_by_role("button", name="Make the bundle").click()
    expect(bench).to_contain_text("no original value remains")
    with lab.page.expect_download() as download:
        bench.get_by_role("button", name="Download the bundle").click()
    with zipfile.ZipFile(download.value.path()) as bundle:
        assert {"repro.py", "issue.md", "report.html"} <= {name.rpartition("/")[2] for name in bundle.namelist()}
    expect(bench.locator(".tt-alert:visible")).to_have_count(0)


@pytest.mark.parametrize(
    ("backend", "call"),
    [
        ("relax", "tvm.compile(frontend.from_onnx(model), 'llvm')"),
        pytest.param("relay", "tvm.relay.build(frontend.from_onnx(model)[0], 'llvm')", marks=pytest.mark.relay),
    ],
    ids=["relax", "relay"],
)
def test_from_a_failed_cell_to_the_highlighted_node(lab, folder, kernels, pytestconfig, backend, call):
    spec = own_spec() if backend == "relax" else old_spec("relay", pytestconfig.cache.mkdir("old-kernel"))
    write_spec(kernels, backend, spec)
    onnx.save(half_precision_atan(), folder / "half.onnx")
    start = f"import onnx, tvm\nimport tvm.{backend}.frontend.onnx as frontend\nmodel = onnx.load('half.onnx')"
    cells = start, call, "%load_ext tvm_triage\n%triage --quick"
    write_notebook(folder / f"{backend}.ipynb", *cells, failing=[1], kernel_name=backend)
    lab.open(f"{backend}.ipynb")
    lab.run_all(errors_expected=1)

    picture = lab.output(2).locator("img").first
    expect(picture).to_be_visible()
    expect(picture).to_have_attribute("alt", re.compile(r"nodes; angle \(Atan\): culprit$"))


def test_netron_enters_a_body_and_names_stay_text(lab, folder):
    model = onnx.load(DATA / "cases/relax-if-layernorm-tuple/model.onnx")
    for node in (node for outer in model.graph.node for body in outer.attribute for node in body.g.node):
        node.name += HOSTILE
    onnx.save(model, folder / "names.onnx")
    write_notebook(folder / "names.ipynb", "import tvm_triage as tt\ntt.diagnose('names.onnx', quick=True).explore()")
    lab.open("names.ipynb")
    lab.run_all()
    explorer = lab.output(0)
    assert explorer.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0

    explorer.locator(".tt-culprit", has_text="LayerNormalization").click()
    expect(explorer.locator(".tt-node-name")).to_have_text(f"LayerNormalization_16{HOSTILE}")
    explorer.get_by_role("tab", name="Netron").click()
    netron = explorer.frame_locator("iframe")
    expect(netron.locator(".graph-node.select")).to_contain_text("LayerNormalization")
    expect(netron.locator(".tt-finding")).to_be_visible()
    netron.locator(".node-item-type", has_text="Tanh").click()
    expect(explorer.locator(".tt-node-name")).to_contain_text("Tanh_15")
    assert explorer.locator("script, img[src=x]").count() == netron.locator("img[src=x]").count() == 0


def test_a_report_shows_in_a_saved_untrusted_notebook(lab, folder):
    html = tt.diagnose(half_precision_atan(), quick=True, progress=False)._repr_mimebundle_()["text/html"]
    found = hostile_diagnosis()
    # With these, every template of a static view is on the page.
    others = (show_trace(trace(), 2), show_diff(trace(), 2), show_log(found.log))
    shown = {"text/html": html + to_html(found) + "".join(view._repr_html_() for view in others)}
    cell = nbformat.v4.new_code_cell("report", outputs=[nbformat.v4.new_output("display_data", shown)])
    kernel = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": kernel}), folder / "saved.ipynb")
    lab.open("saved.ipynb")
    report = lab.output(0)

    expect(report).to_contain_text("angle (Atan)")
    assert not lab.page.evaluate("window.jupyterapp.shell.currentWidget.content.model.cells.get(0).trusted")
    assert report.locator("img").first.evaluate("image => image.naturalWidth") > 100
    # The sanitiser drops a style that it does not know without a word.
    styles = "root => [...root.querySelectorAll('.tvm-triage, .tvm-triage *')].map(element => element.style.cssText)"
    unsanitised = lab.page.evaluate(
        f"html => ({styles})(new DOMParser().parseFromString(html, 'text/html'))", shown["text/html"]
    )
    pairs = zip(unsanitised, report.evaluate(styles), strict=True)
    assert {rule for ours, kept in pairs for rule in ours.split(";") if rule.strip() not in kept} == set()
