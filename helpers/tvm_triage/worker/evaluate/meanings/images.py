"""Meanings of the operators that pool, resize or sample the spatial axes."""

from __future__ import annotations

import functools
import itertools
from typing import Any, Callable

import numpy as np

from ..problems import known
from ..values import Array, Ints, is_float, widened
from .elementwise import nearest_integer
from .layouts import relaid
from .products import for_each_axis, pad_pairs, spatial_axes, windows
from .table import Meaning, check_takes, dtype_or, ints, means, of_floats, ordered


def _channels_first(meaning: Meaning) -> Meaning:
    """Give the meaning its input with the axes batch, channels and space, whatever the layout is."""

    def in_any_layout(x: Array, *others: Any, layout: str, out_layout: str | None = None, **attributes: Any) -> Array:
        plain = f"NC{spatial_axes(layout)}"
        check_takes(meaning, (x, *others), attributes)
        return relaid(meaning(relaid(x, layout, plain), *others, **attributes), plain, out_layout or layout)

    return in_any_layout


def _pool(
    is_max: bool,
    x: Array,
    *,
    pool_size: Ints,
    strides: Ints,
    dilation: Ints,
    padding: Ints,
    ceil_mode: bool,
    count_include_pad: bool = False,
) -> Array:
    rank = x.ndim - 2
    shape = [for_each_axis(values, rank) for values in (pool_size, strides, dilation)]
    pads = np.array(pad_pairs(padding, rank))
    spans = (np.array(shape[0]) - 1) * shape[2] + 1
    overhang = np.outer((spans - pads.sum(1) - x.shape[2:]) % shape[1] * bool(ceil_mode), (0, 1))
    inside = tuple(range(-rank, 0))

    def counts(of_padding: int) -> Array:
        counted = np.pad(np.ones(x.shape[2:]), pads, constant_values=of_padding)
        return windows(np.pad(counted, overhang), *shape).sum(inside)

    known(counts(0).all())  # Versions differ on a window that holds only padding.
    widths = [(0, 0), (0, 0), *(pads + overhang)]
    if is_max:
        ordered(x)
        known(x.dtype != bool)
        lowest = -np.inf if is_float(x.dtype) else np.iinfo(x.dtype).min
        view = windows(np.pad(widened(x), widths, constant_values=lowest), *shape)
        return _over_window(np.maximum, view, shape[0]).astype(x.dtype)
    known(is_float(x.dtype))
    sums = _over_window(np.add, windows(np.pad(widened(x), widths), *shape), shape[0])
    return (sums / counts(int(count_include_pad))).astype(x.dtype)


def _over_window(function: Meaning, view: Array, sizes: Ints) -> Array:
    """numpy is slow to reduce a short last axis."""
    return functools.reduce(function, (view[(..., *tap)] for tap in np.ndindex(*sizes)))


