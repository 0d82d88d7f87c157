"""Decides whether a difference in one node's results is allowed, and so is not a compiler bug."""

from collections.abc import Callable

import numpy as np

from tvm_triage.formats.graph import Node
from tvm_triage.formats.model import Model
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import Difference, is_float
from tvm_triage.worker.arrays import Value

LARGEST_SHARE_OFF_BY_ONE = 0.1
"""A wrong rounding rule moves more elements than this: a quarter of them, or half."""


def why_allowed(case: Case, node: Node, value_of: Callable[[str], Value], found: list[Difference]) -> str | None:
    """Say why the node may differ. `value_of` gives its inputs, and `found` has a difference for each output."""
    model, wrong = case.model, [difference for difference in found if difference.kind]
    if any(difference.kind != "values" for difference in wrong):
        return None
    if model.is_random(node):
        return "it is random"
    inputs = [value_of(tensor) if tensor else None for tensor in node.inputs]
    if model.has_generated_inputs and _differs_only_on_nan(model, node, inputs, wrong):
        return "it differs only on NaN or infinite values that come from the generated inputs"
    is_nan_open = case.expected is None and model.format.operators.is_comparing(node) and any(map(holds_nan, inputs))
    if is_nan_open and _differs_only_on_nan(model, node, inputs, wrong):
        return "it differs only on NaN, for which its result is not defined"
    if model.format.operators.is_quantising(node) and all(map(_is_rarely_off_by_one, wrong)):
        return "it rounds a few values to the neighbouring quantised step"
    if len(found) != len(node.outputs) or not model.second_reference:
        return None
    return model.second_reference.why_allowed(node, inputs, [d.expected for d in found], [d.actual for d in found])


def holds_nan(value: Value) -> bool:
    return is_float(value) and bool(np.isnan(value).any())


def _differs_only_on_nan(model: Model, node: Node, inputs: list[Value], wrong: list[Difference]) -> bool:
    """Return True if only NaN or an infinity makes the results differ. ONNX seldom defines the result for those."""
    pairs = zip(node.inputs, inputs, strict=True)
    floats = [value for tensor, value in pairs if is_float(value) and not model.graph.tensor(tensor).constant]
    has_infinity = any(np.isinf(value).any() for value in floats)

    def is_explained(difference: Difference) -> bool:
        right, given, differs = difference.expected, difference.actual, difference.errors > 1
        if not any(map(holds_nan, floats)):  # Infinity minus infinity has no right result.
            is_summing = model.format.operators.is_summing(node)
            return has_infinity and is_float(right) and bool((np.isnan(right) | is_summing)[differs].all())
        if not is_float(right):
            return True
        explained = np.isnan(right) | np.isnan(given)
        for value in filter(holds_nan, floats):
            if value.shape == right.shape:
                explained = explained | np.isnan(value)
            elif not model.format.operators.is_summing(node):  # A maximum may skip NaN in any way.
                return True
        return bool(explained[differs].all())

    return all(map(is_explained, wrong))


def _is_rarely_off_by_one(difference: Difference) -> bool:
    if difference.expected.dtype.kind not in "iu":
        return False
    gaps = abs(difference.actual.astype(int) - difference.expected)
    return bool(gaps.max() <= 1 and gaps.sum() <= max(1, LARGEST_SHARE_OFF_BY_ONE * gaps.size))
