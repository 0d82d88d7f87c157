"""Meanings of the operators that sum products: matrix products, convolutions and attention."""

from __future__ import annotations

import math
from typing import Any, Iterable, Sequence

import numpy as np

from ..problems import defined, known
from ..values import Array, Ints, is_float
from .layouts import relaid
from .norms import softmax
from .table import Meaning, dtype_or, means, of_floats


def _summed(function: Meaning, factors: Sequence[Array], out_dtype: str | None = None) -> Array:
    """Multiply and add in 64 bits, and round once."""
    dtype = dtype_or(out_dtype, factors[0].dtype)
    known(dtype.kind != "b" and (out_dtype or all(factor.dtype == dtype for factor in factors)))
    known(is_float(dtype) or not any(is_float(factor.dtype) for factor in factors))
    wide = np.float64 if is_float(dtype) else np.int64
    return np.asarray(function(*(factor.astype(wide, copy=False) for factor in factors))).astype(dtype)


@means(relax="matmul")
def matmul(a: Array, b: Array, *, out_dtype: str | None = None) -> Array:
    inner = b.shape[-2:][0]
    defined(a.shape[-1] == inner, f"The shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied.")
    return _summed(np.matmul, (a, b), out_dtype)


@means(relay="nn.dense nn.matmul nn.batch_matmul")
def transposed_matmul(
    a: Array, b: Array, *, transpose_a: bool = False, transpose_b: bool = True, units: Any = None, out_dtype: Any = None
) -> Array:
    known(b.ndim >= 2)
    return matmul(
        a.swapaxes(-1, -2) if transpose_a else a, b.swapaxes(-1, -2) if transpose_b else b, out_dtype=out_dtype
    )


@means(relay="nn.contrib_dense_pack")
def packed_dense(a: Array, b: Array, *, weight_layout: str, units: Any = None, out_dtype: str | None = None) -> Array:
    return matmul(a, relaid(b, weight_layout, "CN"), out_dtype=out_dtype)


@means("einsum")
def einsum(parts: Sequence[Array], *, subscripts: str = "", equation: str = "") -> Array:
    return _summed(lambda *factors: np.einsum(subscripts or equation, *factors, optimize=True), parts)


means(relax="outer")(lambda a, b: _summed(np.outer, (a, b)))


@means(relax="nn.attention nn.attention_bias")
@of_floats
def attention(
    query: Array, key: Array, value: Array, bias: Array = 0, *, scale: float | None = None, causal_mask: str = ""
) -> Array:
    """The axes are the batch, the sequence, the heads and the features."""
    query, key, value = (part.swapaxes(1, 2) for part in (query, key, value))
    rows, columns = query.shape[2], key.shape[2]
    known(query.shape[1] == key.shape[1])
    known(causal_mask in ("", "TopLeft") or (causal_mask == "BottomRight" and rows <= columns))
    scores = query @ key.swapaxes(2, 3) * (query.shape[3] ** -0.5 if scale is None else scale) + bias
    if causal_mask:
        scores = np.where(np.tri(rows, columns, 0 if causal_mask == "TopLeft" else columns - rows), scores, -np.inf)
    return (softmax(scores, axis=-1) @ value).swapaxes(1, 2)


def spatial_axes(layout: str) -> str:
    return "".join(axis for axis in "DHW" if axis in layout)


def for_each_axis(values: Ints, rank: int) -> Ints:
    known(len(values) in (1, rank))
    return values * (rank // len(values))


def pad_pairs(padding: Ints, rank: int) -> list[tuple[int, int]]:
    """TVM takes one width for all sides, one for each axis, or all the starts and then all the ends."""
    known(len(padding) in (1, rank, 2 * rank) and min(padding) >= 0)
    widths = padding * (2 * rank // len(padding))
    return list(zip(widths[:rank], widths[rank:]))


def _last_axes(x: Array, parts: Iterable[Any]) -> Array:
    """Return a view that has these parts of the last axes."""
    index: Any = (..., *parts)
    return x[index]


def windows(x: Array, sizes: Ints, strides: Ints, dilation: Ints) -> Array:
    """Return a view whose last axes are the places of a window, and then the elements in it."""
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilation)]
    defined(all(span <= size for span, size in zip(spans[::-1], x.shape[::-1])), "The window is larger than the input.")
    view = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(-len(sizes), 0)))
    return _last_axes(view, (slice(None, None, step) for step in (*strides, *dilation)))


