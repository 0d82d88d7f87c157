"""Lists the statements that led to a call: the earlier cells, and then each of the user's functions on the way."""

from __future__ import annotations

import ast
import contextlib
import dis
import inspect
import linecache
import re
from types import FrameType
from typing import Any, Mapping, Sequence

from ..capture.source import first_line
from .statements import Scope, Statement, bound_in, text_of

CELLS = "_ih"
"""IPython keeps the text of each cell that has run in this variable."""
TIMED = re.compile(r"get_ipython\(\)\.run_cell_magic\('(?:time|capture)', '[^']*', (.*)\)\s*", re.DOTALL)
BLOCKS = ("body", "handlers", "orelse", "finalbody")
ARGUMENT = "_argument_"


class History:
    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.notebook = self.scope = Scope(namespace)
        self.past: list[Statement] = []
        self.later: list[Statement] = []
        """These ran after the call, so the variables that they bind no longer hold what the call saw."""
        self.has_later_cells = False
        self.contexts: tuple[Statement, ...] = ()
        self.cell, self.line = "", 0
        """The text of the cell that made the call, and its line there."""
        self.current: Any = None
        """The innermost statement that was running, if its source is known."""
        self.source = ""
        """The text of the cell or the file that holds `current`."""
        self._cells = [_without_magic(cell) for cell in namespace.get(CELLS, ())]

    @classmethod
    def of_notebook(cls, namespace: Mapping[str, Any]) -> History:
        history = cls(namespace)
        history.past = history._statements_of(history._cells)
        return history

    @classmethod
    def up_to(cls, places: Sequence[tuple[FrameType, int]], went_on: bool = False) -> History:
        """`places` are the user's frames with their lines, the outermost first. With `went_on`, that one went on."""
        tops = [index for index, (frame, _) in enumerate(places) if frame.f_code.co_name == "<module>"]
        start = tops[-1] if tops else 0
        frame, line = places[start]
        history = cls(frame.f_globals) if tops else cls.of_notebook(frame.f_globals)
        if tops and frame.f_code.co_filename.startswith("<timed "):
            history._enter_cell(_source_of(places[tops[0]][0]), line + 1, went_on)
        elif tops:
            history._enter_cell(_source_of(frame), line, went_on)
        else:
            history.cell, history.line = _source_of(frame), line
        for index, (frame, line) in enumerate(places[start + bool(tops) :]):
            history._enter_function(frame, line, went_on and not tops and not index)
        return history

    def _enter_cell(self, source: str, line: int, went_on: bool) -> None:
        runs = [index for index, cell in enumerate(self._cells) if cell.strip() == source.strip()]
        # Its earlier runs are left out, because they have most likely failed too.
        position = runs[-1] if runs else len(self._cells)
        self.past = self._statements_of([cell for cell in self._cells[:position] if cell.strip() != source.strip()])
        self.cell, self.line, self.source = source, line, source
        self._enter_block(_parsed(source).body, line, went_on)
        since = self._statements_of(self._cells[position + 1 :])
        self.later += since
        self.has_later_cells = any(
            isinstance(s.node, (ast.Assign, ast.With)) and "diagnose" not in s.text for s in since
        )

    def _enter_function(self, frame: FrameType, line: int, went_on: bool) -> None:
        code = frame.f_code
        outer = self.notebook if frame.f_globals is self.notebook.values else Scope(frame.f_globals)
        scope = Scope(dict(frame.f_locals), outer, frozenset(code.co_varnames + code.co_cellvars + code.co_freevars))
        if call := self.call_of(frame):
            for name, argument in _arguments(call, frame):
                self.give(name, argument, scope)
        self.scope, self.source, self.current = scope, _source_of(frame), None
        for node in ast.walk(_parsed(self.source)):
            if isinstance(node, ast.FunctionDef) and (node.name, first_line(node)) == (
                code.co_name,
                code.co_firstlineno,
            ):
                self._enter_block(node.body, line, went_on)

    def _enter_block(self, block: list[Any], line: int, went_on: bool) -> None:
        for node in block:
            if node.end_lineno < line:
                self.past.append(self._statement(node))
            elif first_line(node) <= line and self.current is None:
                self._enter_statement(node, line, went_on)
            elif went_on:
                self.later.append(self._statement(node))

    def _enter_statement(self, node: Any, line: int, went_on: bool) -> None:
        blocks = [getattr(part, "body", None) for part in getattr(node, "handlers", ())]
        blocks += [getattr(node, name, None) for name in BLOCKS if name != "handlers"]
        inner = next((b for b in blocks if b and first_line(b[0]) <= line <= b[-1].end_lineno), None)
        if inner is None:
            self.current = node
            return
        if went_on and isinstance(node, (ast.For, ast.While)):
            self.later.append(self._statement(node))
        if isinstance(node, ast.For):
            self.past += [self._loop_variable(name, node) for name in bound_in(node.target)]
        for item in getattr(node, "items", ()):
            self.contexts += (Statement(self.expression(item.context_expr), self.scope),)
            names = bound_in(item.optional_vars) if item.optional_vars else ()
            self.past += [Statement(f"{name} = None", self.scope, can_run=False) for name in names]
        self._enter_block(inner, line, went_on)

    def _loop_variable(self, name: str, loop: ast.For) -> Statement:
        """It can be made again only if it is an item of a list that has a name."""
        items = getattr(loop.iter, "id", "")
        values = self.scope.home_of(items).values.get(items)
        for index, value in enumerate(values if isinstance(values, (list, tuple)) else ()):
            if value is self.scope.values.get(name):
                return Statement(f"{name} = {items}[{index}]", self.scope)
        return Statement(f"{name} = None", self.scope, can_run=False)

    def _statement(self, node: Any) -> Statement:
        line = first_line(node) if self.scope is self.notebook else 0
        return Statement(text_of(node, self.source), self.scope, self.contexts, line)

    def _statements_of(self, cells: list[str]) -> list[Statement]:
        return [Statement(text_of(node, cell), self.notebook) for cell in cells for node in _parsed(cell).body]

    def expression(self, node: ast.AST) -> str:
        text = str(ast.get_source_segment(self.source, node))
        return f"({text})" if "\n" in text or isinstance(node, ast.NamedExpr) else text

    def give(self, name: str, node: ast.AST, scope: Scope) -> None:
        """Note that a variable of `scope` got its value from this expression of the current statement."""
        self.past.append(Statement(f"{name} = {self.expression(node)}", scope, self.contexts, self.line, self.scope))

    def calls(self) -> list[ast.Call]:
        """Return the calls in the current statement, the outermost first."""
        parts = [] if self.current is None else ast.iter_child_nodes(self.current)
        nodes = (node for part in parts if not isinstance(part, ast.stmt) for node in ast.walk(part))
        return [node for node in nodes if isinstance(node, ast.Call)]

    def call_of(self, frame: FrameType) -> ast.Call | None:
        """Return the call in the current statement that led to this frame."""
        name = frame.f_code.co_name
        name = type(frame.f_locals.get("self")).__name__ if name == "__init__" else name
        named = [call for call in self.calls() if getattr(call.func, "attr", getattr(call.func, "id", "")) == name]
        if name == "__call__":
            named = [call for call in self.calls() if not isinstance(call.func, ast.Attribute)]
        return next(iter(named), None)

    def as_called(self, frame: FrameType) -> Statement | None:
        """Return the call that led to this frame of TVM, with the arguments that the frame still holds."""
        call = self.call_of(frame)
        if call is None:
            return self.as_written()
        parameters = {node: name for name, node in _arguments(call, frame)}
        if frame.f_code.co_name == "__call__":
            parameters = {call.func: "self", **parameters}
        scope = _scope_of_arguments(frame, self.scope)
        for node, name in parameters.items():
            self.give(ARGUMENT + name, node, scope)

        def text(node: Any) -> str:
            return ARGUMENT + parameters[node] if node in parameters else self.expression(node)

        keywords = (f"{k.arg}={text(k.value)}" if k.arg else f"**{text(k.value)}" for k in call.keywords)
        words = ", ".join([*map(text, call.args), *keywords])
        return Statement(f"{text(call.func)}({words})", scope, self.contexts, self.line)

    def as_written(self) -> Statement | None:
        if isinstance(self.current, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr)):
            text = self.current.value and self.expression(self.current.value)
        else:
            text = text_of(self.current, self.source) if isinstance(self.current, ast.Assert) else None
        return Statement(text, self.scope, self.contexts, self.line) if text else None

    def from_frame(self, frame: FrameType) -> Statement | None:
        """Write a call of this frame's function from its variables alone. This needs none of the user's source."""
        code, values = frame.f_code, frame.f_locals
        names = [name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name in values]
        function: Any = frame.f_globals.get(code.co_name) if names[:1] != ["self"] else values[names.pop(0)]
        if code.co_name != "__call__" and getattr(function, "__code__", None) is not code:
            return None
        defaults = inspect.signature(function).parameters
        names = [name for name in names if name not in defaults or values[name] is not defaults[name].default]
        # TVM replaces the name of a pipeline with its passes.
        names = [name for name in names if "pipeline" not in name or isinstance(values[name], str)]
        known = {f"_frame_{name}": values[name] for name in names}
        known["_function"] = function
        words = ", ".join(f"{name}=_frame_{name}" for name in names)
        return Statement(f"_function({words})", Scope(known, self.scope, frozenset(known)), self.contexts, self.line)


