"""Decides which of the user's statements may run again in another process: those that only compute."""

from __future__ import annotations

import ast
import dis
import inspect
import re
from types import CodeType
from typing import Any, Iterator

from .statements import Statement
from .values import classes_of, package_of

PACKAGES = {"tvm", "numpy", "onnx", "builtins", "math", "time", "functools", "itertools", "collections", "typing"}
RANDOM_PACKAGES = {"torch", "random"}
ACTS = re.compile(
    r"(open|exec|eval|input|__import__|get_ipython|connect|request|remove|unlink|sleep|system|rpc|memmap|dump)$"
    r"|(save(?!_function)|export_lib|write|tofile|download|upload|mkdir|rmtree)|(\w*_)?(auto)?tun(e|ing)"
    r"|autotvm|auto_scheduler|meta_schedule"
)
"""These names touch files or the network, or take hours."""
RANDOM = re.compile(r"rand|default_rng|Generator$")


def is_harmless(statement: Statement, may_differ: bool) -> bool:
    """With `may_differ`, the statement may also give another value each time."""
    try:
        code = compile(statement.text, "<statement>", "exec")
    except SyntaxError:  # It returns, or leaves a loop.
        return False
    values = [statement.home_of(name).values.get(name) for name in statement.reads]
    return statement.can_run and _Check(may_differ).code(code, values)


def acts(statement: Statement) -> bool:
    return any(ACTS.match(node.attr) for node in ast.walk(statement.node) if isinstance(node, ast.Attribute))


class _Check:
    def __init__(self, may_differ: bool) -> None:
        self._may_differ = may_differ
        self._seen: set[int] = set()

    def code(self, code: CodeType, values: list[Any]) -> bool:
        words = [word for part in _codes_in(code) for word in part.co_names]
        texts = [text for part in _codes_in(code) for text in part.co_consts if isinstance(text, str)]
        if any(map(ACTS.match, words)) or any(text.endswith("_tuning") for text in texts):
            return False
        if not self._may_differ and any(map(RANDOM.match, words)):
            return False
        imported = (name.partition(".")[0] for name in _operands(code, "IMPORT_NAME"))
        return all(map(self._package, imported)) and all(map(self._value, values))

    def _package(self, name: str) -> bool:
        return name in PACKAGES or (self._may_differ and name in RANDOM_PACKAGES)

    def _value(self, value: Any) -> bool:
        if id(value) in self._seen:
            return True
        self._seen.add(id(value))
        if inspect.isfunction(value) and not self._package(package_of(value)):
            return self.code(value.__code__, values_read_by(value))
        if inspect.isclass(value):
            return any(package_of(base) == "tvm" for base in value.__mro__) or self._package(package_of(value))
        if inspect.ismodule(value) or inspect.isroutine(value):
            return self._package(package_of(value))
        packages = {package for package, name in classes_of(value) if name != "object"}
        is_random = not self._may_differ and "random" in type(value).__module__
        return not is_random and any(map(self._package, packages))


def values_read_by(function: Any) -> list[Any]:
    names = _operands(function.__code__, "LOAD_GLOBAL")
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__globals__[name] for name in names if name in function.__globals__] + cells


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes_in(inner)


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    return (step.argval for part in _codes_in(code) for step in dis.get_instructions(part) if step.opname in operations)
