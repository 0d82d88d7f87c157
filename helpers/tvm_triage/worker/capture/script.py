"""Runs a script as `python script.py` would, in a process of its own. Recording begins when the script imports TVM.

Nothing here imports TVM or numpy, because the script may first set sys.path or environment variables for them.
"""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import gc
import importlib
import importlib.machinery
import importlib.util
import io
import os
import runpy
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from ..events import Events
from ..protocol import JOB, JobFailed, decode
from .endings import Endings
from .messages import OtherTvm, RunScript, ScriptEnded
from .patching import Imports

LIBRARY_PATH = "TVM_LIBRARY_PATH"
BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def main(folder: str) -> None:
    job, events = decode((Path(folder) / JOB).read_bytes()), Events(Path(folder))
    session = Session(job, events)
    atexit.register(_flush_files)
    faulthandler.enable(all_threads=False)
    sys.argv = [job.path, *job.arguments]
    sys.path.insert(0, job.import_folder)
    pid = os.getpid()
    try:
        _execute(job)
    except BaseException as error:
        if os.getpid() != pid or isinstance(error, KeyboardInterrupt):  # The script may fork.
            raise
        session.endings.end_script(error)
    finally:
        if os.getpid() == pid:
            events.emit(ScriptEnded())


def _execute(job: RunScript) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    # Python empties a module that is still in use at exit. That closes the script's files, whatever we refer to.
    sys.tvm_triage_script = main  # type: ignore[attr-defined]
    if job.module:
        runpy._run_module_as_main(job.module)  # type: ignore[attr-defined]  # The function that `python -m` calls.
    else:
        main.__file__, main.__loader__ = job.path, importlib.machinery.SourceFileLoader("__main__", job.path)
        exec(compile(Path(job.path).read_bytes(), job.path, "exec", dont_inherit=True), vars(main))


def _flush_files() -> None:
    """The recorder may still refer to a function's variables, and so keep one of its files open."""
    for file in (item for item in gc.get_objects() if type(item) in BUFFERED_FILES):
        with contextlib.suppress(OSError, ValueError):
            file.flush()


class Session:
    """Waits for the script to import TVM or pytest."""

    def __init__(self, job: RunScript, events: Events) -> None:
        self._job, self._events, self.endings = job, events, Endings(job, events)
        spec = importlib.util.find_spec("tvm")
        self._own_tvm, self._own_library = spec and spec.origin, os.environ.get(LIBRARY_PATH)
        self._imports = Imports()
        self._imports.before.append(self._before_import)
        self._imports.after.append(self._after_import)

    def _before_import(self, module: ModuleType) -> None:
        if module.__name__ != "tvm":
            return
        file, library = Path(str(module.__file__)).resolve(), os.environ.get(LIBRARY_PATH)
        if file != Path(self._own_tvm or "").resolve() or library != self._own_library:
            folder = file.parents[1] if file.name == "__init__.py" else file.parent
            self._events.emit(OtherTvm({"PYTHONPATH": str(folder), **({LIBRARY_PATH: library} if library else {})}))
            sys.exit(1)
        # TVM's library exports its symbols to all that loads after it, and PyTorch and MXNet crash on them.
        if self._job.framework and importlib.util.find_spec(self._job.framework):
            importlib.import_module(self._job.framework)

    def _after_import(self, module: ModuleType) -> None:
        if module.__name__ == "tvm":
            try:
                self._start_recording()
            except Exception:  # The script must not be blamed for it.
                self._events.emit(JobFailed("own error", traceback.format_exc()))
        elif module.__name__ == "_pytest.config":
            self._add_plugin(module.PytestPluginManager)

    def _start_recording(self) -> None:
        from . import hooks, watchdog
        from .recorder import Recorder

        recorder = Recorder(self._job, self._events, self.endings)
        hooks.install(recorder, self._imports)
        watchdog.start(recorder)
        atexit.register(recorder.close)

    def _add_plugin(self, manager_class: Any) -> None:
        """pytest catches each test's error, so a plugin has to report it."""
        construct = manager_class.__init__

        def construct_with_plugin(manager: Any) -> None:
            construct(manager)
            manager.register(self)

        manager_class.__init__ = construct_with_plugin

    def pytest_exception_interact(self, call: Any) -> None:
        error = call.excinfo.value
        self.endings.report(error.__cause__ if type(error).__name__ == "CollectError" and error.__cause__ else error)
