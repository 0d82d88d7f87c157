"""Runs one job in a worker and collects its events and outputs, however it ended."""

import errno
import itertools
import os
import re
import shutil
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from tvm_triage import scratch
from tvm_triage.errors import InputError, ToolchainError, TriageError
from tvm_triage.runtime import pool
from tvm_triage.runtime.lifetimes import SIGKILL
from tvm_triage.runtime.memory import memory_limit, memory_of
from tvm_triage.runtime.processes import Child, ForkServer, FreshProcess, WorkerSpec
from tvm_triage.runtime.stopping import raise_if_stopped
from tvm_triage.worker import protocol
from tvm_triage.worker.arrays import Value, load_values, save_values
from tvm_triage.worker.protocol import CommandExited, Done, JobFailed, Raised

POLL_SECONDS = 0.05
POLLS_BETWEEN_LOOKS_AT_CHILDREN = 10
LOADING_SECONDS = 600
LOG_TAIL_BYTES = 64_000
LEAST_FREE_BYTES = 64_000
KILLED = -SIGKILL
FROM_OUTSIDE = (None, KILLED, -signal.SIGTERM, -signal.SIGINT, -getattr(signal, "SIGHUP", 1))
NO_ROOM = re.compile("|".join(re.escape(os.strerror(number)) for number in scratch.NO_ROOM))

Ending = Literal["done", "died", "timeout", "memory"]
Event = TypeVar("Event")


class MissingPackage(ToolchainError):
    """The toolchain cannot import a package that the job needs."""


@dataclass(frozen=True)
class Result:
    ending: Ending
    status: int | None
    seconds: float
    events: list[object]
    folder: Path
    """Exists only inside the `with`."""

    @property
    def was_killed(self) -> bool:
        """By SIGKILL from outside, which is how a system ends a job that takes all the memory."""
        return self.ending == "died" and self.status == KILLED

    def every(self, kind: type[Event]) -> list[Event]:
        return [event for event in self.events if isinstance(event, kind)]

    def last(self, kind: type[Event]) -> Event | None:
        return next(reversed(self.every(kind)), None)

    def outputs(self) -> dict[str, Value]:
        return load_values(self.folder / protocol.OUTPUTS)

    def log_tail(self) -> str:
        return _tail(self.folder / protocol.LOG)


@contextmanager
def run_job(
    spec: WorkerSpec,
    job: protocol.Job,
    inputs: Mapping[str, Value] | None = None,
    *,
    timeout: float,
    cold: bool = False,
) -> Iterator[Result]:
    """Run the job and yield its result. A job that is killed from outside is run once more."""
    for last_try in (False, True):
        raise_if_stopped()
        folder = scratch.new_folder()
        try:
            with scratch.writing():
                (folder / protocol.JOB).write_bytes(protocol.encode(job))
                save_values(folder / protocol.INPUTS, inputs or {})
            worker = FreshProcess(spec) if cold else pool.worker_of(spec)
            result = _run(worker, folder, timeout)
            if result.ending == "died" and result.status in FROM_OUTSIDE and not last_try:
                continue
            _raise_if_disk_is_full(result)
            _raise_unless_about_the_model(result, worker)
            yield result
            return
        finally:
            scratch.remove(folder)


def _run(worker: ForkServer | FreshProcess, folder: Path, timeout: float) -> Result:
    limit = memory_limit()
    child = worker.start(folder)
    try:
        ending, seconds = _watch(child, timeout, limit)
    finally:
        if not child.ended.is_set():
            worker.kill(folder)
            child.ended.wait(1 if child.pid else 0)
    if ending == "timeout" and child.pid is None:
        worker.close()
        raise ToolchainError(f"The toolchain {worker.spec.name!r} is still loading after {LOADING_SECONDS} s.")
    file = folder / protocol.EVENTS
    events = [protocol.decode(line) for line in file.read_bytes().split(b"\n")[:-1]] if file.exists() else []
    if events and isinstance(events[-1], Done):
        ending = "done"
    return Result(ending, child.status, seconds, events, folder)


def _watch(child: Child, timeout: float, limit: int) -> tuple[Ending, float]:
    started = asked = time.monotonic()
    polls = itertools.count(1)
    while not child.ended.wait(POLL_SECONDS):
        raise_if_stopped()
        if child.pid is None:  # The worker is still loading, which is not the job's time.
            started = time.monotonic()
            if started - asked > LOADING_SECONDS:
                return "timeout", 0
        elif time.monotonic() - started > timeout:
            return "timeout", timeout
        elif memory_of(child.pid, next(polls) % POLLS_BETWEEN_LOOKS_AT_CHILDREN == 0) > limit:
            return "memory", time.monotonic() - started
    return "died", time.monotonic() - started


def _raise_if_disk_is_full(result: Result) -> None:
    """A full disk can show as any kind of failure, in TVM's code as well as in ours."""
    error, exited = result.last(Raised) or result.last(JobFailed), result.last(CommandExited)
    if error and (found := NO_ROOM.search(error.text)):
        raise scratch.no_room(found[0])
    has_failed = error or result.ending == "died" or (exited and exited.status)
    if result.status == protocol.CANNOT_WRITE or (
        has_failed and shutil.disk_usage(scratch.root()).free < LEAST_FREE_BYTES
    ):
        raise scratch.no_room(os.strerror(errno.ENOSPC))


def _raise_unless_about_the_model(result: Result, worker: ForkServer | FreshProcess) -> None:
    name = worker.spec.name
    if result.ending == "died" and not worker.was_ready:
        raise ToolchainError(f"The toolchain {name!r} does not start: {_last_line(_tail(worker.log))}")
    if result.ending == "died" and result.status in FROM_OUTSIDE and not result.was_killed:
        raise TriageError(f"The worker for {name!r} was killed twice from outside; is the machine out of memory?")
    match result.last(JobFailed):
        case JobFailed("bad option", text):
            raise InputError(text)
        case JobFailed("system", text, number):
            raise OSError(number, text)
        case JobFailed("missing package", package):
            raise MissingPackage(f"The toolchain {name!r} lacks the package {package}.")
        case JobFailed(_, text):
            raise RuntimeError(f"tvm-triage's worker failed:\n{text}")


def _tail(path: Path) -> str:
    try:
        with path.open("rb") as file:
            is_cut = file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_TAIL_BYTES)) > 0
            text = file.read().decode(errors="replace")
            # Half a line of our own log has lost its mark, and would pass for TVM's output.
            return (text.partition("\n")[2] or text) if is_cut else text
    except FileNotFoundError:
        return ""


def _last_line(text: str) -> str:
    return text.strip().splitlines()[-1].strip() if text.strip() else "it ended with no message."
