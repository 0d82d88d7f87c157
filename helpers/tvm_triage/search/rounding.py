"""Estimates how far apart two right results of one node can be."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tvm_triage.formats.graph import Node
from tvm_triage.formats.model import type_of
from tvm_triage.formats.operators import Operators
from tvm_triage.probe.compare import SMALLEST_NORMAL, SMALLEST_SIZE, Difference, compare
from tvm_triage.probe.judge import NOISE_MARGIN
from tvm_triage.worker.arrays import Value

# The size of one rounding error, and how many of them a node may make. A float64 kernel may hold float32 constants.
ROUNDING = {"float16": (2**-10, 8), "bfloat16": (2**-7, 4), "float32": (2**-23, 64), "float64": (2**-23, 1)}
SCALE_NEAR_ZERO = {"bfloat16": 0.25}
"""An approximated function may be as far off near zero as it is at this value. For the other dtypes it is 1."""


@dataclass(frozen=True)
class Rounding:
    """The limit follows the size of each element. So 1e-20 in place of 1e-10 is not rounding, even beside a 1."""

    node: Node
    operators: Operators
    input_shapes: list[tuple[int, ...]]
    spread: dict[str, Value]
    """How far each result moves when the node's inputs change by a few rounding errors."""
    computed_in: str | None = None
    """A less exact type that the build computes in on purpose."""
    is_approximated: bool = False

    def near_zero_too(self) -> "Rounding":
        """Also allow the error that the formula of Sigmoid, Erf and the like makes near zero."""
        return replace(self, is_approximated=self.operators.is_approximated(self.node))

    def explains(self, expected: dict[str, Value], actual: dict[str, Value]) -> bool:
        return all(self._is_near(tensor, expected[tensor], actual[tensor]) for tensor in self.node.outputs if tensor)

    def _is_near(self, tensor: str, expected: Value, actual: Value) -> bool:
        if type_of(expected) != type_of(actual) or expected.dtype.name not in ROUNDING:
            return compare(tensor, expected, actual, 0, 0).kind is None
        own = expected.dtype.name
        dtype = max(own, self.computed_in or own, key=lambda name: ROUNDING[name])
        error, count = ROUNDING[dtype]
        right, given = expected.astype(np.float64), actual.astype(np.float64)
        least = SCALE_NEAR_ZERO.get(dtype, 1) if self.is_approximated else SMALLEST_NORMAL.get(dtype, SMALLEST_SIZE)
        scale = np.maximum(abs(right), least)
        terms = 0
        if self.operators.is_summing(self.node):
            terms, scale = self._terms(right.size), np.maximum(scale, _typical(right))
        limit = (count + math.sqrt(terms)) * error * scale
        # On exact inputs, a step has only one right result.
        has_spread = tensor in self.spread and np.shape(self.spread[tensor]) == right.shape
        if has_spread and not self.operators.is_stepped(self.node):
            limit = limit + NOISE_MARGIN * self.spread[tensor] * (error / ROUNDING[own][0])
        with np.errstate(all="ignore"):
            is_near = np.isfinite(right) & (abs(given - right) <= limit)
        return bool((is_near | (right == given) | (np.isnan(right) & np.isnan(given))).all())

    def _terms(self, results: int) -> int:
        """Estimate how many terms are added up for one result."""
        op, (data, *others) = self.node.op.lower(), self.input_shapes or [()]
        if "conv" in op and others and len(others[0]) > 1 and all(others[0]):
            return math.prod(others[0]) // others[0]["transpose" in op]
        per_channel = math.prod(data[2:]) if "norm" in op else 0
        return max(*data[-2:], math.prod(data) // max(results, 1), per_channel)


def is_about_as_near(difference: Difference, other: Value) -> bool:
    """Return True if the actual value is at most a few times as far from the expected one as `other` is."""
    if difference.kind != "values":
        return type_of(other) == type_of(difference.actual)
    second = compare(difference.tensor, difference.expected, other, difference.rtol, difference.atol)
    return _typical(difference.errors) <= NOISE_MARGIN * _typical(second.errors)


def _typical(values: Value) -> float:
    finite = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(np.square(finite)))) if finite.size else 0.0