def _arguments(call: ast.Call, frame: FrameType) -> list[tuple[str, ast.expr]]:
    """Pair the parameters of the frame's function with the expressions that the call gives them."""
    code = frame.f_code
    names = [name for name in code.co_varnames[: code.co_argcount] if name not in ("self", "cls")]
    is_plain = not any(isinstance(node, ast.Starred) for node in call.args)
    pairs = list(zip(names, call.args if is_plain else ()))
    names += code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    return pairs + [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg in names]


def _scope_of_arguments(frame: FrameType, outer: Scope) -> Scope:
    done = (step for step in dis.get_instructions(frame.f_code) if step.offset < frame.f_lasti)
    stores = (step.argval for step in done if step.opname.startswith(("STORE_FAST", "STORE_DEREF")))
    stored = (name for names in stores for name in ([names] if isinstance(names, str) else names))
    values = {ARGUMENT + name: value for name, value in frame.f_locals.items()}
    names = frozenset(ARGUMENT + name for name in frame.f_code.co_varnames)
    return Scope(values, outer, names, frozenset(ARGUMENT + name for name in stored))


def _source_of(frame: FrameType) -> str:
    return _without_magic("".join(linecache.getlines(frame.f_code.co_filename)))


def _without_magic(cell: str) -> str:
    """Return the code under %%time, at the lines that it has in the cell."""
    with contextlib.suppress(ValueError, SyntaxError):
        if timed := TIMED.fullmatch(cell):
            return f"\n{ast.literal_eval(timed[1])}"
    return cell


def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # Such a cell has not run.
        return ast.parse("")
