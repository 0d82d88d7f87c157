"""A new Relax module from some nodes of a table. It keeps their blocks, their tuples and their functions."""

from __future__ import annotations

import itertools
import re
from typing import Any, Callable

import numpy as np
import tvm
from tvm import relax

from ..backends.relax import MADE_BY, is_well_formed
from ..protocol import ModelSource, Tensor
from . import InvalidCut
from .relax_table import RelaxTable, Scope
from .relax_types import (
    Sizes,
    TensorType,
    dims_of,
    function_variable,
    is_scalar,
    matched_sizes,
    name_of,
    resized,
    resized_type,
    size_like,
    type_arguments,
    type_of,
)
from .selection import Selection
from .tables import BRANCHES, CALLED, Row, cut_of


def cut(table: RelaxTable, source: ModelSource) -> Any:
    """TVM builds some modules that fail its own check. A cut of one must only define all that it uses."""
    mod = _Module(table, source).build()
    entry = mod[table.entry]
    if is_well_formed(mod) or not (is_well_formed(table.mod) or relax.analysis.free_symbolic_vars(entry)):
        return mod
    raise InvalidCut("These nodes need a size that none of their inputs has.")


class _Module:
    def __init__(self, table: RelaxTable, source: ModelSource) -> None:
        self.table, self.source, self.selection = table, source, Selection(table, source)
        self.functions = dict(table.mod.functions.items())
        self._inputs = {cut_of(source).feeds[name]: kind for name, kind in source.inputs.items()}
        self.pins: Sizes = {}
        self.pins = self._pinned_sizes()

    def build(self) -> Any:
        table, source, plan = self.table, self.source, cut_of(self.source)
        given = {plan.feeds[name]: self._parameter(name, kind) for name, kind in source.inputs.items()}
        constants = {name: relax.const(np.array(values, dtype)) for name, (dtype, values) in plan.constants.items()}
        writer = _Function(self, table.top, {**given, **constants}, list(given.values()))
        function = writer.write(
            self.selection.rows_in(), source.outputs, lambda: list(map(writer.made, source.outputs))
        )
        mod = tvm.IRModule(self._callees(function), attrs=table.mod.attrs, global_infos=table.mod.global_infos)
        mod[table.entry] = self._with_weights_counted(function)
        return mod

    def _pinned_sizes(self) -> Sizes:
        """Pin the sizes of the static inputs, and the sizes that neither an input nor a match_cast defines."""
        values = cut_of(self.source).sizes
        defined = {variable for variable, name in self.table.size_definers.items() if name in self.selection.kept}
        pins = {}
        for tensor, kind in self._inputs.items():
            declared = self._outside_type(tensor)
            defined.update(matched_sizes(declared, declared), self._scalar(tensor))
            if isinstance(declared, TensorType) and kind.is_static:
                pins.update(matched_sizes(declared, TensorType(list(kind.shape or ()))))
        for variable in self.table.size_definers:
            if variable not in defined and name_of(variable) in values:
                pins[variable] = size_like(variable, values[name_of(variable)])
        return pins

    def _scalar(self, tensor: str) -> list[Any]:
        """A scalar parameter keeps its variable, since shapes may name it."""
        layouts = self.table.top.layouts
        return [
            found for found in self.table.top.function.params if layouts[found] == tensor and is_scalar(type_of(found))
        ]

    def _outside_type(self, tensor: str) -> Any:
        kind, scope = self.table.types[tensor]
        return resized_type(kind, self.sizes(scope, self.table.top))

    def sizes(self, scope: Scope, function: Scope) -> Sizes:
        """Return what the sizes of `scope` become when its nodes are written in `function`."""
        if scope is function or scope.caller is None:
            return self.pins if function.caller is None else {}
        outer = self.sizes(scope.caller, function)
        return {**outer, **{variable: resized(size, outer) for variable, size in scope.sizes.items()}}

    def _parameter(self, name: str, kind: Tensor) -> Any:
        tensor = cut_of(self.source).feeds[name]
        declared = self._outside_type(tensor)
        if isinstance(declared, TensorType) and kind.is_static:
            declared = TensorType(list(kind.shape or ()), kind.dtype, declared.vdevice)
        return next(iter(self._scalar(tensor)), None) or relax.Var(_plain(name), declared)

    def _with_weights_counted(self, function: Any) -> Any:
        """The parameters after the first `num_input` are weights. A cut has its weights last, too."""
        if not function.attrs or "num_input" not in function.attrs:
            return function
        parameters = self.table.parameters[int(function.attrs["num_input"]) :]
        weights = {leaf.name for parameter in parameters for leaf in parameter.leaves()}
        return function.with_attr("num_input", len(self._inputs.keys() - weights))

    def add_function(self, call: Row, function: Any) -> Any:
        """A cut-down function keeps its name, unless another call of it is kept too."""
        calls = [row for row in self.table.rows.values() if row.name in self.selection.kept and row.op == call.op]
        name = call.op if len(calls) == 1 else f"{call.op}_in_{_plain(call.name)}"
        if function.attrs and "global_symbol" in function.attrs:
            function = function.with_attr("global_symbol", name)
        variable = function_variable(name, function)
        self.functions[variable] = relax.utils.copy_with_new_vars(function)
        return variable

    def _callees(self, entry: Any) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        callers = [entry]
        for caller in callers:
            for variable in relax.analysis.all_global_vars(caller) if isinstance(caller, relax.Function) else ():
                if variable not in found:
                    found[variable] = self.functions[variable]
                    callers.append(found[variable])
        return found


