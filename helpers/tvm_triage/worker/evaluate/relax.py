"""Walks a Relax function."""

from __future__ import annotations

import functools
from collections import ChainMap
from typing import Any, Collection, Sequence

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
from .runtime_calls import RUNTIME_CALLS
from .sizes import BINARY, mapped_indices, scalar_value, typed
from .tir import BadAccess, run_prim_func
from .values import Shape, dtype_named, dtype_of, from_tvm, narrowed
from .walk import Closure, Scope, Steps, Walk, check_count, check_sizes, check_tensor, each

KERNEL_CALLS = ("relax.call_tir", "relax.call_tir_inplace", "relax.call_tir_with_grad", "relax.call_dps_packed")


class RelaxWalk(Walk):
    def type_of(self, expr: Any) -> Any:
        return type_of(expr)

    def size(self, expr: Any, scope: Scope) -> Any:
        if type(expr).__name__ == "PrimValue":
            expr = expr.value
        if type(expr).__name__ == "IndexMap":
            return functools.partial(mapped_indices, expr, scope)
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
            function = self.module[name_of(expr)]
            return function if isinstance(function, relax.ExternFunc) else Closure(function, {})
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
        callee = yield self.visit(call.op, scope)
        name = _name(callee)
        if name in ("relax.call_pure_packed", "relax.call_inplace_packed"):
            if _name(arguments[0]) not in RUNTIME_CALLS:
                return self.take_from_tvm(_name(arguments[0]) or name, call, arguments, scope)
            name, arguments = _name(arguments[0]), arguments[1:]
        if name in RUNTIME_CALLS:
            return RUNTIME_CALLS[name](*arguments)
        if name in KERNEL_CALLS:
            return self._call_kernel(call, arguments, scope)
        if name == "relax.make_closure":
            return arguments[0]._replace(captured=arguments[1])
        if name in ("relax.invoke_closure", "relax.invoke_pure_closure"):
            callee, arguments = arguments
        elif name == "relax.vm.call_tir_dyn":
            callee, (*arguments, sizes) = arguments
            arguments = [*arguments, *sizes]
        elif isinstance(callee, tvm.ir.Op) and name != "relax.call_builtin_with_ctx":
            return self.operator(call, arguments, scope)
        return (yield self._call_function(callee, call, arguments))

    def _call_function(self, callee: Any, call: Any, arguments: Sequence[Any]) -> Steps:
        if not isinstance(callee, Closure):
            raise CannotEvaluate(f"We cannot compute a call of {_name(callee)}, which may have effects.")
        if isinstance(callee.function, relax.Function):
            return (yield self.visit(callee.function.body, _entered(callee, [*arguments, *callee.captured])))
        if not self.in_float64 or _name(call.op) == "relax.vm.call_tir_dyn":
            self.run_kernel(callee, list(arguments))
        else:
            self.run_kernel(callee, self.as_declared(call, arguments))
        return ()

    def _call_kernel(self, call: Any, arguments: Sequence[Any], scope: Scope) -> Any:
        """Allocate the results, as call_tir and its kin do, and let the kernel write them."""
        callee, inputs, *sizes = self.as_declared(call, arguments)
        declared = _fixed(type_arguments(call)[0], scope)
        kinds = list(declared.fields) if isinstance(declared, TupleType) else [declared]
        inputs = [np.array(value, order="C") if isinstance(value, np.ndarray) else value for value in inputs]
        places = self.attributes(call, scope)["inplace_indices"] if "inplace" in call.op.name else [-1] * len(kinds)
        try:
            results = [_allocated(kind) if place < 0 else inputs[place] for kind, place in zip(kinds, places)]
            fresh = [result for result, place in zip(results, places) if place < 0]
            unwritten = range(len(inputs), len(inputs) + len(fresh))
            self.run_kernel(callee, [*inputs, *fresh, *(sizes[0] if sizes else ())], unwritten)
        except CannotEvaluate:
            return self.take_from_tvm(_name(callee) or name_of(call.args[0]), call, arguments, scope)
        return tuple(results) if isinstance(declared, TupleType) else results[0]

    def run_kernel(self, callee: Any, arguments: list[Any], unwritten: Collection[int] = ()) -> None:
        if type(getattr(callee, "function", None)).__name__ != "PrimFunc":
            raise CannotEvaluate("The kernel is not TIR.")
        try:
            run_prim_func(callee.function, arguments, unwritten)
        except BadAccess as error:
            functions = self.module.functions.items()
            error.kernel = next(name_of(key) for key, kernel in functions if kernel.same_as(callee.function))
            raise

    def in_tvm(self, call: Any, arguments: Sequence[Any], scope: Scope) -> Any:
        return run_relax_call(self.module, call, arguments, [_fixed(kind, scope) for kind in type_arguments(call)])


def _name(callee: Any) -> str:
    """Return the name of an operator or of a packed function, and "" for anything else."""
    if isinstance(callee, relax.ExternFunc):
        return str(callee.global_symbol)
    return str(callee.name) if isinstance(callee, tvm.ir.Op) else ""


def _allocated(kind: Any) -> Any:
    if not isinstance(kind, TensorType) or kind.shape is None:
        raise CannotEvaluate("A kernel's result has no shape.")
    return np.zeros(_shape(dims_of(kind), {}), dtype_named(dtype_of(kind)))


def _argument(value: Any, kind: Any) -> Any:
    if isinstance(kind, TupleType):
        defined(len(value) == len(kind.fields), f"A tuple has {len(value)} fields, not {len(kind.fields)}.")
        return tuple(map(_argument, value, kind.fields))
    if isinstance(kind, ShapeType):
        return Shape(map(int, value))
    if is_scalar(kind):
        return np.asarray(value, dtype_named(dtype_of(kind)))[()]
    return tuple(_argument(field, None) for field in value) if isinstance(value, (tuple, list)) else np.array(value)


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
