"""The state of an evaluation: many iterations at once, the memory, and the order in which it is used."""

from __future__ import annotations

import bisect
from functools import reduce
from typing import Any, Callable, NamedTuple

import numpy as np

from ..problems import CannotEvaluate, UndefinedResult
from .errors import DEPENDENT_ITERATIONS, BadAccess
from .nodes import is_float

Array = Any
TIME_BITS = 62
MOST_ELEMENTS = 1 << 25
STEP_COST = 150
"""One call of numpy takes as long as this many more elements in it."""
UNWRITTEN, OPEN, DIVIDED_BY_ZERO = -1, 1, 2
"""Flaws. OPEN is a value that TIR does not define, such as a cast out of range. Each bad read has a greater flaw."""


class Value(NamedTuple):
    """One row for each iteration, and one column for each lane of a vector. Either may be one, for all."""

    data: Array
    flaws: Array = None
    """Not 0 where the data means nothing. A flaw does no harm until it reaches an output, an address or a branch."""


def worst(*flaws: Array) -> Array:
    known = [flaw for flaw in flaws if flaw is not None]
    return reduce(np.maximum, known) if known else None


class Rows:
    """The iterations that run together, in the order of the program, and their variables."""

    def __init__(self, time: Array, parent: Rows | None = None, chosen: Array = None) -> None:
        self.time, self.count, self._parent, self._chosen = time, len(time), parent, chosen
        self.values: dict[int, Value] = {}

    def __getitem__(self, variable: int) -> Value:
        if variable not in self.values:
            if self._parent is None:
                raise CannotEvaluate("The function uses a variable that has no value.")
            self.values[variable] = Value(*map(self._pick, self._parent[variable]))
        return self.values[variable]

    def _pick(self, array: Array) -> Array:
        return array if array is None or len(array) == 1 or self._chosen is None else array.take(self._chosen, 0)

    def some(self, chosen: Array) -> Rows:
        return Rows(self.time.take(chosen, 0), self, chosen)

    def where(self, condition: Array) -> Rows:
        if condition.all():
            return Rows(self.time, self)
        return self.some(np.flatnonzero(np.broadcast_to(condition, self.time.shape)))


class OutOfOrder(Exception):
    """Iterations of this loop depend on each other, so they cannot run together."""

    def __init__(self, loop: int) -> None:
        self.loop = loop


class Memory:
    """One allocation. Each element has a value, a flaw, and the times of its latest write and read."""

    def __init__(self, dtype: np.dtype[Any], lanes: int = 1, is_parameter: bool = False) -> None:
        self.dtype, self.lanes, self.is_parameter = dtype, lanes, is_parameter
        self.is_ever_written = False
        self.size = 0
        """The elements that one iteration has. Each that allocates has its own."""
        self.arrays: list[Array] = []

    def fill(self, data: Array, flaw: int, size: int) -> None:
        others = 3 if self.is_ever_written else 0
        flaws = np.full(len(data), flaw) if flaw or others else None
        self.size, self.arrays = size, [data, flaws, *(np.full(len(data), -1) for _ in range(others - 1))]


