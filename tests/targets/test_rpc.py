import io
import json
import socket
import threading
import zipfile
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import tvm_triage as tt
from rpc_servers import HOST, ONCE, SURVIVING, TRACKED, serving
from support import model_of
from tvm_triage.probe import devices
from tvm_triage.runtime import toolchains

pytestmark = [pytest.mark.tvm, pytest.mark.own_jobs]

HEALTHY = model_of("g (float[4] x, float[4] z) => (float[4] y, float[4] w) { y = Add(x, z) w = Neg(y) }")
# TVM rounds the output size of SAME_LOWER down, and the global pool hides that shape.
WRONG = model_of("""g (float[1,1,5,5] x) => (float[1,1,1,1] y) {
    a = Relu(x)
    [pool] b = MaxPool <kernel_shape = [2,2], strides = [2,2], auto_pad = "SAME_LOWER"> (a)
    y = GlobalAveragePool(b) }""")
# TVM runs the Div although its branch is not taken, and dies of SIGFPE.
CRASHES = model_of("""g (int32[1] x, int32[1] z, bool c) => (float[1] y) {
    y = If(c) <then_branch = t () => (float[1] p) { q = Div(x, z) p = Cast <to = 1> (q) },
               else_branch = e () => (float[1] r) { r = Cast <to = 1> (x) }> }""")
BY_ZERO = {"x": np.array([3], "int32"), "z": np.array([0], "int32"), "c": np.array(False)}
NEVER_ENDS = """\
from tvm import relax
def prepare(mod, params):
    builder = relax.BlockBuilder()
    x, z = (relax.Var(name, relax.TensorType((4,), "float32")) for name in "xz")
    with builder.function("main", [x, z]):
        builder.emit_func_output(builder.emit(relax.call_pure_packed("tests.sleep", x, ty_args=x.ty)))
    return builder.get()"""
SLEEPS = 'import time, tvm\ntvm.register_global_func("tests.sleep", lambda x: time.sleep(3600))\n'
# The fork's client gives load_module two more arguments than the fork's own Python server takes.
FOR_THE_FORK = """\
import tvm
from tvm.rpc import server
set_up = server._server_env
def with_more_arguments(*arguments):
    folder = set_up(*arguments)
    load = lambda name, *_: tvm.runtime.load_module(folder.relpath(name))
    tvm.register_func("tvm.rpc.server.load_module", load, override=True)
    return folder
server._server_env = with_more_arguments
"""


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with serving(SLEEPS + SURVIVING, tmp_path_factory.mktemp("board")) as address:
        yield address


@pytest.fixture(scope="module")
def wrong(board):
    return tt.diagnose(WRONG, rpc=board, quick=True, progress=False)


@pytest.fixture(scope="module")
def bundle(wrong):
    with zipfile.ZipFile(io.BytesIO(wrong.zip_bytes())) as archive:
        return {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}


@contextmanager
def bad_network(board, is_cut):
    """Forward connections to the board. `is_cut` gets the number of each, and its bytes as they pass."""
    listener = socket.create_server((HOST, 0))

    def copy(source, sink, number):
        with suppress(OSError):
            while (data := source.recv(65536)) and not is_cut(number, data):
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            for number in range(100):
                ends = listener.accept()[0], socket.create_connection((HOST, int(board.split(":")[1])))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=(*pair, number), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield f"{HOST}:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_a_wrong_result_is_bisected_to_its_node(wrong, tmp_path_factory):
    finding = wrong.finding
    assert (finding.stage, finding.symptom, finding.culprits, finding.bisected) == (
        "numerics",
        "mismatch",
        ["pool"],
        True,
    )
    served = next(tmp_path_factory.getbasetemp().glob("board*/server.log")).read_text()
    assert served.count("load_module") >= wrong.diagnosis.probes > 2
    assert "on a board, over RPC" in str(wrong)


def test_the_bundle_reproduces_it_and_holds_no_address(wrong, bundle, board):
    assert json.loads(bundle["report.json"])["bundle"]["reproduced"] is True
    assert b"TVM_RPC_ADDRESS" in bundle["repro.py"] and b"TVM_RPC_ADDRESS" in bundle["issue.md"]
    shown = {"json": json.dumps(wrong.to_json()).encode(), "build": repr(wrong.diagnosis.build).encode()}
    assert [name for name, content in (bundle | shown).items() if HOST.encode() in content] == []


