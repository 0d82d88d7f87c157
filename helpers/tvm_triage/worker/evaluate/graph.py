"""Computes the result of a Relax or Relay module from the meanings of its operators."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from .problems import CannotEvaluate
from .values import Shape, widened
from .walk import Unknown, Walk


class Evaluation(NamedTuple):
    result: Any
    """Arrays in nested tuples. A shape is an array of int64, and a scalar is an array without dimensions."""
    unchecked: tuple[str, ...]
    """TVM's names of the operators that took TVM's value."""


def evaluate_module(
    module: Any, entry: str, arguments: Sequence[Any], *, unknown: Unknown | None = None, in_float64: bool = False
) -> Evaluation:
    """Raise UndefinedResult if these arguments have no right result, and CannotEvaluate if we cannot compute it.

    A kernel that reads or writes where it must not raises BadAccess.
    `unknown(call, argument values)` gives the value of a call whose operator or attributes we do not know. By default
    TVM builds and runs that call alone. With `in_float64`, only casts, kernels and unknown calls round to their dtype.
    """
    walk = _walk_for(module[entry])(module, unknown, in_float64)
    result = _as_arrays(walk.run(entry, arguments))
    return Evaluation(widened(result) if in_float64 else result, tuple(walk.unchecked))


def _walk_for(function: Any) -> type[Walk]:
    if ".relay." in type(function).__module__:
        from .relay import RelayWalk

        return RelayWalk
    if ".relax." in type(function).__module__:
        from .relax import RelaxWalk

        return RelaxWalk
    raise CannotEvaluate("The entry function is neither Relax nor Relay.")


def _as_arrays(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_arrays, value))
    if isinstance(value, (Shape, np.ndarray, np.generic)):
        return np.array(value, np.int64 if isinstance(value, Shape) else None, order="C")
    raise CannotEvaluate("The result holds something that is no tensor, shape or scalar.")
