"""Reads the user's Python source. It needs no TVM."""

from __future__ import annotations

import ast
import inspect
import symtable
from typing import Any, Iterator, Mapping

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def first_line(node: Any) -> int:
    return int(min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))))


def global_names(source: str) -> Iterator[str]:
    """Yield the names that this code reads from outside its functions and classes."""
    tables = [symtable.symtable(source, "<definition>", "exec")]
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            if symbol.is_referenced() and (symbol.is_global() or table is tables[0]):
                yield symbol.get_name()


def root_name(node: ast.AST) -> str:
    """Return the name that an expression such as a.b[0]() starts with, or ""."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def registers(node: ast.AST) -> bool:
    return isinstance(node, DEFINITIONS) and any("register" in ast.dump(d) for d in node.decorator_list)


def changed_part_of_tvm(node: ast.AST, scope: Mapping[str, Any]) -> ast.expr | None:
    """If the statement assigns to a part of TVM, or registers something with it, return that part."""
    if isinstance(node, ast.Assign) and not isinstance(node.targets[0], ast.Name):
        part = node.targets[0]
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and "register" in ast.dump(node.value.func):
        part = node.value.func
    else:
        return None
    value = scope.get(root_name(part))
    if inspect.ismodule(value):
        return part if value.__name__.startswith("tvm") else None
    is_named = inspect.isclass(value) or inspect.isroutine(value)
    return part if is_named and str(value.__module__).startswith("tvm") else None
