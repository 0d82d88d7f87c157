"""The table of meanings: for each operator of Relax and Relay, a function of numpy arrays.

A meaning takes the call's arguments by position and its attributes by name. A call with an attribute that the meaning
does not take is unknown, so a new attribute in a later TVM is never ignored.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable, Sequence, TypeVar

import numpy as np

from ..problems import CannotEvaluate, UndefinedResult, UnknownCall, defined, known
from ..values import Array, Ints, Shape, arrays_in, is_float, is_supported, map_arrays, widened

Meaning = Callable[..., Any]
AnyMeaning = TypeVar("AnyMeaning", bound=Meaning)
MEANINGS: dict[str, Meaning] = {}
"""By TVM's name of the operator. Relax's names start with "relax."."""
_signature = functools.lru_cache(maxsize=None)(inspect.signature)


def means(both: str = "", *, relax: str = "", relay: str = "") -> Callable[[AnyMeaning], AnyMeaning]:
    """Make a function the meaning of these operators. Spaces separate the names."""

    def register(meaning: AnyMeaning) -> AnyMeaning:
        MEANINGS.update({f"relax.{name}": meaning for name in f"{both} {relax}".split()})
        MEANINGS.update(dict.fromkeys(f"{both} {relay}".split(), meaning))
        return meaning

    return register


def apply(name: str, arguments: Sequence[Any], attributes: dict[str, Any]) -> Any:
    known(name in MEANINGS and all(is_supported(array.dtype) for array in arrays_in(tuple(arguments))))
    check_takes(MEANINGS[name], arguments, attributes)
    try:
        with np.errstate(all="ignore"):
            return _as_values(MEANINGS[name](*arguments, **attributes))
    except UndefinedResult as error:
        raise UndefinedResult(f"{name}: {error}") from None
    except (ValueError, IndexError, TypeError, ArithmeticError) as error:
        raise CannotEvaluate(f"{name} cannot be computed for these arguments: {error}") from error


def check_takes(meaning: Meaning, arguments: Sequence[Any], attributes: dict[str, Any]) -> None:
    try:
        _signature(meaning).bind(*arguments, **attributes)
    except TypeError:
        raise UnknownCall from None


def _as_values(result: Any) -> Any:
    if isinstance(result, Shape):
        return result
    return tuple(map(_as_values, result)) if isinstance(result, (tuple, list)) else np.asarray(result)


def of_floats(meaning: Meaning) -> Meaning:
    """Compute in float64, and round once, to the dtype of the first argument. The call is unknown for integers."""

    @functools.wraps(meaning)
    def rounded(x: Array, *others: Any, **attributes: Any) -> Any:
        known(is_float(x.dtype))
        result = _as_values(meaning(widened(np.asarray(x)), *widened(others), **attributes))
        return map_arrays(lambda part: part.astype(x.dtype) if part.dtype == np.float64 else part, result)

    return rounded


def dtype_or(name: str | None, default: Any) -> Any:
    if name is None:
        return default
    try:
        dtype = np.dtype(name)
    except TypeError:
        raise UnknownCall from None
    known(is_supported(dtype))
    return dtype


def ints(values: Any) -> Ints:
    """Read a shape, a tuple of scalars, a tensor or one number."""
    return tuple(int(value) for value in (values if isinstance(values, tuple) else np.ravel(values)))


def axis_in(rank: int, axis: int) -> int:
    defined(-rank <= axis < rank, f"The axis {axis} is outside a tensor of {rank} dimensions.")
    return int(axis) % rank


def broadcast(*arrays: Array) -> list[Array]:
    try:
        return list(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = " and ".join(str(np.shape(array)) for array in arrays)
        raise UndefinedResult(f"The shapes {shapes} cannot be broadcast.") from None


def along(values: Array, axis: int, x: Array) -> Array:
    """Shape one value, or one for each place on an axis of x, so that it broadcasts with x."""
    if np.size(values) == 1:
        return np.reshape(values, ())
    axis = axis_in(x.ndim, axis)
    defined(values.size == x.shape[axis], f"There are {values.size} values for an axis of size {x.shape[axis]}.")
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis))


def ordered(*arrays: Array) -> None:
    """TVM does not say where NaN stands in an order, and its targets differ."""
    known(not any(is_float(array.dtype) and np.isnan(array).any() for array in map(np.asarray, arrays)))
