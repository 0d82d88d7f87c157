"""Meanings of the operators whose places depend on data."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from ..problems import defined, known
from ..values import Array, is_float, widened
from .elementwise import converted
from .table import axis_in, broadcast, dtype_or, ints, means, ordered

COMBINED = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _inside(indices: Any, size: int, from_the_end: bool = False) -> Array:
    known(indices.dtype.kind in "iu")
    outside = np.asarray(indices)[(indices < (-size if from_the_end else 0)) | (indices >= size)]
    defined(not outside.size, f"The index {outside.size and outside[0]} is outside an axis of size {size}.")
    return np.asarray(indices, np.int64) % max(size, 1)


@means("take")
def take(x: Array, indices: Any, *, axis: int | None = None, mode: str = "fast", batch_dims: int = 0) -> Array:
    x, axis = (x.ravel(), 0) if axis is None else (x, axis_in(x.ndim, axis))
    size, batches = x.shape[axis], batch_dims + (np.ndim(indices) if batch_dims < 0 else 0)
    known(mode in ("fast", "clip", "wrap") and indices.dtype.kind in "iu" and batches <= axis)
    indices = np.asarray(indices, np.int64)
    indices = _inside({"clip": np.clip(indices, 0, size - 1), "wrap": indices % max(size, 1)}.get(mode, indices), size)
    if not batches:
        return x.take(indices, axis)
    rows = indices.reshape(*indices.shape[:batches], *[1] * (axis - batches), -1, *[1] * (x.ndim - axis - 1))
    return np.take_along_axis(x, rows, axis).reshape(x.shape[:axis] + indices.shape[batches:] + x.shape[axis + 1 :])


def _elements(x: Array, indices: Array, axis: int, from_the_end: bool = False) -> tuple[Array, ...]:
    """Return each element's own place, with the index on this axis replaced."""
    places = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return _places(x, places, from_the_end)


def _places(x: Array, indices: Sequence[Array], from_the_end: bool = False) -> tuple[Array, ...]:
    known(0 < len(indices) <= x.ndim)
    return tuple(broadcast(*(_inside(index, size, from_the_end) for index, size in zip(indices, x.shape))))


means(relax="gather_elements", relay="gather")(lambda x, indices, *, axis: x[_elements(x, indices, axis)])
means(relax="index_tensor")(lambda x, indices: x[_places(x, indices, from_the_end=True)])
means(relay="adv_index")(lambda parts: parts[0][_places(parts[0], parts[1:], from_the_end=True)])


@means(relay="gather_nd")
def gather_nd(x: Array, indices: Array, *, batch_dims: int, index_rank: Any = None) -> Array:
    """The first axis of the indices holds the parts of each place. In Relax it is the last."""
    return x[_places(x, [*np.indices(indices.shape[1:], sparse=True)[:batch_dims], *indices])]


means(relax="gather_nd")(lambda x, indices, *, batch_dims: gather_nd(x, _last_first(indices), batch_dims=batch_dims))


def _last_first(indices: Array) -> Array:
    return np.moveaxis(indices, -1, 0)


def _scattered(x: Array, places: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    known(x.dtype == updates.dtype and (reduction in COMBINED or reduction == "update"))
    result = np.array(widened(x))
    if reduction == "update":
        result[places] = updates
        known(
            np.array_equal(result[places], np.broadcast_to(widened(updates), result[places].shape), is_float(x.dtype))
        )
    else:  # Above, two different values for one place have no order.
        if reduction in ("max", "min"):
            ordered(x, updates)
        COMBINED[reduction].at(result, places, widened(updates))
    return result.astype(x.dtype)


@means("scatter_elements")
def scatter_elements(x: Array, indices: Array, updates: Array, *, axis: int, reduction: str) -> Array:
    known(indices.shape == updates.shape)
    return _scattered(x, _elements(x, indices, axis, from_the_end=True), updates, reduction)


@means(relay="scatter_nd")
def scatter_nd(x: Array, indices: Array, updates: Array, *, mode: str) -> Array:
    known(updates.shape == indices.shape[1:] + x.shape[len(indices) :])
    return _scattered(x, _places(x, list(indices)), updates, mode)


means(relax="scatter_nd")(lambda x, at, updates, *, reduction: scatter_nd(x, _last_first(at), updates, mode=reduction))


@means(relax="index_put")
def index_put(x: Array, indices: Any, values: Array, *, accumulate: bool) -> Array:
    places = _places(x, indices if isinstance(indices, tuple) else [indices], from_the_end=True)
    return _scattered(x, places, values, "add" if accumulate else "update")


@means("one_hot")
def one_hot(indices: Array, on: Any, off: Any, *, depth: int, axis: int, dtype: str | None = None) -> Array:
    known(indices.dtype.kind in "iu")
    on, off = (converted(value, dtype_or(dtype, on.dtype)) for value in (on, off))
    return np.moveaxis(np.where(indices[..., None] == np.arange(depth), on, off), -1, axis)


@means(relay="dyn.one_hot")
def one_hot_by_tensor(indices: Array, on: Array, off: Array, size: Array, *, depth: Any = None, **how: Any) -> Array:
    return one_hot(indices, on, off, depth=ints(size)[0], **how)


@means("reverse_sequence")
def reverse_sequence(x: Array, lengths: Array, *, seq_axis: int, batch_axis: int) -> Array:
    rows = np.moveaxis(x, (batch_axis, seq_axis), (0, 1))
    steps, lengths = np.arange(rows.shape[1]), np.minimum(lengths, rows.shape[1]).astype(np.int64)[:, None]
    reversed_rows = rows[np.arange(len(rows))[:, None], np.where(steps < lengths, lengths - 1 - steps, steps)]
    return np.moveaxis(reversed_rows, (0, 1), (batch_axis, seq_axis))


@means(relax="nonzero")
def nonzero(x: Array) -> Array:
    known(x.ndim)
    return np.array(np.nonzero(x), np.int64)


means(relay="argwhere")(lambda x: nonzero(x).T.astype(np.int32))


@means(relax="unique")
def unique(x: Array, is_sorted: Any, index: Any, inverse: Any, counts: Any, axis: Any = None) -> Any:
    ordered(x)
    known(not inverse or x.ndim == 1 or axis is not None)  # The shape of the inverse depends on numpy's version.
    x, axis = (x.ravel(), 0) if axis is None else (x, int(axis))
    _, first, back, count = np.unique(widened(x), True, True, True, axis)
    order = np.arange(len(first)) if is_sorted else np.argsort(first)
    extras = [first[order], np.argsort(order)[back.ravel()], count[order]]
    wanted = [extra.astype(np.int64) for extra, is_wanted in zip(extras, (index, inverse, counts)) if is_wanted]
    return (x.take(first[order], axis), *wanted) if wanted else x.take(first[order], axis)
