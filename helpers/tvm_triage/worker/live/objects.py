"""Turns the models that a notebook holds into ones that a format reads."""

from __future__ import annotations

import copy
import inspect
import sys
from pathlib import Path
from typing import Any, Mapping

from .messages import CannotHandOver
from .values import classes_of, in_child


def as_numpy(value: Any) -> Any:
    """Convert a tensor of TVM or of PyTorch. Return any other value as it is."""
    if ("torch", "Tensor") in classes_of(value):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":  # numpy has no such type of its own.
            import ml_dtypes

            return value.float().numpy().astype(ml_dtypes.bfloat16)
    return value.numpy() if hasattr(type(value), "numpy") else value


def is_model(value: Any) -> bool:
    return any(package in ("tvm", "torch", "onnx") for package, _ in classes_of(value))


def is_torch_module(model: Any) -> bool:
    classes = classes_of(model)
    return ("torch", "Module") in classes and ("torch", "ScriptModule") not in classes


def is_relax_module(model: Any) -> bool:
    return ("tvm", "Module") in classes_of(model) and hasattr(model, "export_tvm")


def as_module(ir: Any) -> Any:
    """Put a function of Relax or Relay into a module, as its main function."""
    return sys.modules["tvm"].IRModule({"main": _named_main(ir)}) if type(ir).__name__ == "Function" else ir


def _named_main(function: Any) -> Any:
    return function.with_attr("global_symbol", "main") if "relax" in type(function).__module__ else function


def torch_graph(module: Any, inputs: Any, for_relay: bool) -> Any:
    """Return the module as TorchScript for Relay, and as an exported program for Relax."""
    import numpy as np
    import torch

    def tensor(value: Any) -> Any:
        return value.detach().clone() if torch.is_tensor(value) else torch.tensor(np.asarray(as_numpy(value)))

    examples = tuple(map(tensor, _by_parameter(module.forward, inputs).values()))
    try:  # A copy, because a module may change itself when it runs.
        return (torch.jit.trace if for_relay else torch.export.export)(copy.deepcopy(module), examples)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise CannotHandOver(f"PyTorch cannot make a graph of this module, so TVM never sees it: {reason}") from error


def relax_text(module: Any, inputs: Any, entry: str | None, path: Path) -> tuple[str, str]:
    """Export a Relax nn.Module. Return its JSON, and the name of the function to run."""
    spec = None if inputs is not None or not hasattr(module, "get_default_spec") else module.get_default_spec()
    entry = entry or (spec.method_names[0] if spec else "forward")
    if not callable(getattr(module, entry, None)):
        raise CannotHandOver(f"This module has no method {entry}. Name the one to run with the entry option.")
    examples = {} if spec else _by_parameter(getattr(module, entry), inputs)
    try:
        in_child(path, lambda: _exported(module, spec, str(entry), examples))
    except CannotHandOver as error:
        raise CannotHandOver(f"export_tvm fails for this module, so there is no graph to search. {error}") from None
    return path.read_text(encoding="utf-8"), str(entry)


def _exported(module: Any, spec: Any, entry: str, examples: dict[str, Any]) -> str:
    """The weights become constants. Those that have no data get seeded values."""
    import numpy as np

    tvm, nn = sys.modules["tvm"], sys.modules["tvm.relax.frontend.nn"]
    arrays = {name: np.asarray(as_numpy(value)) for name, value in examples.items()}
    spec = spec or {entry: {name: nn.spec.Tensor(array.shape, array.dtype.name) for name, array in arrays.items()}}
    mod, weights = module.export_tvm(spec)[:2]
    random = np.random.default_rng(0)
    declared = {getattr(parameter, "name_hint", None) or parameter.name for parameter in mod[entry].params}
    values = {
        name: random.uniform(0.01, 0.5, weight.shape).astype(str(weight.dtype)) if weight.data is None else weight.data
        for name, weight in weights
        if name in declared
    }
    mod[entry] = mod[entry].bind_params(values)
    return str(tvm.ir.save_json(mod))


def _by_parameter(method: Any, inputs: Any) -> dict[str, Any]:
    """Return the example inputs by the names of the method's parameters, in their order."""
    if inputs is None or isinstance(inputs, (str, Path)):
        raise CannotHandOver("This module has no graph yet. Give example inputs with it, as in diagnose(module, [x]).")
    signature = inspect.signature(method)
    try:
        if isinstance(inputs, Mapping):
            given = signature.bind(**inputs).args
        else:
            given = signature.bind(*(inputs if isinstance(inputs, (list, tuple)) else [inputs])).args
    except TypeError as error:
        raise CannotHandOver(f"The inputs do not fit {method.__name__}{signature}: {error}.") from None
    names = [*signature.parameters, *(f"input{position}" for position in range(len(given)))]
    return dict(zip(names, given))
