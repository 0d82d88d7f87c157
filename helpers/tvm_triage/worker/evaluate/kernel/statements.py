"""Turns TIR's statements into Python functions of the iterations that run them."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from ..problems import CannotEvaluate
from .buffers import Expression, allocate
from .expressions import Expressions
from .machine import Array, Machine, Memory, OutOfOrder, Rows, Value
from .nodes import Site, buffer_of, called, is_float, is_same_index, key, kind, name_of, pointer_key, type_of

Statement = Callable[[Rows], None]
MOST_ROWS, MOST_REPEATS = 1 << 16, 1 << 16
PARALLEL_LOOPS, REDUCTION_AXIS = (1, 2), 2
REDUCTIONS = {"Add": np.add, "Min": np.minimum, "Max": np.maximum}
WITHOUT_EFFECT = ("prefetch", "tvm_storage_sync", "start_profile_intrinsic", "end_profile_intrinsic")


class Statements:
    def __init__(self, machine: Machine) -> None:
        self._machine, self.expression = machine, Expressions(machine)
        self._block, self._depth = "", 0
        self._threads: list[str] = []

    def __call__(self, node: Any) -> Statement:
        if node is None:
            return lambda rows: None
        translate: Callable[[Any], Statement] | None = getattr(self, f"_{kind(node)}", None)
        if translate is None:
            raise CannotEvaluate(f"The evaluator does not know the statement {kind(node)}.")
        return translate(node)

    def _value(self, node: Any) -> Expression:
        self.expression.site = Site(node, self._block)
        return self.expression(node)

    def _control(self, node: Any) -> Callable[[Rows], Array]:
        value = self._value(node)
        return lambda rows: self._machine.sound(value(rows), rows)

    def _then_body(self, first: Statement, node: Any) -> Statement:
        """In old versions a declaration holds the statements after it. In new ones they follow in its sequence."""
        return _in_order(first, self(getattr(node, "body", None)))

    def _sequence(self, statements: Sequence[Statement]) -> Statement:
        machine = self._machine

        def run(rows: Rows) -> None:
            with _room(machine, len(statements)) as (start, low):
                for position, statement in enumerate(statements):
                    machine.now = start + (position << low)
                    statement(rows)

        return run

    def _SeqStmt(self, node: Any) -> Statement:
        return self._sequence([*map(self, node.seq)])

    def _LetStmt(self, node: Any) -> Statement:
        return self._then_body(self._binding(node.var, node.value), node)

    def _binding(self, variable: Any, source: Any) -> Statement:
        name, value = key(variable), self._value(source)
        return lambda rows: rows.values.update({name: value(rows)})

    def _promise(self, condition: Any, broken: str) -> Statement:
        holds = self._control(condition)

        def run(rows: Rows) -> None:
            if not holds(rows).all():
                self._machine.doubt = broken

        return run

    def _AssertStmt(self, node: Any) -> Statement:
        return self._then_body(self._promise(node.condition, "An assertion of the function fails."), node)

    def _Evaluate(self, node: Any) -> Statement:
        if called(node.value) == "assume":
            return self._promise(node.value.args[0], "An assumption of the function does not hold.")
        if called(node.value) not in WITHOUT_EFFECT:
            self._value(node.value)  # All that it can translate has no effect.
        return self(None)

    def _AttrStmt(self, node: Any) -> Statement:
        if node.attr_key not in ("thread_extent", "virtual_thread"):
            return self(node.body)
        if node.node.thread_tag in self._threads:
            raise CannotEvaluate("The evaluator does not know threads that work together.")
        self._threads.append(node.node.thread_tag)
        loop = self._loop(node, node.node.var, lambda rows: np.zeros((1, 1), "int64"), self._control(node.value))
        self._threads.pop()
        return loop

    def _allocation(self, pointer: Any, typed: Any, shape: Any, scope: str) -> Statement:
        if self._threads and scope.startswith(("shared", "warp")):
            raise CannotEvaluate("The evaluator does not know threads that work together.")
        memory = self.expression.memories[pointer_key(pointer)] = Memory(*type_of(typed))
        sizes = [*map(self._value, shape)]
        return lambda rows: allocate(self._machine, memory, rows, sizes)

    def _new_buffer(self, buffer: Any) -> Statement:
        self.expression.owners.add(key(buffer))
        shape = [buffer.shape[0], buffer.strides[0]] if len(buffer.strides) else buffer.shape
        return self._allocation(buffer.data, buffer, shape, str(buffer.scope()))

    def _Allocate(self, node: Any) -> Statement:
        scope = str(node.buffer_var.type_annotation.storage_scope)
        return self._then_body(self._allocation(node.buffer_var, node, node.extents, scope), node)

    def _AllocBuffer(self, node: Any) -> Statement:
        return self._then_body(self._new_buffer(node.buffer), node)

    def _BufferRealize(self, node: Any) -> Statement:
        """Only the TE schedules of old versions have it. The indices are those of the whole buffer."""
        if pointer_key(node.buffer.data) in self.expression.memories:
            return self(node.body)
        return self._then_body(self._new_buffer(node.buffer), node)

    def _DeclBuffer(self, node: Any) -> Statement:
        memories = self.expression.memories
        if hasattr(node, "data") and pointer_key(node.data) in memories:
            memories[pointer_key(node.buffer.data)] = memories[pointer_key(node.data)]
        return self(getattr(node, "body", None))

    def _BufferStore(self, node: Any) -> Statement:
        if getattr(node, "predicate", None) is not None:
            raise CannotEvaluate("The evaluator does not know stores with a predicate.")
        site = self.expression.site = Site(node, self._block)
        view, indices = self.expression.access(node.buffer, [*map(self.expression, node.indices)])
        view.memory.is_ever_written = True
        term = _term_of_reduction(node)
        value = self.expression(node.value if term is None else term)
        combine = None if term is None else REDUCTIONS[kind(node.value)]
        return lambda rows: view.store(rows, indices(rows), value(rows), site, combine)

    def _IfThenElse(self, node: Any) -> Statement:
        return _branches(self._control(node.condition), self(node.then_case), self(node.else_case))

    def _BlockRealize(self, node: Any) -> Statement:
        block, outer, machine = node.block, self._block, self._machine
        self._block = name_of(block)
        predicate = self._control(node.predicate)
        start = [self._binding(axis.var, value) for axis, value in zip(block.iter_vars, node.iter_values)]
        start += map(self._new_buffer, block.alloc_buffers)
        for match in block.match_buffers:
            self.expression.windows[key(match.buffer)] = match.source
            sizes = zip(reversed(list(match.buffer.shape)), reversed(list(match.source.region)))
            start += [self._binding(size, axis.extent) for size, axis in sizes if kind(size) == "Var"]
        axes = [
            (key(axis.var), self._value(axis.dom.min), self._value(axis.dom.extent), axis.iter_type == REDUCTION_AXIS)
            for axis in block.iter_vars
        ]
        outside = f"An axis of the block {self._block} takes a value outside the range that it declares."

        def is_first(rows: Rows) -> Array:
            first = np.ones((1, 1), bool)
            for variable, low, extent, is_reduced in axes:
                position = rows[variable].data - low(rows).data
                first = first & (position == 0) if is_reduced else first
                if ((position < 0) | (position >= extent(rows).data)).any():
                    machine.doubt = outside
            return first

        body = self._sequence([_branches(is_first, self(block.init), self(None)), self(block.body)])
        self._block = outer
        return _branches(predicate, _in_order(*start, body), self(None))

    def _For(self, node: Any) -> Statement:
        step = getattr(node, "step", None)
        if step is not None and (kind(step) != "IntImm" or int(step) < 1):
            raise CannotEvaluate("The evaluator knows only loops with a constant, positive step.")
        start, extent = self._control(node.min), self._control(node.extent)
        is_parallel = int(node.kind) in PARALLEL_LOOPS
        return self._loop(node, node.loop_var, start, extent, 1 if step is None else int(step), is_parallel)

    def _loop(
        self,
        node: Any,
        variable: Any,
        start: Callable[[Rows], Array],
        extent: Callable[[Rows], Array],
        step: int = 1,
        is_parallel: bool = False,
    ) -> Statement:
        machine, loop, name, dtype = self._machine, key(node), key(variable), type_of(variable).dtype
        self._depth += 1
        body = self(node.body)
        self._depth -= 1

        def run(rows: Rows) -> None:
            starts, counts = (np.broadcast_to(a, rows.time.shape) for a in (start(rows), -(-extent(rows) // step)))
            most = int(counts.max())
            piece = 1 if loop in machine.in_turn else max(MOST_ROWS // rows.count, 1)
            outer_bits, outer_loops = machine.free_bits, machine.together
            with _room(machine, max(most, 1), is_parallel) as (_, low):
                if piece > 1 and low < outer_bits:
                    machine.together = [*outer_loops, (loop, low)]
                for first in range(0, most, piece):
                    chosen, counter = np.nonzero(np.arange(first, min(first + piece, most)) < counts)
                    counter, inner = (counter + first)[:, None], rows.some(chosen)
                    machine.spend(4 * inner.count)
                    inner.time = inner.time + (counter << low)
                    inner.values[name] = Value((starts.take(chosen, 0) + counter * step).astype(dtype))
                    body(inner)

        return run if self._depth else _until_in_order(machine, run)

    def _While(self, node: Any) -> Statement:
        machine, condition = self._machine, self._control(node.condition)
        self._depth += 1
        body = self(node.body)
        self._depth -= 1

        def run(rows: Rows) -> None:
            going = np.arange(rows.count)
            with _room(machine, MOST_REPEATS) as (start, low):
                for repeat in range(MOST_REPEATS):
                    machine.now = start + (repeat << low)
                    going = going[np.broadcast_to(condition(rows.some(going)), (len(going), 1))[:, 0] != 0]
                    if not len(going):
                        return
                    body(rows.some(going))
            raise CannotEvaluate("A while loop of the function repeats too often for the evaluator.")

        return run if self._depth else _until_in_order(machine, run)


def _term_of_reduction(store: Any) -> Any:
    """Return x of `B[i] = B[i] + x`, also for min and max. numpy does all iterations of these in one call."""
    value = store.value
    if kind(value) not in REDUCTIONS or kind(value.a) != "BufferLoad" or key(buffer_of(value.a)) != key(store.buffer):
        return None
    dtype, lanes = type_of(value)
    if lanes > 1 or dtype.kind == "b" or (is_float(dtype) and dtype.kind != "f"):
        return None
    return value.b if all(map(is_same_index, value.a.indices, store.indices)) else None


def _in_order(*statements: Statement) -> Statement:
    def run(rows: Rows) -> None:
        for statement in statements:
            statement(rows)

    return run


def _branches(condition: Callable[[Rows], Array], then: Statement, otherwise: Statement) -> Statement:
    def run(rows: Rows) -> None:
        holds = condition(rows).astype(bool)
        for taken, branch in ((holds, then), (~holds, otherwise)):
            if taken.any():
                branch(rows.where(taken))

    return run


@contextlib.contextmanager
def _room(machine: Machine, steps: int, is_parallel: bool = False) -> Iterator[tuple[int, int]]:
    """Give the time bits for so many steps. Yield the time of the first, and the lowest of the bits."""
    before = machine.now, machine.free_bits, machine.parallel_bits, machine.together
    try:
        low = machine.take_bits(steps)
        machine.parallel_bits |= is_parallel * ((1 << before[1]) - (1 << low))
        yield machine.now, low
    finally:
        machine.now, machine.free_bits, machine.parallel_bits, machine.together = before


def _until_in_order(machine: Machine, nest: Statement) -> Statement:
    """Run an outermost loop. Whenever a loop in it must run in turn, undo all of it and start again."""

    def run(rows: Rows) -> None:
        before = machine.first_fault, machine.doubt
        while True:
            machine.backups = {}
            try:
                nest(rows)
            except OutOfOrder as error:
                machine.in_turn.add(error.loop)
                machine.first_fault, machine.doubt = before
                for memory, arrays in machine.backups.items():
                    memory.arrays = arrays
                continue
            if machine.first_fault:
                raise machine.first_fault[1]
            return

    return run
