"""Walks a Relay function."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np
import tvm
from tvm import relay

from .alone import run_relay_call
from .problems import CannotEvaluate, UndefinedResult, defined
from .values import from_tvm
from .walk import Closure, Scope, Steps, Walk, check_count, check_tensor, each


@dataclass
class Data:
    """A value of a type that the module defines, such as a list."""

    constructor: str
    fields: Sequence[Any]


@dataclass
class Reference:
    value: Any


class RelayWalk(Walk):
    def type_of(self, expr: Any) -> Any:
        return expr._checked_type_

    def in_tvm(self, call: Any, arguments: Sequence[Any], scope: Scope) -> Any:
        return run_relay_call(call, arguments)

    def start(self, entry: str, arguments: Sequence[Any]) -> Steps:
        if self.in_float64:  # A call that TVM runs needs the dtypes that were declared.
            with tvm.transform.PassContext():
                self.module = relay.transform.InferType()(self.module)
        function = self.module[entry]
        check_count(entry, function.params, arguments)
        values = [
            _argument(one.name_hint, value, one.type_annotation) for one, value in zip(function.params, arguments)
        ]
        return self.visit(function.body, dict(zip(function.params, values)))

    def visit(self, expr: Any, scope: Scope) -> Steps:
        """A scope holds each expression that was computed, since a Relay graph shares them without naming them."""
        if expr not in scope:
            scope[expr] = yield getattr(self, f"_{type(expr).__name__.lower()}", self._other)(expr, scope)
        return scope[expr]

    def _other(self, expr: Any, scope: Scope) -> Steps:
        if isinstance(expr, relay.Constant):
            return from_tvm(expr.data)
        if isinstance(expr, relay.GlobalVar):
            return Closure(self.module[expr.name_hint], {})
        if isinstance(expr, relay.Function):
            return Closure(expr, scope)
        if isinstance(expr, relay.Constructor):
            return expr
        if isinstance(expr, relay.RefCreate):
            return Reference((yield self.visit(expr.value, scope)))
        if isinstance(expr, relay.RefRead):
            return (yield self.visit(expr.ref, scope)).value
        if isinstance(expr, relay.RefWrite):
            reference, reference.value = yield each(self.visit, (expr.ref, expr.value), scope)
            return ()
        raise CannotEvaluate(f"We cannot compute a {type(expr).__name__} here.")

    def _tuple(self, expr: Any, scope: Scope) -> Steps:
        return each(self.visit, expr.fields, scope)

    def _tuplegetitem(self, expr: Any, scope: Scope) -> Steps:
        return (yield self.visit(expr.tuple_value, scope))[expr.index]

    def _let(self, expr: Any, scope: Scope) -> Steps:
        scope[expr.var] = yield self.visit(expr.value, scope)
        return (yield self.visit(expr.body, scope))

    def _if(self, expr: Any, scope: Scope) -> Steps:
        condition = yield self.visit(expr.cond, scope)
        return (yield self.visit(expr.true_branch if condition else expr.false_branch, scope))

    def _match(self, expr: Any, scope: Scope) -> Steps:
        value = yield self.visit(expr.data, scope)
        for clause in expr.clauses:
            if _matches(clause.lhs, value, scope):
                return (yield self.visit(clause.rhs, scope))
        raise UndefinedResult("No clause of a match fits its value.")

    def _call(self, call: Any, scope: Scope) -> Steps:
        arguments = yield each(self.visit, call.args, scope)
        if isinstance(call.op, tvm.ir.Op):
            if call.op.name.startswith(("call_lowered", "vm.", "memory.")):
                raise CannotEvaluate("We cannot compute Relay after its operators were lowered.")
            return self.operator(call, arguments, scope)
        callee = yield self.visit(call.op, scope)
        if isinstance(callee, relay.Constructor):
            return Data(callee.name_hint, arguments)
        if not isinstance(callee.function, relay.Function):
            raise CannotEvaluate("We cannot compute Relay after its operators were lowered.")
        inner = ChainMap(dict(zip(callee.function.params, arguments)), callee.scope)
        return (yield self.visit(callee.function.body, inner))


def _matches(pattern: Any, value: Any, scope: Scope) -> bool:
    if isinstance(pattern, relay.PatternVar):
        scope[pattern.var] = value
    if isinstance(pattern, relay.PatternConstructor):
        if pattern.constructor.name_hint != value.constructor:
            return False
        value = value.fields
    parts = getattr(pattern, "patterns", None)
    return not parts or all(_matches(part, field, scope) for part, field in zip(parts, value))


def _argument(name: str, value: Any, kind: Any) -> Any:
    if isinstance(value, (tuple, list)):
        kinds = getattr(kind, "fields", [None] * len(value))
        defined(len(kinds) == len(value), f"{name} has {len(value)} fields, not {len(kinds)}.")
        return tuple(_argument(f"{name}[{index}]", *pair) for index, pair in enumerate(zip(value, kinds)))
    value = np.asarray(value)
    if isinstance(kind, relay.TensorType):
        check_tensor(name, value, kind, [getattr(size, "value", None) for size in kind.shape])
    return value
