"""Walks a Relax function."""

from __future__ import annotations

from collections import ChainMap
from typing import Any, Sequence

import numpy as np
import tvm
from tvm import relax

from ..frontends.relax_types import (
    ShapeType,
    TensorType,
    TupleType,
    dims_of,
    is_scalar,
    is_size_variable,
    name_of,
    type_arguments,
    type_of,
)
from .alone import run_relax_call
from .problems import CannotEvaluate, defined
from .sizes import BINARY, scalar_value, typed
from .values import Shape, dtype_named, dtype_of, from_tvm, narrowed
from .walk import Closure, Scope, Steps, Walk, check_count, check_sizes, check_tensor, each


class RelaxWalk(Walk):
    def type_of(self, expr: Any) -> Any:
        return type_of(expr)

    def size(self, expr: Any, scope: Scope) -> Any:
        if type(expr).__name__ == "PrimValue":
            expr = expr.value
        is_size = type(expr).__name__ in (*BINARY, "IntImm", "FloatImm", "Cast") or is_size_variable(expr)
        return scalar_value(expr, scope) if is_size else expr

    def start(self, entry: str, arguments: Sequence[Any]) -> Steps:
        function = self.module[entry]
        check_count(entry, function.params, arguments)
        values = [_argument(value, type_of(parameter)) for value, parameter in zip(arguments, function.params)]
        scope = _entered(Closure(function, {}), values)
        for parameter, value in zip(function.params, values):
            _check(name_of(parameter), value, type_of(parameter), scope)
        return self.visit(function.body, scope)

    def visit(self, expr: Any, scope: Scope) -> Steps:
        if isinstance(expr, relax.SeqExpr):
            return (yield self._sequence(expr, ChainMap({}, scope)))
        if isinstance(expr, relax.Call) and not getattr(expr.op, "name", "").startswith(("tir.", "tirx.", "prim.")):
            return (yield self._call(expr, (yield each(self.visit, expr.args, scope)), scope))
        if isinstance(expr, relax.Tuple):
            return (yield each(self.visit, expr.fields, scope))
        if isinstance(expr, relax.TupleGetItem):
            return (yield self.visit(expr.tuple_value, scope))[expr.index]
        if isinstance(expr, relax.If):
            condition = yield self.visit(expr.cond, scope)
            defined(np.size(condition) == 1, "The condition of an If is not one value.")
            return (yield self.visit(expr.true_branch if condition else expr.false_branch, scope))
        return self._leaf(expr, scope)

    def _leaf(self, expr: Any, scope: Scope) -> Any:
        kind = type(expr).__name__
        if isinstance(expr, relax.GlobalVar):
            return Closure(self.module[name_of(expr)], {})
        if isinstance(expr, relax.Function):
            return Closure(expr, scope)
        if isinstance(expr, relax.ShapeExpr):
            return _shape(expr.values, scope)
        if isinstance(expr, relax.Var) and not is_scalar(type_of(expr)):
            if expr not in scope:
                raise CannotEvaluate(f"Nothing gives the variable {name_of(expr)} a value.")
            return scope[expr]
        if kind in ("Constant", "GenericConst", "StringImm", "DataTypeImm"):
            held = expr.data if kind == "Constant" else expr.value
            return from_tvm(held) if hasattr(held, "numpy") else str(held)
        if isinstance(expr, (relax.ExternFunc, tvm.ir.Op)):
            return expr
        scalar = expr.value if kind == "PrimValue" else expr
        return scope[expr] if kind == "Var" and not dtype_of(expr) else typed(scalar_value(scalar, scope), scalar)

    def _sequence(self, sequence: Any, scope: Scope) -> Steps:
        for block in sequence.blocks:
            for binding in block.bindings:
                value = scope[binding.var] = yield self.visit(binding.value, scope)
                if isinstance(binding, relax.MatchCast):
                    kind = type_of(binding)
                    _define_sizes(value, kind, scope)
                    _check(name_of(binding.var), narrowed(value, kind) if self.in_float64 else value, kind, scope)
        return (yield self.visit(sequence.body, scope))

    def _call(self, call: Any, arguments: Sequence[Any], scope: Scope) -> Steps:
        if isinstance(call.op, tvm.ir.Op):
            return self.operator(call, arguments, scope)
        callee = yield self.visit(call.op, scope)
        if isinstance(callee, Closure) and isinstance(callee.function, relax.Function):
            return (yield self.visit(callee.function.body, _entered(callee, arguments)))
        raise CannotEvaluate(f"We cannot compute a call of {call.op}.")

    def in_tvm(self, call: Any, arguments: Sequence[Any], scope: Scope) -> Any:
        return run_relax_call(self.module, call, arguments, [_fixed(kind, scope) for kind in type_arguments(call)])


def _argument(value: Any, kind: Any) -> Any:
    if isinstance(kind, TupleType):
        defined(len(value) == len(kind.fields), f"A tuple has {len(value)} fields, not {len(kind.fields)}.")
        return tuple(map(_argument, value, kind.fields))
    if isinstance(kind, ShapeType):
        return Shape(map(int, value))
    if is_scalar(kind):
        return np.asarray(value, dtype_named(dtype_of(kind)))[()]
    return tuple(_argument(field, None) for field in value) if isinstance(value, (tuple, list)) else np.asarray(value)


def _entered(callee: Closure, arguments: Sequence[Any]) -> Scope:
    scope = ChainMap(dict(zip(callee.function.params, arguments)), callee.scope)
    for parameter, value in zip(callee.function.params, arguments):
        _define_sizes(value, type_of(parameter), scope)
    return scope


def _define_sizes(value: Any, kind: Any, scope: Scope) -> None:
    if isinstance(kind, TupleType):
        for field, part in zip(value, kind.fields):
            _define_sizes(field, part, scope)
    elif is_scalar(kind):
        if is_size_variable(getattr(kind, "value", None)):
            scope.setdefault(kind.value, value)
    elif isinstance(value, (np.ndarray, Shape)):
        for dim, size in zip(dims_of(kind), getattr(value, "shape", value)):
            if is_size_variable(dim):
                scope.setdefault(dim, size)


def _check(name: str, value: Any, kind: Any, scope: Scope) -> None:
    if isinstance(kind, TupleType):
        for index, (field, part) in enumerate(zip(value, kind.fields)):
            _check(f"{name}[{index}]", field, part, scope)
    elif isinstance(kind, (TensorType, ShapeType)):
        sizes = [scalar_value(dim, scope) for dim in dims_of(kind)] or (None if kind.ndim < 0 else [None] * kind.ndim)
        if isinstance(kind, TensorType):
            check_tensor(name, value, kind, sizes)
        else:
            check_sizes(name, value, sizes)


def _shape(dims: Any, scope: Scope) -> Shape:
    return Shape(int(scalar_value(dim, scope)) for dim in dims)


def _fixed(kind: Any, scope: Scope) -> Any:
    """Return the type with numbers for its symbolic sizes."""
    if isinstance(kind, TupleType):
        return TupleType([_fixed(field, scope) for field in kind.fields])
    if isinstance(kind, TensorType) and kind.shape is not None:
        sizes = scope[kind.shape] if isinstance(kind.shape, relax.Var) else _shape(dims_of(kind), scope)
        return TensorType(list(sizes), kind.dtype)
    return ShapeType(ndim=kind.ndim) if isinstance(kind, ShapeType) else kind
