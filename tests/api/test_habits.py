"""Scripts with ordinary habits, on real TVM. Each starts a new Python, so one may hold several habits."""

import gzip
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tvm_triage as tt
from support import DATA
from tvm_triage.formats.script import read_script
from tvm_triage.probe.recording import recorded
from tvm_triage.worker.arrays import load_values

pytestmark = pytest.mark.tvm
NET = """\
import numpy as np, tvm
from tvm import relax
def net(op, dtype="float32", shape=(3, 4)):
    x, builder = relax.Var("x", relax.TensorType(shape, dtype)), relax.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            y = builder.emit_output(op(x))
        builder.emit_func_output(y)
    return builder.get()
def machine(library):
    return relax.VirtualMachine(library, tvm.cpu())
tensor, data = tvm.runtime.tensor, np.linspace(-2, 2, 12, dtype="float32").reshape(3, 4)
"""
# TVM 0.27 gets this Resize wrong, unless all the values are equal.
RESIZE = """\
import numpy as np, onnx.parser, tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
def built(body):
    head = '<ir_version: 8, opset_import: ["": 18]> g (float[1,1,7,7] x) => (float[1,1,?,?] y) '
    return tvm.compile(from_onnx(onnx.parser.parse_model(head + body)), "llvm")
bad = built('{ s = Constant<value = float[4] {1, 1, 1.7, 1.7}>()  y = Resize<mode = "linear">(x, , s) }')
data = tvm.runtime.tensor(np.random.default_rng(0).normal(size=(1, 1, 7, 7)).astype("float32"))
zeros = tvm.runtime.tensor(np.zeros((1, 1, 7, 7), "float32"))
"""
LINE = NET.count("\n") + 1


def write(folder, head, rest, name="script.py"):
    (folder / name).write_text(head + textwrap.dedent(rest).lstrip("\n"))
    return folder / name


def run(folder, head, rest, **options):
    return tt.run(write(folder, head, rest), quick=True, progress=False, **options)


def operators(report):
    return report.to_json()["findings"][0]["operators"]


