"""Runs a PrimFunc with numpy, without TVM's lowering or its simplifier.

All iterations of a loop nest run together, statement by statement. Each element of memory remembers when it was used.
If that shows that a loop's iterations depend on each other, the nest starts again, and that loop runs in turn.
"""

from __future__ import annotations

from typing import Any, Collection, Sequence

import numpy as np

from .kernel import nodes
from .kernel.errors import BadAccess, NeverWritten, OutsideBuffer, UnknownValues
from .kernel.machine import MOST_ELEMENTS, OPEN, UNWRITTEN, Array, Machine, Memory, Rows, Value
from .kernel.statements import Statements
from .problems import CannotEvaluate, UndefinedResult

__all__ = ["BadAccess", "CannotEvaluate", "NeverWritten", "OutsideBuffer", "UnknownValues", "evaluate", "run_prim_func"]

MOST_WORK = 1e9
"""In operations on one element. It is a few seconds, or about 20 million stores."""
LEAST_WORK_OF_A_STORE = 30


def run_prim_func(func: Any, arguments: list[Any], unwritten: Collection[int] = ()) -> None:
    """Run the function on numpy arrays and numbers, and write into the arrays, as its build would.

    `unwritten` has the positions of arrays that hold nothing yet, as the outputs of `call_tir` do.
    Raises BadAccess if the function is wrong, and another UndefinedResult for a division by zero.
    Raises CannotEvaluate unless every element has one right value.
    """
    results = evaluate(func, arguments, unwritten)
    if any(is_open.any() for _, is_open in results.values()):
        raise CannotEvaluate("A part of the result is never written, or TIR does not define it.")
    for position, (values, _) in results.items():
        arguments[position][...] = values


def evaluate(
    func: Any,
    arguments: Sequence[Any],
    unwritten: Collection[int] = (),
    is_wide: bool = False,
    noise: Any = None,
    most_work: float = MOST_WORK,
) -> dict[int, tuple[Array, Array]]:
    """Return each array that the function may write, by its position, with a mask of the elements that are undefined.

    Two options show how much the result depends on rounding. `is_wide` computes all floats in float64, and `noise`, a
    random generator, rounds each result up or down by chance.
    """

    def error_with(number: int) -> str:
        try:
            plain = [np.full_like(argument, number) if np.ndim(argument) else argument for argument in arguments]
            _evaluate(func, plain, unwritten, False, None, most_work)
        except (UndefinedResult, CannotEvaluate) as other:
            return str(other)
        return ""

    try:
        return _evaluate(func, arguments, unwritten, is_wide, noise, most_work)
    except BadAccess as error:
        error.depends_on_data = any(error_with(number) != str(error) for number in (0, 1))
        raise


def _evaluate(
    func: Any, arguments: Sequence[Any], unwritten: Collection[int], is_wide: bool, noise: Any, most_work: float
) -> dict[int, tuple[Array, Array]]:
    parameters = nodes.parameters(func)
    if len(parameters) != len(arguments):
        raise CannotEvaluate(f"The function has {len(parameters)} parameters, and is given {len(arguments)}.")
    if nodes.least_stores(func.body) * LEAST_WORK_OF_A_STORE > most_work:
        raise CannotEvaluate("The function is too large for the evaluator.")
    machine = Machine(most_work, is_wide, noise)
    statements, rows = Statements(machine), Rows(np.zeros((1, 1), "int64"))
    buffers = {position: node for position, (node, is_buffer) in enumerate(parameters) if is_buffer}
    memories = {position: Memory(*nodes.type_of(node), is_parameter=True) for position, node in buffers.items()}
    for position, buffer in buffers.items():
        statements.expression.memories[nodes.pointer_key(buffer.data)] = memories[position]
        statements.expression.owners.add(nodes.key(buffer))
    with np.errstate(all="ignore"):
        try:
            body = statements(func.body)
        except (AttributeError, RecursionError) as error:  # Each version of TVM has kinds of nodes of its own.
            raise CannotEvaluate(f"The evaluator cannot read the function: {error}.") from error
        for (node, is_buffer), argument in zip(parameters, arguments):
            for variable, number in _sizes(node, np.shape(argument)) if is_buffer else [(node, argument)]:
                dtype = nodes.type_of(variable).dtype
                given = np.full((1, 1), number).astype(dtype).astype(machine.held_as(dtype))
                rows.values.setdefault(nodes.key(variable), Value(given))
        for position, memory in memories.items():
            array = np.asarray(arguments[position])
            _check(buffers[position], array, statements, rows)
            data = np.append(array, np.zeros(1, array.dtype)).astype(machine.held_as(memory.dtype), copy=False)
            memory.fill(data, UNWRITTEN if position in unwritten else 0, array.size)
            rows.values[id(memory)] = Value(np.zeros((1, 1), "int64"))
        body(rows)
    written = {at: memory for at, memory in memories.items() if memory.is_ever_written or at in unwritten}
    _raise_problem(machine, max((int(memory.arrays[1].max()) for memory in written.values()), default=0))
    return {
        at: (m.arrays[0][:-1].reshape(np.shape(arguments[at])), m.arrays[1][:-1].reshape(np.shape(arguments[at])) != 0)
        for at, m in written.items()
    }


def _sizes(buffer: Any, shape: tuple[int, ...]) -> list[tuple[Any, Any]]:
    """Return the variables that an array gives a value to."""
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    pairs = [*zip(buffer.shape, shape), *zip(buffer.strides, strides), (buffer.elem_offset, 0)]
    return [(node, number) for node, number in pairs if nodes.kind(node) == "Var"]


def _check(buffer: Any, array: Array, statements: Statements, rows: Rows) -> None:
    dtype, lanes = nodes.type_of(buffer)
    shape = tuple(int(statements.expression(size)(rows).data[0, 0]) for size in buffer.shape)
    shape += (lanes,) if lanes > 1 else ()
    if array.size > MOST_ELEMENTS:
        raise CannotEvaluate("A buffer is too large for the evaluator.")
    if nodes.kind(buffer.elem_offset) == "IntImm" and int(buffer.elem_offset):
        raise CannotEvaluate(f"The buffer {nodes.name_of(buffer)} starts at an offset.")
    if (array.dtype, array.shape) != (dtype, shape):
        declared = f"The buffer {nodes.name_of(buffer)} is {dtype} {shape}"
        raise CannotEvaluate(f"{declared}, and is given {array.dtype} {array.shape}.")


def _raise_problem(machine: Machine, worst_flaw: int) -> None:
    if machine.first_fault:
        raise machine.first_fault[1]
    if worst_flaw > OPEN:
        raise machine.explain(worst_flaw)
    if machine.doubt:
        raise UnknownValues(machine.doubt)