class Machine:
    """An iteration's time is a number with some bits for each loop and sequence around it, the outermost first.

    So times compare as the program would run. The first bit in which two differ belongs to the loop that parts them.
    """

    def __init__(self, most_work: float, is_wide: bool, noise: Any) -> None:
        self._work_left, self.is_wide, self._noise = most_work, is_wide, noise
        self.now, self.free_bits, self.parallel_bits = 0, TIME_BITS, 0
        self.together: list[tuple[int, int]] = []
        """The loops around us whose iterations run together, each with its lowest bit."""
        self.in_turn: set[int] = set()
        self.first_fault: tuple[int, Exception] | None = None
        self.doubt = ""
        self.backups: dict[Memory, list[Array]] = {}
        self._first_flaws = [DIVIDED_BY_ZERO + 1]
        self._bad_reads: list[Callable[[int], BadAccess]] = []

    def spend(self, elements: int) -> None:
        self._work_left -= elements + STEP_COST
        if self._work_left < 0:
            raise CannotEvaluate("The function is too large for the evaluator.")

    def take_bits(self, count: int) -> int:
        """Make room in the time for so many steps, and return the lowest bit. The caller gives the bits back."""
        self.free_bits -= (count - 1).bit_length()
        if self.free_bits < 0:
            raise CannotEvaluate("The function's loops are nested too deeply for the evaluator.")
        return self.free_bits

    def held_as(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype("float64") if self.is_wide and is_float(dtype) else dtype

    def rounded(self, exact: Array, dtype: np.dtype[Any], errors: int = 1) -> Array:
        """With noise, a result that does not fit the dtype is off by so many rounding errors, up or down."""
        near = exact.astype(self.held_as(dtype), copy=False)
        if self._noise is None:
            return near
        step = np.nextafter(near, np.asarray(np.inf, dtype)).astype("float64") - near.astype("float64")
        is_inexact = near != np.rint(near) if dtype == exact.dtype else near.astype("float64") != exact
        moved = near.astype("float64") + step * self._noise.integers(-errors, errors + 1, near.shape)
        return np.where(is_inexact & np.isfinite(step) & (near != 0), moved.astype(dtype), near)

    def disturb_sums(self, sums: Array, elements: Array, terms: Array) -> None:
        """With noise, add the error that another order of the terms could give."""
        if self._noise is None or not is_float(sums.dtype) or not len(terms):
            return
        places, of_term = np.unique(elements, return_inverse=True)
        total, squares = sums[places].astype("float64"), np.bincount(of_term, terms.astype("float64") ** 2)
        size = np.maximum(abs(total), np.sqrt(squares)) * np.sqrt(np.bincount(of_term)) / 2
        moved = total + size * np.finfo(sums.dtype).eps * self._noise.uniform(-1, 1, len(places))
        is_inexact = np.bincount(of_term, terms != np.rint(terms)) > 0
        sums[places] = np.where(is_inexact & np.isfinite(moved), moved, total)

    def fault(self, times: Array, error: Exception) -> None:
        """Keep the earliest. It is raised only when the loops around it turn out to have run in a valid order."""
        if self.first_fault is None or times < self.first_fault[0]:
            self.first_fault = (int(times), error)

    def new_flaws(self, where: Array, describe: Callable[[int], BadAccess]) -> Array:
        """Give each bad read a number, which finds its description again. That takes its position in `where`."""
        first = self._first_flaws[-1]
        self._first_flaws.append(first + where.size)
        self._bad_reads.append(describe)
        return np.where(where, first + where.size - 1 - np.arange(where.size).reshape(where.shape), 0)

    def explain(self, flaw: int) -> Exception:
        if flaw == OPEN:
            return CannotEvaluate(self.doubt or "An index or a condition uses a value that TIR does not define.")
        if flaw == DIVIDED_BY_ZERO:
            return UndefinedResult("The function divides an integer by zero, or the smallest integer by -1.")
        position = bisect.bisect_right(self._first_flaws, flaw)
        error: BadAccess = self._bad_reads[position - 1](self._first_flaws[position] - 1 - flaw)
        return error

    def sound(self, value: Value, rows: Rows) -> Array:
        """Return the data of an address or a condition, where a flaw does harm at once."""
        if value.flaws is not None and value.flaws.any():
            row = int(np.argmax(value.flaws.any(axis=1)))
            self.fault(rows.time[row, 0] + self.now, self.explain(int(value.flaws[row].max())))
            return np.where(value.flaws > 0, np.zeros_like(value.data), value.data)
        return value.data

    def use(self, memory: Memory, elements: Array, times: Array, is_write: bool) -> None:
        """Note an access, and check that nothing that should come after it has come before."""
        if not memory.is_ever_written:
            return
        if memory not in self.backups:
            self.spend(memory.size // 8)
            self.backups[memory] = [array.copy() for array in memory.arrays]
        written, read = memory.arrays[2:]
        last_write, last_read = written.take(elements), read.take(elements)
        for earlier in (last_write, last_read) if is_write else (last_write,):
            if self.together and (is_late := earlier > times).any():
                bit = int((earlier ^ times)[is_late].max()).bit_length() - 1
                raise OutOfOrder(next((loop for loop, low in self.together if low <= bit), self.together[0][0]))
            if memory.is_parameter or not is_write:  # TVM gives each iteration its own copy of a temporary buffer.
                self.check_race(earlier, times)
        if is_write:
            written[elements] = times
            if memory.is_parameter:
                self.check_race(written.take(elements), times)
        else:
            read[elements] = np.maximum(last_read, times)

    def check_race(self, others: Array, times: Array) -> None:
        if self.parallel_bits:
            differ = np.where(others < 0, 0, others ^ times)
            if ((differ & self.parallel_bits) > (differ & ~self.parallel_bits)).any():
                self.doubt = DEPENDENT_ITERATIONS
