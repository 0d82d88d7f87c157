"""Writes the script that gives each needed variable the value that it had in the notebook.

A module is imported, and data is carried over in a file. Anything else, such as a pass or a compiled library, is made
again by the notebook's own statement, if that statement is harmless.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import sys
import textwrap
from pathlib import Path
from typing import Any, Callable, Iterator

from ..capture.source import DEFINITIONS, changed_part_of_tvm, registers
from .harmless import acts, is_harmless, values_read_by
from .history import ARGUMENT, History
from .messages import CannotHandOver, Written
from .statements import Scope, Statement
from .values import Saver, classes_of, is_ir, is_tvm_tensor, is_tvms, package_of

HEAD = """\
import contextlib as _contextlib
import sys as _sys
_sys.path += [folder for folder in {path!r} if folder not in _sys.path]
from tvm_triage_worker.live.values import carried as _carried, checked as _checked"""
GONE: Any = object()
"""The value of a variable that has been given another one since."""
TOP = -2


class Files:
    """The files of one hand-over. Several scripts share them."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._count = folder, 0
        self._saved: dict[tuple[int, bool], tuple[Any, str, Saver]] = {}

    def new_path(self, name: str) -> Path:
        self._count += 1
        (self._folder / str(self._count)).mkdir()
        return self._folder / str(self._count) / name

    def save(self, value: Any, notebook: Scope, may_guess: bool) -> tuple[str, Saver]:
        if (id(value), may_guess) not in self._saved:
            with self.new_path("value").open("wb") as file:
                saver = Saver(file, notebook.values, may_guess)
                try:
                    saver.dump(value)
                except Exception as error:  # A class may raise any error when it is pickled.
                    raise CannotHandOver(str(error)) from None
            self._saved[id(value), may_guess] = value, file.name, saver
        return self._saved[id(value), may_guess][1:]


