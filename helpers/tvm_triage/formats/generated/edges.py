"""Varies generated inputs: the rare values that a model's operators allow, and other ranges for its floats."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from tvm_triage.formats.flow import Flow
from tvm_triage.formats.generated.sets import can_be_scaled, is_plain_data
from tvm_triage.formats.generated.uses import uses_of
from tvm_triage.formats.graph import Graph
from tvm_triage.formats.inputs import Array
from tvm_triage.worker.arrays import Value

Change = Callable[[Array, np.random.Generator], Any]
OTHER_RANGES = ((0.1, 0.9), (1.1, 3.0), (-0.9, -0.1), (0.001, 0.01))
SCALES = ((100, 10), (1e4, 300), (1e-4, 1e-3))
"""Factors for the values of an input: for most floats, and for float16."""
COUNT_FROM_THE_END = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")


def edge_inputs(
    graph: Graph, flow: Flow, inputs: dict[str, Value], negative_indices: bool
) -> Iterator[tuple[str, dict[str, Value]]]:
    """Yield the name of each kind of edge value that some input can hold, with inputs that hold it."""
    free = _free_inputs(graph, flow, inputs)
    floats = [name for name in free if inputs[name].dtype.kind == "f" and is_plain_data(graph, name)]
    signed = [name for name in free if inputs[name].dtype.kind == "i"]
    indices = [
        name
        for name in signed
        if any(u.position == 1 and u.node.op in COUNT_FROM_THE_END for u in uses_of(graph, name))
    ]
    integers = [name for name in signed if is_plain_data(graph, name)]
    kinds: list[tuple[str, list[str], Change]] = [
        # Each index is less than the size of its axis, so the largest one tells how far back we may count.
        ("negative indices", indices if negative_indices else [], lambda value, rng: value - value.max() - 1),
        ("negative integers", integers, lambda value, rng: value * _signs(value, rng) - 4 * (value > 2)),
        ("zeros", floats + integers, lambda value, rng: _with_some(value, 0, rng)),
        ("exact halves", floats, _halves),
        ("infinities", floats, lambda value, rng: _with_some(value, np.inf, rng)),
        ("large values", floats, lambda value, rng: value * (30 if value.itemsize == 2 else 1e4)),
        ("tiny values", floats, lambda value, rng: value * (1e-3 if value.itemsize == 2 else 1e-10)),
    ]
    return ((kind, _changed(inputs, names, change)) for kind, names, change in kinds if names)


def in_other_magnitudes(
    graph: Graph, flow: Flow, inputs: dict[str, Value]
) -> Iterator[tuple[Literal["large values", "tiny values"], dict[str, Value]]]:
    """Yield the inputs with their floats scaled, and with their 8-bit integers near the largest value."""
    plain = [name for name in _free_inputs(graph, flow, inputs) if can_be_scaled(graph, name)]
    floats = [name for name in plain if "float" in inputs[name].dtype.name and inputs[name].itemsize > 1]
    if pixels := [name for name in plain if inputs[name].dtype.name in ("int8", "uint8")]:
        yield "large values", _changed(inputs, pixels, lambda value, rng: np.iinfo(value.dtype).max - value % 4)
    for factor, for_float16 in SCALES if floats else ():
        factors = {name: for_float16 if inputs[name].dtype.name == "float16" else factor for name in floats}
        with np.errstate(over="ignore"):
            scaled = {name: np.asarray(inputs[name] * factors[name]).astype(inputs[name].dtype) for name in floats}
        yield "large values" if factor > 1 else "tiny values", inputs | scaled


def in_other_ranges(graph: Graph, flow: Flow, inputs: dict[str, Value]) -> Iterator[dict[str, Value]]:
    floats = [n for n in _free_inputs(graph, flow, inputs) if inputs[n].dtype.kind == "f" and is_plain_data(graph, n)]
    for low, high in OTHER_RANGES if floats else ():
        rng = np.random.default_rng(0)
        yield inputs | {
            name: np.asarray(rng.uniform(low, high, inputs[name].shape), inputs[name].dtype) for name in floats
        }


def _free_inputs(graph: Graph, flow: Flow, inputs: dict[str, Value]) -> list[str]:
    """Leave out the inputs whose values decide a shape, because a large one could take all the memory."""
    shapes = [origin.tensor for origin in flow.dynamic.values() if origin.kind == "shape tensor"]
    makers = graph.ancestors(graph.producer[tensor].name for tensor in shapes if tensor in graph.producer)
    deciding = {*shapes, *(tensor for name in makers for tensor in graph.node(name).inputs)}
    return [n for n, value in inputs.items() if isinstance(value, np.ndarray) and value.size and n not in deciding]


def _changed(inputs: dict[str, Value], names: list[str], change: Change) -> dict[str, Value]:
    rng = np.random.default_rng(0)
    return inputs | {name: np.asarray(change(inputs[name], rng)).astype(inputs[name].dtype) for name in names}


def _signs(value: Array, rng: np.random.Generator) -> Array:
    return rng.permutation(np.resize([-1, 1], value.size)).reshape(value.shape)


def _with_some(value: Array, edge: float, rng: np.random.Generator) -> Array:
    """Set a few elements to plus or minus `edge`. Too many would leave nothing else to compare."""
    changed = value.copy()
    places = rng.choice(value.size, min(value.size, max(2, round(value.size**0.5))), replace=False)
    changed.flat[places] = np.resize([-edge, edge], len(places))
    return changed


def _halves(value: Array, rng: np.random.Generator) -> Array:
    """Some are also halves of a smaller power of two, which is a common scale of a quantised model."""
    halves = np.resize([0.5, -0.5, 2.5, -1.5, 1.5, -2.5, 3.5], value.size)
    halves[7:] /= 2.0 ** rng.choice([0, 0, 0, 1, 2, 3, 4, 5, 6, 7], len(halves[7:]))
    return halves.reshape(value.shape)
