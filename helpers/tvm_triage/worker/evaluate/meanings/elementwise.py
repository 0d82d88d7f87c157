"""Meanings of the operators that work on each element alone."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np
import tvm

from ..problems import defined, known
from ..values import Array, is_float, widened
from .table import Meaning, along, broadcast, dtype_or, means, of_floats, ordered


def _from_math(function: Callable[[float], float]) -> Meaning:
    return lambda x: np.asarray(np.frompyfunc(function, 1, 1)(x), np.float64)


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _unary(function: Meaning, kinds: str = "biuf") -> Meaning:
    def meaning(x: Array) -> Array:
        known(("f" if is_float(x.dtype) else x.dtype.kind) in kinds)
        return function(x)

    return meaning


def _binary(function: Meaning, kinds: str = "biuf") -> Meaning:
    def meaning(a: Array, b: Array) -> Array:
        known(a.dtype == b.dtype and ("f" if is_float(a.dtype) else a.dtype.kind) in kinds)
        return function(*broadcast(a, b))

    return meaning


def _to_integer(function: Meaning) -> Meaning:
    return lambda x: function(widened(x)).astype(x.dtype) if is_float(x.dtype) else x


def _round_away(x: Array) -> Array:
    return np.where(np.abs(x - np.trunc(x)) == 0.5, x + np.copysign(0.5, x), np.rint(x))


def nearest_integer(x: Array) -> Array:
    """Halves go to the even neighbour. Before 0.25, TVM's targets differed on them."""
    version = tuple(map(int, tvm.__version__.split(".")[:2]))
    known(version >= (0, 25) or not (np.abs(x - np.trunc(x)) == 0.5).any())
    return np.rint(x)


def _division(for_integers: Meaning, for_floats: Meaning) -> Meaning:
    def divide(a: Array, b: Array) -> Array:
        if is_float(a.dtype):
            return for_floats(a, b)
        defined(b.all(), "An integer is divided by zero.")
        overflows = a.dtype.kind == "i" and ((a == np.iinfo(a.dtype).min) & (b == -1)).any()
        defined(not overflows, "The lowest integer is divided by -1.")
        return for_integers(a, b)

    return _binary(divide, "iuf")


def _divide_towards_zero(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _shift(function: Meaning) -> Meaning:
    def shift(a: Array, b: Array) -> Array:
        bits = 8 * a.dtype.itemsize
        defined(((b >= 0) & (b < bits)).all(), f"A shift is negative, or by {bits} bits or more.")
        return function(a, b)

    return _binary(shift, "iu")


def _power(a: Array, b: Array) -> Array:
    if is_float(a.dtype):
        return of_floats(np.power)(a, b)
    known((b >= 0).all())
    return np.power(a, b)


def _extreme(function: Meaning) -> Meaning:
    def choose(a: Array, b: Array) -> Array:
        ordered(a, b)
        return function(a, b)

    return _binary(choose)


def _sign(x: Array) -> Array:
    ordered(x)
    return np.sign(x)


for _name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    means(_name)(_unary(of_floats(getattr(np, _name))))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    means(f"a{_name}")(_unary(of_floats(getattr(np, f"arc{_name}"))))
for _name in ("floor", "ceil", "trunc"):
    means(_name)(_to_integer(getattr(np, _name)))
for _name in ("isnan", "isinf", "isfinite", "logical_not"):
    means(_name)(_unary(getattr(np, _name), "b" if _name == "logical_not" else "biuf"))
for _name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    means(_name)(_binary(getattr(np, _name)))
for _name in ("add", "subtract", "multiply"):
    means(_name)(_binary(getattr(np, _name), "iuf"))
for _name in ("and", "or", "xor"):
    means(f"logical_{_name}")(_binary(getattr(np, f"logical_{_name}"), "b"))
    means(f"bitwise_{_name}")(_binary(getattr(np, f"bitwise_{_name}"), "biu"))

means("abs")(_unary(np.abs))
means("negative")(_unary(np.negative, "iuf"))
means("sign")(_unary(_sign, "iuf"))
means("bitwise_not")(_unary(np.invert, "biu"))
means(relax="square")(_unary(np.square, "iuf"))
means(relax="round")(_to_integer(nearest_integer))
means(relay="round")(_to_integer(_round_away))
means(relay="log2")(_unary(of_floats(np.log2)))
means(relay="log10")(_unary(of_floats(np.log10)))
means("rsqrt")(of_floats(lambda x: 1 / np.sqrt(x)))
means("erf")(of_floats(_from_math(math.erf)))
means("sigmoid")(of_floats(_sigmoid))
means(relax="nn.silu")(of_floats(lambda x: x * _sigmoid(x)))
means(relax="nn.gelu")(of_floats(lambda x: x / 2 * _from_math(math.erfc)(-x / math.sqrt(2))))
means(relax="nn.gelu_tanh")(of_floats(lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))))

