"""Meanings of the operators that make a tensor, or move its elements to places that do not depend on data."""

from __future__ import annotations

import math
from typing import Any, Sequence

import numpy as np

from ..problems import defined, known
from ..values import Array, Ints, Shape, is_float
from .elementwise import converted
from .table import Meaning, axis_in, broadcast, dtype_or, ints, means


@means(
    relax="builtin.stop_lift_params grad.no_grad grad.start_checkpoint grad.end_checkpoint memory.ensure_zero_offset",
    relay="copy annotation.stop_fusion annotation.checkpoint",
)
def unchanged(x: Any) -> Any:
    return x


@means(
    relax="hint_on_device to_vdevice", relay="on_device device_copy annotation.compiler_begin annotation.compiler_end"
)
def placed(x: Any, **place: Any) -> Any:
    return x


means("nn.dropout")(lambda x, *, rate: (x, np.ones_like(x)))  # As it is outside training.
means(relax="shape_of")(lambda x: Shape(x.shape))
means(relay="shape_of")(lambda x, *, dtype: np.array(x.shape, dtype))
means(relax="size", relay="ndarray_size")(lambda x, *, dtype="int64": np.array(x.size, dtype))
means(relax="shape_to_tensor")(lambda shape: np.array(shape, np.int64))
means(relax="tensor_to_shape")(lambda x: Shape(ints(x)))


def _sizes(values: Any) -> Ints:
    sizes = ints(values)
    defined(min(sizes, default=0) >= 0, f"The shape {list(sizes)} has a negative size.")
    return sizes


@means(relax="full")
def full(shape: Any, value: Any, *, dtype: str | None = None) -> Array:
    return np.full(_sizes(shape), converted(value, dtype_or(dtype, np.asarray(value).dtype)).reshape(()))


means(relay="full dyn.full")(lambda value, shape, *, dtype=None: full(shape, value, dtype=dtype))
means("full_like")(lambda x, value, *, dtype=None: full(x.shape, value, dtype=dtype or x.dtype.name))
means("zeros", relay="dyn.zeros")(lambda shape, *, dtype: full(shape, 0, dtype=dtype))
means("ones", relay="dyn.ones")(lambda shape, *, dtype: full(shape, 1, dtype=dtype))
means("zeros_like")(lambda x, *, dtype=None: np.zeros(x.shape, dtype_or(dtype, x.dtype)))
means("ones_like")(lambda x, *, dtype=None: np.ones(x.shape, dtype_or(dtype, x.dtype)))
means(relax="eye")(lambda n, m, k, *, dtype: np.eye(int(n), int(m), int(k), dtype_or(dtype, None)))
means(relax="eye_like")(lambda x, k, *, dtype=None: np.eye(x.shape[0], x.shape[1], int(k), dtype_or(dtype, x.dtype)))