def _adaptive_pool(is_max: bool, x: Array, *, output_size: Ints | None = None) -> Array:
    if is_max:
        ordered(x)
    known(x.size and (is_max or is_float(x.dtype)))
    result = widened(x)
    for axis, count in enumerate(for_each_axis(output_size, x.ndim - 2) if output_size else (), 2):
        size = x.shape[axis]
        parts = (result.take(range(i * size // count, -(-(i + 1) * size // count)), axis) for i in range(count))
        result = np.stack([part.max(axis) if is_max else part.mean(axis) for part in parts], axis)
    return result.astype(x.dtype)


for _kind in ("max", "avg"):
    _adaptive = functools.partial(_adaptive_pool, _kind == "max")
    means(relay=f"nn.global_{_kind}_pool2d")(_channels_first(functools.partial(_adaptive, output_size=(1,))))
    for _rank in (1, 2, 3):
        means(f"nn.{_kind}_pool{_rank}d")(_channels_first(functools.partial(_pool, _kind == "max")))
        _name = f"nn.adaptive_{_kind}_pool{_rank}d"
        means(relax=_name if _kind == "avg" else "", relay=_name)(_channels_first(_adaptive))


def _sources(old: int, new: int, mode: str, dtype: Any) -> Array:
    """Return where each place of a resized axis lies on the old one."""
    places, half, scale = np.arange(new, dtype=dtype), dtype(0.5), dtype(old) / dtype(new)
    if mode == "half_pixel" or (mode == "pytorch_half_pixel" and new > 1):
        return (places + half) * scale - half
    if mode == "align_corners":
        return places * (dtype(old - 1) / dtype(max(new - 1, 1)))
    known(mode in ("asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"))
    return (places + half) * scale if mode == "tf_half_pixel_for_nn" else places * scale


def _nearest(old: int, new: int, mode: str, rounding: str) -> Array:
    rules: dict[str, Callable[[Array], Array]] = {
        "floor": lambda x: np.floor(x + x.dtype.type(1e-5)),
        "ceil": lambda x: np.ceil(x - x.dtype.type(1e-5)),
        "round": nearest_integer,
        "round_prefer_floor": lambda x: np.ceil(x - 0.5),
        "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    }
    known(rounding in rules)
    exact, single = np.round(_sources(old, new, mode, np.float64), 9), _sources(old, new, mode, np.float32)
    error = np.abs(exact - single) if new & (new - 1) == 0 or (exact == single).all() else 2e-7 * (np.abs(exact) + 1)
    low, high = (np.clip(rules[rounding](exact + side * error), 0, old - 1) for side in (-1, 1))
    known((low == high).all())  # Else the rounding of float32 decides.
    return low.astype(np.int64)


def _cubic(distance: Array, alpha: float) -> Array:
    near = ((alpha + 2) * distance - (alpha + 3)) * distance**2 + 1
    return np.where(distance <= 1, near, alpha * (distance - 1) * (distance - 2) ** 2)


@means("image.resize2d image.resize3d", relay="image.resize1d dyn.image.resize2d")
@_channels_first
def resize(
    x: Array,
    sizes: Any = None,
    region: Any = None,
    *,
    method: str,
    coordinate_transformation_mode: str,
    size: Ints = (),
    rounding_method: str | None = None,
    cubic_alpha: float = -0.5,
    cubic_exclude: bool = False,
    out_dtype: str | None = None,
    roi: Any = None,
    extrapolation_value: Any = None,
) -> Array:
    """Only the mode tf_crop_and_resize, which we do not know, uses the region and the extrapolation value."""
    mode, dtype, result = coordinate_transformation_mode, dtype_or(out_dtype, x.dtype), widened(x)
    known(method == "nearest_neighbor" or (method in ("linear", "cubic") and is_float(dtype)))
    for axis, new in enumerate(for_each_axis(ints(size if sizes is None else sizes), x.ndim - 2), 2):
        old = x.shape[axis]
        known(old > 0 and new > 0)
        if method == "nearest_neighbor":
            rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
            result = result.take(_nearest(old, new, mode, rounding), axis)
            continue
        sources = _sources(old, new, mode, np.float64)[:, None]
        taps = np.floor(sources).astype(np.int64) + ((0, 1) if method == "linear" else (-1, 0, 1, 2))
        weights = 1 - np.abs(taps - sources) if method == "linear" else _cubic(np.abs(taps - sources), cubic_alpha)
        if method == "cubic" and cubic_exclude:
            weights = weights * ((taps >= 0) & (taps < old))
            weights /= weights.sum(1, keepdims=True)
        rows = np.moveaxis(result, axis, -1)
        result = np.moveaxis((rows[..., np.clip(taps, 0, old - 1)] * weights).sum(-1), -1, axis)
    return result.astype(dtype)


@means(relay="nn.upsampling")
def upsampling(x: Array, *, scale_h: float, scale_w: float, layout: str, method: str, align_corners: bool) -> Array:
    sizes = nearest_integer(np.array([x.shape[layout.index("H")] * scale_h, x.shape[layout.index("W")] * scale_w]))
    mode = "align_corners" if align_corners else "asymmetric"
    return resize(x, sizes, layout=layout, method=method.replace("bi", ""), coordinate_transformation_mode=mode)


def _sampled_at(grid: Array, size: int, padding_mode: str, align_corners: bool) -> Array:
    low, length = (0, size - 1) if align_corners else (-0.5, size)
    places = (grid + 1) / 2 * length
    if padding_mode == "reflection" and length:
        places = length - np.abs(places % (2 * length) - length)
    return places + low if padding_mode == "zeros" else np.clip(places + low, 0, size - 1)


@means("image.grid_sample")
@of_floats
def grid_sample(x: Array, grid: Array, *, method: str, layout: str, padding_mode: str, align_corners: bool) -> Array:
    """The grid's second axis holds x, y and perhaps z."""
    known(layout in ("NCHW", "NCDHW") and method in ("bilinear", "nearest") and grid.shape[1] == x.ndim - 2)
    known(padding_mode in ("zeros", "border", "reflection") and (np.abs(grid) < 1e6).all())
    sizes, choices = x.shape[2:], []
    for part, size in zip(grid.swapaxes(0, 1)[::-1], sizes):
        places = _sampled_at(part, size, padding_mode, align_corners)
        if method == "nearest":
            known((np.abs(places % 1 - 0.5) > 1e-6 * size).all())
            choices.append([(np.rint(places), 1.0)])
        else:
            choices.append([(np.floor(places), 1 - places % 1), (np.floor(places) + 1, places % 1)])
    batch = np.arange(len(x)).reshape(-1, *[1] * len(sizes))
    result: Any = 0
    for corner in itertools.product(*choices):
        weight, index = 1, [batch]
        for (place, share), size in zip(corner, sizes):
            weight = weight * share * ((place >= 0) & (place < size))
            index.append(np.clip(place, 0, size - 1).astype(np.int64))
        result = result + np.moveaxis(x, 1, -1)[tuple(index)] * np.expand_dims(weight, -1)
    return np.moveaxis(result, -1, 1)
