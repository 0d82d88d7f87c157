"""Runs the user's script in a Python of its own, with the user's standard input and environment."""

import codecs
import contextlib
import io
import itertools
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

import psutil

from tvm_triage import scratch
from tvm_triage.errors import ToolchainError
from tvm_triage.runtime.jobs import POLL_SECONDS, POLLS_BETWEEN_LOOKS_AT_CHILDREN, Ending, Result
from tvm_triage.runtime.lifetimes import adopt, end_tree, release
from tvm_triage.runtime.memory import memory_limit, memory_of
from tvm_triage.runtime.processes import OFFLINE, inherited_environment, worker_command
from tvm_triage.runtime.stopping import raise_if_stopped
from tvm_triage.runtime.toolchains import Toolchain
from tvm_triage.worker import protocol
from tvm_triage.worker.capture.messages import NUMBERS_FOR_A_PROCESS, CallBegan, CallEnded, RunScript, Stuck

SECONDS_TO_TIDY_UP = 2

_reader: ContextVar[Callable[[str], None] | None] = ContextVar("reader", default=None)


@contextlib.contextmanager
def printing_to(reader: Callable[[str], None]) -> Iterator[None]:
    """Give `reader` what the scripts of this block print, in place of standard error."""
    token = _reader.set(reader)
    try:
        yield
    finally:
        _reader.reset(token)


def run_user_script(toolchain: Toolchain, job: RunScript, cwd: Path, folder: Path, is_quiet: bool) -> Result:
    """The script may take any time. It is ended early only if one call of TVM outlasts the job's time-out."""
    variables = {key: value for key, value in toolchain.env.items() if key != "TVM_LOG_DEBUG"}
    with scratch.writing():
        (folder / protocol.JOB).write_bytes(protocol.encode(job))
        (folder / protocol.EVENTS).touch()
    with (folder / protocol.LOG).open("ab") as log:
        try:
            process = subprocess.Popen(
                worker_command(toolchain.python, "capture.script", str(folder)),
                stdout=log,
                stderr=log,
                cwd=cwd,
                env=inherited_environment() | OFFLINE | {"PYTHONUNBUFFERED": "1"} | variables,
                start_new_session=True,
            )
        except OSError as error:
            raise ToolchainError(f"The Python of {toolchain.name!r} cannot be started: {error.strerror}.") from error
    adopt(process)
    with (folder / protocol.LOG).open("rb") as printed, (folder / protocol.EVENTS).open("rb") as reported:
        watch = _Watch(io.BytesIO() if is_quiet else printed, reported)
        try:
            ending = watch.until_end(process, job.timeout)
        finally:
            _end(process)
    return Result(ending, process.returncode, job.timeout, watch.events, folder)


class _Watch:
    """Passes on what the script prints, and reads its events, as they come."""

    def __init__(self, printed: BinaryIO, reported: BinaryIO) -> None:
        self._printed, self._reported, self._unread = printed, reported, b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._open_since: dict[int, float] = {}
        self._is_stuck = False
        self._clear_line = "\r\033[K" if sys.stderr.isatty() else ""  # The progress line is there at first.
        self.events: list[object] = []

    def until_end(self, process: subprocess.Popen[bytes], timeout: float) -> Ending:
        limit = memory_limit()
        for polls in itertools.count(1):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            self._read()
            if process.returncode is not None:
                break
            raise_if_stopped()
            if self._has_hung(timeout):
                return "timeout"
            if memory_of(process.pid, polls % POLLS_BETWEEN_LOOKS_AT_CHILDREN == 0) > limit:
                return "memory"
        return "died"

    def _has_hung(self, timeout: float) -> bool:
        """A call in a forked process that has died stays open for ever, and is no hang."""
        late = (number for number, since in self._open_since.items() if time.monotonic() - since > timeout)
        return any(_is_running(number // NUMBERS_FOR_A_PROCESS) for number in late) or self._is_stuck

    def _print(self, text: str) -> None:
        print(self._clear_line + text, end="", file=sys.stderr, flush=True)
        self._clear_line = ""

    def _read(self) -> None:
        if text := self._decoder.decode(self._printed.read()):
            (_reader.get() or self._print)(text)
        *lines, self._unread = (self._unread + self._reported.read()).split(b"\n")
        for event in map(protocol.decode, lines):
            self.events.append(event)
            if isinstance(event, CallBegan):
                self._open_since[event.number] = time.monotonic()
            elif isinstance(event, CallEnded):
                self._open_since.pop(event.number, None)
            self._is_stuck |= isinstance(event, Stuck)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Interrupt a script that is still running, so that it can close its files, and then kill it."""
    if process.poll() is not None:
        release(process)
        return
    try:
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError):  # Windows has no such signal.
            process.send_signal(signal.SIGINT)
            process.wait(SECONDS_TO_TIDY_UP)
    finally:
        end_tree(process)


def _is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return False
