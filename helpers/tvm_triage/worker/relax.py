"""Building and running with Relax."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any, Callable

import numpy as np
import tvm
from tvm import relax

from .arrays import Value
from .events import Events, OptionError
from .passes import FUSING_PASSES, construct_pass
from .tracer import Tracer, printed, shortened

NAME = "relax"
LOADED_BY_TORCH_EXPORT = ("torch._dynamo", "torch.export._trace", "torch.export.pt2_archive._package")


def preload() -> None:
    """`import tvm` has loaded all that a build needs, but torch.export takes seconds over its first use."""
    for module in LOADED_BY_TORCH_EXPORT if "torch" in sys.modules else ():
        with contextlib.suppress(Exception):  # Only a saving: a job that needs it will try again.
            importlib.import_module(module)


def executor(name: str | None) -> str:
    if name == "graph":
        raise OptionError("Relax has no graph executor; leave the executor out, or use a Relay toolchain.")
    return "vm"


def named_pass(name: str) -> Any:
    if name == "fuse":
        return tvm.transform.Sequential([named_pass(part) for part in FUSING_PASSES])
    return construct_pass(name, relax.transform)


def parameter_names(mod: Any) -> list[str]:
    """The VM takes its inputs by position, so the position is name enough."""
    return [str(position) for position in range(len(mod["main"].params))]


def tensor_type(expression: Any) -> dict[str, Any] | None:
    info: Any = getattr(expression, "ty", None) or getattr(expression, "struct_info_", None)  # Renamed in 0.26.
    if not hasattr(info, "dtype") or not hasattr(info, "ndim"):
        return None
    dims = getattr(getattr(info, "shape", None), "values", None)
    shape: list[int | str] | None
    if dims is None:
        shape = ["?"] * info.ndim if info.ndim >= 0 else None
    else:
        shape = [int(dim) if type(dim).__name__ == "IntImm" else str(dim) for dim in dims]
    return {"dtype": str(getattr(info.dtype, "dtype", info.dtype)), "shape": shape}


def watch_lowering(events: Events, tracer: Tracer, detail: bool) -> None:
    """Relax lowers all its functions at once; build_each_function tells them apart."""


def build_each_function(mod: Any, target: Any, events: Events) -> None:
    with target:
        lowered = relax.get_pipeline("default")(mod)
    for variable, function in lowered.functions.items():
        if not isinstance(function, (relax.Function, relax.ExternFunc)):
            name = str(variable.name_hint)
            events.emit("function", name=name, operators=[name], text=shortened(printed(function)))
            tvm.compile(tvm.IRModule({name: function.with_attr("global_symbol", name)}), target)
    events.emit("function_done")


def build(mod: Any, params: Any, target: Any, executor: str) -> Any:
    return tvm.compile(mod, target)


def load(
    built: Any, executor: str, device: Any, events: Events, each_function: bool
) -> Callable[[dict[str, Value]], Value]:
    machine = relax.VirtualMachine(built, device)  # LLVM's JIT runs here, not in tvm.compile.

    def tell_kernel(_function: Any, symbol: str, before_run: bool, *_: Any) -> int:
        if not symbol.startswith("vm.builtin"):
            events.emit("kernel", name=str(symbol)) if before_run else events.emit("function_done")
        return 0

    if each_function:
        machine.set_instrument(tell_kernel)
    return lambda inputs: _to_numpy(machine["main"](*[_to_tvm(value, device) for value in inputs.values()]))


def _to_tvm(value: Value, device: Any) -> Any:
    if isinstance(value, list):
        return tuple(_to_tvm(item, device) for item in value)
    tensor = getattr(tvm.runtime, "tensor", None) or tvm.nd.array  # Renamed in 0.22.
    return None if value is None else tensor(value, device)


def _to_numpy(result: Any) -> Value:
    if hasattr(result, "numpy"):
        return result.numpy()
    if type(result).__name__ in ("Shape", "ShapeTuple"):
        return np.array(list(result), np.int64)
    if result is None or isinstance(result, (bool, int, float, str)):
        return result
    return [_to_numpy(item) for item in result]
