"""Makes sure that every process that we start ends when it is no longer needed, or when this process ends."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import psutil

from tvm_triage import janitor, scratch

SIGKILL: int = getattr(signal, "SIGKILL", 9)

_lock = threading.Lock()
_running: set[int] = set()
_janitor: subprocess.Popen[bytes] | None = None


def adopt(process: subprocess.Popen[bytes]) -> None:
    """Have the janitor kill this process's group if we die first."""
    global _janitor
    with _lock:
        _running.add(process.pid)
        if _janitor is None or _janitor.poll() is not None:
            _dismiss()
            _janitor = subprocess.Popen(
                [sys.executable, "-I", "-S", janitor.__file__, scratch.root()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,  # Jupyter ends a kernel by killing its whole group.
            )
        _tell_janitor()


def end_tree(process: subprocess.Popen[bytes]) -> None:
    """Kill a process and its children. List the children first, because orphans cannot be traced."""
    children = []
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    for member in children:
        with contextlib.suppress(psutil.Error):
            member.kill()
    process.wait()
    with _lock:
        if process.pid in _running:  # Only once: later its number may be another's.
            _running.remove(process.pid)
            end_group(process.pid)
            _tell_janitor()
    if process.stdin:
        with contextlib.suppress(OSError):
            process.stdin.close()


def release(process: subprocess.Popen[bytes]) -> None:
    """Let the children of a process that has ended live on."""
    with _lock:
        _running.discard(process.pid)
        _tell_janitor()


def end_group(pid: int) -> None:
    """Kill whatever a process started, which may still run after it has ended."""
    if hasattr(os, "killpg"):
        janitor.signal_group(pid, SIGKILL)


def dismiss_idle_janitor() -> None:
    with _lock:
        if not _running:
            _dismiss()


def _dismiss() -> None:
    global _janitor
    if _janitor:
        with _janitor:
            _janitor.kill()  # Before its input closes, which would tell it that we died.
    _janitor = None


def _tell_janitor() -> None:
    if _janitor and _janitor.stdin:
        with contextlib.suppress(OSError):
            _janitor.stdin.write(" ".join(map(str, _running)).encode() + b"\n")


def _reset_after_fork() -> None:
    global _lock, _running, _janitor
    if _janitor and _janitor.stdin:
        _janitor.stdin.close()  # Or the janitor would not notice the death of the original.
    _lock, _running, _janitor = threading.Lock(), set(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
