"""Turns TIR's expressions into Python functions of the iterations that compute them."""

from __future__ import annotations

from typing import Any, Callable, List, Tuple

import numpy as np

from ..problems import CannotEvaluate
from .buffers import Expression, View
from .functions import ARITHMETIC, EXACT, IS_OPEN, LIBRARY, NEW_NAMES, cast_is_open
from .machine import OPEN, Array, Machine, Memory, Rows, Value, worst
from .nodes import Site, buffer_of, called, is_float, key, kind, name_of, pointer_key, type_of

LIBRARY_ERRORS = 3
Access = Tuple[View, Callable[[Rows], List[Value]]]


def _with_open(data: Array, is_open: Array, operands: list[Value]) -> Value:
    flaws = worst(*(operand.flaws for operand in operands))
    return Value(data, worst(flaws, is_open * OPEN) if is_open is not False and is_open.any() else flaws)


class Expressions:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.site = machine, Site(None, "")
        self.memories: dict[int, Memory] = {}
        """By the pointer that names them."""
        self.owners: set[int] = set()
        """The buffers that are parameters or allocations. Others are aliases."""
        self.windows: dict[int, Any] = {}
        """The region that each buffer of a `match_buffer` stands for."""

    def __call__(self, node: Any) -> Expression:
        name = called(node) or kind(node)
        name = NEW_NAMES.get(name, name)
        if name in ARITHMETIC or name in LIBRARY or name in EXACT:
            return self._operator(name, node)
        translate: Callable[[Any], Expression] | None = getattr(self, f"_{name}", None)
        if translate:
            return translate(node)
        unknown = f"The evaluator does not know `{name_of(node.op) if name == 'Call' else name}`."
        if name in ("call_pure_extern", "call_llvm_pure_intrin"):
            return self._unknown(node, [part for part in node.args if kind(part) != "StringImm"], unknown)
        raise CannotEvaluate(unknown)

    def _unknown(self, node: Any, parts: Any, why: str) -> Expression:
        """We go on without the value, so that the accesses are still checked."""
        operands, nothing = [*map(self, parts), self._undef(node)], self._undef(node)
        self.machine.doubt = why
        return lambda rows: Value(nothing(rows).data, worst(*(operand(rows).flaws for operand in operands)))

    def access(self, buffer: Any, indices: list[Expression]) -> Access:
        if key(buffer) in self.windows:
            window = self.windows[key(buffer)]
            starts = [self(axis.min) for axis in window.region]
            dropped = len(starts) - len(indices)
            moved = [_sum(start, index) for start, index in zip(starts[dropped:], indices)]
            return self.access(buffer_of(window), starts[:dropped] + moved)
        if (memory := self.memories.get(pointer_key(buffer.data))) is None:
            raise CannotEvaluate(f"The evaluator does not know the memory of the buffer {name_of(buffer)}.")
        is_alias = key(buffer) not in self.owners
        shape, strides = [*map(self, buffer.shape)], [*map(self, buffer.strides)]
        offset = self(buffer.elem_offset) if is_alias and buffer.elem_offset is not None else None
        view = View(self.machine, buffer, memory, shape, strides, offset)
        view.is_flattened = is_alias and len(shape) == 1
        return view, lambda rows: [index(rows) for index in indices]

    def _operator(self, name: str, node: Any) -> Expression:
        parts = node.args if kind(node) == "Call" else [getattr(node, part) for part in "ab" if hasattr(node, part)]
        operands, dtype, machine = [*map(self, parts)], type_of(node).dtype, self.machine
        function, is_open = {**ARITHMETIC, **LIBRARY, **EXACT}[name], IS_OPEN.get(name)
        if (name in LIBRARY and not is_float(dtype)) or (name in ARITHMETIC and dtype.kind == "b"):
            return self._unknown(node, parts, f"TIR does not define `{name}` for {dtype}.")
        is_rounded, errors = is_float(dtype) and name not in EXACT, LIBRARY_ERRORS if name in LIBRARY else 1
        held = dtype if name == "nextafter" else machine.held_as(dtype)

        def compute(rows: Rows) -> Value:
            values = [operand(rows) for operand in operands]
            data = [value.data.astype(held) if name == "nextafter" else value.data for value in values]
            if is_rounded:
                result = machine.rounded(function(*(array.astype("float64") for array in data)), dtype, errors)
            else:
                result = function(*data).astype(machine.held_as(dtype), copy=False)
            machine.spend(result.size)
            return _with_open(result, is_open(*data) if is_open else False, values)

        return compute

    def _IntImm(self, node: Any) -> Expression:
        dtype = type_of(node).dtype
        value = Value(np.full((1, 1), node.value).astype(dtype).astype(self.machine.held_as(dtype)))
        return lambda rows: value

    _FloatImm = _IntImm

    def _large_uint_imm(self, node: Any) -> Expression:
        value = Value(np.full((1, 1), int(node.args[0]) | int(node.args[1]) << 32, "uint64"))
        return lambda rows: value

    def _undef(self, node: Any) -> Expression:
        value = Value(np.zeros((1, 1), self.machine.held_as(type_of(node).dtype)), np.full((1, 1), OPEN))
        return lambda rows: value

    def _Var(self, node: Any) -> Expression:
        variable = key(node)
        return lambda rows: rows[variable]

    def _Let(self, node: Any) -> Expression:
        variable, value, body = key(node.var), self(node.value), self(node.body)

        def compute(rows: Rows) -> Value:
            rows.values[variable] = value(rows)
            return body(rows)

        return compute

    def _BufferLoad(self, node: Any) -> Expression:
        if getattr(node, "predicate", None) is not None:
            raise CannotEvaluate("The evaluator does not know loads with a predicate.")
        (view, indices), site = self.access(buffer_of(node), [*map(self, node.indices)]), self.site
        return lambda rows: view.load(rows, indices(rows), site)

    def _Cast(self, node: Any) -> Expression:
        operand, dtype, machine = self(node.value), type_of(node).dtype, self.machine

        def compute(rows: Rows) -> Value:
            value = operand(rows)
            data = value.data.astype("float64") if is_float(value.data.dtype) else value.data
            if is_float(dtype):
                return Value(machine.rounded(data.astype("float64"), dtype), value.flaws)
            return _with_open(data.astype(dtype), cast_is_open(data, dtype), [value])

        return compute

    def _reinterpret(self, node: Any) -> Expression:
        operand, source, target = self(node.args[0]), type_of(node.args[0]), type_of(node)
        if source.lanes != target.lanes or source.dtype.itemsize != target.dtype.itemsize:
            raise CannotEvaluate("The evaluator does not know `reinterpret` between types of different widths.")

        def compute(rows: Rows) -> Value:
            data, flaws = operand(rows)
            return Value(data.astype(source.dtype).view(target.dtype).astype(self.machine.held_as(target.dtype)), flaws)

        return compute

    def _logical(self, node: Any, decisive: bool) -> Expression:
        """One sound operand can decide the result alone, as in `i < n and A[i] > 0`."""
        first, second = self(node.a), self(node.b)

        def compute(rows: Rows) -> Value:
            a, b = first(rows), second(rows)
            flaws = worst(a.flaws, b.flaws)
            for value in (a, b) if flaws is not None else ():
                flaws = np.where((value.data == decisive) & (worst(value.flaws, 0) == 0), 0, flaws)
            return Value(a.data | b.data if decisive else a.data & b.data, flaws)

        return compute

    def _And(self, node: Any) -> Expression:
        return self._logical(node, decisive=False)

    def _Or(self, node: Any) -> Expression:
        return self._logical(node, decisive=True)

    def _Select(self, node: Any) -> Expression:
        """Both arms are computed, for `if_then_else` too. That does no harm: only the chosen arm's flaws go on."""
        parts = node.args if kind(node) == "Call" else (node.condition, node.true_value, node.false_value)
        operands = [*map(self, parts)]

        def compute(rows: Rows) -> Value:
            condition, a, b = (operand(rows) for operand in operands)
            data, flaws = np.where(condition.data, a.data, b.data), condition.flaws
            if a.flaws is not None or b.flaws is not None:
                chosen = np.where(condition.data, worst(a.flaws, 0), worst(b.flaws, 0))
                flaws = chosen if flaws is None else np.where(flaws > 0, flaws, chosen)
            return Value(data, flaws)

        return compute

    _if_then_else = _Select

    def _Broadcast(self, node: Any) -> Expression:
        return self(node.value)

    def _Ramp(self, node: Any) -> Expression:
        dtype, count = type_of(node)
        base, stride, lanes = self(node.base), self(node.stride), np.arange(count, dtype=dtype)

        def compute(rows: Rows) -> Value:
            first, step = base(rows), stride(rows)
            return Value(first.data + step.data * lanes, worst(first.flaws, step.flaws))

        return compute

    def _Shuffle(self, node: Any) -> Expression:
        vectors = [(self(vector), type_of(vector).lanes) for vector in node.vectors]
        if any(kind(index) != "IntImm" for index in node.indices):
            raise CannotEvaluate("The evaluator knows only shuffles with constant indices.")
        lanes = [int(index) for index in node.indices]

        def compute(rows: Rows) -> Value:
            values = [(vector(rows), (rows.count, count)) for vector, count in vectors]
            data = np.hstack([np.broadcast_to(value.data, shape) for value, shape in values])
            flaws = np.hstack([np.broadcast_to(worst(value.flaws, 0), shape) for value, shape in values])
            return Value(data[:, lanes], flaws[:, lanes])

        return compute


def _sum(first: Expression, second: Expression) -> Expression:
    def compute(rows: Rows) -> Value:
        a, b = first(rows), second(rows)
        return Value(a.data + b.data, worst(a.flaws, b.flaws))

    return compute
