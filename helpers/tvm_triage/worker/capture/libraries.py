"""Follows each build through its libraries, files and executors, so that a run is put down to the right build."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import time
from pathlib import Path
from threading import get_ident
from typing import Any, Callable

from . import runs
from .builds import Built, remember_library
from .messages import Record
from .recorder import Call, Hook, Recorder, Steps, recorded

NO_BUILD = "It runs a library that it did not build."
CANNOT_EXPORT = "A library that was loaded from a file cannot be exported again. Copy the file, or export the build."
KEEP_ARGUMENTS = ("set_input", "set_one_input", "save_function")
STARTED = time.time()


def _built(recorder: Recorder, library: Any) -> Built | None:
    built: Built | None = recorder.libraries.get(library)
    if built is None and (call := recorder.open_calls.get(get_ident())) and call.built:
        recorder.libraries.set(library, built := call.built)
    return built


def _load(recorder: Recorder, call: Call, built: Built | None = None) -> Steps:
    """The call makes an executor, or another library, of the build that one of its arguments belongs to."""
    known = filter(None, map(recorder.libraries.get, (*call.args, *call.kwargs.values())))
    built = call.built = built or next(known, None) or Built(Record(gap=NO_BUILD))
    result, built.record = yield built.record
    remember_library(recorder, result, built)


def _watch_functions(recorder: Recorder, get: Any) -> Any:
    """Every way of calling a library asks get_function."""

    @functools.wraps(get)
    def get_function(library: Any, symbol: str, *args: Any, **kwargs: Any) -> Any:
        built = _built(recorder, library)
        try:
            function = get(library, symbol, *args, **kwargs)
        except AttributeError as error:
            _blame_unknown_name(recorder, built, symbol, error)
            raise
        if built is None:
            return function
        if handler := runs.handler_for(built, library, symbol):
            return runs.watched(recorder, built, handler, function)
        if symbol in KEEP_ARGUMENTS and built.record.executor in (None, "vm"):
            return runs.keeping_arguments(built, symbol, function)
        if symbol in ("get_lib", built.record.build_arguments.get("mod_name", "default")):
            return recorded("load", functools.partial(_load, built=built))(recorder, function)
        return function

    return get_function


def _watch_timing(recorder: Recorder, make: Any) -> Any:
    @functools.wraps(make)
    def time_evaluator(library: Any, func_name: str, *args: Any, **kwargs: Any) -> Any:
        built = _built(recorder, library)
        try:
            evaluator = make(library, func_name, *args, **kwargs)
        except Exception as error:
            _blame_unknown_name(recorder, built, func_name, error)
            raise
        handler = built and runs.handler_for(built, library, func_name)
        return runs.watched(recorder, built, handler, evaluator) if built and handler else evaluator

    return time_evaluator


def _checking_the_name(recorder: Recorder, method: Any) -> Any:
    """For the methods of a virtual machine that are given the name of a function."""

    @functools.wraps(method)
    def checked(machine: Any, func_name: str, *args: Any, **kwargs: Any) -> Any:
        built = recorder.libraries.get(machine.module)
        if built is None or not built.entries or func_name in built.entries or func_name in built.saved_calls:
            return method(machine, func_name, *args, **kwargs)
        try:
            with recorder.busy():
                return method(machine, func_name, *args, **kwargs)
        except Exception as error:
            _blame_unknown_name(recorder, built, func_name, error)
            raise

    return checked


def _blame_unknown_name(recorder: Recorder, built: Built | None, name: str, error: Exception) -> None:
    if built is None or name not in built.entries:
        names = ", ".join(map(repr, built.entries if built else ()))
        advice = f"The library has no function {name!r}.{names and f' Call one of these: {names}.'}"
        recorder.endings.mistakes.set(error, advice)


def _watch_export(recorder: Recorder, export: Any) -> Any:
    @functools.wraps(export)
    def export_library(library: Any, file_name: Any, *args: Any, **kwargs: Any) -> Any:
        built = _built(recorder, library)
        try:
            result = export(library, file_name, *args, **kwargs)
        except Exception as error:
            if built and any(library is loaded for loaded in built.loaded):
                recorder.endings.mistakes.set(error, CANNOT_EXPORT)
            raise
        with contextlib.suppress(OSError):
            if built:
                built.files[_digest_of(Path(file_name))] = Path(file_name).name, recorder.number()
        return result

    return export_library


def _loading_files(find: Callable[[Recorder, Path], Built | None]) -> Callable[[Recorder, Any], Any]:
    def wrap(recorder: Recorder, load: Any) -> Any:
        @functools.wraps(load)
        def load_module(*args: Any, **kwargs: Any) -> Any:
            library = load(*args, **kwargs)
            with contextlib.suppress(Exception):  # The script must go on as it would without us.
                path = Path(Call(load, args, kwargs, None).arguments()["path"])
                built = find(recorder, path) or Built(Record(gap=NO_BUILD))
                built.loaded.append(library)
                recorder.libraries.set(library, built)
            return library

        return load_module

    return wrap


def _exported_here(recorder: Recorder, path: Path) -> Built | None:
    """A file is known by its bytes. If the script made it in another way, it can only be of the script's one build."""
    digest = _digest_of(path)
    is_of_the_only_build = len(recorder.builds) == 1 and path.stat().st_mtime >= STARTED
    return next((built for built in reversed(recorder.builds) if digest in built.files or is_of_the_only_build), None)


def _uploaded(recorder: Recorder, path: Path) -> Built | None:
    """A file on a board is known only by its name."""
    exports = {n: built for built in recorder.builds for name, n in built.files.values() if name == path.name}
    return exports[max(exports)] if exports else recorder.builds[0] if len(recorder.builds) == 1 else None


def _digest_of(path: Path) -> bytes:
    return hashlib.sha1(path.read_bytes()).digest()


VM, MODULE = r"tvm\.runtime\.vm|tvm\.runtime\.relax_vm", r"tvm\.runtime\.module"
HOOKS = [
    Hook(VM, "VirtualMachine.__init__", recorded("load", _load)),
    Hook(VM, "Executable.load_exec", recorded("load", _load)),
    Hook(VM, "VirtualMachine.set_input", _checking_the_name),
    Hook(VM, "VirtualMachine.invoke", _checking_the_name),
    Hook(VM, "VirtualMachine.invoke_stateful", _checking_the_name),
    Hook(r"tvm\.contrib\.graph_executor|tvm\.contrib\.debugger\.debug_executor", "create", recorded("load", _load)),
    Hook(MODULE, "Module.get_function", _watch_functions),
    Hook(MODULE, "Module.time_evaluator", _watch_timing),
    Hook(MODULE, "Module.export_library", _watch_export),
    Hook(MODULE, "load_module", _loading_files(_exported_here)),
    Hook(r"tvm\.rpc\.client", "RPCSession.load_module", _loading_files(_uploaded)),
]