@means("arange")
def arange(*bounds: Any, dtype: str, start: Any = None, stop: Any = None, step: Any = None) -> Array:
    """Relay repeats the three arguments as attributes."""
    first, end, stride = (np.asarray(bound).item() for bound in bounds)
    defined(stride != 0, "The step is zero.")
    count = -((first - end) // stride)
    if any(isinstance(bound, float) for bound in (first, end, stride)):
        steps = (end - first) / stride
        count = math.ceil(steps)
        known(steps == count or abs(steps - round(steps)) > 1e-6 * abs(steps))  # Else rounding decides the length.
        known(is_float(dtype_or(dtype, None)) or (first % 1, stride % 1) == (0, 0))
    return (first + stride * np.arange(max(count, 0))).astype(dtype_or(dtype, None))


@means(relax="reshape")
def reshape(x: Array, shape: Any) -> Array:
    sizes = _sizes(shape)
    defined(math.prod(sizes) == x.size, f"The shape {list(x.shape)} cannot become {list(sizes)}.")
    return x.reshape(sizes)


def _decoded(old: Ints, codes: Ints, allowzero: bool) -> list[int]:
    """In Relay, 0 copies a size, -1 is inferred, -2 copies the rest, -3 joins two sizes, and -4 splits one."""
    sizes: list[int] = []
    left, rest = list(old), iter(codes)
    for code in rest:
        taken = len(left) if code == -2 else 2 if code == -3 else 1
        used, left = left[:taken], left[taken:]
        if code == -4:
            a, b = next(rest), next(rest)
            sizes += [used[0] // b if a == -1 else a, used[0] // a if b == -1 else b]
        elif code == -2 or (code == 0 and not allowzero):
            sizes += used
        else:
            sizes.append(math.prod(used) if code == -3 else code)
    if -1 in sizes:
        known(math.prod(sizes))
        sizes[sizes.index(-1)] = math.prod(old) // -math.prod(sizes)
    return sizes


@means(relay="reshape dyn.reshape")
def reshape_by_codes(x: Array, codes: Any = None, *, newshape: Ints = (), allowzero: bool = False) -> Array:
    return reshape(x, tuple(_decoded(x.shape, ints(newshape if codes is None else codes), allowzero)))


@means(relay="contrib_reverse_reshape")
def reshape_from_the_end(x: Array, *, newshape: Ints, allowzero: bool = False) -> Array:
    return reshape(x, tuple(_decoded(x.shape[::-1], newshape[::-1], allowzero)[::-1]))


@means(relay="reshape_like")
def reshape_like(
    x: Array, like: Array, *, lhs_begin: int, rhs_begin: int, lhs_end: int | None = None, rhs_end: int | None = None
) -> Array:
    after = () if lhs_end is None else x.shape[lhs_end:]
    return reshape(x, x.shape[:lhs_begin] + like.shape[rhs_begin:rhs_end] + after)


@means(relax="squeeze", relay="squeeze dyn.squeeze")
def squeeze(x: Array, axes: Any = None, *, axis: Any = None) -> Array:
    named = axis if axes is None else axes
    if named is None:
        return x.squeeze()
    places = {axis_in(x.ndim, one) for one in ints(named)}
    known(places and all(x.shape[place] == 1 for place in places))  # Versions differ in the other cases.
    return x.squeeze(tuple(places))


@means(relay="expand_dims dyn.expand_dims")
def insert_axes(x: Array, axis: Any, *, num_newaxis: int) -> Array:
    place = axis_in(x.ndim + 1, *ints(axis))
    return x.reshape(x.shape[:place] + (1,) * num_newaxis + x.shape[place:])


@means("broadcast_to", relay="dyn.broadcast_to")
def broadcast_to(x: Array, shape: Any, *, dtype: Any = None) -> Array:
    result = broadcast(x, np.broadcast_to(0, _sizes(shape)))[0]
    defined(result.shape == ints(shape), f"The shape {list(x.shape)} cannot be broadcast to {list(ints(shape))}.")
    return result


def _joining(function: Meaning) -> Meaning:
    def join(parts: Sequence[Array], *, axis: int | None = None) -> Array:
        known(len({part.dtype for part in parts}) == 1)
        return function(parts, axis)

    return join


means(relax="flatten")(lambda x: x.reshape(x.size))
means("nn.batch_flatten")(lambda x: x.reshape(len(x), math.prod(x.shape[1:])))
means(relax="expand_dims")(lambda x, *, axis: np.expand_dims(x, axis))
means(relax="permute_dims", relay="transpose")(lambda x, *, axes=None: x.transpose(axes))
means(relay="broadcast_to_like")(lambda x, like: broadcast_to(x, like.shape))
means(relax="concat", relay="concatenate")(_joining(np.concatenate))
means("stack")(_joining(lambda parts, axis: np.stack(parts, axis or 0)))
means("repeat")(lambda x, *, repeats, axis=None: np.repeat(x, repeats, axis))
means(relax="tile")(lambda x, *, repeats: np.tile(x, repeats))
means(relay="tile")(lambda x, *, reps: np.tile(x, reps))
means(relay="dyn.tile")(lambda x, counts, *, reps=None: np.tile(x, _sizes(counts)))
means(relax="flip", relay="reverse")(lambda x, *, axis: np.flip(x, axis))
means("meshgrid")(lambda parts, *, indexing="ij": np.meshgrid(*parts, indexing=indexing))
means(relax="tril")(lambda x, k: np.tril(x, int(k)))
means(relax="triu")(lambda x, k: np.triu(x, int(k)))
means(relay="trilu")(lambda x, k, *, upper: (np.triu if upper else np.tril)(x, *ints(k)))


@means("split")
def split(x: Array, *, indices_or_sections: Any, axis: int) -> Any:
    cuts, size = indices_or_sections, x.shape[axis]
    if isinstance(cuts, int):  # The last part may be smaller.
        cuts = [-(-size // cuts) * part for part in range(1, cuts)]
    known(list(cuts) == sorted(cuts) and all(0 <= cut <= size for cut in cuts))
    return np.split(x, cuts, axis)


def _slices(x: Array, axes: Any, begin: Any, end: Any, strides: Any) -> tuple[slice, ...]:
    parts = [slice(None)] * x.ndim
    for axis, first, last, stride in zip(ints(axes), ints(begin), ints(end), ints(strides)):
        defined(stride != 0, "A stride is zero.")
        parts[axis_in(x.ndim, axis)] = slice(first, last, stride)
    return tuple(parts)


@means(relax="strided_slice")
def strided_slice(
    x: Array, axes: Any, begin: Any, end: Any, strides: Any = None, assume_inbound: bool = False
) -> Array:
    if assume_inbound:
        inside = all(0 <= place <= x.shape[axis] for axis, *bounds in zip(axes, begin, end) for place in bounds)
        known(inside)
    return x[_slices(x, axes, begin, end, (1,) * x.ndim if strides is None else strides)]


@means(relax="dynamic_strided_slice", relay="strided_slice dyn.strided_slice")
def slice_first_axes(
    x: Array, begin: Any, end: Any, strides: Any = (), *, slice_mode: str = "end", axes: Any = None
) -> Array:
    known(slice_mode in ("end", "size") and len(begin) == len(end))
    begin, end, strides = ints(begin), ints(end), ints(strides) + (1,) * x.ndim
    if slice_mode == "size":
        known(min(begin, default=0) >= 0)
        end, strides = tuple(2**62 if size < 0 else first + size for first, size in zip(begin, end)), (1,) * x.ndim
    return x[_slices(x, tuple(range(x.ndim)) if axes is None else axes, begin, end, strides)]


@means(relay="slice_like")
def slice_like(x: Array, like: Array, *, axes: Ints | None = None) -> Array:
    places = tuple(axis_in(x.ndim, axis) for axis in axes or range(min(x.ndim, like.ndim)))
    return strided_slice(x, places, (0,) * x.ndim, tuple(like.shape[place] for place in places))


@means(relax="slice_scatter")
def slice_scatter(x: Array, part: Array, start: Any, end: Any, step: Any, *, axis: int) -> Array:
    result, places = x.copy(), _slices(x, axis, start, end, step)
    known(result[places].shape == part.shape)
    result[places] = part
    return result


def _padded(x: Array, widths: Any, mode: str | None, value: Any = 0) -> Array:
    pairs = np.reshape(widths, (-1, 2)).astype(np.int64)
    known(mode and x.ndim and len(pairs) == x.ndim)
    if mode == "constant":  # A negative width cuts.
        wider = np.pad(x, np.maximum(pairs, 0), constant_values=converted(value, x.dtype))
        return wider[tuple(slice(max(-a, 0), size + min(b, 0)) for (a, b), size in zip(pairs, wider.shape))]
    known(pairs.min() >= 0 and (mode == "edge" or (pairs.max(1) <= np.array(x.shape) - (mode == "reflect")).all()))
    return np.pad(x, pairs, mode)  # type: ignore[call-overload]


@means("nn.pad")
def pad(x: Array, pad_value: Any, *, pad_width: Any, pad_mode: str) -> Array:
    modes = {"constant": "constant", "reflect": "reflect", "edge": "edge", "replicate": "edge", "circular": "wrap"}
    return _padded(x, pad_width, modes.get(pad_mode), pad_value)


@means(relay="dyn.nn.pad")
def pad_by_tensor(x: Array, widths: Array, value: Array, *, pad_mode: str, pad_width: Any = None) -> Array:
    return pad(x, value, pad_width=widths, pad_mode=pad_mode)


@means(relay="nn.mirror_pad")
def mirror_pad(x: Array, *, mode: str, pad_width: Any) -> Array:
    return _padded(x, pad_width, {"SYMMETRIC": "symmetric", "REFLECT": "reflect"}.get(mode), 0)