def _mixed(weights: Array, x: Array) -> Array:
    """Multiply the channels of each group with that group's matrix. x has the axes batch, channels and space."""
    groups, outputs, inputs = weights.shape
    rows = x.reshape(len(x), groups, inputs, math.prod(x.shape[2:]))
    product = weights * rows if inputs == 1 else np.ascontiguousarray(weights) @ rows
    return product.reshape(len(x), groups * outputs, *x.shape[2:])


def _forward(x: Array, w: Array, strides: Ints, dilation: Ints, pads: Any, groups: int) -> Array:
    if groups == len(w) == x.shape[1]:  # Relay may give a depthwise kernel's multiplier an axis of its own.
        w = w.reshape(-1, 1, *w.shape[2:])
    defined(x.shape[1] == groups * w.shape[1], f"The input has {x.shape[1]} channels, not {groups * w.shape[1]}.")
    view = windows(np.pad(x, [(0, 0), (0, 0), *pads]), w.shape[2:], strides, dilation)
    grouped = w.reshape(groups, -1, *w.shape[1:])
    return sum(_mixed(grouped[(..., *tap)], view[(..., *tap)]) for tap in np.ndindex(*w.shape[2:]))


def _backward(x: Array, w: Array, strides: Ints, dilation: Ints, pads: Any, groups: int, extra: Ints) -> Array:
    defined(x.shape[1] == len(w), f"The input has {x.shape[1]} channels, not {len(w)}.")
    reach = [(size - 1) * stride + 1 for size, stride in zip(x.shape[2:], strides)]
    sizes = [far + (size - 1) * step + more for far, size, step, more in zip(reach, w.shape[2:], dilation, extra)]
    result = np.zeros((len(x), groups * w.shape[1], *sizes), x.dtype)
    grouped = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2)
    for tap in np.ndindex(*w.shape[2:]):
        places = (
            slice(k * step, k * step + far, stride) for k, step, far, stride in zip(tap, dilation, reach, strides)
        )
        _last_axes(result, places)[...] += _mixed(_last_axes(grouped, tap), x)
    return _last_axes(result, (slice(before, size - after) for (before, after), size in zip(pads, sizes)))


@means(
    "nn.conv1d nn.conv2d nn.conv3d nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose",
    relay="nn.contrib_conv2d_NCHWc nn.contrib_depthwise_conv2d_NCHWc",
)
def convolution(
    x: Array,
    w: Array,
    *,
    strides: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    data_layout: str,
    kernel_layout: str,
    out_layout: str | None = None,
    out_dtype: str | None = None,
    output_padding: Ints | None = None,
    channels: Any = None,
    kernel_size: Any = None,
) -> Array:
    """Only a transposed convolution has an output_padding. The channels and kernel_size repeat the kernel's shape."""
    space = spatial_axes(data_layout)
    rank = len(space)
    how = for_each_axis(strides, rank), for_each_axis(dilation, rank), pad_pairs(padding, rank), groups
    x = relaid(x, data_layout, f"NC{space}")
    if output_padding is None:
        result = _summed(lambda a, b: _forward(a, b, *how), (x, relaid(w, kernel_layout, f"OI{space}")), out_dtype)
    else:
        known(not kernel_layout.startswith("OI"))  # In some versions of Relay this means IO.
        extra = for_each_axis(output_padding, rank)
        w = relaid(w, kernel_layout, f"IO{space}")
        result = _summed(lambda a, b: _backward(a, b, *how, extra), (x, w), out_dtype)
    return relaid(result, f"NC{space}", out_layout or data_layout)
