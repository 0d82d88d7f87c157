"""Finds the cases in which two different results of an ONNX node are both right.

A tie is not one of them. ONNX says which of equal values ArgMax, ArgMin, Hardmax and TopK take.
"""

from collections.abc import Callable

import numpy as np
import onnx

from tvm_triage.formats.graph import Node
from tvm_triage.formats.onnx.operators import OPERATORS
from tvm_triage.formats.undefined import is_cast_out_of_range, is_written_twice, places_along
from tvm_triage.worker.arrays import Value

NEAR_A_HALF = {2: 0.25, 4: 1e-3}
"""The distance from a half, in quantised steps, for each size of the input's dtype in bytes."""
Rule = Callable[[Node, list[Value], list[Value], list[Value]], str | None]


def why_allowed(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    rule = RULES.get(node.op)
    return rule(node, inputs, expected, actual) if rule else None


def random_functions(proto: onnx.ModelProto) -> set[str]:
    """Return the names of the local functions that draw random numbers, or call one that does."""
    random: set[str] = set()
    for _ in proto.functions:
        found = {f.name for f in proto.functions if any(n.op_type in random or _is_random(n) for n in f.node)}
        if found == random:
            break
        random = found
    return random


def _is_random(node: onnx.NodeProto) -> bool:
    return OPERATORS.is_random(Node(node.name, node.op_type, tuple(node.input), tuple(node.output)))


def _top_k(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    axis, (values, indices) = int(node.attributes.get("axis", -1)), actual
    if node.attributes.get("sorted") != "0" or not np.array_equal(np.sort(indices, axis), np.sort(expected[1], axis)):
        return None
    if not np.array_equal(np.take_along_axis(inputs[0], indices, axis), values):
        return None
    return "ONNX does not define the order of its results when sorted is 0"


def _cast(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    is_open = is_cast_out_of_range(inputs[0], expected[0], actual[0])
    return f"ONNX does not define a cast of a value that {expected[0].dtype} cannot hold" if is_open else None


def _scatter(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    if node.attributes.get("reduction", "none") != "none":
        return None
    axis, indices = int(node.attributes.get("axis", 0)), inputs[1]
    places = list(np.moveaxis(indices, -1, 0)) if node.op == "ScatterND" else places_along(axis, indices)
    if not is_written_twice(places, expected[0], actual[0]):
        return None
    return "it writes twice to one place, and ONNX does not define which value stays"


def _quantize(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    """Allow either step for a value that is almost a half. Exactly on a half, ONNX rounds to even."""
    data, scale = inputs[0].astype(np.float64), inputs[1].astype(np.float64)
    axis, block = int(node.attributes.get("axis", 1)), int(node.attributes.get("block_size", 0))
    if block:
        scale = np.repeat(scale, block, axis).take(range(data.shape[axis]), axis)
    elif scale.size > 1:
        scale = scale.reshape([-1 if index == axis % data.ndim else 1 for index in range(data.ndim)])
    if expected[0].dtype.kind not in "iu" or abs(actual[0].astype(int) - expected[0]).max() > 1:
        return None
    from_half = abs(np.asarray(data / scale % 1 - 0.5))[expected[0] != actual[0]]
    if not ((from_half > 0) & (from_half < NEAR_A_HALF.get(inputs[0].itemsize, 1e-3))).all():
        return None
    return "a value next to a half is rounded to the neighbouring step"


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    **dict.fromkeys(("Scatter", "ScatterElements", "ScatterND"), _scatter),
    "QuantizeLinear": _quantize,
    "TopK": _top_k,
}
