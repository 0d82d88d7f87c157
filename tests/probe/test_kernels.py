"""Real Jupyter kernels, interrupted and killed. The pass that hangs is the test's own."""

import os
import signal
import sys
from contextlib import contextmanager

import onnx
import pytest
from jupyter_client.manager import start_new_kernel

from faults import LITTER_AND_HANG, begun, environment, litter, marked, planted, relu, unsupported, wait_until

pytestmark = [
    pytest.mark.tvm,
    pytest.mark.own_jobs,
    pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals"),
]

FAR_SHORTER_THAN_THE_HANG = 30


@contextmanager
def kernel(folder, **variables):
    onnx.save(relu(), folder / "relu.onnx")
    onnx.save(unsupported(), folder / "det.onnx")
    manager, client = start_new_kernel(env=environment(folder, **variables), cwd=folder)
    try:
        yield manager, client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def reply_to(client, request, seconds):
    while (message := client.get_shell_msg(timeout=seconds))["parent_header"]["msg_id"] != request:
        pass
    return message["content"]


def test_an_interrupted_and_a_killed_kernel_leave_nothing_and_disturb_no_other(tmp_path):
    """Two notebooks at once, which share one temporary folder."""
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir(), second.mkdir()
    hang = f"import tvm_triage as tt; tt.diagnose('relu.onnx', prepare={str(planted(first, LITTER_AND_HANG))!r})"
    with kernel(first) as (manager, client), kernel(second, TMPDIR=str(first / "tmp")) as (other_manager, other):
        request = other.execute("import tvm_triage as tt; report = tt.diagnose('det.onnx', quick=True)")
        hanging = client.execute(hang)
        begun(first)
        manager.interrupt_kernel()
        assert reply_to(client, hanging, FAR_SHORTER_THAN_THE_HANG)["ename"] == "KeyboardInterrupt"
        wait_until(lambda: marked(first) == {manager.provisioner.pid}, 5)

        (first / "begun").unlink()
        client.execute(hang)
        begun(first)
        os.killpg(manager.provisioner.pid, signal.SIGKILL)
        wait_until(lambda: not marked(first), FAR_SHORTER_THAN_THE_HANG)

        assert reply_to(other, request, 120)["status"] == "ok"
        request = other.execute("assert 'Det' in report.reduced.probe().message")
        assert reply_to(other, request, 120)["status"] == "ok"
        assert len(litter(first)) == 1
        other_manager.shutdown_kernel()
        wait_until(lambda: not marked(second), FAR_SHORTER_THAN_THE_HANG)
    assert litter(first) == []
