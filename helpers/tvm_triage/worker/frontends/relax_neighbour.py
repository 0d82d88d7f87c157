"""The nodes of a Relax cut, with other operands and attributes. TVM infers all their types again."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Iterator, Mapping

import tvm
from tvm import relax

from ..arrays import Value
from ..protocol import Tensor
from . import InvalidCut
from .attributes import with_attributes
from .relax_table import RelaxTable
from .relax_types import TensorType, matched_sizes, name_of, resized, type_arguments, type_of


def neighbour(
    table: RelaxTable,
    inputs: Mapping[str, Tensor],
    values: Mapping[str, Value],
    attributes: Mapping[str, Mapping[str, Any]],
) -> Any:
    """`values` has every operand. Those that are not among `inputs` become constants."""
    old, symbols = table.top.function, {name_of(variable): variable for variable in table.size_definers}
    operands = {name: relax.const(value, value.dtype.name) for name, value in values.items() if name not in inputs}
    for name, kind in inputs.items():
        dims = [dim if isinstance(dim, int) else symbols.setdefault(dim, _symbol(dim)) for dim in kind.shape or ()]
        operands[name] = relax.Var(name, TensorType(dims, kind.dtype))
    made = {parameter: operands[name] for parameter, name in zip(old.params, table.inputs)}
    dynamic = {dim for kind in inputs.values() for dim in kind.shape or ()}
    pins = {
        variable: size
        for parameter, name in zip(old.params, table.inputs)
        for variable, size in matched_sizes(type_of(parameter), TensorType(list(values[name].shape))).items()
        if name_of(variable) not in dynamic
    }

    def filled(expr: Any, constants: Iterator[str]) -> Any:
        if isinstance(expr, relax.Tuple):
            return relax.Tuple([filled(field, constants) for field in expr.fields])
        if isinstance(expr, relax.TupleGetItem):
            return relax.TupleGetItem(filled(expr.tuple_value, constants), expr.index)
        if "Const" in type(expr).__name__:
            return operands.get(next(constants, ""), expr)
        return made[expr] if expr in made else resized(expr, pins)

    rows, parameters = {row.native.native.var: row for row in table.rows.values()}, [operands[name] for name in inputs]
    builder, blocks = relax.BlockBuilder(), []
    builder.begin_scope(parameters)
    for block in old.body.blocks:
        is_dataflow = isinstance(block, relax.DataflowBlock)
        builder._begin_dataflow_block() if is_dataflow else builder._begin_binding_block()
        for binding in block.bindings:
            row = rows.get(binding.var)
            constants = iter([name for name in row.inputs if name in table.constants] if row else [])
            new = _rebuilt(
                builder, binding, partial(filled, constants=constants), attributes.get(row.name, {}) if row else {}
            )
            is_output = is_dataflow and not isinstance(binding.var, relax.DataflowVar)
            made[binding.var] = (builder.emit_output if is_output else builder.emit)(new, name_of(binding.var))
        blocks.append(builder._end_block())
    body = builder.normalize(relax.SeqExpr(blocks, filled(old.body.body, iter(()))))
    builder.end_scope()
    function = relax.Function(parameters, body, None, old.is_pure, old.attrs)
    table.mod[table.entry] = function if len(parameters) == len(old.params) else function.without_attr("num_input")
    if relax.analysis.free_symbolic_vars(function):
        raise InvalidCut("These nodes need a size that none of their inputs has.")
    return table.mod


def _rebuilt(builder: Any, binding: Any, filled: Callable[[Any], Any], changed: Mapping[str, Any]) -> Any:
    value, is_cast = binding.value, isinstance(binding, relax.MatchCast)
    is_call = isinstance(value, relax.Call)
    before = list(value.args) if is_call else [value]
    after = [builder.normalize(filled(part)) for part in before]
    has_other_types = any(str(type_of(old)) != str(type_of(new)) for old, new in zip(before, after))
    if has_other_types and (is_cast or (is_call and type_arguments(value))):
        raise InvalidCut("This node declares its types, so it takes no others.")
    new = (
        relax.Call(value.op, after, with_attributes(value.attrs, changed), type_arguments(value))
        if is_call
        else after[0]
    )
    return builder.match_cast(new, type_of(binding.var)) if is_cast else new


def _symbol(name: str) -> Any:
    return (getattr(tvm, "tirx", None) or tvm.tir).Var(name if name.isidentifier() else "n", "int64")
