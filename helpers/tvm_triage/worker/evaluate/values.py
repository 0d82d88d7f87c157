"""The values of a graph: arrays, numpy scalars, shapes, and tuples of these."""

from __future__ import annotations

from typing import Any, Callable, Iterator, Tuple

import numpy as np

from ..arrays import is_native
from .problems import CannotEvaluate

Array = Any
Ints = Tuple[int, ...]


class Shape(Ints):
    """A Relax shape, which is no tuple of values."""


def is_float(dtype: Any) -> bool:
    return bool(dtype.kind == "f" or dtype.name == "bfloat16")


def is_supported(dtype: Any) -> bool:
    return bool(dtype.name == "bfloat16" or (is_native(dtype) and dtype.kind in "biuf"))


def dtype_named(name: Any) -> Any:
    try:
        return np.dtype(str(name))
    except TypeError:
        raise CannotEvaluate(f"numpy has no dtype {name}.") from None


def from_tvm(tensor: Any) -> Array:
    array = tensor.numpy()
    if array.dtype.name != str(tensor.dtype):  # An old TVM gives bfloat16 as uint16.
        raise CannotEvaluate(f"This TVM cannot give a tensor of {tensor.dtype} to numpy.")
    return array


def map_arrays(function: Callable[[Array], Any], value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map_arrays(function, field) for field in value)
    return function(value) if isinstance(value, (np.ndarray, np.generic)) else value


def arrays_in(value: Any) -> Iterator[Array]:
    if type(value) is tuple:
        for field in value:
            yield from arrays_in(field)
    elif isinstance(value, np.ndarray):
        yield value


def widened(value: Any) -> Any:
    return map_arrays(lambda array: array.astype(np.float64, copy=False) if is_float(array.dtype) else array, value)


def narrowed(value: Any, kind: Any) -> Any:
    """Give widened floats the dtypes that TVM's type declares."""
    if type(value) is tuple and hasattr(kind, "fields"):
        return tuple(narrowed(field, part) for field, part in zip(value, kind.fields))
    dtype = dtype_of(kind)
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype == np.float64 and dtype:
        return value.astype(dtype_named(dtype), copy=False)
    return value


def dtype_of(typed: Any) -> str | None:
    """Return the dtype of one of TVM's types or scalars, or None if it is not known."""
    dtype = getattr(typed, "dtype", None)
    if dtype is None:
        return dtype_of(typed.ty) if hasattr(typed, "ty") else None
    name = str(getattr(dtype, "dtype", dtype))
    return None if name in ("", "void") else name