class _Function:
    """Writes one function. A tuple that is cut apart is a list here, with None for each field that is not needed."""

    def __init__(self, module: _Module, scope: Scope, given: dict[str, Any], parameters: list[Any]) -> None:
        self._module, self._scope, self._given, self._parameters = module, scope, given, parameters
        self._selection, self._builder = module.selection, relax.BlockBuilder()
        self._made: dict[str, Any] = {}
        self._variables = {(scope, parameter): parameter for parameter in parameters}

    def write(self, rows: list[Row], outputs: tuple[str, ...], result: Callable[[], Any]) -> Any:
        """`result` is called after the rows are written. It uses only the tensors in `outputs`."""

        def returned() -> Any:
            value = result()
            return value[0] if isinstance(value, list) and len(value) == 1 else value

        original = self._scope.function
        self._builder.begin_scope(self._parameters)
        body = self._builder.normalize(self._sequence(rows, set(outputs), returned))
        self._builder.end_scope()
        function = relax.Function(self._parameters, body, None, original.is_pure, original.attrs)
        return function.without_attr("params")  # It lists the values of the former weights.

    def made(self, tensor: str) -> Any:
        if tensor not in self._made:
            raise InvalidCut(f"No node makes {tensor}.")
        return self._made[tensor]

    def _sequence(self, rows: list[Row], outputs: set[str], result: Callable[[], Any]) -> Any:
        groups = [list(group) for _, group in itertools.groupby(rows, lambda row: row.native.dataflow_block)]
        reads = [{tensor for row in group for tensor in self._selection.reads(row)} for group in groups]
        blocks = []
        for index, group in enumerate(groups):
            is_dataflow, needed = group[0].native.dataflow_block is not None, outputs.union(*reads[index + 1 :])
            self._builder._begin_dataflow_block() if is_dataflow else self._builder._begin_binding_block()
            for row in group:
                is_needed = not needed.isdisjoint(row.outputs + self._selection.outputs_in(row))
                self._bind(row, self._output(row) if is_dataflow and is_needed else self._builder.emit)
            blocks.append(self._builder._end_block())
        return relax.SeqExpr(blocks, _whole(result()))

    def _output(self, row: Row) -> Callable[[Any, str], Any]:
        """A variable that was local to its dataflow block stays so, since many passes rewrite only those."""
        builder, binding = self._builder, row.native.native
        if isinstance(binding.var, relax.DataflowVar) and not isinstance(binding, relax.MatchCast):
            return lambda value, hint: builder.emit_output(builder.emit(value, hint), "output")
        return builder.emit_output  # type: ignore[no-any-return]

    def _bind(self, row: Row, emit: Callable[[Any, str], Any]) -> None:
        binding, scope, _, callee = row.native
        value, hint = binding.value, name_of(binding.var).partition(MADE_BY)[0]
        if callee and not self._selection.is_whole(row):
            return self._bind_call(row, lambda call: emit(call, hint))
        if isinstance(binding, relax.MatchCast):
            kind = resized_type(type_of(binding.var), self._sizes(scope))
            variable = self._builder.match_cast(_whole(self.value(value, scope)), kind, hint)
            variable = variable if emit == self._builder.emit else emit(variable, hint)
        else:
            variable = emit(self._rebuilt(row), hint)
        return self._remember(row, variable)

    def _remember(self, row: Row, variable: Any) -> None:
        binding, scope, _, _ = row.native
        self._made.update(zip(row.outputs, _fields(variable, scope.layouts[binding.var])))
        if self._given.keys().isdisjoint(row.outputs):
            self._variables[scope, binding.var] = variable

    def _rebuilt(self, row: Row) -> Any:
        value, scope = row.native.native.value, row.native.scope
        if isinstance(value, relax.Call):
            op, *arguments = (_whole(self.value(part, scope)) for part in (value.op, *value.args))
            types = [resized_type(kind, self._sizes(scope)) for kind in type_arguments(value)]
            return relax.Call(op, arguments, value.attrs, types)
        if isinstance(value, relax.If):
            branches = zip(BRANCHES, (value.true_branch, value.false_branch))
            return relax.If(self.value(value.cond, scope), *(self._branch(row, *branch) for branch in branches))
        if isinstance(value, relax.Function):  # A closure keeps its variables, which are bound again.
            for free in relax.analysis.free_vars(value):
                if self._builder.lookup_binding(free) is None and free in {*scope.layouts, *scope.aliases}:
                    self._bind_again(free, scope, row)
            return value
        return _whole(self.value(value, scope))

    def _bind_again(self, variable: Any, scope: Scope, closure: Row) -> None:
        if variable.same_as(closure.native.native.var):
            raise InvalidCut("A local function that calls itself cannot be cut out.")
        value = self._builder.normalize(_whole(self.value(variable, scope)))
        if not value.same_as(variable):
            self._builder.emit_normalized(relax.VarBinding(variable, value))

    def _branch(self, row: Row, body: str, branch: Any) -> Any:
        rows = self._selection.rows_in(row.name, body)
        return self._sequence(rows, set(row.results), lambda: self.value(branch.body, row.native.scope))

    def _bind_call(self, row: Row, emit: Callable[[Any], Any]) -> None:
        """Call a copy of the function that holds only the kept nodes."""
        module, (binding, scope, _, callee) = self._module, row.native
        extra = self._selection.given_in(row)
        given = {}
        for tensor in extra:
            kind, own_scope = module.table.types[tensor]
            if dims_of(kind):
                kind = resized_type(kind, module.sizes(own_scope, callee))
            else:  # The call must not lose a shape in place of the node that is cut away.
                kind = type_of(self._given[tensor])
            given[tensor] = relax.Var(_plain(tensor), kind)
        inner = _Function(module, callee, given, [*callee.function.params, *given.values()])
        exposed, returned = self._selection.outputs_in(row), {}

        def result() -> Any:
            value = inner.value(callee.function.body.body, callee)
            fields = zip(row.outputs, _fields(value, scope.layouts[binding.var]))
            returned.update({name: field for name, field in fields if field is not None})
            returned.update({tensor: inner.made(tensor) for tensor in exposed})
            return _whole(value) if list(returned) == row.outputs else list(returned.values())

        function = inner.write(self._selection.rows_in(row.name, CALLED), (*row.results, *exposed), result)
        arguments = [_whole(self.value(argument, scope)) for argument in binding.value.args]
        variable = emit(relax.Call(module.add_function(row, function), arguments + [self._given[t] for t in extra]))
        if list(returned) == row.outputs:
            self._remember(row, variable)
        else:
            self._made.update(zip(returned, _fields(variable, list(returned)) if len(returned) > 1 else [variable]))

    def value(self, expr: Any, scope: Scope) -> Any:
        """Return what an operand of the original has become."""
        if isinstance(expr, relax.Tuple):
            return [self.value(part, scope) for part in expr.fields]
        if isinstance(expr, relax.TupleGetItem):
            return _field(self.value(expr.tuple_value, scope), expr.index)
        if not isinstance(expr, relax.Var):
            return resized(expr, self._sizes(scope))
        if (scope, expr) in self._variables:
            return self._variables[scope, expr]
        if expr in scope.aliases:
            return self.value(*scope.aliases[expr])
        return self._by_name(scope.layouts[expr]) if expr in scope.layouts else resized(expr, self._sizes(scope))

    def _by_name(self, layout: Any) -> Any:
        if isinstance(layout, list):
            return [self._by_name(part) for part in layout]
        return self._given.get(layout, self._made.get(layout))

    def _sizes(self, scope: Scope) -> Sizes:
        return self._module.sizes(scope, self._scope)


def _plain(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name.rpartition("/")[2])


def _whole(value: Any) -> Any:
    if value is None:
        raise InvalidCut("A node needs a value that the cut does not have.")
    return relax.Tuple([_whole(part) for part in value]) if isinstance(value, list) else value


def _field(value: Any, index: int) -> Any:
    return value[index] if isinstance(value, list) else relax.TupleGetItem(value, index)


def _fields(value: Any, layout: Any) -> list[Any]:
    if not isinstance(layout, list):
        return [value]
    return [leaf for index, part in enumerate(layout) for leaf in _fields(_field(value, index), part)]
