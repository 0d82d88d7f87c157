"""Small models made here, on real TVM."""

import sys
import threading

import numpy as np
import onnx
import pytest

import tvm_triage as tt
from support import model_of

pytestmark = pytest.mark.tvm

RNG = np.random.default_rng(0)
UNARY = "g (float[2, 4] x) => (float[2, 4] y) { %s }"
BAD_POW = "[pow] b = Pow(a, two)"


def diagnose(graph, inputs=None, weights=None, opset=17, **options):
    return tt.diagnose(model_of(graph, opset, **weights or {}), inputs, progress=False, **options)


def test_all_unsupported_operators_come_at_once_and_then_what_lies_behind_them():
    nodes = f"""[n1] p = LpNormalization(x)  [odd] q = custom.Odd(p)  [n2] a = LpNormalization(q)  {BAD_POW}
                [again] y = Pow(b, two)"""
    report = diagnose(UNARY.replace("{", "<float[2, 4] q> {") % nodes, weights={"two": np.int64(2)})
    assert [(f.culprits, f.alike) for f in report.findings] == [(["n1"], ["n2"]), (["odd"], []), (["pow"], ["again"])]
    assert "cannot run this model" in report.warnings[-1]


def test_a_large_weight_is_shrunk_and_the_repaired_model_keeps_it(tmp_path):
    graph = "g (int64[1, 16] ids) => (float[1, 16, 384] y) { [embed] a = Gather(table, ids)  [pow] y = Pow(a, powers) }"
    weights = {"table": RNG.random((3000, 384), np.float32), "powers": RNG.integers(1, 3, (16, 384))}
    report = diagnose(graph, weights=weights)
    assert report.finding.culprits == ["pow"]
    assert max(np.prod(tensor.shape) for tensor in report.finding.reduced.tensors.values()) <= 4
    assert report.reduced.probe().signature == report.finding.signature
    report.save_repaired(tmp_path / "repaired.onnx")
    assert (tmp_path / "repaired.onnx").stat().st_size > weights["table"].nbytes
    assert tt.diagnose(tmp_path / "repaired.onnx", progress=False).verdict == "healthy"
    assert report.save_repaired(tmp_path / "repaired.onnx") == tmp_path / "repaired.onnx"


def test_rounding_that_grows_along_the_graph_is_no_failure():
    steps = "".join(f"m{i} = Mul(s{i}, three)  s{i + 1} = Sin(m{i})  " for i in range(60))
    graph = f"g (float[64] s0) => (float[64] s60) {{ {steps} }}"
    report = diagnose(graph, weights={"three": np.float32(3)}, quick=True)
    assert report.verdict == "healthy"
    assert "rounding" in report.warnings[0]


ADD_TO_THE_INDEX = """from tvm import relax
def prepare(mod, params):
    main = mod["main"]
    body = relax.SeqExpr(main.body.blocks, relax.op.add(main.body.body, relax.const(1, "int64")))
    mod["main"] = relax.Function(main.params, relax.BlockBuilder().normalize(body), attrs=main.attrs)
    return mod
"""


@pytest.mark.parametrize("dtype", ["int32", "float"])
def test_a_tie_broken_the_other_way_is_a_failure(tmp_path, dtype):
    """On the CPU, TVM breaks ties as ONNX says, so the test's own pass picks the next index."""
    (tmp_path / "next.py").write_text(ADD_TO_THE_INDEX)
    graph = f"g ({dtype}[4] x) => (int64[1] i) {{ [top] i = ArgMax(x) }}"
    finding = diagnose(graph, {"x": [0, 7, 7, 0]}, prepare=tmp_path / "next.py", quick=True).finding
    assert (finding.symptom, finding.culprits) == ("mismatch", ["top"])


