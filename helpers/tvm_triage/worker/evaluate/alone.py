"""Builds and runs one call in TVM, for an operator that has no meaning here."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Sequence

import numpy as np
import tvm

from ..targets import machine
from .values import Shape, from_tvm


def _host() -> Any:
    # In some forks of TVM, plain "llvm" means another machine.
    triple = {"mtriple": f"{machine()}-linux-gnu"} if sys.platform == "linux" else {}
    return tvm.target.Target({"kind": "llvm", **triple})


def _tensor(array: Any) -> Any:
    return (getattr(tvm.runtime, "tensor", None) or tvm.nd.array)(np.array(array, order="C"))


def _value(result: Any) -> Any:
    if hasattr(result, "numpy"):
        return from_tvm(result)
    if type(result).__name__ in ("Shape", "ShapeTuple"):
        return Shape(map(int, result))
    if isinstance(result, (int, float)):
        return np.asarray(result)[()]
    return () if result is None else tuple(map(_value, result))


def run_relax_call(module: Any, call: Any, arguments: Sequence[Any], types: Sequence[Any]) -> Any:
    from tvm import relax

    from ..frontends.relax_types import TensorType

    builder = relax.BlockBuilder()
    inputs: dict[Any, Any] = {}

    def stand_in(value: Any, expr: Any) -> Any:
        if isinstance(expr, relax.GlobalVar):
            return builder.add_func(module[expr], "kernel")
        if isinstance(value, Shape):
            return relax.ShapeExpr(list(value))
        if type(value) is tuple:
            return relax.Tuple(list(map(stand_in, value, getattr(expr, "fields", [None] * len(value)))))
        if isinstance(value, np.generic):
            scalar = (getattr(tvm, "tirx", None) or tvm.tir).const(value.item(), value.dtype.name)
            return relax.PrimValue(scalar) if hasattr(relax, "PrimValue") else scalar
        if not isinstance(value, np.ndarray) or type(expr).__name__ in ("Constant", "GenericConst"):
            return expr
        variable = relax.Var(f"x{len(inputs)}", TensorType(value.shape, value.dtype.name))
        inputs[variable] = value
        return variable

    alone = relax.Call(call.op, list(map(stand_in, arguments, call.args)), call.attrs, list(types))
    function = relax.Function(list(inputs), builder.normalize(relax.SeqExpr([], alone)), is_pure=False)
    builder.add_func(function.with_attr("global_symbol", "main"), "main")
    return run_relax(builder.get(), list(inputs.values()))


def run_relax(module: Any, arrays: Sequence[Any]) -> Any:
    from tvm import relax

    with tvm.transform.PassContext():  # The instruments of the user's build do not see this one.
        if sorting := getattr(importlib.import_module("tvm.relax.backend"), "DispatchSortScan", None):
            with _host():
                module = sorting()(module)
        built = (getattr(tvm, "compile", None) or relax.build)(module, _host())
    return _value(relax.VirtualMachine(built, tvm.cpu())["main"](*map(_tensor, arrays)))


def run_relay_call(call: Any, arguments: Sequence[Any]) -> Any:
    from tvm import relay

    inputs: dict[Any, Any] = {}

    def stand_in(value: Any, expr: Any = None) -> Any:
        if isinstance(expr, relay.Constant):
            return expr
        if type(value) is tuple:
            return relay.Tuple(list(map(stand_in, value, getattr(expr, "fields", [None] * len(value)))))
        variable = relay.var(f"x{len(inputs)}", shape=value.shape, dtype=value.dtype.name)
        inputs[variable] = value
        return variable

    alone = relay.Call(call.op, list(map(stand_in, arguments, call.args)), call.attrs)
    return run_relay(tvm.IRModule.from_expr(relay.Function(list(inputs), alone)), list(inputs.values()))


def run_relay(module: Any, arrays: Sequence[Any]) -> Any:
    from tvm import relay

    with tvm.transform.PassContext(opt_level=1):  # The virtual machine needs this level.
        built = relay.vm.compile(module, _host())
    return _value(tvm.runtime.vm.VirtualMachine(built, tvm.cpu()).run(*map(_tensor, arrays)))
