"""Evaluates a graph whose kernels are given apart from it, as TIR or as machine code."""

from __future__ import annotations

from typing import Any, Collection, Sequence

import numpy as np

from . import tir
from .problems import CannotEvaluate
from .values import Shape
from .walk import Closure, Scope, Steps, each

FILLER = 77
"""What a kernel's outputs hold before it runs. Zeros would hide a sum that is never started."""


class Kernels:
    """Each function is a PrimFunc, or a Python function that writes into a list of arguments."""

    def __init__(self, functions: dict[str, Any]) -> None:
        self._functions = functions
        self.has_unwritten_results = False

    def run(self, name: str, arguments: list[Any], unwritten: Collection[int] = ()) -> None:
        function = self._functions.get(name)
        if function is None:
            raise CannotEvaluate("This TVM does not show one of the kernels at this level.")
        for position in unwritten:
            arguments[position][...] = FILLER
        if type(function).__name__ != "PrimFunc":
            function(arguments)
            return
        for position, (values, is_open) in tir.evaluate(function, arguments, unwritten).items():
            if is_open.any() and (position not in unwritten or (values != arguments[position])[is_open].any()):
                raise CannotEvaluate("TIR does not define a part of the result.")
            self.has_unwritten_results |= bool(is_open.any())
            arguments[position][...] = values


def _refuse(call: Any, arguments: Sequence[Any]) -> Any:
    raise CannotEvaluate(f"The evaluator does not know this call of {getattr(call.op, 'name', 'a function')}.")


def evaluate_relax(module: Any, kernels: Kernels, entry: str, arguments: Sequence[Any]) -> Any:
    from ..frontends.relax_types import name_of
    from .relax import RelaxWalk

    class WithKernels(RelaxWalk):
        def _leaf(self, expr: Any, scope: Scope) -> Any:
            value = super()._leaf(expr, scope)
            is_kernel = isinstance(value, Closure) and type(value.function).__name__ == "PrimFunc"
            return Closure(name_of(expr), {}) if is_kernel else value

        def run_kernel(self, callee: Any, arguments: list[Any], unwritten: Collection[int] = ()) -> None:
            if not isinstance(callee, Closure):
                raise CannotEvaluate("The kernel is not TIR.")
            kernels.run(callee.function, arguments, unwritten)

    return _as_value(WithKernels(module, _refuse, False).run(entry, arguments))


def evaluate_relay(module: Any, kernels: Kernels, arguments: Sequence[Any]) -> Any:
    from .relay import RelayWalk

    class WithKernels(RelayWalk):
        def _call(self, call: Any, scope: Scope) -> Steps:
            if getattr(call.op, "name", "") != "call_lowered":
                return (yield super()._call(call, scope))
            (inputs,) = yield each(self.visit, call.args[1:], scope)
            arrays, kind = list(_flattened(inputs)), call.checked_type
            fields = list(getattr(kind, "fields", [kind]))
            if not all(type(size).__name__ == "IntImm" for field in fields for size in getattr(field, "shape", [None])):
                raise CannotEvaluate("The evaluator does not know Relay's kernels with dynamic shapes.")
            outputs = [np.zeros([int(size) for size in field.shape], field.dtype) for field in fields]
            positions = range(len(arrays), len(arrays) + len(outputs))
            kernels.run(str(call.args[0].name_hint), [*arrays, *outputs], positions)
            return tuple(outputs) if hasattr(kind, "fields") else outputs[0]

    return _as_value(WithKernels(module, _refuse, False).run("main", arguments))


def _as_value(result: Any) -> Any:
    if type(result) is tuple:
        return list(map(_as_value, result))
    return np.array(result, np.int64 if isinstance(result, Shape) else None, order="C")


def _flattened(value: Any) -> list[Any]:
    return (
        [leaf for part in value for leaf in _flattened(part)] if type(value) is tuple else [np.array(value, order="C")]
    )
