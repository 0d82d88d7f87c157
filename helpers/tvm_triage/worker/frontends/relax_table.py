"""A Relax module as nodes: the bindings of its entry function, of each If in it, and of each function it calls."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tvm import relax

from ..backends.relax import MADE_BY, tensor_type
from ..events import OptionError
from ..protocol import CALLS, UNKNOWN, Parameter, Tensor
from .relax_types import (
    ShapeType,
    Sizes,
    TensorType,
    TupleType,
    dims_of,
    is_scalar,
    matched_sizes,
    name_of,
    resized_type,
    type_of,
)
from .tables import BRANCHES, CALLED, EVALUATOR, MOST_ROWS, Row, Table, is_recursive, reached_from

OTHER_OPERATORS = {"Tuple": "tuple", "TupleGetItem": "getitem", "Var": "alias", "DataflowVar": "alias"}


@dataclass(eq=False)
class Scope:
    """One call of a function, or the entry function."""

    function: Any
    call: str | None = None
    caller: Scope | None = None
    sizes: Sizes = field(default_factory=dict)
    """The function's size variables, in the sizes of its caller."""
    layouts: dict[Any, Any] = field(default_factory=dict)
    """The name of each variable's tensor, or nested lists of names for a tuple."""
    aliases: dict[Any, tuple[Any, Scope]] = field(default_factory=dict)
    """What each variable that is no node stands for: an argument, a constant or the result."""


class Place(NamedTuple):
    scope: Scope
    prefix: str = ""
    parent: str | None = None
    body: str | None = None


class Binding(NamedTuple):
    """What a cut needs in order to bind a node's variable again."""

    native: Any
    scope: Scope
    dataflow_block: Any
    callee: Scope | None


class RelaxTable(Table):
    def __init__(self, mod: Any, entry: str) -> None:
        super().__init__(EVALUATOR)
        self.mod, self.entry, self.top = mod, entry, Scope(mod[entry])
        self.types: dict[str, tuple[Any, Scope]] = {}
        self.size_definers: dict[Any, str] = {}
        """For each size variable, the input or the match_cast that first gives it a value."""
        for parameter in self.top.function.params:
            name = self.new_name(name_of(parameter))
            self.top.layouts[parameter] = self._declare(name, type_of(parameter), self.top)
            self.parameters.append(self._parameter(name, type_of(parameter)))
            self._define_sizes(name, type_of(parameter))
            if is_scalar(type_of(parameter)):
                self.size_definers[parameter] = name
        self.inputs = [leaf.name for parameter in self.parameters for leaf in parameter.leaves()]
        self.outputs = self._read(self.top.function.body, Place(self.top))
        called = {entry, *map(name_of, reached_from(mod.get_global_var(entry), self.functions_used_by))}
        functions = {name_of(name) for name, found in mod.functions.items() if isinstance(found, relax.Function)}
        self.uncalled = sorted(functions - called)

    def _parameter(self, name: str, kind: Any) -> Parameter:
        if isinstance(kind, TupleType):
            fields = (self._parameter(f"{name}.{index}", part) for index, part in enumerate(kind.fields))
            return Parameter(name, "tuple", fields=tuple(fields))
        if isinstance(kind, TensorType):
            return Parameter(name)
        if is_scalar(kind):
            self.tensors[name] = Tensor(str(kind.dtype), ())
            return Parameter(name, "scalar")
        if not isinstance(kind, ShapeType) or kind.ndim < 0:
            raise OptionError(
                f"The parameter {name} of {self.entry} has the type {kind}, for which no value can be made. "
                "A parameter must be a tensor, a shape of known length, a scalar, or a tuple of those."
            )
        self.tensors[name] = Tensor("int64", (kind.ndim,))
        dims = [int(dim) if type(dim).__name__ == "IntImm" else str(dim) for dim in dims_of(kind)]
        return Parameter(name, "shape", tuple(dims or [UNKNOWN] * kind.ndim))

    def _read(self, sequence: Any, place: Place) -> list[str]:
        """Add the nodes of a function's body or of a branch, and return the tensors of its result."""
        for block in sequence.blocks:
            for binding in block.bindings:
                if _is_node(binding, sequence.body):
                    self._add(binding, block if isinstance(block, relax.DataflowBlock) else None, place)
                else:
                    place.scope.aliases[binding.var] = binding.value, place.scope
        return self._tensors_in(self.layout(sequence.body, place.scope))

    def _add(self, binding: Any, dataflow_block: Any, place: Place) -> None:
        value, scope = binding.value, place.scope
        own, origin, *_ = [*name_of(binding.var).split(MADE_BY), ""]
        name = self.new_name(place.prefix + own)
        layout = scope.layouts[binding.var] = self._declare(name, type_of(binding.var), scope)
        inputs = self._tensors_in([self.layout(operand, scope) for operand in _operands(value)])
        op = "match_cast" if isinstance(binding, relax.MatchCast) else _operator(value)
        row = Row(name, op, inputs, leaves(layout), None, _attributes(value), origin or None, place.parent, place.body)
        callee = None
        if isinstance(binding, relax.MatchCast):
            self._define_sizes(name, type_of(binding.var))
        elif isinstance(value, relax.If):
            for body, branch in zip(BRANCHES, (value.true_branch, value.false_branch)):
                row.results += self._read(branch, Place(scope, f"{name}/{body.partition('_')[0]}/", name, body))
        elif callee := self._callee(row, value, scope):
            row.results = self._read(callee.function.body, Place(callee, self.new_prefix(op), name, CALLED))
        row.native = Binding(binding, scope, dataflow_block, callee)
        self.add(row)

    def _callee(self, row: Row, call: Any, scope: Scope) -> Scope | None:
        """Return None if this is no call of a function that the search can look into."""
        if not isinstance(call, relax.Call) or not isinstance(call.op, relax.GlobalVar) or len(self.rows) > MOST_ROWS:
            return None
        function = self.mod[call.op]
        if not isinstance(function, relax.Function) or is_recursive(call.op, self.functions_used_by):
            return None
        results = _leaf_types(type_of(function.body.body))
        if len(results) != len(row.outputs) or not all(isinstance(kind, TensorType) for kind in results):
            return None
        callee = Scope(function, row.name, scope)
        for parameter, argument in zip(function.params, call.args):
            callee.aliases[parameter] = argument, scope
            callee.sizes.update(matched_sizes(type_of(parameter), type_of(argument)))
            if is_scalar(type_of(parameter)):
                callee.sizes[parameter] = argument
        return callee

    def functions_used_by(self, variable: Any) -> list[Any]:
        function = self.mod[variable]
        return list(relax.analysis.all_global_vars(function)) if isinstance(function, relax.Function) else []

    def layout(self, expr: Any, scope: Scope) -> Any:
        """Return the name of the tensor that `expr` stands for, a list for a tuple, or `expr` for a constant."""
        if isinstance(expr, relax.Tuple):
            return [self.layout(part, scope) for part in expr.fields]
        if isinstance(expr, relax.TupleGetItem):
            return self.layout(expr.tuple_value, scope)[expr.index]
        if not isinstance(expr, relax.Var):
            return expr
        return self.layout(*scope.aliases[expr]) if expr in scope.aliases else scope.layouts.get(expr, expr)

    def _declare(self, name: str, kind: Any, scope: Scope) -> Any:
        if isinstance(kind, TupleType):
            return [self._declare(f"{name}.{index}", part, scope) for index, part in enumerate(kind.fields)]
        self.types[name] = kind, scope
        if isinstance(kind, TensorType):
            while scope.caller:
                kind, scope = resized_type(kind, scope.sizes), scope.caller
            self.tensors[name] = tensor_type(relax.Var(name, kind)) or Tensor()
        return name

    def _define_sizes(self, definer: str, kind: Any) -> None:
        for variable in matched_sizes(kind, kind):
            self.size_definers.setdefault(variable, definer)

    def _tensors_in(self, layout: Any) -> list[str]:
        names = []
        for leaf in leaves(layout):
            if isinstance(leaf, str):
                names.append(leaf)
            elif "Const" in type(leaf).__name__ and (kind := tensor_type(leaf)):
                names.append(self.new_name(f"constant{len(self.tensors)}"))
                self.tensors[names[-1]] = Tensor(kind.dtype, kind.shape, constant=True)
                self.constants[names[-1]] = leaf
        return names


