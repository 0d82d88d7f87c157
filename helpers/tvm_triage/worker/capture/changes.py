"""Finds the statements with which a script changes TVM itself, such as by adding a converter to an importer."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
import math
from typing import Any, Iterator, Mapping

from .messages import Expression
from .places import user_frames
from .spelling import DEFINITIONS, CannotSpell, Origins, Speller, parsed


def changes_to_tvm(origins: Origins) -> Iterator[Expression]:
    """Yield the registrations and the assignments that have run at the top level of the user's files on the stack."""
    frames = list(user_frames())
    running = {frame.f_code.co_filename: frame.f_lineno for frame in frames if frame.f_code.co_name == "<module>"}
    for filename, scope in {frame.f_code.co_filename: frame.f_globals for frame in reversed(frames)}.items():
        for node in parsed(filename).body:
            if (node.end_lineno or 0) >= running.get(filename, math.inf):
                break
            with contextlib.suppress(CannotSpell):
                if isinstance(node, DEFINITIONS) and any("register" in ast.dump(d) for d in node.decorator_list):
                    yield Speller(origins).definition(node, filename, scope)
                elif changed := _changed_part(node, scope):
                    title = ast.get_source_segment("".join(linecache.getlines(filename)), changed)
                    yield Speller(origins).statement(str(title), node, filename, scope)


def _changed_part(node: ast.stmt, scope: Mapping[str, Any]) -> ast.expr | None:
    if isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Name):
        part = node.targets[0]
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and "register" in ast.dump(node.value.func):
        part = node.value.func
    else:
        return None
    root: Any = part
    while isinstance(root, (ast.Attribute, ast.Subscript, ast.Call)):
        root = root.func if isinstance(root, ast.Call) else root.value
    value = scope.get(getattr(root, "id", ""))
    if inspect.ismodule(value):
        return part if value.__name__.startswith("tvm") else None
    is_named = inspect.isclass(value) or inspect.isroutine(value)
    return part if is_named and str(value.__module__).startswith("tvm") else None
