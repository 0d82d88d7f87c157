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
import json
import os
import select
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

from .jobs import run_job

PR_SET_PDEATHSIG = 1


def main(mode: str, task: str, scratch: str, owner: str) -> None:
    if mode != "serve":
        run_job(Path(mode))
    # Libraries print as they load, and must not write into the replies.
    replies = os.dup(1)
    os.dup2(2, 1)
    server = Server(replies)
    try:
        importlib.import_module("." + task, __package__).preload()
        gc.freeze()  # Or each child's first collection would copy every page.
        server.serve()
    finally:
        server.kill_all()
        if _has_died(int(owner)):
            shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


class Server:
    def __init__(self, replies: int) -> None:
        self._replies = replies
        self._children: dict[int, str] = {}

    def serve(self) -> None:
        """Returns when standard input closes, as it does however the owner ends."""
        wakeups, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._reply(ready=True)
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

    def kill_all(self) -> None:
        for pid in self._children:
            _kill_group(pid)
            os.waitpid(pid, 0)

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
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if sys.platform == "linux":  # So that killing the server outright leaves no child.
                ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            run_job(Path(folder))
        # Both sides set the group, since either may get there first.
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        self._children[pid] = folder
        self._reply(folder=folder, pid=pid)

    def _reap(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                _kill_group(pid)  # Whatever the job started.
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                self._reply(folder=self._children.pop(pid), status=code)

    def _reply(self, **fields: Any) -> None:
        os.write(self._replies, json.dumps(fields).encode() + b"\n")


def _kill_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def _has_died(owner: int) -> bool:
    """A dying process closes its pipes a moment before its children are handed to another parent."""
    for _ in range(20):
        if os.getppid() != owner:
            return True
        time.sleep(0.05)
    return False
