"""The statements that have run in a notebook, and the variables that each reads, binds and changes."""

from __future__ import annotations

import ast
import functools
from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping

from ..capture.source import DEFINITIONS, first_line, global_names, root_name

OWN_SCOPES = (*DEFINITIONS, ast.AsyncFunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
STORING_METHODS = {"append", "extend", "insert", "pop", "remove", "clear", "update", "add", "sort", "reverse", "fill"}
STORING_METHODS |= {"update_func", "copyfrom", "CopyFrom", "ClearField"}


@dataclass(eq=False)
class Scope:
    """The notebook's variables, or those of one call of a function."""

    values: Mapping[str, Any]
    outer: Scope | None = None
    own_names: frozenset[str] = frozenset()
    reassigned: frozenset[str] = frozenset()
    """The parameters that TVM's own code may have given another value."""

    def home_of(self, name: str) -> Scope:
        return self.outer.home_of(name) if self.outer and name not in self.own_names else self


@dataclass(eq=False)
class Statement:
    text: str
    """It can run on its own, unless `can_run` is False."""
    scope: Scope
    contexts: tuple[Statement, ...] = ()
    """The expressions of the `with` blocks that it stands in."""
    line: int = 0
    """Its line in the cell that the report is about, or 0."""
    caller: Scope | None = None
    """Where it reads its names, if it gives an argument to a function."""
    can_run: bool = True
    node: Any = field(init=False)

    def __post_init__(self) -> None:
        self.node = ast.parse(self.text).body[0]

    @functools.cached_property
    def binds(self) -> set[str]:
        return set(bound_in(self.node))

    @functools.cached_property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(read_in(self.node, self.text, set())))

    @functools.cached_property
    def changes(self) -> dict[str, str]:
        """For each variable that it may change in place, how: "store", "method" or "argument"."""
        found: dict[str, str] = {}
        for node in _walk(self.node):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                found = {**{getattr(argument, "id", ""): "argument" for argument in node.value.args}, **found}
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                if not any(isinstance(part, ast.Call) for part in ast.walk(node.func)):
                    is_store = node.func.attr in STORING_METHODS or found.get(root_name(node)) == "store"
                    found[root_name(node)] = "store" if is_store else "method"
            elif isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
                found[root_name(node)] = "store"
        return found

    def home_of(self, name: str) -> Scope:
        return (self.caller or self.scope).home_of(name)


def text_of(node: Any, source: str) -> str:
    """Return the source of a statement, without its indentation."""
    if not hasattr(node, "body") and not hasattr(node, "cases"):
        return str(ast.get_source_segment(source, node))
    lines = source.split("\n")[first_line(node) - 1 : node.end_lineno]
    indent = lines[0][: node.col_offset]
    return "\n".join(line[len(indent) :] if line.startswith(indent) else line for line in lines)


def bound_in(statement: ast.AST) -> Iterator[str]:
    for node in _walk(statement):
        if isinstance(node, (*DEFINITIONS, ast.AsyncFunctionDef)):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id


def read_in(node: Any, source: str, bound: set[str]) -> Iterator[str]:
    """Yield the names that the code reads before it binds them. Add those that it binds to `bound`."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield from {node.id} - bound
    elif isinstance(node, (ast.Name, ast.alias)):
        bound.update(bound_in(node))
    elif isinstance(node, OWN_SCOPES):
        bound.update(bound_in(node))
        text = text_of(node, source) if isinstance(node, ast.stmt) else f"({ast.get_source_segment(source, node)})"
        loops = {name for loop in getattr(node, "generators", ()) for name in bound_in(loop.target)}
        yield from (name for name in global_names(text) if name not in bound | loops)
    else:
        if isinstance(node, ast.AugAssign):
            yield from {root_name(node.target)} - bound
        first = [getattr(node, "value", None), getattr(node, "iter", None)]
        for child in sorted(ast.iter_child_nodes(node), key=lambda child: child not in first):
            yield from read_in(child, source, bound)


def _walk(statement: ast.AST) -> Iterator[ast.AST]:
    """Like ast.walk, but without the insides of functions, classes and comprehensions."""
    nodes = [statement]
    for node in nodes:
        yield node
        if not isinstance(node, OWN_SCOPES):
            nodes += ast.iter_child_nodes(node)
