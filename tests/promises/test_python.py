"""Everything that the reference of version 0.1.0 names in Python."""

import io
import json
import sys
import threading
import zipfile

import numpy as np
import onnx
import pytest

import tvm_triage as tt
from promises.models import BAD_IMPORT, BAD_PASS, HEALTHY, INVALID, REFUSE_POW, WRONG, written
from support import DATA, ROOT

pytestmark = pytest.mark.tvm

parse = onnx.parser.parse_model
X = np.float32([[1, 2, 3, 4]])
BUNDLE = {"repro.py", "repro.ipynb", "issue.md", "report.html", "report.json", "model.onnx", "inputs.npz"}
TVMSCRIPT = """
@R.function
def main(x: R.Tensor((4,), "float16")):
    a = R.negative(x)
    b = R.atan(a)
    return b
"""
RELAY_TEXT = "def @main(%x: Tensor[(4), float16]) {\n  %0 = atan(%x);\n  nn.relu(%0)\n}"


def diagnose(text, inputs=None, **options):
    return tt.diagnose(parse(text), inputs, **{"quick": True, "progress": False} | options)


def in_full(text, tmp_path_factory, **options):
    """No other toolchain is tried as a remedy, so the result is the same on every machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TVM_TRIAGE_HOME", str(tmp_path_factory.mktemp("home")))
        return diagnose(text, quick=False, **options)


@pytest.fixture(scope="module")
def error(tmp_path_factory):
    return in_full(BAD_IMPORT, tmp_path_factory)


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    return in_full(WRONG, tmp_path_factory, passes=[BAD_PASS])


def test_every_option_of_diagnose(tmp_path):
    build = {"toolchain": "relax", "target": "llvm", "opt_level": 2, "executor": "vm", "log_debug": "DEFAULT=1"}
    build |= {"passes": ("fuse",), "disabled_passes": ("FoldConstant",), "config": {"tirx.disable_vectorize": True}}
    prepare = written(
        tmp_path, f"def prepare(mod, params):\n    open({str(tmp_path / 'ran')!r}, 'w')\n    return mod", "p.py"
    )
    steps = []
    report = tt.diagnose(
        model=written(tmp_path, HEALTHY),
        inputs={"x": X},
        shapes={"x": (1, 4)},
        prepare=prepare,
        expected={"y": -X},
        rtol=1e-4,
        atol=1e-4,
        timeout=120,
        budget=600,
        quick=True,
        progress=steps.append,
        stop=threading.Event(),
        **build,
    )
    assert isinstance(report, tt.Report)
    assert (report.verdict, report.findings, report.to_json()["checked"]) == ("healthy", [], "compared")
    assert {name: getattr(report.diagnosis.build, name) for name in build} == build
    assert report.diagnosis.graph.tensor("y").shape == (1, 4)
    assert report.diagnosis.toolchain.dialect == "relax"
    assert report.diagnosis.log.last_operators == ()
    assert len(report.warnings) == 1  # This TVM ignores log_debug.
    assert steps and (tmp_path / "ran").exists()


def test_expected_outputs_and_tolerances_decide_the_verdict():
    off = {"expected": {"y": -1.1 * X}}
    assert diagnose(HEALTHY, {"x": X}, **off).verdict == "invalid"
    assert diagnose(HEALTHY, {"x": X}, **off, rtol=0.2).verdict == "healthy"
    assert diagnose(HEALTHY, {"x": X}, **off, atol=0.5).verdict == "healthy"


def test_every_form_of_inputs(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "x.npz", x=X)
    (tmp_path / "test_data_set_0").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(X), tmp_path / "test_data_set_0" / "input_0.pb")
    onnx.save(parse(HEALTHY), tmp_path / "model.onnx")
    for inputs in ({"x": X}, tmp_path / "x.npy", str(tmp_path / "x.npz"), tmp_path / "test_data_set_0"):
        np.testing.assert_array_equal(tt.Case(tmp_path / "model.onnx", inputs).value("y"), -X)


@pytest.mark.parametrize("shapes", ["x=3,4", "x:[3,4]", "x:3x4", "batch=3", {"x": (3, 4)}, {"batch": 3}], ids=str)
def test_every_form_of_shapes(shapes):
    assert tt.Case(parse(HEALTHY), shapes=shapes).value("y").shape == (3, 4)


def test_another_compiler():
    check = [sys.executable, "-c", REFUSE_POW, "{}"]
    finding = diagnose(BAD_IMPORT, check=check, fail_regex="refused").finding
    assert (finding.stage, len(finding.culprits)) == ("codegen", 1)
    assert diagnose(BAD_IMPORT, check=check, fail_regex="other words").verdict == "healthy"


def test_a_stop_and_a_budget_end_the_search():
    stop = threading.Event()
    stop.set()
    for options in ({"stop": stop}, {"budget": 1e-6}):
        with pytest.raises(tt.InputError):
            diagnose(HEALTHY, **options)


def test_who_is_at_fault():
    report = diagnose(INVALID)
    assert (report.verdict, report.finding.stage) == ("invalid", "model")
    assert issubclass(tt.ToolchainError, tt.InputError) and issubclass(tt.InputError, tt.TriageError)
    with pytest.raises(tt.InputError):
        diagnose(HEALTHY, opt_level=5)
    with pytest.raises(tt.ToolchainError):
        diagnose(HEALTHY, toolchain="no-such-toolchain")


def test_unnamed_and_duplicate_nodes_get_their_index():
    model = parse(BAD_IMPORT)
    for node, name in zip(model.graph.node, ("", "same", "same"), strict=True):
        node.name = name
    assert tt.Case(model).nodes[::2] == ["Neg#0", "same#2"]


def test_the_finding_of_an_error(error):
    finding = error.finding
    assert (error.verdict, error.findings) == ("failed", [finding])
    assert (finding.stage, finding.symptom, finding.pass_name, finding.flaky) == ("import", "error", None, False)
    assert "same datatype" in finding.message and "Traceback" in finding.error_text
    assert (finding.culprits, finding.alike, finding.bisected) == (["secret_power"], ["again"], True)
    assert (finding.at_fault, finding.chain) == ("secret_power", [])
    assert "secret_power" in finding.explanation and "Pow" in finding.reduced_text
    assert (finding.function, finding.numerics, finding.cured_by_disabling) == (None, None, [])
    assert isinstance(error.case, tt.Case) and isinstance(error.reduced, tt.Case)
    assert error.reduced.nodes == ["secret_power"]


def test_the_finding_of_a_wrong_result(wrong):
    finding = wrong.finding
    assert (finding.stage, finding.symptom, finding.culprits) == ("numerics", "mismatch", ["add", "matmul"])
    assert (finding.passes.first_bad, finding.cured_by_disabling) == ((BAD_PASS, 1), [BAD_PASS])
    assert BAD_PASS in [run.name for run in finding.trace.runs]
    assert finding.numerics.sample.tensor == "y"
    remedy = next(remedy for remedy in finding.remedies if BAD_PASS in remedy.title)
    assert (remedy.kind, remedy.verified, remedy.checked, remedy.file) == ("build", True, "compared", None)
    assert remedy.result and BAD_PASS in remedy.code
    printed = json.loads(json.dumps(wrong.to_json()))["findings"][0]
    assert (printed["first_bad_pass"], printed["cured_by_disabling"]) == (BAD_PASS, [BAD_PASS])
    assert printed["minimal_nodes"] == 2
    assert printed["remedies"][0].keys() >= {"title", "kind", "verified", "checked", "result", "code", "file"}


def test_a_repaired_model(error, tmp_path):
    remedy = next(remedy for remedy in error.finding.remedies if remedy.kind == "model" and remedy.verified)
    assert remedy.file
    error.save_repaired(tmp_path / "first.onnx")
    error.save_repaired(path=tmp_path / "chosen.onnx", remedy=remedy)
    assert (tmp_path / "first.onnx").read_bytes() == (tmp_path / "chosen.onnx").read_bytes()
    assert not tt.Case(tmp_path / "chosen.onnx").probe().failed


def test_a_bundle_as_a_folder(wrong, tmp_path):
    bundle = wrong.save(folder=tmp_path / "bug", neutral_names=False, whole_graph=True)
    assert (bundle.folder, bundle.reproduced) == (tmp_path / "bug", True)
    assert set(bundle.files) == {file.name for file in bundle.folder.iterdir()} >= BUNDLE | {"expected.npz"}
    stored = json.loads((bundle.folder / "report.json").read_bytes())
    assert (stored["format"], stored["version"]) == ("tvm-triage report", 1)
    assert stored.keys() >= wrong.to_json().keys() | {"diagnosis"}
    assert bundle.notes and stored["bundle"].items() >= {"reproduced": True, "notes": list(bundle.notes)}.items()
    loaded = tt.load(path=bundle.folder)
    assert (loaded.finding.culprits, len(loaded.diagnosis.graph.nodes)) == (["add", "matmul"], 3)
    with pytest.raises(tt.InputError):
        loaded.save(tmp_path / "again")


def test_a_bundle_as_a_zip(error, tmp_path):
    data = error.zip_bytes(neutral_names=True, whole_graph=False)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert {name.rpartition("/")[2] for name in archive.namelist()} >= BUNDLE
    (tmp_path / "bug.zip").write_bytes(data)
    assert tt.load(tmp_path / "bug.zip").finding.culprits == ["Pow_1"]


def test_the_steps_of_a_case():
    case = tt.Case(model=parse(BAD_IMPORT), inputs={"x": X}, timeout=120)
    assert case.nodes == [node.name for node in case.graph.nodes] == ["negate", "secret_power", "again"]
    assert "Pow" in case.text()
    np.testing.assert_array_equal(case.value(tensor="b"), X**2)
    assert case.cut(["negate"]).graph.tensor("x").shape == ("batch", 4)
    healthy = case.cut(nodes=["negate"], static=True)
    assert healthy.graph.tensor("x").shape == (1, 4)
    assert "R.negative" in healthy.imported()
    passed = healthy.probe()
    assert (passed.failed, passed.stage) == (False, None)
    np.testing.assert_array_equal(passed.outputs["a"], -X)
    reduced = case.bisect_operators()
    assert reduced.nodes == ["secret_power"]
    assert reduced.probe().signature == case.probe().signature != passed.signature
    assert "TypeError" in repr(reduced.compare_toolchains(toolchains=["relax"]))


def test_the_passes_of_a_case():
    # With these shapes the pass raises an error.
    model = parse(WRONG.replace("4] a, float[4] b) => (float[4, 4]", "3] a, float[3] b) => (float[4, 3]"))
    case = tt.Case(model).with_build(passes=[BAD_PASS], log_debug="DEFAULT=1")
    outcome = case.probe(trace=True)
    assert (outcome.failed, outcome.stage, outcome.symptom) == (True, "pass", "error")
    assert outcome.pass_name == outcome.open_passes[-1] == BAD_PASS
    assert "reduction length" in outcome.message and "Traceback" in outcome.error_text
    assert BAD_PASS in [run.name for run in outcome.trace.runs]
    assert outcome.log.last_operators == ()
    assert not case.probe(skip=[BAD_PASS]).failed
    assert case.probe(skip=[BAD_PASS], limit=1).failed
    found = case.bisect_passes()
    assert (found.first_bad, found.cure) == ((BAD_PASS, 1), (BAD_PASS,))
    assert BAD_PASS in found.optional and BAD_PASS not in found.needed


def test_the_errors_of_a_case(wrong):
    errors = {error.node: error for error in wrong.case.measure_errors().errors}
    assert list(errors) == ["negate", "add", "matmul"]
    assert errors["negate"].alone == errors["negate"].in_graph == 0
    assert errors["matmul"].in_graph > 1


def test_every_view(wrong):
    graph, trace, numerics = wrong.diagnosis.graph, wrong.finding.trace, wrong.finding.numerics
    run = [run.name for run in trace.runs].index(BAD_PASS)
    marks = {"culprits": ["matmul"], "chain": ["add", "matmul"], "at_fault": "add", "suspects": ["negate"]}
    pictures = [
        tt.show.graph(graph=graph, **marks, around=["add"], depth=1, limit=40),
        tt.show.errors_on_graph(graph=graph, numerics=numerics),
        tt.show.errors_along_graph(numerics=numerics),
        tt.show.values(numerics.sample),
        tt.show.timeline(trace=trace, marked=run, timed=True),
    ]
    assert len({view._repr_html_() for view in pictures if "data:image/png" in view._repr_html_()}) == 5
    assert "matmul" in repr(tt.show.graph(graph, ["matmul"], ["add", "matmul"]))
    assert BAD_PASS in repr(tt.show.passes(trace=trace, marked=run, idle=True, timed=True))
    for chosen in (run, BAD_PASS, (BAD_PASS, 1)):
        assert "R.matmul" in repr(tt.show.diff(trace=trace, run=chosen, context=1, stress="matmul"))
    assert "matmul" in wrong._repr_mimebundle_()["text/html"]


def test_the_widgets(wrong):
    bench = tt.workbench()
    assert bench.report is None
    for widget in (bench, tt.paste_box(), wrong.explore()):
        assert "application/vnd.jupyter.widget-view+json" in widget._repr_mimebundle_()


def test_an_error_text_is_explained():
    text = (ROOT / "tests/logs/errors/ort-inconsistent-inputs.txt").read_text()
    reading = tt.explain(text=text, model=tt.example("thread-bad-inputs")["model"]).reading
    assert (reading.tool, reading.kind, reading.stage) == ("ONNX Runtime", "inconsistent-inputs", "model")
    assert (reading.operators, reading.nodes, reading.highlighted) == (["Where"], ["Where_64"], ["Where_64"])
    assert reading.summary and reading.lines and reading.meaning and reading.next_step
    assert (reading.pass_name, reading.chain, reading.note, reading.others) == (None, [], "", [])
    assert tt.explain(text).reading.highlighted == []


def test_a_log_is_read():
    path = DATA / "logs" / "default-1.txt.gz"
    log = tt.read_log(path=path)
    assert (log.last_operators, log.left_out) == (("argwhere",), 0)
    record = log.filter("lowering:", file="te_compiler.cc", pass_name="LowerTE").records[-1]
    assert record == log.last_lowered
    assert (record.file, record.run, record.cut) == ("relay/backend/te_compiler.cc", None, 0)
    assert record.line > 0 and "LowerTE" in record.context and "argwhere" in record.body
    assert log.filter(run=12).records == ()
    found = tt.read_log(path, "argwhere", file="te_compiler.cc")
    assert record in found.records and len(found.records) < len(log.records)
    assert "argwhere" in tt.show.log(log=found, limit=2)._repr_html_()


def test_a_sweep(tmp_path):
    for name, text in {"healthy": HEALTHY, "invalid": INVALID, "pow": BAD_IMPORT}.items():
        written(tmp_path / "zoo", text, f"{name}.onnxtxt")
    done = []
    options = {"quick": True, "bundles": False, "jobs": 1, "scheduler": None, "opt_level": 2, "rtol": 0.1, "atol": 0.1}
    sweep = tt.sweep(tmp_path / "zoo", out=tmp_path / "out", progress=done.append, timeout=120, budget=600, **options)
    assert isinstance(sweep, tt.Sweep)
    assert sorted(entry.verdict for entry in done) == ["failed", "healthy", "invalid"]
    assert [sweep.bundle(group) for group in sweep.groups] == [None]
    assert "invalid.onnxtxt" in repr(sweep.table("invalid")) and "pow.onnxtxt" not in repr(sweep.table("invalid"))
    assert sweep.to_json()["groups"][0]["models"] == ["pow.onnxtxt"]
    assert "data:image/png" in sweep._repr_html_()


def test_node_tests_are_written(tmp_path):
    tt.write_node_tests(folder=tmp_path, count=2, seed=1)
    assert len(list(tmp_path.glob("*/model.onnx"))) == len(list(tmp_path.glob("*/test_data_set_0"))) == 2


def test_tvmscript():
    assert tt.diagnose(TVMSCRIPT, quick=True, progress=False).finding.culprits == ["b"]


@pytest.mark.relay
def test_relay_text_on_the_relay_toolchain():
    report = tt.diagnose(RELAY_TEXT, toolchain="relay", executor="graph", quick=True, progress=False)
    assert report.finding.culprits == ["%0"]


@pytest.mark.own_jobs
def test_an_example_after_the_workers_were_closed():
    tt.close_workers()
    report = tt.diagnose(**tt.example(name="relax-pow-int-exponent"), quick=True, progress=False)
    assert report.finding.culprits == ["Pow_51"]
