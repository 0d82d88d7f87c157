"""A new Relay module from some nodes of a table."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import tvm
from tvm import relay

from ..protocol import ModelSource
from . import InvalidCut
from .relay_table import RelayTable
from .relay_text import GRAPH_PREFIX
from .selection import Selection
from .tables import BRANCHES, CALLED, Row, cut_of

COPY = "__cut_"


def cut(table: RelayTable, source: ModelSource) -> Any:
    plan, selection = cut_of(source), Selection(table, source)
    parameters = []
    for position, (name, kind) in enumerate(source.inputs.items()):
        shape = [dim if isinstance(dim, int) else relay.Any() for dim in kind.shape or ()]
        parameters.append(relay.var(_plain(name, position), shape=shape, dtype=kind.dtype))
    given = {plan.feeds[name]: parameter for name, parameter in zip(source.inputs, parameters)}
    given.update({name: relay.const(np.array(values, dtype)) for name, (dtype, values) in plan.constants.items()})
    main = _Function(table, selection, given)
    main.write(selection.rows_in())
    if missing := [name for name in source.outputs if name not in main.made]:
        raise InvalidCut(f"No node makes {missing[0]}.")
    table.mod["main"] = relay.Function(parameters, packed([main.made[name] for name in source.outputs]))
    return relay.transform.InferType()(_as_written(relay.transform.RemoveUnusedFunctions()(table.mod)))


def _as_written(mod: Any) -> Any:
    """Undo the lets that kept the text's names. A copy gets its function's name if that is free: errors quote it."""
    names = {variable: str(variable.name_hint) for variable in mod.get_global_vars()}
    renamed = {}
    for variable in sorted(names, key=names.__getitem__):
        if (original := names[variable].partition(COPY)[0]) not in names.values():
            names[variable], renamed[variable] = original, tvm.ir.GlobalVar(original)

    class Restore(relay.ExprMutator):  # type: ignore[misc]
        def visit_global_var(self, variable: Any) -> Any:
            return renamed.get(variable, variable)

        def visit_let(self, let: Any) -> Any:
            if not str(let.var.name_hint).startswith(GRAPH_PREFIX):
                return super().visit_let(let)
            self.memo_map[let.var] = self.visit(let.value)
            return self.visit(let.body)

    functions = {renamed.get(variable, variable): Restore().visit(mod[variable]) for variable in names}
    return tvm.IRModule(functions, mod.type_definitions, mod.attrs)


class _Function:
    def __init__(self, table: RelayTable, selection: Selection, given: dict[str, Any]) -> None:
        self._table, self._selection, self._given = table, selection, given
        self.made: dict[str, Any] = {}

    def write(self, rows: list[Row]) -> None:
        for row in rows:
            if row.native.callee is not None and not self._selection.is_whole(row):
                self._call_copy(row)
                continue
            for branch in BRANCHES:
                self.write(self._selection.rows_in(row.name, branch))
            expr = self._filled(row.native.expr, row.inputs + row.results)
            self.made.update(zip(row.outputs, fields(expr, row.native.result)))

    def _value(self, tensor: str) -> Any:
        return self._given.get(tensor, self.made.get(tensor))

    def _filled(self, template: Any, tensors: list[str]) -> Any:
        values = {self._table.placeholders[t]: self._value(t) for t in tensors if self._value(t) is not None}
        return relay.bind(template, values)

    def _call_copy(self, row: Row) -> None:
        """Call a copy of the function that holds only the kept nodes. Its parameters are the tensors it reads."""
        table, selection, (call, result, callee, returned) = self._table, self._selection, row.native
        types = {
            tensor: table.placeholders[tensor].type_annotation for tensor in row.inputs if tensor in table.placeholders
        }
        for parameter, argument in zip(callee.params, call.args):
            if isinstance(argument, relay.Var):  # The function may take more sizes than this call gives it.
                types[str(argument.name_hint)] = parameter.checked_type
        types.update({tensor: table.placeholders[tensor].type_annotation for tensor in selection.given_in(row)})
        given = {name: relay.Var(_plain(name, index), kind) for index, (name, kind) in enumerate(types.items())}
        inner = _Function(table, selection, given)
        inner.write(selection.rows_in(row.name, CALLED))
        returns = zip(row.outputs, row.results, fields(returned, result))
        results = {
            output: inner._filled(field, [tensor])
            for output, tensor, field in returns
            if tensor not in table.placeholders or inner._value(tensor) is not None
        }
        results.update({tensor: inner.made[tensor] for tensor in selection.outputs_in(row)})
        attrs = callee.attrs if len(results) <= len(row.outputs) else None  # A fused function cannot return more.
        function = relay.Function(list(given.values()), packed(list(results.values())), attrs=attrs)
        made = relay.Call(self._defined(row, function), [self._value(tensor) for tensor in given])
        self.made.update(
            zip(results, [made] if len(results) == 1 else [relay.TupleGetItem(made, i) for i in range(len(results))])
        )

    def _defined(self, row: Row, function: Any) -> Any:
        if not isinstance(row.native.expr.op, relay.GlobalVar):
            return function
        variable = tvm.ir.GlobalVar(f"{row.op}{COPY}{list(self._table.rows).index(row.name)}")
        self._table.mod[variable] = function
        self._table.mod = relay.transform.InferType()(self._table.mod)  # Its caller needs the type of its result.
        return variable


def _plain(name: str, position: int) -> str:
    return name if re.fullmatch(r"[A-Za-z]\w*", name) else f"input_{position}_"


def packed(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else relay.Tuple(results)


def fields(expr: Any, layout: Any) -> list[Any]:
    if not isinstance(layout, relay.Tuple):
        return [expr]
    parts = expr.fields if isinstance(expr, relay.Tuple) else [relay.TupleGetItem(expr, i) for i in range(len(layout))]
    return [leaf for part, field in zip(parts, layout.fields) for leaf in fields(part, field)]
