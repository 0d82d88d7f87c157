"""What TIR's operators and intrinsics compute, and where TIR leaves the result open."""

from __future__ import annotations

import math
from typing import Any, Callable, Dict

import numpy as np

from .machine import DIVIDED_BY_ZERO, Array
from .nodes import is_float

Table = Dict[str, Callable[..., Array]]


def _truncated_division(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _each(function: Callable[..., Any], dtype: Any = None) -> Callable[..., Array]:
    return lambda a: np.frompyfunc(function, 1, 1)(a).astype(dtype or a.dtype)


def _unsigned(a: Array) -> Array:
    return a.view(f"u{a.itemsize}")


def _fixed_point_product(x: Array, y: Array, q: Array, shift: Array) -> Array:
    """Return x * y * 2 ** (shift - q), with halves rounded up."""
    right = q.astype("int64") + np.maximum(-shift, 0)
    return ((x.astype("int64") << np.maximum(shift, 0)) * y + (1 << (right - 1))) >> right


ARITHMETIC: Table = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _truncated_division,
    "Mod": np.fmod,
    "fmod": np.fmod,
    "FloorMod": np.mod,
    "sqrt": np.sqrt,
    "fma": lambda a, b, c: a * b + c,
    "FloorDiv": lambda a, b: np.floor(a / b) if a.dtype.kind == "f" else a // b,
    "ldexp": lambda a, b: a * np.exp2(b.astype("float64")),
}
"""These are rounded once."""
LIBRARY: Table = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "log", "log2", "log10", "log1p", "hypot")},
    **{name + h: getattr(np, name + h) for name in ("sin", "cos", "tan") for h in ("", "h")},
    **{f"a{name}{h}": getattr(np, f"arc{name}{h}") for name in ("sin", "cos", "tan") for h in ("", "h")},
    **{"atan2": np.arctan2, "pow": np.power, "exp10": lambda a: 10.0**a, "rsqrt": lambda a: 1 / np.sqrt(a)},
    **{"sigmoid": lambda a: 1 / (1 + np.exp(-a)), "erf": _each(math.erf)},
}
"""A library may be off by a few rounding errors. They are defined only for floats."""
EXACT: Table = {
    **{"EQ": np.equal, "NE": np.not_equal, "LT": np.less, "LE": np.less_equal, "GT": np.greater},
    **{"GE": np.greater_equal, "Not": np.logical_not, "Min": np.minimum, "Max": np.maximum},
    **{name: getattr(np, name) for name in ("floor", "ceil", "trunc", "copysign", "isnan", "isinf", "isfinite")},
    **{"fabs": np.abs, "round": np.rint, "nearbyint": np.rint, "nextafter": np.nextafter, "likely": np.asarray},
    **{"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor, "BitwiseNot": np.invert},
    **{"LShift": np.left_shift, "RShift": np.right_shift, "q_multiply_shift": _fixed_point_product},
    "popcount": lambda a: _each(lambda bits: bin(bits).count("1"))(_unsigned(a)),
    "clz": lambda a: _each(lambda bits: 8 * a.itemsize - bits.bit_length())(_unsigned(a)),
}
NEW_NAMES = {f"bitwise_{name.lower()}": f"Bitwise{name}" for name in ("And", "Or", "Xor", "Not")}
NEW_NAMES.update(shift_left="LShift", shift_right="RShift")


def _bad_division(a: Array, b: Array) -> Array:
    return False if is_float(a.dtype) else DIVIDED_BY_ZERO * ((b == 0) | ((b == -1) & (a == np.iinfo(a.dtype).min)))


def _has_nan(a: Array, b: Array) -> Array:
    return is_float(a.dtype) and (a != a) | (b != b)


def _overflows(function: Callable[..., Array]) -> Callable[..., Array]:
    """TVM assumes that int32 and int64 never overflow. Narrower and unsigned integers wrap around."""

    def is_open(a: Array, b: Array) -> Array:
        if a.dtype.kind != "i" or a.itemsize < 4:
            return False
        exact, end = function(a, b, dtype="float64"), 2.0 ** (8 * a.itemsize - 1)
        return (exact > end - 1) | (exact < -end)

    return is_open


def _bad_shift(a: Array, b: Array) -> Any:
    return (b < 0) | (b >= 8 * a.itemsize)


IS_OPEN: Table = {
    "Div": _bad_division,
    "Mod": _bad_division,
    "FloorDiv": _bad_division,
    "FloorMod": _bad_division,
    "LShift": _bad_shift,
    "RShift": _bad_shift,
    **{name: _overflows(ARITHMETIC[name]) for name in ("Add", "Sub", "Mul")},
    "Min": _has_nan,
    "Max": _has_nan,
    "clz": lambda a: a == 0,
    "round": lambda a: np.abs(a.astype("float64")) % 2 == 0.5,  # Versions and targets differ on halves.
}


def cast_is_open(values: Array, dtype: np.dtype[Any]) -> Array:
    if not is_float(values.dtype) or is_float(dtype):
        return False
    if dtype.kind == "b":
        return values != values
    whole, limits = np.trunc(values.astype("float64")), np.iinfo(dtype)
    return ~((whole >= limits.min) & (whole < float(limits.max) + 1))
