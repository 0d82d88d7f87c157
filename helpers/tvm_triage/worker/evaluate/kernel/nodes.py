"""Reads TIR's nodes in the same way for every version of TVM."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from ..problems import CannotEvaluate

OLD_NAMES = {"SBlockRealize": "BlockRealize", "TensorLoad": "BufferLoad", "Bind": "LetStmt", "SizeVar": "Var"}


class Type(NamedTuple):
    dtype: np.dtype[Any]
    lanes: int


class Site(NamedTuple):
    """A store, or the expression of another statement, with the name of its block."""

    node: Any
    block: str

    @property
    def text(self) -> str:
        return str(self.node).strip().splitlines()[-1].strip()  # TVM first declares the variables.


def kind(node: Any) -> str:
    name = type(node).__name__
    return OLD_NAMES.get(name, name)


def key(node: Any) -> int:
    """Return the node's address. A variable cannot be a key itself, because its `==` builds an expression."""
    return hash(node)


def name_of(node: Any) -> str:
    return str(getattr(node, "name", None) or getattr(node, "name_hint", ""))


def called(node: Any) -> str:
    """Return the intrinsic that a node calls, without its package."""
    return name_of(node.op).partition(".")[2] if kind(node) == "Call" and kind(node.op) == "Op" else ""


def type_of(node: Any) -> Type:
    text = str(getattr(node, "dtype", None) or node.ty)
    parts = re.fullmatch(r"(bool|u?int(?:8|16|32|64)|b?float(?:16|32|64)|float8_\w+?)(?:x(\d+))?", text)
    if not parts:
        raise CannotEvaluate(f"The evaluator does not know the type {text}.")
    if not parts[1].startswith(("bfloat", "float8")):
        return Type(np.dtype(parts[1]), int(parts[2] or 1))
    import ml_dtypes  # TVM depends on it.

    if not hasattr(ml_dtypes, parts[1]):
        raise CannotEvaluate(f"The evaluator does not know the type {text}.")
    return Type(np.dtype(getattr(ml_dtypes, parts[1])), int(parts[2] or 1))


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "biu"


def is_same_index(first: Any, second: Any) -> bool:
    if key(first) == key(second) or kind(first) != kind(second):
        return key(first) == key(second)
    if kind(first) == "IntImm":
        return int(first) == int(second)
    return hasattr(first, "b") and is_same_index(first.a, second.a) and is_same_index(first.b, second.b)


def buffer_of(access: Any) -> Any:
    return access.source if hasattr(access, "source") else access.buffer


def pointer_key(pointer: Any) -> int:
    """Since 0.27 a buffer is a variable, and its pointer is a call on it."""
    return key(pointer.args[0] if called(pointer) == "buffer_data" else pointer)


def parameters(func: Any) -> list[tuple[Any, bool]]:
    """Return each parameter's buffer and True, or its variable and False."""
    if hasattr(func, "buffer_map"):
        return [(func.buffer_map[p], True) if p in func.buffer_map else (p, False) for p in func.params]
    return [(parameter, kind(parameter.ty) == "BufferType") for parameter in func.params]


def least_stores(node: Any) -> int:
    """Count the stores that a statement runs through, as far as its loops have constant extents."""
    if kind(node) == "For":
        return (int(node.extent) if kind(node.extent) == "IntImm" else 1) * least_stores(node.body)
    if kind(node) == "SeqStmt":
        return sum(map(least_stores, node.seq))
    inner = next((getattr(node, name) for name in ("block", "body", "then_case") if hasattr(node, name)), None)
    return 1 if inner is None else least_stores(inner)
