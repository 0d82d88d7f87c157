"""Buffers: which memory they name, and reading and writing their elements."""

from __future__ import annotations

import math
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np

from ..problems import CannotEvaluate
from .errors import DEPENDENT_ITERATIONS, BadAccess, NeverWritten, OutsideBuffer
from .machine import MOST_ELEMENTS, OPEN, UNWRITTEN, Array, Machine, Memory, OutOfOrder, Rows, Value, worst
from .nodes import Site, is_float, name_of, type_of

Expression = Callable[[Rows], Value]


class Place(NamedTuple):
    """Where each iteration and lane of an access goes. An element outside the buffer is given as 0."""

    elements: Array
    outside: Array
    describe: Callable[[type[BadAccess], bool, int], BadAccess]


class View:
    """A buffer, with its sizes as expressions."""

    def __init__(
        self,
        machine: Machine,
        buffer: Any,
        memory: Memory,
        shape: Sequence[Expression],
        strides: Sequence[Expression] = (),
        offset: Expression | None = None,
    ) -> None:
        self._machine, self.memory, self.name = machine, memory, name_of(buffer)
        self._shape, self._strides, self._offset = shape, strides, offset
        self.dtype, self.lanes = type_of(buffer)
        self.is_flattened = False
        """TVM's passes do not keep the shape of a flat alias true, so only its memory has bounds."""
        if self.dtype != memory.dtype and (self.dtype.itemsize != memory.dtype.itemsize or machine.is_wide):
            raise CannotEvaluate(f"The buffer {self.name} reads memory of another dtype.")

    def _locate(self, rows: Rows, indices: list[Array], site: Site) -> Place:
        shape = [size(rows).data.astype("int64") for size in self._shape]
        if self.is_flattened:
            shape = [np.full((1, 1), self.memory.size // self.lanes)]
        strides = [stride(rows).data for stride in self._strides]
        flat: Array = np.zeros((rows.count, 1), "int64")
        outside: Array = False
        for axis, (index, size) in enumerate(zip(indices, shape)):
            flat = flat + index.astype("int64") * strides[axis] if strides else flat * size + index.astype("int64")
            outside = outside | (index < 0) | (index >= size)
        if self._offset:
            flat = flat + self._offset(rows).data
        if self.lanes > 1:
            outside = np.repeat(np.broadcast_to(outside, flat.shape), self.lanes, axis=1)
            flat = (flat[:, :, None] * self.lanes + np.arange(self.lanes)).reshape(rows.count, -1)
        outside = outside | (flat < 0) | (flat >= self.memory.size)
        self._machine.spend(flat.size * (len(indices) + 3))

        def describe(error: type[BadAccess], is_write: bool, position: int) -> BadAccess:
            row, lane = divmod(position, outside.shape[1])
            sizes, index = (
                tuple(int(a[row % len(a), lane // self.lanes % a.shape[1]]) for a in arrays)
                for arrays in (shape, indices)
            )
            return error(is_write, self.name, sizes, index, site.text, site.block)

        return Place(np.where(outside, 0, flat + rows[id(self.memory)].data), outside, describe)

    def load(self, rows: Rows, indices: list[Value], site: Site) -> Value:
        machine, place = self._machine, self._locate(rows, [index.data for index in indices], site)
        inside = ~place.outside
        times = np.broadcast_to(rows.time + machine.now, inside.shape)
        if self.memory.is_ever_written:
            machine.use(self.memory, place.elements[inside], times[inside], is_write=False)
        stored: list[Any] = [array if array is None else array.take(place.elements) for array in self.memory.arrays[:2]]
        data, flaws = stored
        if flaws is not None and not flaws.any():
            flaws = None
        if flaws is not None and (unwritten := flaws == UNWRITTEN).any():
            flaws = worst(flaws, machine.new_flaws(unwritten, lambda at: place.describe(NeverWritten, False, at)))
        if not inside.all():
            flaws = worst(flaws, machine.new_flaws(place.outside, lambda at: place.describe(OutsideBuffer, False, at)))
        if (of_index := worst(*(index.flaws for index in indices))) is not None:
            of_index = of_index.max(axis=1, keepdims=True)
            flaws = np.where(of_index > 0, of_index, 0 if flaws is None else flaws)
        return Value(data.view(machine.held_as(self.dtype)), flaws)

    def store(self, rows: Rows, indices: list[Value], value: Value, site: Site, combine: Any = None) -> None:
        """`combine` is a ufunc that joins the value with the element's, one iteration after the other."""
        machine = self._machine
        place = self._locate(rows, [machine.sound(index, rows) for index in indices], site)
        inside = ~place.outside
        if not inside.all():
            first = int(np.argmax(place.outside))
            when = rows.time[first // inside.shape[1], 0] + machine.now
            machine.fault(when, place.describe(OutsideBuffer, True, first))
        if value.data.shape[1] > inside.shape[1]:  # The lanes of a vector all write one element.
            raise CannotEvaluate(DEPENDENT_ITERATIONS)
        elements, times, new, new_flaws = (
            np.broadcast_to(array, inside.shape)[inside]
            for array in (place.elements, rows.time + machine.now, value.data, worst(value.flaws, 0))
        )
        if combine:
            machine.check_race(self.memory.arrays[2].take(elements), times)
        machine.use(self.memory, elements, times, is_write=True)
        data, flaws = self.memory.arrays[0].view(machine.held_as(self.dtype)), self.memory.arrays[1]
        if not combine:
            data[elements], flaws[elements] = new, new_flaws
            return
        machine.check_race(self.memory.arrays[2].take(elements), times)
        if (unwritten := (flaws.take(place.elements) == UNWRITTEN) & inside).any():
            found = machine.new_flaws(unwritten, lambda at: place.describe(NeverWritten, False, at))
            new_flaws = np.maximum(new_flaws, found[inside])
        if new_flaws.any():
            np.maximum.at(flaws, elements, new_flaws)
        combine.at(data, elements, new)
        if combine is np.add:
            machine.disturb_sums(data, elements, new)
        elif is_float(self.dtype):
            with_nan = elements[data[elements] != data[elements]]
            flaws[with_nan] = np.maximum(flaws[with_nan], OPEN)


def allocate(machine: Machine, memory: Memory, rows: Rows, shape: Sequence[Expression]) -> None:
    """Give each iteration a part of its own."""
    size = memory.lanes * math.prod(max(int(machine.sound(size(rows), rows).max()), 0) for size in shape)
    if size * rows.count > MOST_ELEMENTS:
        if rows.count > 1:
            raise OutOfOrder(machine.together[0][0])
        raise CannotEvaluate("A buffer is too large for the evaluator.")
    machine.spend(size * rows.count)
    memory.fill(np.zeros(size * rows.count + 1, machine.held_as(memory.dtype)), UNWRITTEN, size)
    machine.backups[memory] = []  # A second try allocates it again.
    rows.values[id(memory)] = Value(size * np.arange(rows.count)[:, None])
