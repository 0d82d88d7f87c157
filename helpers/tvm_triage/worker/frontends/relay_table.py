"""A Relay module as nodes: the calls in main, in each if, and in each function that main calls."""

from __future__ import annotations

import sys
from collections import ChainMap
from typing import Any, MutableMapping, NamedTuple

import tvm
from tvm import relay

from ..backends.relay import tensor_of
from ..events import OptionError
from ..protocol import Tensor
from .relay_text import GRAPH_PREFIX
from .tables import BRANCHES, CALLED, EVALUATOR, MOST_ROWS, Row, Table, is_recursive

DEEPEST_GRAPH = 15_000


class Template(NamedTuple):
    """A node's expression and its result, over one placeholder variable for each tensor."""

    expr: Any
    result: Any
    callee: Any = None
    """The function of a call whose body has nodes too."""
    returned: Any = None
    """What that function returns."""


class RelayTable(Table):
    def __init__(self, mod: Any, spans: dict[str, str] | None) -> None:
        super().__init__(EVALUATOR)
        sys.setrecursionlimit(DEEPEST_GRAPH)
        self.mod, self._spans = mod, spans
        self.placeholders: dict[str, Any] = {}
        self._names: dict[Any, str] = {}
        self._seen: MutableMapping[Any, Any] = {}
        self._local_functions: dict[Any, Any] = {}
        self._prefix = ""
        self._place: tuple[str | None, str | None] = (None, None)
        for parameter in mod["main"].params:
            if not isinstance(parameter.checked_type, relay.TensorType):
                raise OptionError(f"main's parameter %{parameter.name_hint} is no tensor, which is not supported.")
            self.inputs.append(self.new_name(str(parameter.name_hint).replace(GRAPH_PREFIX, "")))
            self._seen[parameter] = self._placeholder(self.inputs[-1], parameter.checked_type)
        self.outputs = self._tensors_in(self._visit(mod["main"].body, ""))

    def _visit(self, expr: Any, name: str | None = None) -> Any:
        """`name` is what the text binds it to, and "" for the function's result."""
        while isinstance(expr, relay.Let):
            value = expr.value
            if isinstance(value, relay.Function) and expr.var in list(relay.analysis.free_vars(value)):
                self._seen[expr.var] = self._substituted(relay.Let(expr.var, value, expr.var))  # A loop.
            else:
                self._local_functions[expr.var] = value
                self._seen[expr.var] = self._visit(value, "%" + str(expr.var.name_hint).replace(GRAPH_PREFIX, ""))
            expr = expr.body
        if expr not in self._seen:
            self._seen[expr] = self._template(expr, name)
        return self._seen[expr]

    def _template(self, expr: Any, name: str | None) -> Any:
        if isinstance(expr, relay.Tuple):
            return relay.Tuple([self._visit(field) for field in expr.fields])
        if isinstance(expr, relay.TupleGetItem):
            return self._visit(expr.tuple_value, name).fields[expr.index]
        if isinstance(expr, relay.Call):
            operands = [self._visit(argument) for argument in expr.args]
            row = self._row(expr, relay.Call(self._visit(expr.op), operands, expr.attrs), name, _local_name(expr.op))
            if (callee := self._callee(expr.op)) is not None:
                self._read_call(row, callee, operands)
            return self._added(row)
        if isinstance(expr, relay.If):
            return self._added(self._if(expr, name))
        if isinstance(expr, (relay.Constant, relay.Function, relay.GlobalVar, relay.Constructor, tvm.ir.Op)):
            return self._substituted(expr) if isinstance(expr, relay.Function) else expr
        return self._added(self._row(expr, self._substituted(expr), name))  # A match, with all that is in it.

    def _if(self, expr: Any, name: str | None) -> Row:
        condition = self._visit(expr.cond)
        row = self._row(expr, condition, name, "if")
        branches = [self._body(row, *branch) for branch in zip(BRANCHES, (expr.true_branch, expr.false_branch))]
        row.native = row.native._replace(expr=relay.If(condition, *branches))
        return row

    def _callee(self, op: Any) -> Any:
        """Return the function if the search can look into it: it is not recursive, and it works on tensors."""
        is_global = isinstance(op, relay.GlobalVar)
        function = self.mod[op] if is_global else self._local_functions.get(op, op)
        if not isinstance(function, relay.Function) or function.type_params or len(self.rows) > MOST_ROWS:
            return None
        kinds = [part.checked_type for part in (*function.params, function.body)]
        if not all(map(_holds_tensors, kinds)) or (is_global and is_recursive(op, self._functions_used_by)):
            return None
        return function

    def _functions_used_by(self, variable: Any) -> list[Any]:
        found: list[Any] = []
        relay.analysis.post_order_visit(self.mod[variable], found.append)
        return [expr for expr in found if isinstance(expr, relay.GlobalVar)]

    def _read_call(self, row: Row, function: Any, operands: list[Any]) -> None:
        outer = self._seen, self._prefix
        self._seen, self._prefix = ChainMap(dict(zip(function.params, operands)), self._seen), self.new_prefix(row.op)
        row.native = row.native._replace(callee=function, returned=self._body(row, CALLED, function.body))
        self._seen, self._prefix = outer

    def _body(self, row: Row, body: str, expr: Any) -> Any:
        outer, self._place = self._place, (row.name, body)
        result = self._visit(expr)
        row.results += self._tensors_in(result)
        self._place = outer
        return result

    def _added(self, row: Row) -> Any:
        self.add(row)
        return row.native.result

    def _substituted(self, expr: Any) -> Any:
        free = {variable: self._seen[variable] for variable in relay.analysis.free_vars(expr)}
        return relay.bind(relay.Tuple([expr]), free).fields[0]  # Outside a tuple, a function would gain parameters.

    def _row(self, expr: Any, template: Any, name: str | None, op: str | None = None) -> Row:
        op = op or _operator(template)
        if self._spans is None:
            origin = str(expr.span.source_name.name) if expr.span else None
        else:
            origin = None if name is None else self._spans.get(name)
        node = self.new_name(self._prefix + (name or op.rpartition(".")[2]))
        result = self._placeholder(node, expr.checked_type)
        attrs: Any = getattr(expr, "attrs", None)
        attributes = {str(key): str(attrs[key])[:80] for key in (attrs.keys() if attrs else ())}
        operands = [*template.args, template.op] if isinstance(template, relay.Call) else [template]
        inputs = self._tensors_in(relay.Tuple(operands))
        return Row(
            node, op, inputs, self._tensors_in(result), Template(template, result), attributes, origin, *self._place
        )

    def _placeholder(self, name: str, kind: Any) -> Any:
        if isinstance(kind, relay.TupleType):
            return relay.Tuple([self._placeholder(f"{name}.{i}", field) for i, field in enumerate(kind.fields)])
        variable = self.placeholders[name] = relay.Var(name, kind)
        self._names[variable] = name
        if isinstance(kind, relay.TensorType):
            self.tensors[name] = tensor_of(kind)
        return variable

    def _tensors_in(self, expr: Any) -> list[str]:
        if isinstance(expr, relay.Tuple):
            return [name for field in expr.fields for name in self._tensors_in(field)]
        if not isinstance(expr, relay.Constant):
            return [self._names[variable] for variable in relay.analysis.free_vars(expr)]
        name = self.new_name(f"constant{len(self.tensors)}")
        self.tensors[name] = Tensor(str(expr.data.dtype), tuple(map(int, expr.data.shape)), constant=True)
        self.constants[name] = expr
        return [name]


def _holds_tensors(kind: Any) -> bool:
    return (
        all(map(_holds_tensors, kind.fields))
        if isinstance(kind, relay.TupleType)
        else isinstance(kind, relay.TensorType)
    )


def _local_name(op: Any) -> str | None:
    """Return the name that a let gave to a function. `%0 = fn ...` gives it none."""
    is_named = isinstance(op, relay.Var) and not str(op.name_hint).startswith(GRAPH_PREFIX)
    return str(op.name_hint) if is_named else None


def _operator(expr: Any) -> str:
    if not isinstance(expr, relay.Call):
        return type(expr).__name__.lower()
    if isinstance(expr.op, tvm.ir.Op):
        return str(expr.op.name)
    return str(getattr(expr.op, "name_hint", "loop" if isinstance(expr.op, relay.Let) else "fn"))
