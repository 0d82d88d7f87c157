"""What a kernel can hand over: an error, a cell, and the objects in a call of ours."""

from __future__ import annotations

import ast
import itertools
import os
import sys
import traceback
from dataclasses import replace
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
from .values import classes_of, pass_names, target_text
from .writer import Files, Writer

NO_ERROR = "There is no error to diagnose. Run the cell that fails, and then %triage."
NOT_TVMS = (
    "TVM did not raise this error: {}\nIf a result of TVM may have caused it, run the cell under %%triage, which tests "
    "each run."
)
NO_CALL = "There is no call of an importer, a pass, a build or a run to repeat."
IN_THE_CELL = "Make it inside the cell."
USE_PASSES = """\
import tvm as _tvm
from tvm_triage_worker.live.values import pass_names as _names
assert _names(_argument_passes) == {names!r}
for _step in _argument_passes if isinstance(_argument_passes, (list, tuple)) else [_argument_passes]:
    with _contextlib.suppress(Exception):
        _step(_tvm.IRModule())"""
"""The recorder writes each pass down before it runs."""
USE_SCHEDULE = """\
import tvm as _tvm
_tvm.transform.Sequential([])(_argument_model.mod)"""


def last_error() -> BaseException:
    error: BaseException | None = getattr(sys, "last_value", None)
    if error is None or _is_usage_error(error):
        raise CannotHandOver(NO_ERROR)
    return error


def keep_last_error(shell: Any) -> None:
    """A mistyped magic raises a UsageError. Do not let it replace the error that the user wants to diagnose."""
    kept: dict[str, Any] = {}

    def after_cell(_: Any = None) -> None:
        if _is_usage_error(getattr(sys, "last_value", None)):
            vars(sys).update(kept)
        else:
            kept.update({name: value for name, value in vars(sys).items() if name.startswith("last_")})

    after_cell()
    shell.events.register("post_run_cell", after_cell)


def _is_usage_error(error: BaseException | None) -> bool:
    return ("IPython", "UsageError") in classes_of(error)


def hand_over_error(error: BaseException, folder: Path) -> LiveError:
    """Write scripts that repeat the call of TVM, or the check of its result, that raised this error or its cause."""
    cause = next((cause for cause in _chain(error) if _is_for_us(cause)), None)
    if cause is None:
        raise CannotHandOver(NOT_TVMS.format(said_by(error)))
    (places, inner), outer = _split(cause), _split(error)[0]
    catcher = next((index for index, (frame, _) in enumerate(outer) if frame is places[0][0]), 0)
    places = outer[:catcher] + places  # The traceback of a cause begins where it was caught.
    went_on = error is not getattr(sys, "last_value", None)
    history = History.up_to(places, went_on)
    is_check = _is_check(cause)
    scripts, gap = _scripts_for(history, inner, is_check, Files(folder))
    frames = traceback.extract_tb(cause.__traceback__)
    raised = described_error(cause, [frame for frame in frames if f"{os.sep}IPython{os.sep}" not in frame.filename])
    found = LiveError(raised, said_by(cause), key_of(cause), history.line or None, is_check, scripts, gap)
    is_old = history.has_later_cells and not went_on
    return replace(found, target=_target_in(inner), old_cell=history.cell.strip().partition("\n")[0] * is_old)


def _target_in(frames: list[FrameType]) -> str:
    targets = (frame.f_locals.get("target") for frame in frames)
    target = next((found for found in targets if isinstance(found, str) or ("tvm", "Target") in classes_of(found)), "")
    return target if isinstance(target, str) else target_text(target)


def _scripts_for(
    history: History, inner: list[FrameType], is_check: bool, files: Files
) -> tuple[tuple[Written, ...], str]:
    """Each script relies less on our reading of the user's code. If there is none, also say what is missing."""
    call = history.as_called(inner[0]) if inner else history.as_written()
    tries = [(call, True)]
    if not is_check:  # A check needs the run that gave its values.
        bare = next(filter(None, map(history.from_frame, filter(_is_safe, inner))), None)
        tries += [(call, False), (bare, False)]
    scripts: dict[str, Written] = {}
    gaps = []
    # One of the notebook's changes to TVM may have failed, and would then end each script.
    for (statement, goes_back), with_changes in itertools.product(tries, (True, False)):
        try:
            if statement:
                written = Writer(history, files, True, goes_back).script_for(statement, with_changes)
                scripts.setdefault(Path(written.path).read_text(encoding="utf-8"), written)
        except CannotHandOver as gap:
            gaps.append(str(gap))
    return tuple(scripts.values()), "" if scripts else next(iter(gaps), NO_CALL)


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
    use = USE_PASSES.format(names=pass_names(passes))
    return _using(history, "passes", passes, given[0] if len(given) == 1 else None, use, folder)


def hand_over_schedule(schedule: Any, folder: Path) -> Written:
    history = _history_of_caller()
    names = (node for call in history.calls() for node in ast.walk(call) if isinstance(node, ast.Name))
    given = (node for node in names if history.scope.home_of(node.id).values.get(node.id) is schedule)
    return _using(history, "model", schedule, next(given, None), USE_SCHEDULE, folder)


def _history_of_caller() -> History:
    places = [place for place in traceback.walk_stack(sys._getframe()) if _is_users(place[0])]
    return History.up_to(places[::-1]) if places else History({})


def _using(history: History, parameter: str, value: Any, given: ast.expr | None, use: str, folder: Path) -> Written:
    """`given` is the expression that the value came from, if it is known."""
    name = ARGUMENT + parameter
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
