"""Building and running with Relay, by the API that upstream kept from 0.13 to 0.19."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import sys
from typing import Any, Callable

import tvm
from tvm import relay
from tvm.contrib import graph_executor
from tvm.runtime import vm

from .arrays import Value
from .events import Events
from .passes import construct_pass
from .tracer import Tracer, printed, shortened

NAME = "relay"
LOADED_BY_FIRST_BUILD = ("tvm.autotvm", "tvm.auto_scheduler", "tvm.meta_schedule", "tvm.topi.testing", "tvm.testing")


def preload() -> None:
    for module in LOADED_BY_FIRST_BUILD:
        with contextlib.suppress(Exception):  # Only a saving: a build that needs it will try again.
            importlib.import_module(module)
    # A failed lookup raises in C++, and the first such error spends a quarter of a second on reading debug symbols.
    hasattr(relay.var("x"), "no_such_field")
    # Relay asks for these constants again for every shape that it lowers.
    tvm.support.libinfo = functools.lru_cache(maxsize=None)(tvm.support.libinfo)
    if "torch" in sys.modules:
        _share_prelude(importlib.import_module("tvm.relay.frontend.pytorch"))


def _share_prelude(frontend: Any) -> None:
    """from_pytorch builds Relay's prelude anew for each model, which takes longer than importing a small one."""
    loaded = frontend.Prelude()

    def copied_into(mod: Any) -> Any:
        prelude = copy.copy(loaded)
        mod.update(loaded.mod)
        prelude.mod = mod
        return prelude

    frontend.Prelude = copied_into


def executor(name: str | None) -> str:
    return name or "graph"


def named_pass(name: str) -> Any:
    """In a sequence, a pass gets the passes that it requires, InferType above all."""
    made = construct_pass(name, relay.transform)
    return lambda mod: made(relay.transform.InferType()(mod))


def parameter_names(mod: Any) -> list[str]:
    return [str(parameter.name_hint) for parameter in mod["main"].params]


def tensor_type(expression: Any) -> dict[str, Any] | None:
    try:
        with tvm.transform.PassContext():  # Out of the tracer's sight.
            inferred = relay.frontend.common.infer_type(expression).checked_type
        shape = [int(dim) if isinstance(dim, tvm.tir.IntImm) else "?" for dim in inferred.shape]
    except Exception:  # No tensor, or the very type error that is being studied.
        return None
    return {"dtype": str(inferred.dtype), "shape": shape}


def watch_lowering(events: Events, tracer: Tracer, detail: bool) -> None:
    """Wraps the callback that Relay's compiler makes for each operator of a fused function."""
    lower_call = relay.backend.te_compiler.lower_call
    groups: dict[int, list[str]] = {}

    def watched(call: Any, *args: Any) -> Any:
        # TIR passes run between one fused function and the next.
        operators = groups.setdefault(tracer.runs, [])
        operators.append(str(call.op.name))
        name = "_".join(["fused", *operators]).replace(".", "_")
        text = shortened(printed(call)) if detail else ""
        events.emit("function", name=name, operators=operators, text=text, grows=len(operators) > 1)
        return lower_call(call, *args)

    tvm.register_func("relay.backend.lower_call", watched, override=True)


def build_each_function(mod: Any, target: Any, events: Events) -> None:
    """Relay lowers one function at a time by itself."""


def build(mod: Any, params: Any, target: Any, executor: str) -> Any:
    if executor == "vm":
        return relay.vm.compile(mod, target=target, params=params)
    return relay.build(mod, target=target, params=params)


def load(
    built: Any, executor: str, device: Any, events: Events, each_function: bool
) -> Callable[[dict[str, Value]], Value]:
    if executor == "vm":
        if _holds_c_source(built.lib):
            code, library = built.save()
            built = vm.Executable.load_exec(code, _compiled(library, events))
        machine = vm.VirtualMachine(built, device)
        return lambda inputs: _to_numpy(machine.invoke("main", *inputs.values()))

    factory = _compiled(built, events) if _holds_c_source(built.get_lib()) else built
    module = graph_executor.GraphModule(factory["default"](device))

    def execute(inputs: dict[str, Value]) -> Value:
        # The build drops the inputs that nothing reads.
        module.run(**{name: value for name, value in inputs.items() if module.get_input_index(name) >= 0})
        return [module.get_output(index).numpy() for index in range(module.get_num_outputs())]

    return execute


def _holds_c_source(library: Any) -> bool:
    """A BYOC code generator's C must go through a compiler before it can run."""
    return library is not None and (library.type_key == "c" or any(map(_holds_c_source, library.imported_modules)))


def _compiled(library: Any, events: Events) -> Any:
    path = str(events.folder / "library.so")
    library.export_library(path, options=["-std=c++17"])
    return tvm.runtime.load_module(path)


def _to_numpy(result: Any) -> Value:
    return result.numpy() if hasattr(result, "numpy") else [_to_numpy(item) for item in result]
