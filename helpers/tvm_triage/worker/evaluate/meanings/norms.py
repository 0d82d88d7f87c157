"""Meanings of the normalisations and the losses."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..problems import defined, known
from ..values import Array, Ints
from .reductions import axes_of, mean_over, variance_over
from .table import along, axis_in, ints, means, of_floats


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
    return (x - mean_over(x, axes)) / np.sqrt(variance_over(x, axes) + epsilon)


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
        _standardised(x, axes_of(x, axes), epsilon), _over(gamma, axes, x), _over(beta, axes, x), center, scale
    )


@means(relax="nn.rms_norm")
@of_floats
def rms_norm(x: Array, weight: Array, *, axes: Ints, epsilon: float) -> Array:
    return x / np.sqrt(mean_over(x * x, axes_of(x, axes)) + epsilon) * _over(weight, axes, x)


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
    spatial = axes_of(x, (0, channel), exclude=True) if axes is None else axes_of(x, axes)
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
        others = axes_of(x, axis, exclude=True)
        mean, variance = mean_over(x, others, False), variance_over(x, others, False)
        kept = (1 - momentum) * kept[0] + momentum * mean, (1 - momentum) * kept[1] + momentum * variance
    normal = (x - along(mean, axis, x)) / np.sqrt(along(variance, axis, x) + epsilon)
    return (_scaled(normal, along(gamma, axis, x), along(beta, axis, x), center, scale), *kept)


@means(relay="nn.l2_normalize")
@of_floats
def l2_normalize(x: Array, *, eps: float, axis: Any = None) -> Array:
    return x / np.sqrt(np.maximum(np.square(x).sum(axes_of(x, axis), keepdims=True), eps))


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
