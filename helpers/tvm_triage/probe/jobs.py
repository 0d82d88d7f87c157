"""Runs one job in a worker and brings back what it left, however it ended."""

import errno
import json
import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from tvm_triage import scratch
from tvm_triage.errors import InputError, ToolchainError, TriageError
from tvm_triage.probe import pool
from tvm_triage.probe.processes import Child, ForkServer, FreshProcess, Recipe
from tvm_triage.worker.arrays import Value, load_values, save_values
from tvm_triage.worker.events import EVENTS, INPUTS, JOB, LOG, OUTPUTS

POLL_SECONDS = 0.05
LOG_TAIL_BYTES = 64_000
SHARE_OF_MEMORY = 0.8
KILLED = -getattr(signal, "SIGKILL", 9)

Ending = Literal["done", "died", "timeout", "memory"]


class Stopped(Exception):
    """The job was called off: by the user, by the budget, or because another one gave the answer."""


_stop_conditions: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("stop_conditions", default=())


@contextmanager
def stopping_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Any job run within, the reference's too, raises Stopped soon after the condition holds."""
    token = _stop_conditions.set((*_stop_conditions.get(), condition))
    try:
        yield
    finally:
        _stop_conditions.reset(token)


def raise_if_stopped() -> None:
    if any(condition() for condition in _stop_conditions.get()):
        raise Stopped


@dataclass(frozen=True)
class Result:
    ending: Ending
    status: int | None
    seconds: float
    events: list[dict[str, Any]]
    folder: Path
    """Exists only inside the `with`."""

    def last(self, event: str) -> dict[str, Any] | None:
        return next((entry for entry in reversed(self.events) if entry["event"] == event), None)

    def outputs(self) -> dict[str, Value]:
        return load_values(self.folder / OUTPUTS)

    def log_tail(self) -> str:
        return _tail(self.folder / LOG)


@contextmanager
def run_job(
    recipe: Recipe,
    job: Mapping[str, Any],
    inputs: Mapping[str, Value],
    *,
    timeout: float,
    cold: bool = False,
) -> Iterator[Result]:
    """A job killed from outside is tried once more before that counts as its own doing."""
    for last_try in (False, True):
        raise_if_stopped()
        folder = scratch.new_folder()
        try:
            (folder / JOB).write_text(json.dumps(job), encoding="utf-8")
            save_values(folder / INPUTS, inputs)
            worker = FreshProcess(recipe) if cold else pool.worker_for(recipe)
            result = _run(worker, folder, timeout)
            if result.ending == "died" and result.status in (None, KILLED) and not last_try:
                continue
            _raise_if_not_the_models_doing(result, worker)
            yield result
            return
        finally:
            scratch.remove(folder)


def memory_limit() -> int:
    """For one job, in bytes. Stopping it ourselves keeps the system from killing the kernel instead."""
    megabytes = os.environ.get("TVM_TRIAGE_MEMORY_MB", "")
    if megabytes.isdigit():
        return int(megabytes) << 20
    return int(psutil.virtual_memory().total * SHARE_OF_MEMORY)


def _run(worker: ForkServer | FreshProcess, folder: Path, timeout: float) -> Result:
    child = worker.start(folder)
    try:
        ending, seconds = _watch(child, timeout)
    finally:
        if not child.ended.is_set():
            worker.kill(folder)
            child.ended.wait(1 if child.pid else 0)
    lines = (folder / EVENTS).read_bytes().split(b"\n")[:-1] if (folder / EVENTS).exists() else []
    events = [json.loads(line) for line in lines]
    if events and events[-1]["event"] == "done":
        ending = "done"
    return Result(ending, child.status, seconds, events, folder)


def _watch(child: Child, timeout: float) -> tuple[Ending, float]:
    started, limit = time.monotonic(), memory_limit()
    while not child.ended.wait(POLL_SECONDS):
        raise_if_stopped()
        if child.pid is None:  # The worker is still loading, which is not the job's time.
            started = time.monotonic()
        elif time.monotonic() - started > timeout:
            return "timeout", timeout
        elif _memory_of(child.pid) > limit:
            return "memory", time.monotonic() - started
    return "died", time.monotonic() - started


def _memory_of(pid: int) -> int:
    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.Error:
        return 0


def _raise_if_not_the_models_doing(result: Result, worker: ForkServer | FreshProcess) -> None:
    name = worker.recipe.name
    if isinstance(worker, ForkServer) and result.status is None and result.ending == "died":
        if worker.was_ready:
            raise TriageError(f"The worker for {name!r} was killed twice; is the machine out of memory?")
        raise ToolchainError(f"The toolchain {name!r} does not start: {_last_line(_tail(worker.log))}")
    if event := result.last("bad_option"):
        raise InputError(event["message"])
    if event := result.last("os_error"):
        raise OSError(event["errno"], event["message"])
    if event := result.last("own_error"):
        if "ModuleNotFoundError" in _last_line(event["text"]):
            raise ToolchainError(f"The toolchain {name!r} lacks a package: {_last_line(event['text'])}")
        raise RuntimeError(f"tvm-triage's worker failed:\n{event['text']}")
    if result.ending == "died" and psutil.disk_usage(str(result.folder)).free < LOG_TAIL_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch.root()))


def _tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")


def _last_line(text: str) -> str:
    return text.strip().splitlines()[-1].strip() if text.strip() else "it ended without a word."