class Writer:
    def __init__(self, history: History, files: Files, is_tested: bool = False, goes_back: bool = False) -> None:
        """With `is_tested`, the script counts only if it repeats a known error, so we may guess.

        With `goes_back`, what TVM computed is made again too. That leads from a module to its importer's model.
        """
        self._history, self._files, self._is_tested, self._goes_back = history, files, is_tested, goes_back
        self._all, self.end = [*history.past, *history.later], len(history.past)
        self._parts: dict[tuple[int, str], tuple[str, int]] = {}
        """The text of each part of the script with its line in the cell, by its place in the history."""
        self._done: set[tuple[str, Scope, int]] = set()

    def script(self, last: str, lines: list[int]) -> Written:
        """`lines` are those of `last` in the cell."""
        parts = [self._parts[place] for place in sorted(self._parts)]
        code = "\n".join([*(text for text, _ in parts), last])
        head = [(HEAD.format(path=sys.path), 0), *((f"import {name}", 0) for name in _packages_in(code))] * bool(parts)
        shown = [line and line + n for text, line in head + parts for n in range(text.count("\n") + 1)]
        path = self._files.new_path("script.py")
        path.write_text("\n".join([*(text for text, _ in head), code, ""]), encoding="utf-8", errors="replace")
        return Written(str(path), (*shown, *lines), self._history.cell)

    def script_for(self, call: Statement, with_changes_to_tvm: bool) -> Written:
        if not is_harmless(call, may_differ=True):
            raise CannotHandOver("The call may write files or take long, so it was not made again.")
        if with_changes_to_tvm:
            self.need_changes_to_tvm()
        text = self._with_needs(call, self.end)
        return self.script(text, [call.line] * (text.count("\n") + 1))

    def need_changes_to_tvm(self, apart_from: str = "") -> None:
        """Keep the statements that register a function with TVM, or replace a part of it."""
        notebook = self._history.notebook
        changes = {s.text: i for i, s in enumerate(self._history.past) if s.scope is notebook and _changes_tvm(s)}
        for index in (index for text, index in changes.items() if text not in apart_from):
            with contextlib.suppress(*[CannotHandOver] * self._is_tested):
                self._keep(index, self.end)

    def need(self, name: str, scope: Scope, at: int) -> None:
        """Give the variable the value that it had before the statement number `at`."""
        home = scope.home_of(name)
        bindings = [i for i, step in enumerate(self._all) if name in step.binds and step.scope is home]
        made = max((index for index in bindings if index < at), default=-1)
        value = home.values.get(name, GONE)
        is_rebound = any(index >= at and not _is_import(self._all[index]) for index in bindings)
        # A name with no value may be one of Python's own, or its statement has never run.
        if (name, home, at) in self._done or (value is GONE and (made < 0 or not (is_rebound or home.outer))):
            return
        self._done.add((name, home, at))
        changes = [i for i in range(made + 1, len(self._all)) if _changes(self._all[i], name, home, value)]
        before = [index for index in changes if index < at]
        if is_rebound:
            value = GONE
        if line := _import_of(name, value):
            self._parts[TOP, name] = line, 0
            return
        is_exact = before == changes and name not in home.reassigned
        place = max([made, *before]), name

        def make_again(check: bool = False) -> None:
            self._make_again(made, before, at)
            if check:
                self._carry(place, value, f"_checked({name}, {{}})", at)

        ways: list[Callable[[], None]] = [lambda: self._carry(place, value, "_carried({})", at), make_again]
        if not is_exact:
            ways.reverse()
        elif self._goes_back and _is_result(value) and any(map(self._uses_tvm, [made, *before])):
            ways.insert(0, lambda: make_again(check=True))
        if self._is_tested:
            ways.append(lambda: self._carry(place, value, "_carried({})", at, may_guess=True))
        self._first_that_works(ways, name, value)

    def _first_that_works(self, ways: list[Callable[[], None]], name: str, value: Any) -> None:
        needed = None
        for way in ways:
            parts, done = dict(self._parts), set(self._done)
            try:
                return way()
            except (CannotHandOver, RecursionError) as error:
                self._parts, self._done = parts, done
                needed = error if isinstance(error, _Missing) else needed
        raise needed or _Missing(name, value)

    def _carry(self, place: tuple[int, str], value: Any, call: str, at: int, may_guess: bool = False) -> None:
        if value is GONE:
            raise CannotHandOver
        path, saver = self._files.save(value, self._history.notebook, may_guess)
        if place[1] in saver.names:  # It is a function or a class of the notebook, so its source is needed.
            raise CannotHandOver
        for name in saver.names:
            self.need(name, self._history.notebook, at)
        for framework in saver.packages & {"torch", "mxnet"}:  # The script's imports choose what is loaded first.
            self._parts[TOP, framework] = f"import {framework}", 0
        self._parts[place] = f"{place[1]} = {call.format(repr(path))}", 0

    def _make_again(self, made: int, changes: list[int], at: int) -> None:
        if made < 0:
            raise CannotHandOver
        self._keep(made, at)
        for index in (index for index in changes if not acts(self._all[index])):
            with contextlib.suppress(*[CannotHandOver] * self._is_tested):
                self._keep(index, at, may_have_failed=True)

    def _keep(self, index: int, used_at: int, may_have_failed: bool = False) -> None:
        statement = self._all[index]
        is_definition = isinstance(statement.node, DEFINITIONS) or _changes_tvm(statement) or _is_import(statement)
        if not is_definition and not is_harmless(statement, self._is_tested):
            raise CannotHandOver
        if (index, "") not in self._parts:
            self._parts[index, ""] = "", 0
            try:
                text = self._with_needs(statement, index, may_have_failed)
            finally:
                del self._parts[index, ""]
            opening = text.count("\n") - statement.text.count("\n")
            self._parts[index, ""] = text, max(statement.line - opening, 0)
        for name in statement.reads if is_definition else ():  # A function reads them when it is called.
            self.need(name, statement.scope, used_at)

    def _with_needs(self, statement: Statement, at: int, may_have_failed: bool = False) -> str:
        """Return the statement's text, inside those of its `with` blocks that matter to TVM."""
        contexts = [c for c in statement.contexts if _is_setting(c) and is_harmless(c, self._is_tested)]
        for part in (*contexts, statement):
            for name in part.reads:
                self.need(name, part.caller or part.scope, at)
        items = ["_contextlib.suppress(Exception)"] * may_have_failed + [context.text for context in contexts]
        if not items:
            return statement.text
        if hasattr(statement.node, "body"):
            return f"with {', '.join(items)}:\n{textwrap.indent(statement.text, '    ')}"
        return f"with {', '.join(items)}: {statement.text}"

    def _uses_tvm(self, index: int) -> bool:
        """Return True if the statement calls TVM, or reads what an earlier call of TVM gave."""
        waiting = [index] if index >= 0 and not isinstance(self._all[index].node, DEFINITIONS) else []
        for position in waiting:
            statement = self._all[position]
            for name in statement.reads:
                home = statement.home_of(name)
                if _belongs_to_tvm(home.values.get(name)):
                    return True
                bindings = [i for i in range(position) if name in self._all[i].binds and self._all[i].scope is home]
                waiting += [earlier for earlier in bindings[-1:] if earlier not in waiting]
        return False


