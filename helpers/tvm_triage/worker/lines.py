"""Builds a model, and reports each of TVM's lines as it first runs, so that a crash or a hang loses none."""

from __future__ import annotations

import ctypes
import inspect
import mmap
import os
import re
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import Any, Iterator

import tvm

from . import compile as compiling
from .describe import constants_range, loaded_libraries
from .events import Events
from .line_messages import Crashed, Installed, LineRan, ReturnedItsCall, WatchLines

NATIVE_FILE = re.compile(rb"src/[\w/]+\.cc(?=\0)")
FATAL_SIGNALS = ("SIGSEGV", "SIGFPE", "SIGABRT", "SIGBUS", "SIGILL")


def run(job: WatchLines, events: Events) -> None:
    package = str(Path(tvm.__file__).parent)
    events.emit(Installed(package, tuple(sorted(set(_native_files())))))
    watched = tuple(os.path.join(package, *folder.split("/")) for folder in job.folders)  # noqa: PTH118
    seen: set[tuple[str, int, type]] = set()

    def on_line(frame: FrameType, event: str, value: Any) -> Any:
        gives_up = event == "return" and value is not None and value is frame.f_locals.get("call")
        kind = ReturnedItsCall if gives_up else LineRan
        if (gives_up or event == "line") and (key := (frame.f_code.co_filename, frame.f_lineno, kind)) not in seen:
            seen.add(key)
            events.emit(kind(Path(key[0]).relative_to(package).as_posix(), frame.f_lineno))
        return on_line

    def on_call(frame: FrameType, _event: str, _value: Any) -> Any:
        is_watched = frame.f_code.co_filename.startswith(watched) and frame.f_code.co_flags & inspect.CO_OPTIMIZED
        return on_line if is_watched and not _is_importing(frame) else None

    handler = _report_crashes(events)
    sys.settrace(on_call)
    try:
        compiling.run(job.build, events)
    finally:
        sys.settrace(None)
        del handler  # It had to live this long.


def _is_importing(frame: FrameType | None) -> bool:
    """A module that is imported late runs its decorators and factories, whatever the model is."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _native_files() -> Iterator[str]:
    """The libraries are stripped, but each check in them holds the name of its file."""
    for library in loaded_libraries():
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield from [name.decode() for name in NATIVE_FILE.findall(data, *constants_range(data))]


def _report_crashes(events: Events) -> Any:
    """TVM prints its C++ frames only for a segmentation fault. Ask it for them at every fatal signal."""
    try:
        process = ctypes.CDLL(None)
        backtrace, install = process.TVMFFIBacktrace, process.signal
    except (AttributeError, OSError, TypeError):  # An older TVM, or Windows.
        return None
    backtrace.restype = ctypes.POINTER(ctypes.c_char_p)

    def report(_: int) -> None:
        try:
            events.emit(Crashed(backtrace(None, 0, None, 1)[0].decode(errors="replace")))
        finally:
            os._exit(1)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(report)
    for name in FATAL_SIGNALS:
        install(int(getattr(signal, name)), handler)
    return handler
