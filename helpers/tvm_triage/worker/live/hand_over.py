"""What a kernel can hand over: an error, a cell, and the objects in a call of ours."""

from __future__ import annotations

import ast
import itertools
import os
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import Any, Iterator, Mapping

from ..capture.endings import key_of, said_by
from ..capture.places import is_tvm_file, is_user_file
from ..errors import described_error
from .harmless import ACTS
from .history import ARGUMENT, CELLS, History
from .messages import CannotHandOver, LiveError, Written
from .statements import Scope, bound_in, read_in
from .writer import Files, Writer

NO_ERROR = "There is no error to diagnose. Run the cell that fails, and then %triage."
NOT_TVMS = (
    "TVM did not raise this error: {}\nIf a result of TVM may have caused it, run the cell under %%triage, which tests "
    "each run."
)
IN_THE_CELL = "Make it inside the cell."
USE_PASSES = """\
import tvm as _tvm
for _step in _argument_passes if isinstance(_argument_passes, (list, tuple)) else [_argument_passes]:
    with _contextlib.suppress(Exception):
        _step(_tvm.IRModule())"""
"""The recorder writes each pass down before it runs."""
USE_SCHEDULE = """\
import tvm as _tvm
_tvm.transform.Sequential([])(_argument_model.mod)"""


def last_error() -> BaseException:
    error: BaseException | None = getattr(sys, "last_value", None)
    if error is None:
        raise CannotHandOver(NO_ERROR)
    return error


def hand_over_error(error: BaseException, folder: Path) -> LiveError:
    """Write scripts that repeat the call of TVM, or the check of its result, that raised this error or its cause."""
    cause = next((cause for cause in _chain(error) if _is_for_us(cause)), None)
    if cause is None:
        raise CannotHandOver(NOT_TVMS.format(said_by(error)))
    places, inner = _split(cause)
    callers = itertools.takewhile(lambda place: place[0] is not places[0][0], traceback.walk_tb(error.__traceback__))
    if cause is not error and any(frame is places[0][0] for frame, _ in traceback.walk_tb(error.__traceback__)):
        places = [place for place in callers if _is_users(place[0])] + places
    went_on = error is not getattr(sys, "last_value", None)
    history, files = History.up_to(places, went_on), Files(folder)
    call = history.as_called(inner[0]) if inner else history.as_written()
    is_check = _is_check(cause)
    of_frames = [] if is_check else [history.from_frame(frame) for frame in inner if _is_safe(frame)]
    scripts: dict[str, Written] = {}
    gaps: list[str] = []
    for statement, goes_back in [(call, True), (call, False), (next(filter(None, of_frames), None), False)]:
        try:
            if statement and (goes_back or not is_check):
                written = Writer(history, files, is_tested=True, goes_back=goes_back).script_for(statement)
                scripts.setdefault(Path(written.path).read_text(encoding="utf-8"), written)
        except CannotHandOver as gap:
            gaps += [] if scripts else [str(gap)]
    frames = traceback.extract_tb(cause.__traceback__)
    frames = (
        list(itertools.dropwhile(lambda frame: frame.filename != places[0][0].f_code.co_filename, frames)) or frames
    )
    raised = described_error(cause, frames)
    found = tuple(scripts.values())
    return LiveError(raised, said_by(cause), key_of(cause), history.line or None, is_check, found, "".join(gaps[:1]))


def hand_over_cell(cell: str, namespace: Mapping[str, Any], folder: Path) -> Written:
    """Write the cell as a script, after the notebook's variables that it reads."""
    history, text = History.of_notebook(namespace), f"\n{cell}"  # The empty line stands for the magic's own.
    history.cell = text
    writer = Writer(history, Files(folder))
    try:
        names = list(_read_by_cell(text))
        if names:
            writer.need_changes_to_tvm(apart_from=cell)
        for name in names:
            writer.need(name, history.notebook, writer.end)
    except CannotHandOver as gap:
        raise CannotHandOver(f"{gap} {IN_THE_CELL}") from None
    return writer.script(text, list(range(1, text.count("\n") + 2)))


def hand_over_passes(passes: Any, folder: Path) -> Written:
    """Write a script that makes these arguments of the user's call again, and shows each pass to the recorder."""
    history = _history_of_caller()
    given = [keyword.value for call in history.calls() for keyword in call.keywords if keyword.arg == "passes"]
    return _using(history, passes, given[0] if len(given) == 1 else None, USE_PASSES, folder)


def hand_over_schedule(schedule: Any, folder: Path) -> Written:
    history = _history_of_caller()
    names = (node for call in history.calls() for node in ast.walk(call) if isinstance(node, ast.Name))
    given = (node for node in names if history.scope.home_of(node.id).values.get(node.id) is schedule)
    return _using(history, schedule, next(given, None), USE_SCHEDULE, folder)


def _history_of_caller() -> History:
    places = [place for place in traceback.walk_stack(sys._getframe()) if _is_users(place[0])]
    return History.up_to(places[::-1]) if places else History({})


def _using(history: History, value: Any, given: ast.expr | None, use: str, folder: Path) -> Written:
    """`given` is the expression that the value came from, if it is known."""
    name = f"{ARGUMENT}passes" if use is USE_PASSES else f"{ARGUMENT}model"
    scope = Scope({name: value}, history.scope, frozenset([name]))
    if given:
        history.give(name, given, scope)
    writer = Writer(history, Files(folder))
    writer.need_changes_to_tvm()
    writer.need(name, scope, writer.end)
    return writer.script(use, [0] * (use.count("\n") + 1))


def _read_by_cell(text: str) -> Iterator[str]:
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError):  # The toolchain's Python reports it.
        return
    bound: set[str] = set()
    everything = {name for node in body for name in bound_in(node)}
    for node in body:  # A function may read what the cell binds further down.
        yield from read_in(node, text, bound | everything if isinstance(node, ast.FunctionDef) else bound)
        bound.update(bound_in(node))


def _chain(error: BaseException) -> Iterator[BaseException]:
    errors = [error]
    for found in errors:
        yield found
        errors += [other for other in (found.__cause__, found.__context__) if other and other not in errors]


def _is_users(frame: FrameType) -> bool:
    is_ours = str(frame.f_globals.get("__name__")).startswith("tvm_triage")
    return CELLS in frame.f_globals or (not is_ours and is_user_file(frame.f_code.co_filename))


def _split(error: BaseException) -> tuple[list[tuple[FrameType, int]], list[FrameType]]:
    """Return the user's frames with their lines, up to the call of TVM or of a check, and the frames inside it."""
    places = list(traceback.walk_tb(error.__traceback__))
    files = [frame.f_code.co_filename for frame, _ in places]
    start = next((index for index, file in enumerate(files) if is_tvm_file(file) or _is_testing(file)), len(places))
    return [place for place in places[:start] if _is_users(place[0])], [frame for frame, _ in places[start:]]


def _is_safe(frame: FrameType) -> bool:
    return is_tvm_file(frame.f_code.co_filename) and not ACTS.match(frame.f_code.co_name)


def _is_testing(file: str) -> bool:
    return f"{os.sep}testing{os.sep}" in file


def _is_check(error: BaseException) -> bool:
    inner = _split(error)[1]
    return isinstance(error, AssertionError) and (not inner or _is_testing(inner[0].f_code.co_filename))


def _is_for_us(error: BaseException) -> bool:
    places, inner = _split(error)
    if "tvm" not in sys.modules or not places or not isinstance(error, Exception) or isinstance(error, ImportError):
        return False
    return _is_check(error) or any(is_tvm_file(frame.f_code.co_filename) for frame in inner)