class _Missing(CannotHandOver):
    def __init__(self, name: str, value: Any) -> None:
        is_argument = name.startswith((ARGUMENT, "_frame_"))
        subject = f"The argument `{name.split('_', 2)[2]}`" if is_argument else f"The variable `{name}`"
        super().__init__(
            f"{subject} no longer has the value that it had then."
            if value is GONE
            else f"{subject}, of the type {type(value).__name__}, cannot be carried over to another process."
        )


def _changes(statement: Statement, name: str, home: Scope, value: Any) -> bool:
    how = statement.changes.get(name) if statement.home_of(name) is home else None
    if how is None or inspect.ismodule(value) or inspect.isclass(value) or name in statement.binds:
        return False
    if how == "argument":  # A kernel writes into its arguments, and a helper may add to a schedule or a list.
        only_looks = statement.text.startswith("print(") or "assert" in statement.text.partition("(")[0]
        return not only_looks and (is_tvm_tensor(value) or type(value).__name__ in ("Schedule", "list"))
    has_state = value is GONE or (is_tvms(value) and not is_ir(value) and not is_tvm_tensor(value))
    return how == "store" or has_state


def _changes_tvm(statement: Statement) -> bool:
    is_registered = registers(statement.node) and any(
        _belongs_to_tvm(statement.scope.values.get(name)) for name in statement.reads
    )
    has_run = statement.binds <= set(statement.scope.values)
    return (is_registered and has_run) or changed_part_of_tvm(statement.node, statement.scope.values) is not None


def _is_import(statement: Statement) -> bool:
    return isinstance(statement.node, (ast.Import, ast.ImportFrom))


def _is_setting(context: Statement) -> bool:
    """A PassContext or a target can be entered again for each statement. A BlockBuilder's function cannot."""
    values = [context.home_of(name).values.get(name) for name in context.reads]
    return not any(("tvm", "BlockBuilder") in classes_of(value) for value in values)


def _is_result(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else None
    if items is not None:
        return any(map(_is_result, items))
    return is_ir(value) or is_tvm_tensor(value) or package_of(type(value)) == "numpy"


def _belongs_to_tvm(value: Any) -> bool:
    values = [value]
    for item in values:
        is_named = inspect.ismodule(item) or inspect.isclass(item) or inspect.isroutine(item)
        if is_tvms(item) or (is_named and package_of(item) == "tvm"):
            return True
        if inspect.isfunction(item) and item.__module__ == value.__module__:
            values += [read for read in values_read_by(item) if not any(read is known for known in values)]
    return False


def _import_of(name: str, value: Any) -> str | None:
    if inspect.ismodule(value):
        return f"import {name}" if name == value.__name__ else f"import {value.__name__} as {name}"
    home = getattr(value, "__module__", None) if inspect.isclass(value) or inspect.isroutine(value) else None
    if home and home != "__main__" and getattr(sys.modules.get(home), own_name := value.__name__, None) is value:
        return f"from {home} import {own_name} as {name}"
    return None


def _packages_in(code: str) -> Iterator[str]:
    """Yield the submodules that the code reaches by their dotted names, and that the notebook has loaded."""
    aliases = {alias or name: name for name, alias in re.findall(r"^import ([\w.]+)(?: as (\w+))?$", code, re.M)}
    chains = (chain.split(".") for chain in dict.fromkeys(re.findall(r"(?<![\w.])\w+(?:\.\w+)+", code)))
    names = (".".join([aliases[c[0]], *c[1:end]]) for c in chains if c[0] in aliases for end in range(2, len(c) + 1))
    return (name for name in dict.fromkeys(names) if getattr(sys.modules.get(name), "__name__", None) == name)