def test_a_stored_report_never_connects(bundle, tmp_path):
    with socket.create_server((HOST, 0)) as trap:
        stored = json.loads(bundle["report.json"])
        stored["diagnosis"]["build"]["board"] = {"address": f"{HOST}:{trap.getsockname()[1]}", "key": "k"}
        (tmp_path / "report.json").write_text(json.dumps(stored))
        report = tt.load(tmp_path)
        report.explore()
        assert (report.diagnosis.build.board.address, report.diagnosis.build.board.key) == ("", "")
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_a_crash_is_a_finding_and_the_next_probe_is_clean(board):
    outcome = tt.Case(CRASHES, BY_ZERO, rpc=board).probe()
    assert (outcome.stage, outcome.symptom) == ("run", "crash") and "on the board died" in outcome.message
    assert tt.Case(HEALTHY, rpc=board).probe().checked == "compared"


def test_an_error_on_the_board_keeps_its_own_words(board):
    model = model_of("g (float[2,2] x) => (float[?] y, int64[?] i, int64[?] j) { y, i, j = Unique(x) }")
    outcome = tt.Case(model, rpc=board).probe()
    assert (outcome.stage, outcome.symptom) == ("run", "error")
    assert outcome.message.startswith("Check failed") and "input_shape" in outcome.signature


def test_a_hang_frees_the_board(board, tmp_path):
    (tmp_path / "prepare.py").write_text(NEVER_ENDS)
    outcome = tt.Case(HEALTHY, rpc=board, prepare=tmp_path / "prepare.py", timeout=10).probe()
    assert (outcome.stage, outcome.symptom) == ("run", "hang")


def test_a_server_that_does_not_come_back_gives_no_finding(tmp_path, monkeypatch):
    with serving(ONCE, tmp_path) as address:
        assert not tt.Case(HEALTHY, rpc=address).probe().failed
        monkeypatch.setattr(devices, "SECONDS_TO_WAIT", 2)
        with pytest.raises(tt.DeviceError, match="stopped while it ran the model"):
            tt.diagnose(CRASHES, BY_ZERO, rpc=address, progress=False)


def test_a_connection_lost_once_while_the_model_runs_is_no_crash(board):
    started, cuts = np.full(4, 1.2345, "float32"), []

    def is_cut(number, data):
        cuts.extend([number] if started.tobytes() in data and not cuts else [])
        return number in cuts

    with bad_network(board, is_cut) as address:
        outcome = tt.Case(HEALTHY, {"x": started, "z": started}, rpc=address).probe()
    assert cuts and (outcome.failed, outcome.checked) == (False, "compared")


def test_a_connection_that_is_always_lost_in_the_upload_is_the_machine_s_fault(board):
    network = bad_network(board, lambda _, data: b"library.tar" in data)
    with network as address, pytest.raises(tt.DeviceError, match="lost again and again"):
        tt.diagnose(HEALTHY, rpc=address, progress=False)


def test_the_findings_so_far_are_kept_when_the_board_goes_away(board, monkeypatch):
    steps = []

    def is_cut(_, data):
        return any("bisecting" in str(step) for step in steps)

    with bad_network(board, is_cut) as address:
        assert not tt.Case(HEALTHY, rpc=address).probe().failed
        monkeypatch.setattr(devices, "SECONDS_TO_WAIT", 2)
        report = tt.diagnose(WRONG, rpc=address, progress=steps.append)
    assert (report.verdict, report.diagnosis.finished, report.finding.symptom) == ("failed", False, "mismatch")
    assert "stopped answering" in " ".join(report.warnings)


def test_a_port_without_a_server_and_a_wrong_key_are_named(board):
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        with pytest.raises(tt.DeviceError, match=r"RPC server gives no board.*failed"):
            tt.Case(HEALTHY, rpc=f"{HOST}:{closed.getsockname()[1]}").probe()
    with pytest.raises(tt.DeviceError, match="matches key"):
        tt.Case(HEALTHY, rpc=board, rpc_key="other").probe()


def test_a_board_without_the_device_or_of_another_kind_is_a_bad_option(board):
    with pytest.raises(tt.InputError, match="no device for the target webgpu"):
        tt.Case(HEALTHY, rpc=board, target="webgpu").probe()
    with pytest.raises(tt.InputError, match="on the board the same way on a model of one Relu"):
        tt.diagnose(HEALTHY, rpc=board, target="llvm -mtriple=riscv64-linux-gnu", progress=False)


def test_a_tracker_hands_out_the_board(tmp_path):
    with serving(TRACKED, tmp_path, "shelf-3") as tracker:
        assert tt.Case(HEALTHY, rpc_tracker=tracker, rpc_key="shelf-3").probe().checked == "compared"


@pytest.mark.relay
def test_relay_runs_on_a_board(tmp_path):
    with serving(FOR_THE_FORK + SURVIVING, tmp_path, python=toolchains.resolve("relay").python) as address:
        for executor in ("graph", "vm"):
            outcome = tt.Case(HEALTHY, toolchain="relay", executor=executor, rpc=address).probe()
            assert (outcome.failed, outcome.checked) == (False, "compared"), outcome
