"""The scalar expressions in a Relax function: symbolic sizes, and arithmetic on them."""

from __future__ import annotations

import math
import operator
from typing import Any, Callable, Mapping

import numpy as np

from .problems import CannotEvaluate, defined
from .values import dtype_named, dtype_of


def _divide(a: Any, b: Any) -> Any:
    return a / b if isinstance(a, float) else (a - np.fmod(a, b)) // b


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name.lower()) for name in ("Add", "Sub", "Mul", "FloorDiv", "LShift", "RShift")},
    **{name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")},
    **{"Div": _divide, "Mod": np.fmod, "FloorMod": operator.mod, "Min": np.minimum, "Max": np.maximum},
    **{"And": operator.and_, "Or": operator.or_, "BitwiseAnd": operator.and_, "BitwiseOr": operator.or_},
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc", "sqrt", "log2", "pow", "fabs")},
    **{"shift_left": operator.lshift, "shift_right": operator.rshift},
}


def scalar_value(expr: Any, scope: Mapping[Any, Any]) -> Any:
    """Return a Python number, or an array if the scope gives a variable many values."""
    kind = type(expr).__name__
    if kind in ("IntImm", "FloatImm"):
        return expr.value
    if kind in ("Var", "SizeVar", "DataflowVar"):
        if expr not in scope:
            raise CannotEvaluate(f"Nothing gives the size {expr} a value.")
        return _plain(scope[expr])
    if kind in BINARY:
        a, b = scalar_value(expr.a, scope), scalar_value(expr.b, scope)
        defined(np.all(b) or not kind.endswith(("Div", "Mod")), f"{expr} divides by zero.")
        return _rounded(BINARY[kind](a, b), expr)
    if kind == "Not":
        return not scalar_value(expr.a, scope)
    if kind == "Cast":
        return _rounded(scalar_value(expr.value, scope), expr)
    name = expr.op.name.split(".")[-1] if kind == "Call" else kind
    if name in ("Select", "if_then_else"):
        condition, *choices = expr.args if kind == "Call" else (expr.condition, expr.true_value, expr.false_value)
        return scalar_value(choices[not scalar_value(condition, scope)], scope)
    if name in FUNCTIONS:
        return _rounded(FUNCTIONS[name](*(scalar_value(argument, scope) for argument in expr.args)), expr)
    raise CannotEvaluate(f"We cannot compute {expr}.")


def _rounded(number: Any, expr: Any) -> Any:
    return _plain(typed(number, expr))


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def typed(number: Any, expr: Any) -> Any:
    """Return the number as a numpy scalar of the expression's dtype."""
    return np.asarray(number).astype(dtype_named(dtype_of(expr)))[()]


def mapped_indices(index_map: Any, scope: Mapping[Any, Any], shape: tuple[int, ...]) -> tuple[list[Any], list[int]]:
    """Return where an index map puts each element of this shape, and the shape that TVM gives the result."""
    inner = {**scope, **dict(zip(index_map.initial_indices, np.indices(shape, sparse=True)))}
    places = [scalar_value(index, inner) for index in index_map.final_indices]
    return places, [scalar_value(size, scope) for size in index_map.map_shape(list(shape))]
