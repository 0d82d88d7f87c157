"""Reads the script's source around a call, to learn what the script wants of it."""

from __future__ import annotations

import ast
import functools
import linecache
import re
from types import FrameType
from typing import Iterator, Literal

from .places import is_user_file, user_frames

Use = Literal["required", "looked at", ""]
"""What the script does if two arrays differ: it stops; it goes on; or it does not want them to be equal at all."""
EXPECTS_AN_ERROR = re.compile(r"raises|assertRaises\w*|assert_raises\w*")
EXITS = ("exit", "_exit", "quit", "SystemExit")
SCOPES = (ast.FunctionDef, ast.Lambda, ast.Module)
MOST_STEPS = 8


def expects_an_error() -> bool:
    """Return True if the running call is one that the script tests to raise, as inside pytest.raises."""
    return any(_catches_on_purpose(frame.f_code.co_filename, frame.f_lineno) for frame in user_frames())


def use_of_check(caller: FrameType, name: str) -> Use:
    """`name` is a function that compares two arrays, such as allclose."""
    if name.startswith("assert"):
        return "" if expects_an_error() else "required"
    return _use_of_result(caller, name, True, MOST_STEPS) if is_user_file(caller.f_code.co_filename) else ""


@functools.lru_cache(maxsize=None)
def _catches_on_purpose(filename: str, line: int) -> bool:
    for node in _nodes_on(filename, line):
        calls = [item.context_expr for item in node.items] if isinstance(node, ast.With) else [node]
        if any(EXPECTS_AN_ERROR.fullmatch(_name_of(call)) for call in calls):
            return True
        if isinstance(node, ast.Try) and node.handlers and line < node.handlers[0].lineno:
            after = [statement for statement in (*node.body, *node.orelse) if statement.lineno > line]
            if _fails(after, always=True):
                return True
    return False


def _use_of_result(frame: FrameType, name: str, means_equal: bool, steps: int) -> Use:
    """Find the call of `name` on the frame's line, and follow its result. `means_equal` says what True means."""
    filename = frame.f_code.co_filename
    calls = [node for node in _nodes_on(filename, frame.f_lineno) if isinstance(node, ast.Call)]
    named = [call for call in calls if _name_of(call) == name] or [
        c for c in calls if _is_variable_call(c, frame, name)
    ]
    return _most_careful([_use(call, frame, means_equal, steps) for call in named])


def _use(node: ast.AST, frame: FrameType, means_equal: bool, steps: int) -> Use:
    parent = _parents(frame.f_code.co_filename).get(node)
    if not steps or parent is None:
        return "looked at"
    if _negates(parent):
        return _use(parent, frame, not means_equal, steps - 1)
    if isinstance(parent, ast.Assert) or _name_of(parent) in ("assertTrue", "assertFalse", "assert_"):
        return "required" if means_equal == (_name_of(parent) != "assertFalse") else ""
    if isinstance(parent, (ast.If, ast.While)):
        return _use_in_branch(parent, frame, means_equal)
    if isinstance(parent, (ast.BoolOp, ast.GeneratorExp, ast.ListComp)) or _name_of(parent) in ("all", "any", "bool"):
        use = _use(parent, frame, means_equal, steps - 1)
        is_either = isinstance(getattr(parent, "op", None), ast.Or) or _name_of(parent) == "any"
        return "" if is_either and means_equal and use == "required" else use
    if isinstance(parent, (ast.Return, ast.Lambda)) and frame.f_back:
        return _use_of_result(frame.f_back, frame.f_code.co_name, means_equal, steps - 1)
    if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name):
        readers = _readers(parent.targets[0], frame.f_code.co_filename)
        return _most_careful([_use(reader, frame, means_equal, steps - 1) for reader in readers])
    return "looked at" if means_equal else ""


def _use_in_branch(branch: ast.If | ast.While, frame: FrameType, means_equal: bool) -> Use:
    if isinstance(branch, ast.While):
        return "looked at" if means_equal else ""
    if_equal, if_not = (branch.body, branch.orelse) if means_equal else (branch.orelse, branch.body)
    outer = list(_enclosing(branch, frame.f_code.co_filename))
    is_in_loop = any(isinstance(node, (ast.For, ast.While)) for node in outer)
    if _fails(if_equal) or (is_in_loop and any(isinstance(s, (ast.Break, ast.Return)) for s in if_equal)):
        return ""
    return "required" if _fails(if_not) else "looked at"


def _most_careful(uses: list[Use]) -> Use:
    return "" if "" in uses else "required" if "required" in uses else "looked at"


def _negates(node: ast.AST) -> bool:
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Eq, ast.Is)):
        return getattr(node.comparators[0], "value", None) is False
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)


def _fails(statements: list[ast.stmt], always: bool = False) -> bool:
    """Return True if one of the statements raises, or exits with an error. With `always`, exit(status) is none."""
    for statement in statements:
        call = statement.exc if isinstance(statement, ast.Raise) else getattr(statement, "value", None)
        if isinstance(call, ast.Call) and _name_of(call) in EXITS:
            if any(argument.value if isinstance(argument, ast.Constant) else not always for argument in call.args):
                return True
        elif (
            isinstance(statement, ast.Raise)
            or (isinstance(statement, ast.Expr) and _name_of(statement.value) == "fail")
            or (isinstance(statement, ast.Assert) and not getattr(statement.test, "value", True))
        ):
            return True
    return False


def _readers(variable: ast.Name, filename: str) -> list[ast.Name]:
    names = (node for node in ast.walk(list(_enclosing(variable, filename))[-1]) if isinstance(node, ast.Name))
    return [name for name in names if name.id == variable.id and isinstance(name.ctx, ast.Load)]


def _is_variable_call(call: ast.Call, frame: FrameType, name: str) -> bool:
    """The script may have the function under another name, as it always has a lambda."""
    value = {**frame.f_globals, **frame.f_locals}.get(_name_of(call))
    return getattr(value, "__name__", None) == name


def _name_of(node: ast.AST) -> str:
    """Return the last name of the function that the node calls, or "" if it is no call."""
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""


def _enclosing(node: ast.AST, filename: str) -> Iterator[ast.AST]:
    """Yield the nodes around this one, up to its function."""
    while not isinstance(node, SCOPES):
        node = _parents(filename)[node]
        yield node


@functools.lru_cache(maxsize=None)
def _nodes_on(filename: str, line: int) -> list[ast.AST]:
    nodes = (node for node in _parents(filename) if isinstance(node, (ast.stmt, ast.expr)))
    return [node for node in nodes if node.lineno <= line <= (node.end_lineno or 0)]


@functools.lru_cache(maxsize=None)
def _parents(filename: str) -> dict[ast.AST, ast.AST]:
    tree = ast.parse("".join(linecache.getlines(filename)))
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
