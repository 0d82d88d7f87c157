"""Finds the cases in which two different results of a Relax or Relay node are both right."""

import re
from collections.abc import Callable

import numpy as np

from tvm_triage.formats.graph import Node
from tvm_triage.formats.undefined import is_cast_out_of_range, is_written_twice, places_along
from tvm_triage.worker.arrays import Value

TIE = "it chooses among equal values, and their order is not defined"
Rule = Callable[[Node, list[Value], list[Value], list[Value]], str | None]


def why_allowed(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    rule = RULES.get(node.op.removeprefix("dyn."))
    return rule(node, inputs, expected, actual) if rule and all(value is not None for value in inputs) else None


def _axis(node: Node) -> int | None:
    found = re.search(r"-?\b\d+", node.attributes.get("axis", ""))
    return int(found.group()) if found else None


def _choose_the_same(data: Value, axis: int, expected: Value, actual: Value) -> bool:
    """Return True if both sets of indices pick equal values, and no index comes twice."""
    right, given = expected.astype(np.int64), actual.astype(np.int64)
    if (given < 0).any() or (given >= data.shape[axis]).any() or (np.diff(np.sort(given, axis), axis=axis) == 0).any():
        return False
    return bool((np.take_along_axis(data, right, axis) == np.take_along_axis(data, given, axis)).all())


def _extreme(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    if "select_last_index" in node.attributes:  # Relay says which one it takes.
        return None
    data, axis = (inputs[0].ravel(), 0) if (found := _axis(node)) is None else (inputs[0], found)
    shape = list(data.shape)
    shape[axis] = 1
    return TIE if _choose_the_same(data, axis, expected[0].reshape(shape), actual[0].reshape(shape)) else None


def _order(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    for name, right, given in zip(node.outputs, expected, actual, strict=True):
        is_indices = node.op == "argsort" or "indices" in node.attributes.get("ret_type", "") or name.endswith(".1")
        if not (_choose_the_same(inputs[0], _axis(node) or 0, right, given) if is_indices else (right == given).all()):
            return None
    return TIE


def _cast(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    is_open = is_cast_out_of_range(inputs[0], expected[0], actual[0])
    return f"no result is defined for a value that {expected[0].dtype} cannot hold" if is_open else None


def _scatter(node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
    settings = node.attributes
    if "update" not in settings.get("reduction", settings.get("mode", "update")):
        return None
    if node.op == "index_put":
        places = [] if settings.get("accumulate") in ("True", "1") else np.broadcast_arrays(*inputs[1:-1])
    elif node.op == "scatter_nd":  # Relay has the coordinates on the first axis, and Relax on the last.
        places = list(np.moveaxis(inputs[1], 0 if "mode" in settings else -1, 0))
    else:
        places = places_along(_axis(node) or 0, inputs[1])
    if not places or not is_written_twice(places, expected[0], actual[0]):
        return None
    return "it writes twice to one place, and it is not defined which value stays"


RULES: dict[str, Rule] = {
    **dict.fromkeys(("argmax", "argmin"), _extreme),
    **dict.fromkeys(("argsort", "topk"), _order),
    **dict.fromkeys(("astype", "cast", "cast_like"), _cast),
    **dict.fromkeys(("scatter", "scatter_elements", "scatter_nd", "index_put"), _scatter),
}
