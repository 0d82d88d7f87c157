"""Computes the stages of TE as they were written. `te.create_prim_func` simplifies them, and that can be wrong."""

from __future__ import annotations

import itertools
import math
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from .kernel.buffers import Expression, View
from .kernel.expressions import Expressions
from .kernel.machine import Array, Machine, Memory, Rows, Value, worst
from .kernel.nodes import Site, key, kind, type_of
from .problems import CannotEvaluate
from .tir import MOST_WORK

MOST_STAGE_ELEMENTS = 1 << 22


def stages_of(last: Any, is_wanted: Callable[[Any], bool] = lambda op: True) -> Iterator[Any]:
    """Yield each stage after those that it reads, which is the order of their blocks."""
    seen: set[int] = set()
    stack = [(op, False) for op in reversed(list(last))]
    while stack:
        op, is_ready = stack.pop()
        if is_ready:
            yield op
        elif key(op) not in seen and is_wanted(op):
            seen.add(key(op))
            stack += [(op, True), *((tensor.op, False) for tensor in reversed(list(op.input_tensors)))]


def evaluate_stages(tensors: Sequence[Any], arguments: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
    """Return the value of each of these tensors, and of each stage by its name. Raise unless all are defined."""
    if any(kind(tensor) != "Tensor" for tensor in tensors):
        raise CannotEvaluate("The function takes more than tensors.")
    stages = _Stages()
    for tensor, array in zip(tensors, arguments):
        for size, number in zip(tensor.shape, array.shape):
            stages.start.values[key(size)] = Value(np.full((1, 1), number, type_of(size).dtype))
        if kind(tensor.op) == "PlaceholderOp":
            stages.hold(tensor, array)
    with np.errstate(all="ignore"):
        computed = [op for op in stages_of(tensor.op for tensor in tensors) if kind(op) != "PlaceholderOp"]
        for op in computed:
            stages.compute(op)
    names = [str(op.name) for op in computed]
    by_name = {name: stages.array(op.output(0)) for name, op in zip(names, computed) if names.count(name) == 1}
    return [*map(stages.array, tensors)], by_name


class _Stages(Expressions):
    def __init__(self) -> None:
        super().__init__(Machine(MOST_WORK, False, None))
        self.start = Rows(np.zeros((1, 1), "int64"))
        self._held: dict[tuple[int, int], tuple[Memory, Array]] = {}

    def hold(self, tensor: Any, array: Array) -> None:
        memory = Memory(array.dtype)
        memory.fill(np.append(array, np.zeros(1, array.dtype)), 0, array.size)
        self.start.values[id(memory)] = Value(np.zeros((1, 1), "int64"))
        self._held[key(tensor.op), int(tensor.value_index)] = memory, array

    def array(self, tensor: Any) -> Array:
        return self._held[key(tensor.op), int(tensor.value_index)][1]

    def compute(self, op: Any) -> None:
        if kind(op) != "ComputeOp":
            raise CannotEvaluate(f"The evaluator does not know the stage {kind(op)}.")
        shape = [len(self._range(axis)) for axis in op.axis]
        if not 0 < math.prod(shape) <= MOST_STAGE_ELEMENTS:
            raise CannotEvaluate("A stage is empty, or too large for the evaluator.")
        rows = self.start.some(np.zeros(math.prod(shape), "int64"))
        for axis, index in zip(op.axis, np.indices(shape)):
            rows.values[key(axis.var)] = Value(index.reshape(-1, 1).astype(type_of(axis.var).dtype))
        bodies = list(op.body)
        values = self._reduced(bodies[0], rows) if kind(bodies[0]) == "Reduce" else [self(b)(rows) for b in bodies]
        for position, (data, flaws) in enumerate(values):
            if flaws is not None and flaws.any():
                raise CannotEvaluate(f"A part of the stage {op.name} is not defined.")
            self.hold(op.output(position), np.broadcast_to(data, rows.time.shape).reshape(shape))

    def _range(self, axis: Any) -> range:
        first, extent = (int(self(part)(self.start).data[0, 0]) for part in (axis.dom.min, axis.dom.extent))
        return range(first, first + extent)

    def _reduced(self, node: Any, rows: Rows) -> list[Value]:
        combiner, condition = node.combiner, self(node.condition)
        terms, joined = [*map(self, node.source)], [*map(self, combiner.result)]
        axes = [(key(axis.var), type_of(axis.var).dtype) for axis in node.axis]
        operands = [*map(key, combiner.lhs), *map(key, combiner.rhs)]
        totals = [self(first)(rows) for first in list(node.init) or combiner.identity_element]
        for point in itertools.product(*map(self._range, node.axis)):
            rows.values.update({axis: Value(np.full((1, 1), at, dtype)) for (axis, dtype), at in zip(axes, point)})
            rows.values.update(zip(operands, [*totals, *(term(rows) for term in terms)]))
            counts = condition(rows)
            totals = [_where(counts, join(rows), total) for join, total in zip(joined, totals)]
        return totals

    def _element(self, tensor: Any, indices: Any) -> Expression:
        if (key(tensor.op), int(tensor.value_index)) not in self._held:
            raise CannotEvaluate("A stage reads a tensor that the function is not given.")
        memory = self._held[key(tensor.op), int(tensor.value_index)][0]
        view, position = View(self.machine, tensor, memory, [*map(self, tensor.shape)]), [*map(self, indices)]
        return lambda rows: view.load(rows, [index(rows) for index in position], Site(tensor, ""))

    def _ProducerLoad(self, node: Any) -> Expression:
        return self._element(node.producer, node.indices)

    def _tensor_load(self, node: Any) -> Expression:
        tensor, *indices = node.args
        return self._element(tensor, indices)


def _where(condition: Value, new: Value, old: Value) -> Value:
    flaws = worst(condition.flaws, old.flaws, None if new.flaws is None else new.flaws * condition.data)
    return Value(np.where(condition.data, new.data, old.data), flaws)
