"""The fork server: imports TVM once, then forks a new child for each job.

It reads a Request from each line of standard input, and writes each Reply to standard output.
It never compiles or runs anything itself, because a child hangs if its parent ever ran a parallel kernel.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import importlib.util
import os
import select
import signal
import sys
from pathlib import Path
from typing import NoReturn

from .jobs import function_named, run_job
from .protocol import Reply, Request, decode, encode

PR_SET_PDEATHSIG = 1


def main(mode: str, preload: str) -> NoReturn:
    """`mode` is "serve", or the folder of one job to run in this very process."""
    # Libraries print as they load, and must not write into the replies.
    replies = os.dup(1)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _prepare_for_crashes()
    gc.disable()  # Loading leaves little garbage, and looking for it takes a fifth of the time.
    # TVM's library exports its symbols to all that loads after it, and PyTorch and MXNet crash on them.
    if (framework := os.environ.get("TVM_TRIAGE_PRELOAD")) and importlib.util.find_spec(framework):
        importlib.import_module(framework)
    function_named(preload)()
    gc.freeze()  # Or each child's first collection would copy every page.
    gc.enable()
    if mode != "serve":
        os.write(replies, encode(Reply(mode, os.getpid())))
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
        self._reply(Reply())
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
                    self._handle(decode(line))

    def end(self) -> NoReturn:
        for pid in self._children:
            _kill_group(pid)
        os._exit(0)

    def _handle(self, request: Request) -> None:
        if request.action == "start":
            self._start(request.folder)
            return
        for pid, folder in self._children.items():
            if folder == request.folder:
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
        self._reply(Reply(folder, pid))

    def _reap(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                _kill_group(pid)  # Whatever the job started.
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                self._reply(Reply(self._children.pop(pid), status=code))

    def _reply(self, reply: Reply) -> None:
        os.write(self._replies, encode(reply))


def _kill_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def _prepare_for_crashes() -> None:
    """Turn off core dumps, and ask a system that is short of memory to kill us before the user's process."""
    with contextlib.suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
