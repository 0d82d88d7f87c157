"""The fork server: pays for the imports once, then forks a fresh child for each job.

It reads {"start": folder} and {"kill": folder} from standard input, and answers with
{"folder", "pid"} and then {"folder", "status"}. It never compiles or runs anything itself:
a child hangs if its parent ever ran a parallel kernel.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import json
import os
import select
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

from .jobs import run_job

PR_SET_PDEATHSIG = 1


def main(mode: str, task: str) -> NoReturn:
    """`mode` is "serve", or the folder of one job to run in this very process."""
    # Libraries print as they load, and must not write into the replies.
    replies = os.dup(1)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _be_expendable()
    # TVM's library exports its symbols to all that loads after it, and PyTorch and MXNet crash on them.
    if (framework := os.environ.get("TVM_TRIAGE_PRELOAD")) and importlib.util.find_spec(framework):
        importlib.import_module(framework)
    importlib.import_module("." + task, __package__).preload()
    gc.freeze()  # Or each child's first collection would copy every page.
    if mode != "serve":
        _reply(replies, pid=os.getpid())
        os.close(replies)
        run_job(Path(mode))
    server = Server(replies)
    signal.signal(signal.SIGTERM, lambda *_: server.end())
    try:
        server.serve()
    finally:
        server.end()


class Server:
    def __init__(self, replies: int) -> None:
        self._replies = replies
        self._children: dict[int, str] = {}
        self._prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None

    def serve(self) -> None:
        """Returns when standard input closes, as it does however the owner ends."""
        wakeups, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        _reply(self._replies, ready=True)
        unread = b""
        while True:
            readable = select.select([0, wakeups], [], [])[0]
            if wakeups in readable:
                os.read(wakeups, 4096)
                self._reap()
            if 0 in readable:
                received = os.read(0, 65536)
                if not received:
                    return
                *lines, unread = (unread + received).split(b"\n")
                for line in lines:
                    self._handle(json.loads(line))

    def end(self) -> NoReturn:
        for pid in self._children:
            _kill_group(pid)
        os._exit(0)

    def _handle(self, request: dict[str, str]) -> None:
        if "start" in request:
            self._start(request["start"])
        for pid, folder in self._children.items():
            if folder == request.get("kill"):
                _kill_group(pid)

    def _start(self, folder: str) -> None:
        pid = os.fork()
        if pid == 0:
            os.setpgid(0, 0)
            os.close(self._replies)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            if self._prctl:  # So that killing the server outright leaves no child.
                self._prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            run_job(Path(folder))
        # Both sides set the group, since either may get there first.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        self._children[pid] = folder
        _reply(self._replies, folder=folder, pid=pid)

    def _reap(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                _kill_group(pid)  # Whatever the job started.
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                _reply(self._replies, folder=self._children.pop(pid), status=code)


def _reply(replies: int, **fields: Any) -> None:
    os.write(replies, json.dumps({"from": "tvm-triage", **fields}).encode() + b"\n")


def _kill_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def _be_expendable() -> None:
    """Crashes are routine here, so no core is dumped; and a system short of memory kills us before the kernel."""
    with contextlib.suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