@pytest.mark.relay
def test_random_values_are_replaced_so_that_the_other_nodes_are_compared():
    report = diagnose(UNARY % "r = RandomNormalLike(x)  y = Add(x, r)", toolchain="relay", quick=True)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "ran")
    assert "Random operators feed y" in report.warnings[0] and "other nodes were compared" in report.warnings[0]
    graph = UNARY % "[mean] m = Mean(x, x, x)  r = RandomNormalLike(m)  y = Add(m, r)"
    case = tt.Case(model_of(graph), toolchain="relay")
    assert case.probe().symptom == "mismatch"
    finding = tt.diagnose(case, quick=True, progress=False).finding
    assert (finding.culprits, finding.wrong_outputs) == (["mean"], ["y"])


def test_expected_outputs_that_both_implementations_contradict_are_at_fault():
    x = RNG.random((2, 4), np.float32)
    assert diagnose(UNARY % "y = Neg(x)", {"x": x}, expected={"y": -x}).verdict == "healthy"
    report = diagnose(UNARY % "y = Neg(x)", {"x": x}, expected={"y": x + 1})
    assert (report.verdict, report.finding.stage) == ("invalid", "model")
    assert diagnose(UNARY % "y = Neg(x)", {"x": x}, expected={"y": 0.1 - x}, atol=0.2).verdict == "healthy"


def test_the_second_reference_does_not_count_where_it_breaks_the_shape_rule_as_tvm_does():
    pool = 'y = MaxPool <auto_pad = "SAME_LOWER", kernel_shape = [3, 3], strides = [3, 3]> (x)'
    report = diagnose(f"g (float[1, 1, 8, 8] x) => (float[1, 1, 3, 3] y) {{ {pool} }}")
    assert (report.verdict, report.finding.culprits) == ("failed", ["MaxPool#0"])
    assert report.finding.second_opinion.agrees_with == "no result"


def test_a_target_for_another_machine_is_only_built():
    report = diagnose(UNARY % "y = Neg(x)", target="llvm -mtriple=riscv64-linux-gnu")
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "built")
    assert "run on this machine. That showed no failure" in report.warnings[-1]
    assert "only built" in report.warnings[0]


def test_a_stopped_search_gives_the_best_so_far():
    stop = threading.Event()

    def stop_once_narrowed(progress):
        if 0 < len(progress.suspects) < len(progress.graph.nodes):
            stop.set()

    report = tt.diagnose(**tt.example("relax-parallel-matmul-vector"), stop=stop, progress=stop_once_narrowed)
    assert (report.verdict, report.diagnosis.finished) == ("failed", False)
    assert {"MatMul_14", "MatMul_15"} < set(report.finding.culprits) < set(report.diagnosis.graph.names)
    assert "only narrowed it down" in report.finding.explanation
    assert not report.to_json()["findings"][0]["bisected"]
    shown = report._repr_mimebundle_()["text/html"]
    assert "Suspects" in shown and "culprit" not in shown


def test_a_budget_spent_before_any_verdict_is_not_called_healthy():
    with pytest.raises(tt.InputError, match="before there was a verdict"):
        diagnose(UNARY % "y = Neg(x)", budget=1e-6)


def test_a_failure_that_comes_and_goes_is_reported_as_such(tmp_path):
    """The command, which is the test's own, fails on its first run only."""
    once = "import os, sys; first = not os.path.exists(sys.argv[1]); open(sys.argv[1], 'w'); sys.exit(first)"
    report = diagnose(UNARY % "y = Neg(x)", check=[sys.executable, "-c", once, tmp_path / "seen", "{}"])
    assert report.finding.flaky
    assert "comes and goes" in report.warnings[0]


