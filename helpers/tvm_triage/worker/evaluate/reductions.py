"""Meanings of the operators that sum, order or normalise along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .elementwise import converted
from .problems import defined, known
from .table import Meaning, along, axis_in, dtype_or, ints, means, of_floats, ordered
from .values import Array, Ints, is_float, widened


def _axes(x: Array, axis: Any, exclude: bool = False) -> Ints:
    if axis is None:
        return tuple(range(x.ndim))
    named = {axis_in(x.ndim, one) for one in ints(axis)}
    return tuple(one for one in range(x.ndim) if (one in named) != bool(exclude))


def _count(x: Array, axes: Ints) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _reduction(function: Meaning) -> Meaning:
    def reduce(x: Array, *, axis: Any = None, keepdims: bool, exclude: bool = False) -> Array:
        return function(x, axis=_axes(x, axis, exclude), keepdims=bool(keepdims))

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


def _mean(x: Array, axis: Ints, keepdims: bool = True) -> Array:
    return x.sum(axis, keepdims=keepdims) / _count(x, axis)


def _variance(x: Array, axis: Ints, keepdims: bool = True) -> Array:
    return _mean(np.square(x - _mean(x, axis)), axis, keepdims)


total = _accumulating(np.sum)
means("sum")(_reduction(total))
means("prod")(_reduction(_accumulating(np.prod)))
means("max")(_reduction(_extreme(np.max)))
means("min")(_reduction(_extreme(np.min)))
means("mean")(_reduction(of_floats(_mean)))
means(relay="all")(_reduction(np.all))
means(relay="any")(_reduction(np.any))
means(relax="variance")(_reduction(of_floats(_variance)))
means(relax="std")(_reduction(of_floats(lambda x, **where: np.sqrt(_variance(x, **where)))))


@means(relay="variance")
@of_floats
def variance_around(x: Array, mean: Array, *, axis: Any = None, keepdims: bool, exclude: bool, unbiased: bool) -> Array:
    axes = _axes(x, axis, exclude)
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
        axes = _axes(x, axis, exclude)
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


@means("nn.log_softmax")
@of_floats
def log_softmax(x: Array, *, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@means("nn.softmax")
@of_floats
def softmax(x: Array, *, axis: int) -> Array:
    return np.exp(log_softmax(x, axis=axis))


def _standardised(x: Array, axes: Ints, epsilon: float) -> Array:
    return (x - _mean(x, axes)) / np.sqrt(_variance(x, axes) + epsilon)


def _scaled(x: Array, gamma: Array, beta: Array, center: bool, scale: bool) -> Array:
    return x * (gamma if scale else 1) + (beta if center else 0)


def _over(values: Array, axes: Any, x: Array) -> Array:
    """Shape values that have one dimension for each of these axes of x, so that they broadcast with it."""
    places = [axis_in(x.ndim, axis) for axis in ints(axes)]
    known(values.shape == tuple(x.shape[place] for place in places))
    return np.moveaxis(values.reshape(values.shape + (1,) * (x.ndim - len(places))), range(len(places)), places)


@means("nn.layer_norm")
@of_floats
def layer_norm(
    x: Array, gamma: Array, beta: Array, *, axis: int = -1, axes: Any = None, epsilon: float, center: bool, scale: bool
) -> Array:
    axes = axis if axes is None else axes
    return _scaled(
        _standardised(x, _axes(x, axes), epsilon), _over(gamma, axes, x), _over(beta, axes, x), center, scale
    )


@means(relax="nn.rms_norm")
@of_floats
def rms_norm(x: Array, weight: Array, *, axes: Ints, epsilon: float) -> Array:
    return x / np.sqrt(_mean(x * x, _axes(x, axes)) + epsilon) * _over(weight, axes, x)


@means("nn.group_norm nn.instance_norm")
@of_floats
def group_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    *,
    num_groups: int | None = None,
    axis: int = 1,
    channel_axis: int | None = None,
    axes: Ints | None = None,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Array:
    """Without num_groups, each channel is a group. Relay has no axes: it takes all but the batch and the channels."""
    channel = axis_in(x.ndim, axis if channel_axis is None else channel_axis)
    spatial = _axes(x, (0, channel), exclude=True) if axes is None else _axes(x, axes)
    known(channel not in spatial and x.size)
    grouped = x.reshape(*x.shape[:channel], num_groups or x.shape[channel], -1, *x.shape[channel + 1 :])
    normal = _standardised(grouped, (channel + 1, *(one + (one > channel) for one in spatial)), epsilon)
    return _scaled(normal.reshape(x.shape), along(gamma, channel, x), along(beta, channel, x), center, scale)


@means("nn.batch_norm")
@of_floats
def batch_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    mean: Array,
    variance: Array,
    *,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
    momentum: float | None = None,
    training: bool | None = None,
) -> Any:
    known(momentum is None or training is not None)  # In an older Relax, the passes decide whether it trains.
    kept = mean, variance
    if training and momentum is not None:
        others = _axes(x, axis, exclude=True)
        mean, variance = _mean(x, others, False), _variance(x, others, False)
        kept = (1 - momentum) * kept[0] + momentum * mean, (1 - momentum) * kept[1] + momentum * variance
    normal = (x - along(mean, axis, x)) / np.sqrt(along(variance, axis, x) + epsilon)
    return (_scaled(normal, along(gamma, axis, x), along(beta, axis, x), center, scale), *kept)


@means(relay="nn.l2_normalize")
@of_floats
def l2_normalize(x: Array, *, eps: float, axis: Any = None) -> Array:
    return x / np.sqrt(np.maximum(np.square(x).sum(_axes(x, axis), keepdims=True), eps))


@means(relay="nn.lrn")
@of_floats
def lrn(x: Array, *, size: int, axis: int, bias: float, alpha: float, beta: float, norm_region: str = "") -> Array:
    known(size % 2 and norm_region in ("", "ACROSS_CHANNELS"))  # Only T-Head's fork has a region.
    squares = np.pad(x * x, [(size // 2,) * 2 if one == axis_in(x.ndim, axis) else (0, 0) for one in range(x.ndim)])
    return x / (bias + alpha * np.lib.stride_tricks.sliding_window_view(squares, size, axis).mean(-1)) ** beta


@means("nn.nll_loss")
@of_floats
def nll_loss(scores: Array, targets: Array, weights: Array = None, *, reduction: str, ignore_index: int) -> Array:
    axis, counted = min(scores.ndim - 1, 1), targets != ignore_index
    classes = np.where(counted, targets, 0)
    known(reduction in ("none", "sum", "mean"))
    defined(((classes >= 0) & (classes < scores.shape[axis])).all(), "A target is not one of the classes.")
    weight = np.where(counted, 1.0 if weights is None else weights[classes], 0)
    losses = (
        np.where(counted, -np.take_along_axis(scores, np.expand_dims(classes, axis), axis).squeeze(axis), 0) * weight
    )
    return losses if reduction == "none" else losses.sum() / (weight.sum() if reduction == "mean" else 1)


@means("nn.cross_entropy_with_logits")
@of_floats
def cross_entropy_with_logits(x: Array, labels: Array) -> Array:
    return -(x * labels).sum() / (len(x) if x.ndim > 1 else 1)
