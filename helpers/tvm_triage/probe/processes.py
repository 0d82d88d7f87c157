"""Starting, watching and ending the processes in which jobs run. Light to import, so that a worker starts early."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tvm_triage import worker
from tvm_triage.errors import ToolchainError
from tvm_triage import scratch
from tvm_triage.probe.toolchains import Toolchain

# Loads worker/ alone: its parent folder is this environment's site-packages, which the toolchain must not see.
BOOTSTRAP = """\
import importlib, sys, types
package = sys.modules["tvm_triage_worker"] = types.ModuleType("tvm_triage_worker")
package.__path__ = [sys.argv[1]]
importlib.import_module("tvm_triage_worker.server").main(*sys.argv[2:])
"""

QUIET = {
    "TOPHUB_LOCATION": "NONE",  # Relay's schedules would download tuning logs.
    "ORT_DISABLE_TELEMETRY": "1",
    "ALLOW_RELEASED_ONNX_OPSET_ONLY": "0",
    "OPENBLAS_NUM_THREADS": "1",  # Its threads only slow the start and complicate a fork.
    "TVM_BIND_THREADS": "0",  # Probes run side by side, and would all be pinned to the first core.
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}


@dataclass(frozen=True)
class Recipe:
    """How to start a worker. TVM reads TVM_LOG_DEBUG once, as it loads, so each value needs a worker of its own."""

    name: str
    python: str
    task: str
    env: tuple[tuple[str, str], ...] = ()

    @staticmethod
    def for_tvm(toolchain: Toolchain, log_debug: str | None = None) -> "Recipe":
        env = {key: value for key, value in toolchain.env.items() if key != "TVM_LOG_DEBUG"}
        env |= {"TVM_LOG_DEBUG": log_debug} if log_debug else {}
        return Recipe(toolchain.name, toolchain.python, "compile", tuple(sorted(env.items())))

    def start(self, mode: str, log: Path) -> subprocess.Popen[bytes]:
        inherited = {key: value for key, value in os.environ.items() if key not in ("TVM_LOG_DEBUG", "MPLBACKEND")}
        arguments = [str(Path(worker.__file__).parent), mode, self.task, str(scratch.root()), str(os.getpid())]
        with log.open("ab") as errors:
            try:
                return subprocess.Popen(
                    [self.python, "-c", BOOTSTRAP, *arguments],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    cwd=scratch.root(),
                    env=inherited | QUIET | dict(self.env),
                    start_new_session=True,  # An interrupt is ours to handle; it must not look like TVM's crash.
                )
            except OSError as error:
                raise ToolchainError(f"The Python of {self.name!r} cannot be started: {error.strerror}.") from error


REFERENCE = Recipe("the reference", sys.executable, "reference")


@dataclass
class Child:
    pid: int | None = None
    status: int | None = None
    """The exit status, or minus the signal. Still None after the end if the server died first."""
    ended: threading.Event = field(default_factory=threading.Event)


class ForkServer:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.was_ready = False
        self._folder = scratch.new_folder()
        self.log = self._folder / "log.txt"
        self._process = recipe.start("serve", self.log)
        self._children: dict[str, Child] = {}
        self._lock = threading.Lock()
        self.alive = True
        threading.Thread(target=self._read_replies, daemon=True).start()

    def start(self, folder: Path) -> Child:
        child = Child()
        with self._lock:
            self._children[str(folder)] = child
            if not self.alive:
                child.ended.set()
        self._send(start=str(folder))
        return child

    def kill(self, folder: Path) -> None:
        self._send(kill=str(folder))

    def close(self) -> None:
        end_tree(self._process)
        scratch.remove(self._folder)

    def _send(self, **request: str) -> None:
        assert self._process.stdin
        # If the server has gone, _read_replies ends the child.
        with self._lock, contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    def _read_replies(self) -> None:
        assert self._process.stdout
        with self._process.stdout as replies:
            for line in replies:
                if not line.startswith(b'{"'):  # Such as a sitecustomize's greeting.
                    continue
                reply = json.loads(line)
                self.was_ready = True
                if "pid" in reply:
                    self._children[reply["folder"]].pid = reply["pid"]
                elif "status" in reply:
                    child = self._children.pop(reply["folder"])
                    child.status = reply["status"]
                    child.ended.set()
        with self._lock:
            self.alive = False
            for child in self._children.values():
                child.ended.set()


class FreshProcess:
    """A cold process for one job: where there is no fork, and to check that a failure does not need our server."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def start(self, folder: Path) -> Child:
        self._process = self.recipe.start(str(folder), folder / "log.txt")
        child = Child(self._process.pid)

        def wait() -> None:
            assert self._process.stdout
            with self._process.stdout:
                child.status = self._process.wait()
            end_tree(self._process)
            child.ended.set()

        threading.Thread(target=wait, daemon=True).start()
        return child

    def kill(self, folder: Path) -> None:
        end_tree(self._process)


def end_tree(process: subprocess.Popen[bytes]) -> None:
    """The family is listed first, since orphans cannot be traced; the parent dies first, so that it forks no more."""
    family = []
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
    process.wait()
    if process.stdin:
        with contextlib.suppress(OSError):
            process.stdin.close()
