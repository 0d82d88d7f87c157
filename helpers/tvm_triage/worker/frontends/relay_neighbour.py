"""The nodes of a Relay cut, with other operands and attributes. TVM infers all their types again."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

import tvm
from tvm import relay

from ..arrays import Value
from ..protocol import Tensor
from . import InvalidCut
from .attributes import with_attributes
from .relay_cut import fields, packed
from .relay_table import RelayTable


def neighbour(
    table: RelayTable,
    inputs: Mapping[str, Tensor],
    values: Mapping[str, Value],
    attributes: Mapping[str, Mapping[str, Any]],
) -> Any:
    """`values` has every operand. Those that are not among `inputs` become constants."""
    made = {name: relay.const(value, value.dtype.name) for name, value in values.items() if name not in inputs}
    for name, kind in inputs.items():
        shape = [dim if isinstance(dim, int) else relay.Any() for dim in kind.shape or ()]
        made[name] = relay.var(name, shape=shape, dtype=kind.dtype)

    def filled(expr: Any, names: Iterator[str]) -> Any:
        if isinstance(expr, relay.Tuple):
            return relay.Tuple([filled(field, names) for field in expr.fields])
        return made[next(names)]

    for row in table.rows.values():
        call, names = row.native.expr, iter(row.inputs)
        if not isinstance(call, relay.Call) or not isinstance(call.op, tvm.ir.Op):
            raise InvalidCut("Only calls of operators are varied.")
        attrs = with_attributes(call.attrs, attributes.get(row.name, {}))
        new = relay.Call(call.op, [filled(argument, names) for argument in call.args], attrs)
        made.update(zip(row.outputs, fields(new, row.native.result)))
    main = relay.Function([made[name] for name in inputs], packed([made[name] for name in table.outputs]))
    return relay.transform.InferType()(tvm.IRModule.from_expr(main))