def leaves(layout: Any) -> list[Any]:
    return [leaf for part in layout for leaf in leaves(part)] if isinstance(layout, list) else [layout]


def _leaf_types(kind: Any) -> list[Any]:
    return [leaf for part in kind.fields for leaf in _leaf_types(part)] if isinstance(kind, TupleType) else [kind]


def _is_node(binding: Any, result: Any) -> bool:
    """A name for a constant or a shape is no node. Nor is a variable that only collects the function's result."""
    value = binding.value
    if isinstance(binding, relax.MatchCast):
        return True
    if isinstance(value, (relax.Var, relax.Tuple)):
        return not binding.var.same_as(result)
    return isinstance(value, (relax.Call, relax.If, relax.Function, relax.TupleGetItem))


def _operands(value: Any) -> list[Any]:
    if isinstance(value, relax.Call):
        return [*value.args, value.op]
    if isinstance(value, relax.If):
        return [value.cond]
    return list(relax.analysis.free_vars(value)) if isinstance(value, relax.Function) else [value]


def _operator(value: Any) -> str:
    if not isinstance(value, relax.Call):
        return OTHER_OPERATORS.get(type(value).__name__, type(value).__name__.lower())
    is_indirect = value.args and isinstance(value.args[0], relax.GlobalVar)  # As in call_tir.
    callee = value.args[0] if is_indirect and not isinstance(value.op, relax.GlobalVar) else value.op
    return re.sub(r"^relax\.", "", name_of(callee)) if not isinstance(callee, relax.ExternFunc) else "call_packed"


def _attributes(value: Any) -> dict[str, str]:
    if isinstance(value, relax.TupleGetItem):
        return {"index": str(value.index)}
    attrs = getattr(value, "attrs", None)
    fields = {name: getattr(attrs, name) for name in dir(attrs) if not name.startswith("_")} if attrs else {}
    found = {name: str(part)[:80] for name, part in fields.items() if not callable(part) and name != "id_"}
    callees = (value.op, *value.args)[:2] if isinstance(value, relax.Call) else ()
    for callee in reversed(callees):
        if isinstance(callee, (relax.GlobalVar, relax.ExternFunc)):
            found[CALLS] = name_of(callee) if isinstance(callee, relax.GlobalVar) else str(callee.global_symbol)
    return found