def test_a_script_loses_nothing(tmp_path):
    rest = """
    import atexit, gzip, os, sys, tempfile, threading, time
    os.environ["TVM_NUM_THREADS"] = "1"
    assert "tvm" not in sys.modules and "numpy" not in sys.modules
    import tvm
    log, packed = open("log.txt", "w"), gzip.open("packed.gz", "wt")
    def note():
        local = open("local.txt", "w")
        local.write("kept")
        tvm.target.Target("llvm")
        log.write(input())
        packed.write("kept")
    note()
    atexit.register(lambda: log.write(" atexit"))
    threading.Thread(target=lambda: (time.sleep(0.2), log.write(" thread"))).start()
    open(os.path.join(tempfile.gettempdir(), "temporary.txt"), "w").write("kept")
    """
    command = [sys.executable, "-c", "import sys, tvm_triage.cli as c; sys.exit(c.main())", "run"]
    options = {"input": "typed\n", "capture_output": True, "text": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    done = subprocess.run([*command, write(tmp_path, "", rest)], **options)
    assert done.returncode == 2 and "nothing in it could be tested" in done.stderr
    assert (tmp_path / "log.txt").read_text() == "typed thread atexit"
    assert gzip.decompress((tmp_path / "packed.gz").read_bytes()) == b"kept"
    assert [(tmp_path / name).read_text() for name in ("local.txt", "temporary.txt")] == ["kept", "kept"]


def test_a_tvm_of_the_scripts_own_is_refused_with_the_way_out(tmp_path):
    (tmp_path / "my tvm" / "tvm").mkdir(parents=True)
    (tmp_path / "my tvm" / "tvm" / "__init__.py").touch()
    with pytest.raises(tt.InputError, match=r"toolchains add mine .* 'PYTHONPATH=.*my tvm'"):
        run(tmp_path, "", "import sys\nsys.path.insert(0, 'my tvm')\nimport tvm\nopen('went-on', 'w')")
    assert not (tmp_path / "went-on").exists()


def test_a_file_that_lies_where_the_user_is_gets_the_hint_of_cwd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    (tmp_path / "data.txt").write_text("read")
    write(tmp_path / "sub", "", "TEXT = 'sibling'", "sibling.py")
    script = write(tmp_path / "sub", "", "import sibling, sys\nsys.exit(open(sys.argv[1]).read() + sibling.TEXT)")
    with pytest.raises(tt.InputError, match=r"data\.txt is in .* give `--cwd \.`"):
        tt.run(script, ["data.txt"], progress=False)
    with pytest.raises(tt.InputError, match="readsibling"):
        tt.run(script, ["data.txt"], cwd=".", progress=False)
    with pytest.raises(tt.InputError, match="no such folder"):
        tt.run(script, cwd="missing")


def test_ordinary_habits_leave_a_script_healthy(tmp_path):
    rest = """
    main = machine(tvm.compile(net(relax.op.tanh), "llvm"))["main"]
    f = lambda array: main(tensor(array)).numpy()
    assert not np.allclose(f(data), data * 2) and np.allclose(f(data * 0 + 1), np.full(4, np.tanh(1.0)))
    print(np.allclose(f(data), 0), np.allclose(f(data), data))
    state = data
    while not np.allclose(f(state), f(state / 100), atol=0.1):
        state = state / 100
    try:
        f(np.zeros((3, 5), "float32"))
    except Exception:
        print("refused")
    argument = tensor(data)
    for _ in range(20_000):
        main(argument)
    square = net(lambda x: relax.op.matmul(x, x), shape=(64, 64))
    mixed = machine(tvm.compile(relax.transform.ToMixedPrecision()(square), "llvm"))
    mixed["main"](tensor(np.random.default_rng(0).normal(size=(64, 64)).astype("float32") / 2))
    """
    report = run(tmp_path, NET, rest)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")
    assert any(f"Line {LINE + 1} of script.py gives the model inputs" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    "rest",
    [
        # Between warm-up runs, checked only against itself, and followed by numpy's error.
        """
        main = relax.VirtualMachine(bad, tvm.cpu())["main"]
        main(zeros)
        assert np.allclose(main(data).numpy(), main(data).numpy())
        out = main(tvm.runtime.tensor(data.numpy() * 2)).numpy()
        assert np.array_equal(out, out)
        main(zeros).numpy() - np.zeros(5)
        """,
        # Only timed, from a saved function, in the first of two libraries.
        """
        import os
        bad.export_library("first.so")
        built("{ y = Relu(x) }").export_library("second.so")
        os.rename("first.so", "moved.so")
        vm = relax.VirtualMachine(tvm.runtime.load_module("moved.so"), tvm.cpu())
        vm.save_function("main", "saved", data)
        vm.time_evaluator("saved", tvm.cpu(), number=1)()
        """,
    ],
    ids=["warm-up", "libraries"],
)
def test_every_real_run_is_judged(tmp_path, rest):
    report = run(tmp_path, RESIZE, rest)
    assert report.finding.stage == "numerics" and "Resize" in operators(report)


def test_tvms_error_in_a_forked_process_is_reduced(tmp_path):
    rest = """
    import multiprocessing
    mod = net(relax.op.atan, "float16")
    child = multiprocessing.get_context("fork").Process(target=tvm.compile, args=(mod, "llvm"))
    child.start()
    child.join()
    tvm.compile(net(relax.op.atan), "llvm")
    """
    report = run(tmp_path, NET, rest)
    assert report.finding.bisected and operators(report) == ["atan"]


def test_tvms_error_in_another_program_is_read_from_its_text(tmp_path):
    write(tmp_path, NET, 'tvm.compile(net(relax.op.atan, "float16"), "llvm")', "child.py")
    report = run(tmp_path, "", "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'], check=True)")
    assert report.verdict == "failed" and "was not recorded" in report.finding.explanation
    assert "atan" in report.finding.explanation and not report.finding.bisected


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ('machine(library)["mian"]', "no function 'mian'. Call one of these: 'main'"),
        ('library.export_library("a.so"); tvm.runtime.load_module("a.so").export_library("b.so")', "exported again"),
        ('machine(library)["main"](tensor(data[:, :3].copy()))', r"does not take.*\[3, 3\]"),
    ],
    ids=["name", "export", "shape"],
)
def test_a_misuse_of_tvm_is_the_scripts_mistake(tmp_path, rest, said):
    with pytest.raises(tt.InputError, match=rf"(?s)Line {LINE + 1} of script\.py.*{said}"):
        run(tmp_path, NET, f'library = tvm.compile(net(relax.op.tanh), "llvm")\n{rest}')


def test_a_call_that_never_returns_is_a_hang_also_late_in_a_fast_loop(tmp_path):
    rest = """
    from tvm.script import tirx as T
    @T.prim_func(s_tir=True)
    def count(A: T.Buffer((1,), "int32"), B: T.Buffer((1,), "int32")):
        B[0] = 0
        while A[0] > 0:
            B[0] = T.call_extern("int32", "usleep", 1000)
    time.sleep(4.5)  # Longer than the time-out, which is only for one call.
    library, b = tvm.compile(count, "llvm"), tvm.runtime.tensor(np.zeros(1, "int32"))
    for a in [tvm.runtime.tensor(np.zeros(1, "int32"))] * 30_000 + [tvm.runtime.tensor(np.ones(1, "int32"))]:
        library(a, b)
    """
    script = read_script(write(tmp_path, "import numpy as np, time, tvm\n", rest))
    with recorded(script, "relax", timeout=4) as recording:
        (hang,) = recording.failures
        assert (hang.symptom, hang.line, recording.has_left_out_runs) == ("hang", 11, True)
        assert load_values(Path(hang.call.record.inputs))["arr_0"].tolist() == [1]