means("divide")(_division(_divide_towards_zero, np.divide))
means(relay="trunc_divide")(_division(_divide_towards_zero, lambda a, b: np.trunc(a / b)))
means("floor_divide")(_division(np.floor_divide, lambda a, b: np.floor(a / b)))
means("mod", relay="trunc_mod")(_division(np.fmod, np.fmod))
means("floor_mod")(_division(np.mod, np.mod))
means("power")(_binary(_power, "iuf"))
means("maximum")(_extreme(np.maximum))
means("minimum")(_extreme(np.minimum))
means("left_shift")(_shift(np.left_shift))
means("right_shift")(_shift(np.right_shift))
means(relax="atan2")(_binary(of_floats(np.arctan2)))
means(relax="log_add_exp")(_binary(of_floats(np.logaddexp)))
means(relax="ewise_fma")(of_floats(lambda a, b, c: a * b + c))


@means("nn.relu")
def relu(x: Array) -> Array:
    ordered(x)
    return np.maximum(x, np.zeros((), x.dtype))


@means(relax="nn.leakyrelu", relay="nn.leaky_relu")
@of_floats
def leaky_relu(x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, x, x * alpha)


@means("nn.prelu")
@of_floats
def prelu(x: Array, slopes: Array, *, axis: int) -> Array:
    known(slopes.ndim == 1)
    return np.where(x > 0, x, x * along(slopes, axis, x))


@means(relax="nn.selu")
@of_floats
def selu(x: Array) -> Array:
    ordered(x)
    return 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x))


@means(relax="nn.softplus")
@of_floats
def softplus(x: Array, *, beta: float, threshold: float) -> Array:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


@means("clip")
def clip(x: Array, a_min: Any, a_max: Any) -> Array:
    ordered(x, a_min, a_max)
    known(a_min <= a_max and x.dtype != bool)
    if is_float(x.dtype):
        return np.clip(widened(x), float(a_min), float(a_max)).astype(x.dtype)
    limits = np.iinfo(x.dtype)
    low, high = max(np.asarray(a_min).item(), limits.min), min(np.asarray(a_max).item(), limits.max)
    known(low <= high)
    return np.clip(x, x.dtype.type(int(low)), x.dtype.type(int(high)))


@means("where")
def where(condition: Array, a: Array, b: Array) -> Array:
    known(a.dtype == b.dtype)
    return np.where(*broadcast(condition != 0, a, b))


@means(relay="nn.bias_add")
def bias_add(x: Array, bias: Array, *, axis: int) -> Array:
    known(x.dtype == bias.dtype)
    return x + along(bias, axis, x)


def converted(x: Any, dtype: Any) -> Array:
    x = np.asarray(x)
    if is_float(x.dtype) and dtype.kind in "iu":
        whole, limits = np.trunc(widened(x)), np.iinfo(dtype)
        fits = (whole >= float(limits.min)) & (whole < float(limits.max + 1))
        defined(fits.all(), f"A value is NaN or outside the range of {dtype}.")
    return x.astype(dtype)


@means(relax="astype", relay="cast")
def cast(x: Array, *, dtype: str) -> Array:
    """A value out of range has no right result. The review allows any, so the other nodes can still be compared."""
    return np.asarray(x).astype(dtype_or(dtype, None))


means(relay="cast_like")(lambda x, like: x.astype(like.dtype))


@means(relax="quantize", relay="qnn.quantize")
def quantize(x: Array, scale: Array, zero: Array, *, out_dtype: str, axis: int) -> Array:
    dtype = dtype_or(out_dtype, None)
    known(dtype.kind in "iu" and dtype.itemsize <= 4 and is_float(x.dtype))
    ordered(x)
    steps = nearest_integer(widened(np.asarray(x / along(scale, axis, x))))
    return np.clip(steps + along(zero, axis, x), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


@means(relax="dequantize", relay="qnn.dequantize")
def dequantize(x: Array, scale: Array, zero: Array, *, out_dtype: str = "float32", axis: int) -> Array:
    known(x.dtype.kind in "iu")
    result = (x.astype(np.float64) - along(zero, axis, x)) * along(widened(scale), axis, x)
    known(out_dtype != "float16" or (np.abs(result) <= np.finfo(np.float16).max).all())  # TVM saturates.
    return result.astype(dtype_or(out_dtype, None))
