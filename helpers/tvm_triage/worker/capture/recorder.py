"""Stands between the script and TVM, and reports each call before it is made, so that a crash loses nothing.

A handler is a generator that gets the recorder and the Call. It yields the Record of the call. If the call succeeds,
the handler is sent its result, and the Record with the line added.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import os
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from threading import get_ident
from typing import Any, Callable, Generator, Iterator

from ..events import Events
from .endings import Endings
from .intent import expects_an_error
from .memory import Memory
from .messages import NUMBERS_FOR_A_PROCESS, CallBegan, CallEnded, CallKind, Record, RunScript
from .places import line_in, user_frames
from .run_log import RunLog
from .spelling import CannotSpell, Origin, Origins

Steps = Generator[Record, Any, None]
Handler = Callable[["Recorder", "Call"], Steps]
MOST_LIBRARIES = 1000


@dataclass(frozen=True)
class Hook:
    modules: str
    """A regular expression for the names of the modules."""
    functions: str
    """A regular expression for the names of their functions, or the name of one method as "Class.method"."""
    wrap: Callable[[Recorder, Any], Any]
    """Returns the replacement for the function."""


@dataclass
class Call:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    line: int | None
    after_error: Callable[[Record], Record] = lambda record: record
    """A handler may set this, for work that is only worth doing if the call fails."""
    built: Any = None
    """A handler may set this. Each library that TVM uses during the call then belongs to this build."""
    seconds: float = 0
    """How long TVM took."""

    def arguments(self) -> dict[str, Any]:
        """Return the arguments by name, without those that have their default value."""
        signature = inspect.signature(self.function)
        named: dict[str, Any] = {}
        for name, value in signature.bind(*self.args, **self.kwargs).arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                named.update(value)
            elif type(value) not in (type(None), bool, int, str) or value != parameter.default:
                named[name] = value
        return named


class Recorder:
    def __init__(self, job: RunScript, events: Events, endings: Endings) -> None:
        self.job, self.emit, self.endings, self._folder = job, events.emit, endings, events.folder
        self.origins, self.runs = Origins(), RunLog(events)
        self.modules, self.libraries = Memory(), Memory(MOST_LIBRARIES)
        self.has_applied_passes = False
        self.builds: list[Any] = []
        self.schedules: list[Any] = []
        self.open_calls: dict[int, Call | None] = {}
        """The recorded call that is under way in each thread."""
        self._numbers = itertools.count()

    @property
    def is_busy(self) -> bool:
        """True during a recorded call. The calls that it makes, also in threads of its own, are not the script's."""
        return bool(self.open_calls) and (get_ident() in self.open_calls or not any(user_frames()))

    @contextlib.contextmanager
    def busy(self, call: Call | None = None) -> Iterator[None]:
        thread, outer = get_ident(), dict(self.open_calls)
        self.open_calls[thread] = call
        try:
            yield
        finally:
            if thread in outer:
                self.open_calls[thread] = outer[thread]
            else:
                del self.open_calls[thread]

    def close(self) -> None:
        """Write down what is left, and let go of the script's variables, so that its archives and files close."""
        self.runs.write_down_the_latest()
        self.origins.frames.clear()
        self.endings.forget_errors()

    def number(self) -> int:
        """Return a new number. It is also new among the processes that the script forks."""
        return os.getpid() * NUMBERS_FOR_A_PROCESS + next(self._numbers)

    def new_path(self, suffix: str) -> Path:
        return self._folder / f"{self.number()}{suffix}"

    def line(self) -> int | None:
        return line_in(self.job, sys._getframe(1))

    def begin(self, kind: CallKind, steps: Steps, call: Call) -> CallBegan:
        try:
            record = next(steps)
        except CannotSpell as value:
            record = Record(gap=f"It is given {value}, which cannot be written as Python text.")
        except Exception as error:  # The script must go on as it would without us.
            record = Record(gap=f"Recording it raised {error!r}.")
        if call.line:
            record = replace(record, lines={**record.lines, kind: call.line})
        name = getattr(call.function, "__qualname__", "") if kind != "run" else ""
        return CallBegan(self.number(), kind, name or "a compiled function", call.line, record)

    def record(self, kind: CallKind, handler: Handler, call: Call) -> Any:
        with self.busy(call):
            steps = handler(self, call)
            began = self.begin(kind, steps, call)
            self.emit(began)
            printed, started = self.endings.printed_bytes(), time.perf_counter()
            try:
                result = call.function(*call.args, **call.kwargs)
            except BaseException as error:
                self.emit(CallEnded(began.number, Record()))
                self._raised(error, call, began, printed)
                raise
            call.seconds = time.perf_counter() - started
            with contextlib.suppress(Exception):  # Also the StopIteration with which it ends.
                steps.send((result, began.record))
            self.emit(CallEnded(began.number, began.record))
            return result

    def _raised(self, error: BaseException, call: Call, began: CallBegan, printed: int) -> None:
        if isinstance(error, Exception) and self.endings.is_tvms(error, bool(began.record.starts)):
            with contextlib.suppress(Exception):
                began = replace(began, record=call.after_error(began.record))
            self.endings.report_tvms(error, began, printed, expects_an_error())


def recorded(kind: CallKind, handler: Handler) -> Callable[[Recorder, Any], Any]:
    """For a Hook: report each call of the function."""

    def wrap(recorder: Recorder, function: Any) -> Any:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if recorder.is_busy:
                return function(*args, **kwargs)
            return recorder.record(kind, handler, Call(function, args, kwargs, recorder.line()))

        return functools.wraps(function)(wrapper) if inspect.isfunction(function) else wrapper

    return wrap


def remembered(recorder: Recorder, function: Any) -> Any:
    """For a Hook: remember the arguments of a constructor, or of a function that makes a pass."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if recorder.is_busy:
            return function(*args, **kwargs)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            recorder.endings.mistakes.set(error, "")  # The arguments are wrong.
            raise
        if function.__name__ == "__init__":
            recorder.origins.add(Origin(args[0], type(args[0]), args[1:], kwargs, recorder.line()))
        else:
            recorder.origins.add(Origin(result, function, args, kwargs, recorder.line()))
        return result

    return wrapper
