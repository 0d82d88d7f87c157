"""Decides whose fault an error is, and reports each error that stops the script."""

from __future__ import annotations

import itertools
import os
import re
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from ..errors import described_error, is_own_file
from ..events import Events
from ..protocol import LOG, Raised
from .memory import Memory
from .messages import CallBegan, CallRaised, RunScript, ScriptStopped
from .places import is_tvm_file, is_user_file

MOST_PRINTED_BYTES, LONGEST_MESSAGE, KEY_WORDS = 20_000, 400, 60
PLAIN_MISTAKES = (NameError, ImportError, SyntaxError, OSError)
TAKE_DATA = ("set_input", "set_one_input", "set_input_zero_copy", "save_function", "copyfrom", "tensor", "array")
"""These functions of TVM's runtime only check and copy what they are given."""


class Endings:
    def __init__(self, job: RunScript, events: Events) -> None:
        self._job, self._events = job, events
        self._reported = Memory()
        self.mistakes = Memory()
        """The errors that are known to be the script's own, each with what to change."""
        self.has_failed_check = False

    def forget_errors(self) -> None:
        self._reported, self.mistakes = Memory(), Memory()

    def printed_bytes(self) -> int:
        return (self._events.folder / LOG).stat().st_size

    def is_tvms(self, error: BaseException, may_blame_own_pass: bool = False) -> bool:
        """Return True if TVM raised the error, and not the script or another package that the script called."""
        if self._reported.get(error) or self.mistakes.get(error) is not None:
            return bool(self._reported.get(error))
        frames = _frames_of(error)
        if any(Path(f.filename).parts[-2:] == ("target", "target.py") and f.name == "__init__" for f in frames):
            return False
        inner = itertools.takewhile(lambda frame: not is_user_file(frame.filename), reversed(frames))
        if any(is_tvm_file(frame.filename) for frame in inner):
            return not isinstance(error, (ImportError, FileNotFoundError))
        return may_blame_own_pass and bool(frames) and not isinstance(error, PLAIN_MISTAKES)

    def report_tvms(
        self, error: BaseException, call: CallBegan | None, printed_from: int = 0, is_expected: bool = False
    ) -> None:
        self._reported.set(error, True)
        line = call.line if call else self._line_of(error)
        self._events.emit(CallRaised(call, line, self._described(error, printed_from), is_expected))

    def end_script(self, error: BaseException) -> NoReturn:
        if isinstance(error, SystemExit):
            if error.code:
                message, printed = f"It exits with {error.code!r}.", self.printed_bytes()
                self._events.emit(ScriptStopped("assertion", self._line_of(error), message, "", printed))
            raise error
        is_in_report = self.report(error)
        if getattr(sys.excepthook, "__module__", None) not in ("sys", "tvm"):
            sys.excepthook(type(error), error, error.__traceback__)
        elif not is_in_report:
            frames = traceback.format_list(_frames_of(error))
            said = traceback.format_exception_only(type(error), error)
            os.write(2, "".join(["Traceback (most recent call last):\n", *frames, *said]).encode(errors="replace"))
        sys.exit(1)

    def report(self, error: BaseException) -> bool:
        """Report an error that the script did not catch. Return True if our report will show it."""
        frames, how = _frames_of(error), "mistake"
        is_check = isinstance(error, AssertionError) and f"{os.sep}testing{os.sep}" in frames[-1].filename
        if not self._reported.get(error) and self.mistakes.get(error) is None and (name := _refused_data(frames)):
            self.mistakes.set(error, f"TVM's {name}() refuses what it is given. Check the name, shape and dtype.")
        if _is_tvms_in_child(error) or (not is_check and self.is_tvms(error)):
            how = "TVM's error"
            if not self._reported.get(error):
                self.report_tvms(error, None)
        elif isinstance(error, AssertionError):
            how = "assertion"
        stopped: Any = how, self._line_of(error), said_by(error), self.mistakes.get(error) or "", self.printed_bytes()
        self._events.emit(replace(ScriptStopped(*stopped), key=key_of(error)))
        return how == "TVM's error" or (is_check and self.has_failed_check)

    def _line_of(self, error: BaseException) -> int | None:
        places = [(frame.filename, frame.lineno) for frame in reversed(_frames_of(error))]
        return self._job.line_among([*places, (self._job.path, getattr(error, "lineno", None))])

    def _described(self, error: BaseException, printed_from: int) -> Raised:
        """Relay prints its type errors, so the text starts with what was printed during the call."""
        raised = described_error(error, _frames_of(error))
        if _is_tvms_in_child(error):
            return replace(raised, text=str(error.__cause__).strip('"\n'))
        with (self._events.folder / LOG).open("rb") as log:
            log.seek(max(printed_from, self.printed_bytes() - MOST_PRINTED_BYTES))
            return replace(raised, text=log.read().decode(errors="replace") + raised.text)


def said_by(error: BaseException) -> str:
    return " ".join(traceback.format_exception_only(type(error), error)[-1].split())[:LONGEST_MESSAGE]


def key_of(error: BaseException) -> str:
    """Return a text that is equal for one error in two processes, where counters, sets and C++ frames may differ."""
    numbers = r"0x[\da-f]+" if isinstance(error, AssertionError) else r"0x[\da-f]+|\d+"
    without_cpp_frames = re.sub(r"(?m)^ +\d+: .*", "", str(error))
    words = re.findall(r"\w+", re.sub(numbers, "", without_cpp_frames))
    return " ".join([type(error).__name__, *sorted(words[-KEY_WORDS:])])


def _frames_of(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if not is_own_file(frame.filename)]


def _refused_data(frames: list[traceback.FrameSummary]) -> str | None:
    """Return the name of the function that the script called, if it is one of TAKE_DATA."""
    inner = list(itertools.takewhile(lambda frame: not is_user_file(frame.filename), reversed(frames)))
    return inner[-1].name if inner and is_tvm_file(inner[-1].filename) and inner[-1].name in TAKE_DATA else None


def _is_tvms_in_child(error: BaseException) -> bool:
    """A pool of processes raises the child's error again, with the child's traceback as text in its cause."""
    if "RemoteTraceback" not in type(error.__cause__).__name__:
        return False
    files = [line.split('"')[1] for line in str(error.__cause__).splitlines() if line.startswith('  File "')]
    inner = itertools.takewhile(lambda file: not is_user_file(file), reversed(files))
    return any({"tvm", "tvm_ffi"} & set(Path(file).parts) for file in inner) and not isinstance(error, ImportError)
