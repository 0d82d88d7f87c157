"""Meanings of the operators that sum or order along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..problems import defined, known
from ..values import Array, Ints, is_float, widened
from .elementwise import converted
from .table import Meaning, axis_in, dtype_or, ints, means, of_floats, ordered


def axes_of(x: Array, axis: Any, exclude: bool = False) -> Ints:
    if axis is None:
        return tuple(range(x.ndim))
    named = {axis_in(x.ndim, one) for one in ints(axis)}
    return tuple(one for one in range(x.ndim) if (one in named) != bool(exclude))


def _count(x: Array, axes: Ints) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _reduction(function: Meaning) -> Meaning:
    def reduce(x: Array, *, axis: Any = None, keepdims: bool, exclude: bool = False) -> Array:
        return function(x, axis=axes_of(x, axis, exclude), keepdims=bool(keepdims))

    return reduce


def _accumulating(function: Meaning) -> Meaning:
    def accumulate(x: Array, **where: Any) -> Array:
        known(x.dtype != bool)
        return function(widened(x), **where).astype(x.dtype)

    return accumulate


def _extreme(function: Meaning) -> Meaning:
    def choose(x: Array, *, axis: Ints, keepdims: bool) -> Array:
        ordered(x)
        known(_count(x, axis))
        return function(x, axis=axis, keepdims=keepdims)

    return choose


def mean_over(x: Array, axis: Ints, keepdims: bool = True) -> Array:
    return x.sum(axis, keepdims=keepdims) / _count(x, axis)


def variance_over(x: Array, axis: Ints, keepdims: bool = True) -> Array:
    return mean_over(np.square(x - mean_over(x, axis)), axis, keepdims)


total = _accumulating(np.sum)
means("sum")(_reduction(total))
means("prod")(_reduction(_accumulating(np.prod)))
means("max")(_reduction(_extreme(np.max)))
means("min")(_reduction(_extreme(np.min)))
means("mean")(_reduction(of_floats(mean_over)))
means(relay="all")(_reduction(np.all))
means(relay="any")(_reduction(np.any))
means(relax="variance")(_reduction(of_floats(variance_over)))
means(relax="std")(_reduction(of_floats(lambda x, **where: np.sqrt(variance_over(x, **where)))))


@means(relay="variance")
@of_floats
def variance_around(x: Array, mean: Array, *, axis: Any = None, keepdims: bool, exclude: bool, unbiased: bool) -> Array:
    axes = axes_of(x, axis, exclude)
    return np.square(x - mean).sum(axes, keepdims=bool(keepdims)) / (_count(x, axes) - bool(unbiased))


@means("collapse_sum_to")
def collapse_sum_to(x: Array, sizes: Any, *, shape: Any = None, dtype: Any = None) -> Array:
    padded = (1,) * (x.ndim - len(sizes)) + ints(sizes)
    return total(x, axis=tuple(axis for axis, size in enumerate(padded) if size == 1)).reshape(ints(sizes))


means("collapse_sum_like")(lambda x, like: collapse_sum_to(x, like.shape))


def _place_of(function: Meaning, dtype: str) -> Meaning:
    def place(
        x: Array, *, axis: Any = None, keepdims: bool, exclude: bool = False, select_last_index: bool = False
    ) -> Array:
        ordered(x)
        axes = axes_of(x, axis, exclude)
        known(axes and _count(x, axes))
        kept = [size for one, size in enumerate(x.shape) if one not in axes]
        rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, _count(x, axes))
        found = rows.shape[-1] - 1 - function(rows[..., ::-1], -1) if select_last_index else function(rows, -1)
        return np.asarray(np.expand_dims(found, axes) if keepdims else found, dtype)

    return place


for _name in ("argmax", "argmin"):
    means(relax=_name)(_place_of(getattr(np, _name), "int64"))
    means(relay=_name)(_place_of(getattr(np, _name), "int32"))


def _running(function: Meaning, first: int) -> Meaning:
    def scan(x: Array, *, axis: int | None = None, dtype: str | None = None, exclusive: bool = False) -> Array:
        x = converted(x.ravel() if axis is None else x, dtype_or(dtype, x.dtype))
        known(x.dtype != bool)
        rows = np.moveaxis(widened(x), axis or 0, 0)
        if exclusive:
            rows = np.concatenate([np.full_like(rows[:1], first), rows[:-1]])
        return np.moveaxis(function(rows, 0), 0, axis or 0).astype(x.dtype)

    return scan


means("cumsum")(_running(np.cumsum, 0))
means("cumprod")(_running(np.cumprod, 1))


@means("argsort")
def argsort(x: Array, *, axis: int, descending: bool = False, is_ascend: bool = True, dtype: str = "int32") -> Array:
    """Equal values keep their order, in both directions."""
    ordered(x)
    keys = widened(x)
    if descending or not is_ascend:
        keys = -keys if is_float(x.dtype) else ~keys
    return np.argsort(keys, axis, kind="stable").astype(dtype_or(dtype, None))


@means("sort")
def sort(x: Array, *, axis: int, descending: bool = False, is_ascend: bool = True, dtype: Any = None) -> Array:
    return np.take_along_axis(x, argsort(x, axis=axis, descending=descending, is_ascend=is_ascend), axis)


@means("topk", relay="dyn.topk")
def topk(
    x: Array, k: Any, *, axis: int, ret_type: str, largest: bool = True, is_ascend: bool = False, dtype: str = "int32"
) -> Any:
    (count,) = ints(k)
    known(count <= x.shape[axis] and ret_type in ("both", "values", "indices"))
    order = argsort(x, axis=axis, descending=largest and not is_ascend)
    order = order.take(np.arange(count), axis) if count > 0 else order
    values, indices = np.take_along_axis(x, order, axis), order.astype(dtype_or(dtype, None))
    return {"both": (values, indices), "values": values, "indices": indices}[ret_type]


@means(relax="median")
def median(x: Array, *, axis: Ints | None = None, keepdims: bool) -> Any:
    """Of two middle values it is the lower. Along an axis, its index comes with it."""
    known(x.size and (axis is None or len(axis) == 1))
    rows, (one,) = (x.ravel(), (0,)) if axis is None else (x, axis)
    index = argsort(rows, axis=one, dtype="int64").take([(rows.shape[one] - 1) // 2], one)
    value = np.take_along_axis(rows, index, one)
    if axis is None:
        return value.reshape((1,) * x.ndim if keepdims else ())
    return (value, index) if keepdims else (value.squeeze(one), index.squeeze(one))


@means(relay="searchsorted")
def searchsorted(boundaries: Array, x: Array, *, right: bool, dtype: str) -> Array:
    ordered(x, boundaries)
    known(boundaries.ndim == 1)
    defined((boundaries[1:] >= boundaries[:-1]).all(), "The boundaries are not sorted.")
    return np.searchsorted(widened(boundaries), widened(x), "right" if right else "left").astype(dtype)


@means(relax="bucketize")
def bucketize(x: Array, boundaries: Array, *, out_int32: bool, right: bool) -> Array:
    return searchsorted(boundaries, x, right=right, dtype="int32" if out_int32 else "int64")
