"""Measures how far one value is from another."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tvm_triage.errors import InputError
from tvm_triage.formats.model import type_of
from tvm_triage.worker.arrays import Value

FLOAT_TOLERANCE = 1e-3
COARSE_FLOATS = {"float16": 1e-2, "bfloat16": 5e-2}
SMALLEST_NORMAL = {"float16": 2**-14}
SMALLEST_SIZE = 2**-100
"""For the other floats. A runtime may turn smaller values into zero."""
BEYOND_MEASURE = 1e12
"""The error that a wrong shape, dtype, NaN or infinity gets. It is finite so that JSON can hold it."""


@dataclass(frozen=True)
class Tolerance:
    """An element is right if |actual - expected| <= atol + rtol * |expected|. None means the default."""

    rtol: float | None = None
    atol: float | None = None
    computed_in: str | None = None
    """A less exact float type that the build computes in on purpose, as after ToMixedPrecision."""

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"{name} must be a number that is zero or more, not {value!r}.")

    def for_dtype(self, dtype: str) -> tuple[float, float]:
        """Return rtol and atol for values that reach 1 or more."""
        if "float" not in dtype and "complex" not in dtype:
            return 0.0, 0.0
        usual = max(COARSE_FLOATS.get(name or "", FLOAT_TOLERANCE) for name in (dtype, self.computed_in))
        return usual if self.rtol is None else self.rtol, usual if self.atol is None else self.atol

    def for_values(self, expected: Value, dtype: str = "") -> tuple[float, float]:
        """Return rtol and atol. If all values are below 1, the default atol shrinks with the largest of them."""
        dtype = dtype or expected.dtype.name
        rtol, atol = self.for_dtype(dtype)
        if self.atol is not None or not atol:
            return rtol, atol
        size = max(largest(expected), SMALLEST_NORMAL.get(self.computed_in or dtype, SMALLEST_SIZE))
        # The reference computes more exactly than such a build, so its own rounding says nothing about large sums.
        return rtol, rounded(atol * (size if self.computed_in else min(size, 1)))


def least_exact(dtypes: Iterable[str | None]) -> str:
    """Return the coarsest of these float types, or "" if none is coarser than float32."""
    return max(COARSE_FLOATS.keys() & dtypes, key=COARSE_FLOATS.__getitem__, default="")


def is_float(value: Value) -> bool:
    """Return True for an array of floats. For numpy, bfloat16 is not of that kind."""
    return isinstance(value, np.ndarray) and "float" in value.dtype.name


def largest(value: Value) -> float:
    """Return the largest finite magnitude in an array of floats, and 0 for any other value."""
    if not (is_float(value) or (isinstance(value, np.ndarray) and value.dtype.kind == "c")):
        return 0.0
    return float(abs(value[np.isfinite(value)]).max(initial=0))


def rounded(limit: float) -> float:
    """Keep one digit, because people read a tolerance in repro.py."""
    return float(f"{limit:.0e}")


@dataclass(frozen=True, eq=False)
class Difference:
    tensor: str
    expected: Any
    actual: Any
    rtol: float
    atol: float
    kind: Literal["shape", "dtype", "values"] | None
    errors: Any
    """The error of each element, divided by its tolerance. Above 1 is wrong."""

    @property
    def error(self) -> float:
        return float(self.errors.max(initial=0))

    @property
    def summary(self) -> str:
        """Say what is wrong. The text quotes no value, so it may go in a bundle."""
        if self.kind != "values":
            return f"{self.tensor} should be {type_of(self.expected)}, but TVM gives {type_of(self.actual)}"
        return f"{self.tensor} is wrong in {np.count_nonzero(self.errors > 1)} of {self.errors.size} elements"

    def __str__(self) -> str:
        if self.kind != "values":
            return self.summary
        worst = np.unravel_index(self.errors.argmax(), self.errors.shape)
        right, given = self.expected[worst], self.actual[worst]
        return f"{self.summary}; at {list(map(int, worst))} it should be {right!s}, but TVM gives {given!s}"


def compare(tensor: str, expected: Value, actual: Value, rtol: float, atol: float) -> Difference:
    expected, actual = np.asarray(expected), np.asarray(actual)
    kind: Literal["shape", "dtype", "values"] | None
    if expected.shape != actual.shape or type_of(expected) != type_of(actual):
        kind, errors = "shape" if expected.shape != actual.shape else "dtype", np.array(BEYOND_MEASURE)
    else:
        errors = _errors(expected, actual, rtol, atol)
        kind = "values" if (errors > 1).any() else None
    return Difference(tensor, expected, actual, rtol, atol, kind, errors)


def _errors(expected: Any, actual: Any, rtol: float, atol: float) -> Any:
    if expected.dtype.kind in "OSUb":
        return np.where(expected == actual, 0.0, 2.0)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        right, given = expected.astype(wide), actual.astype(wide)
        if expected.dtype.kind in "iu":  # Compared as they are: float64 cannot tell large integers apart.
            return np.where(expected == actual, 0.0, np.minimum(1 + np.maximum(abs(given - right), 1), BEYOND_MEASURE))
        errors = abs(given - right) / (atol + rtol * abs(right))
    same = (right == given) | (np.isnan(right) & np.isnan(given))
    return np.where(same, 0.0, np.fmin(errors, BEYOND_MEASURE))