def test_a_file_of_tests_is_run_with_pytest(tmp_path, monkeypatch):
    rest = """
    import pytest
    def test_refusal():
        with pytest.raises(Exception):
            tvm.compile(net(relax.op.asin, "float16"), "no such target")
    def test_atan():
        with pytest.raises(KeyError): tvm.compile(net(relax.op.atan, "float16"), "llvm")
    """
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tt.InputError, match=r"only defines tests.*\n  tvm-triage run -m pytest test_x\.py"):
        tt.run(write(tmp_path, "", "def test_nothing(): pass", "test_x.py"), progress=False)
    write(tmp_path, NET, rest, "test_x.py")
    report = tt.run("pytest", ["test_x.py", "-k", "atan or refusal"], module=True, quick=True, progress=False)
    assert (operators(report), report.finding.script_line) == (["atan"], LINE + 5)
    with pytest.raises(tt.InputError, match="pip install not_installed"):
        tt.run("not_installed", module=True, progress=False)


@pytest.mark.relay
def test_an_operator_that_tflites_importer_lacks_is_named(tmp_path):
    rest = f"""
    import tflite
    from tvm import relay
    model = tflite.Model.GetRootAsModel(open({str(DATA / "scripts" / "gelu.tflite")!r}, "rb").read(), 0)
    relay.frontend.from_tflite(model)
    """
    report = run(tmp_path, "", rest)
    assert (report.finding.stage, report.finding.script_line, operators(report)) == ("import", 4, ["GELU"])


@pytest.mark.relay
def test_in_a_tvm_with_both_the_importer_that_was_called_decides(tmp_path):
    rest = """
    import onnx.parser
    from tvm import relay
    from tvm.relax.frontend.onnx import from_onnx
    graph = "g (float[2, 2] x) => (float y) { a = Abs(x)  y = Det(a) }"
    from_onnx(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph))
    """
    report = run(tmp_path, "", rest, toolchain="relay")
    assert operators(report) == ["Det"] and "(Relax" in str(report.diagnosis.toolchain)


@pytest.mark.relay
def test_relays_runs_belong_to_their_builds(tmp_path):
    rest = """
    import numpy as np, tvm
    from tvm import relay
    from tvm.contrib import graph_executor
    x, cpu, data = relay.var("x", shape=(4,)), tvm.cpu(), np.arange(4, dtype="float32")
    module = lambda op: tvm.IRModule.from_expr(op(x))
    relay.build(module(relay.exp), "llvm").export_library("exp.so")
    graph, library, _ = relay.build(module(relay.negative), "llvm")
    code, kernels = relay.vm.compile(module(relay.sqrt), "llvm").save()
    graph_executor.GraphModule(tvm.runtime.load_module("exp.so")["default"](cpu)).run(x=data)
    graph_executor.create(graph, library, cpu).benchmark(cpu, repeat=1, number=1, x=data)
    tvm.runtime.vm.VirtualMachine(tvm.runtime.vm.Executable.load_exec(code, kernels), cpu).run(x=data)
    """
    with recorded(read_script(write(tmp_path, "", rest)), "relay", None) as recording:
        runs = [run for (run,) in recording.finished]
        assert [(run.lines["build"], run.lines["run"]) for run in runs] == [(6, 9), (7, 10), (8, 11)]
        assert all(load_values(Path(run.inputs))["x"].tolist() == [0, 1, 2, 3] for run in runs)


def test_a_module_that_fails_tvms_own_check_is_reduced_and_reproduced(tmp_path):
    rest = """
    def reshaped(x):
        sizes = relax.op.add(relax.const([1, 2], "int64"), relax.const([1, 4], "int64"))
        return relax.op.exp(relax.op.reshape(relax.op.abs(x), relax.op.tensor_to_shape(sizes)))
    target = tvm.target.Target("llvm")
    tvm.compile(net(reshaped), target, relax_pipeline=relax.get_default_pipeline(target))
    """
    report = tt.run(write(tmp_path, NET, rest), progress=False)
    assert operators(report) == ["add", "tensor_to_shape", "reshape", "exp"]
    assert "FoldConstant runs before the build" in report.finding.explanation
    assert any("FoldConstant" in remedy.title and remedy.checked for remedy in report.finding.remedies)
    assert report.save(tmp_path / "bug").reproduced


def test_two_functions_that_are_given_the_same_input_are_two_runs(tmp_path):
    rest = """
    functions = {"first": net(relax.op.exp)["main"], "second": net(relax.op.tanh)["main"]}
    mod = tvm.IRModule({name: function.with_attr("global_symbol", name) for name, function in functions.items()})
    vm = machine(tvm.compile(mod, "llvm"))
    vm["first"](tensor(data)), vm["second"](tensor(data))
    """
    with recorded(read_script(write(tmp_path, NET, rest)), "relax", None) as recording:
        assert [[run.entry for run in runs] for runs in recording.finished] == [["first", "second"]]