def test_another_compilers_command_drives_the_same_search(tmp_path):
    """onnx's own checker is a real command, and rejects what ONNX Runtime merely lacks."""
    script = tmp_path / "check $(model).py"
    script.write_text("import onnx, sys; onnx.checker.check_model(sys.argv[1])")
    graph = UNARY.replace("{", "<float[2, 4] c> {") % "a = Neg(x)  b = Abs(a)  [early] c = Gelu(b)  y = Neg(c)"
    options = {"check": [sys.executable, script, "{}"], "quick": True}
    report = diagnose(graph, fail_regex="No Op registered", **options)
    assert (report.verdict, report.finding.culprits) == ("failed", ["early"])
    assert diagnose(graph, fail_regex="something else", **options).verdict == "healthy"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"passes": "FuseOp"}, "Did you mean FuseOps"),
        ({"target": "no-such-target"}, "does not accept the target"),
        ({"config": {"no.such": 1}}, "does not accept the config"),
        ({"executor": "graph"}, "Relax has no graph executor"),
        ({"opt_level": 7}, "0 to 4"),
        ({"log_debug": "a.cc=x"}, "TVM_LOG_DEBUG"),
        ({"check": "true"}, "needs {}"),
        ({"check": "no-such-program {}"}, "cannot be run"),
        ({"check": [sys.executable, "no-such-script.py", "{}"]}, "same way on a model of one Relu"),
        ({"target": "llvm -mtriple=arch64-linux-gnu"}, "same way on a model of one Relu"),
        ({"optlevel": 1}, "no option 'optlevel'"),
        ({"timeout": 0}, "more than 0"),
    ],
)
def test_a_bad_option_is_not_blamed_on_tvm(options, complaint):
    with pytest.raises(tt.InputError, match=complaint):
        diagnose(UNARY % "y = Neg(x)", **options)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def prepare(mod, params):\n    return undefined", "Line 2 of the prepare file"),
        ("def prepare(mod, params):\n    pass", "must return the module"),
        ("x = 1", "defines no function"),
        ("def prepare(:", "does not load"),
    ],
)
def test_a_bad_prepare_file_is_not_blamed_on_tvm(tmp_path, source, complaint):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(tt.InputError, match=complaint):
        diagnose(UNARY % "y = Neg(x)", prepare=tmp_path / "mine.py")


def test_external_data_local_functions_and_listed_initializers(tmp_path):
    model = model_of(
        "g (float[2, 64] x, float[64, 64] w) => (float[2, 64] y) { a = MatMul(x, w)  y = custom.Twice(a) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(RNG.random((64, 64), np.float32), "w"))
    twice = '<domain: "custom", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }'
    model.functions.append(onnx.parser.parse_function(twice))
    model.ir_version = onnx.IR_VERSION
    onnx.save(model, tmp_path / "modèle un.ONNX", format="protobuf", save_as_external_data=True, location="w.bin")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    report = tt.diagnose(tmp_path / "modèle un.ONNX", progress=False)
    assert report.finding.culprits == ["Twice#1"]
    assert (report.finding.remedies[0].title, report.finding.remedies[0].verified) == (
        "Expand Twice into its ONNX function body",
        True,
    )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_with_logging_compiled_out_our_own_log_is_shown_as_ours():
    report = diagnose(UNARY % "y = Div(x, zero)", weights={"zero": np.float32(0)}, log_debug="DEFAULT=1", quick=True)
    text = " ".join(repr(report).split())
    assert "compiled out" in text
    assert "written by tvm-triage and not by TVM. Never finished: divide." in text
    assert all(record.body.startswith("Warning") for record in report.diagnosis.log.filter(own=False).records)


@pytest.mark.relay
def test_cutting_around_a_node_in_a_loop_invents_no_second_failure():
    body = """b (int64 i, bool c, float[1, 1, 2, 2] v) => (bool more, float[1, 1, 2, 2] next) {
        more = Identity(c)  [odd] a = Resize(v, "", ones)  next = Tanh(a) }"""
    graph = f"g (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) {{ y = Loop(n, go, x) <body = {body}> }}"
    weights = {"n": np.int64(2), "go": True, "ones": np.float32([1, 1, 1, 1])}
    report = diagnose(graph, weights=weights, toolchain="relay", executor="vm")
    assert [finding.culprits for finding in report.findings] == [["odd"]]


def test_a_name_that_is_also_a_word_of_the_message_does_not_hold_the_search_back():
    graph = "g (float[2, 4] operands) => (float[2, 4] b) { [same] n = Neg(operands)  a = Abs(n) [pow] b = Pow(a, two) }"
    assert diagnose(graph, weights={"two": np.int64(2)}, quick=True).finding.culprits == ["pow"]
