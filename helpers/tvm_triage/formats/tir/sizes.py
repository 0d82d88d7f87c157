"""Computes the sizes of buffers from their TVMScript."""

import ast
import operator
from collections.abc import Callable, Mapping

from tvm_triage.formats.tir.syntax import SCALAR_TYPE, called

FUNCTIONS: dict[str, Callable[..., int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "USub": operator.neg,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "min": min,
    "max": max,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "if_then_else": lambda condition, a, b: a if condition else b,
    "Select": lambda condition, a, b: a if condition else b,
}


class Unknown(Exception):
    """The size depends on a variable with no value, or on something that we do not compute."""


def compute(node: ast.expr, values: Mapping[str, int]) -> int:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Name(name) if name in values:
            return values[name]
        case ast.BinOp(left, function, right) | ast.Compare(left, [function], [right]):
            return _apply(type(function).__name__, [left, right], values)
        case ast.UnaryOp(function, operand):
            return _apply(type(function).__name__, [operand], values)
        case ast.Call(_, [ast.Constant("int32" | "int64"), operand]) if called(node) == "Cast":
            return compute(operand, values)
        case ast.Call(_, [operand]) if SCALAR_TYPE.fullmatch(called(node)) and "float" not in called(node):
            return compute(operand, values)
        case ast.Call(_, operands):
            return _apply(called(node), operands, values)
    raise Unknown


def _apply(function: str, operands: list[ast.expr], values: Mapping[str, int]) -> int:
    try:
        return FUNCTIONS[function](*(compute(operand, values) for operand in operands))
    except (KeyError, ZeroDivisionError, TypeError, ValueError):
        raise Unknown from None


def shape_of(sizes: tuple[ast.expr, ...], values: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(int(compute(size, values)) for size in sizes)
