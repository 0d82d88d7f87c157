"""Records the calls of TVM's importers, and saves the models that they are given."""

from __future__ import annotations

import contextlib
import sys
from dataclasses import replace
from typing import Any, Callable, Dict, List

from .messages import Start
from .modules import new_record, record_of, remember_module
from .recorder import Call, Hook, Recorder, Steps, recorded
from .spelling import CannotSpell, Speller

Save = Callable[[Recorder, Dict[str, Any]], List[Start]]
"""Takes the model and what belongs to it out of the arguments. The rest stay arguments of the importer."""


def _onnx(recorder: Recorder, arguments: dict[str, Any]) -> list[Start]:
    model, path = arguments.pop("model"), recorder.new_path(".onnx")
    path.write_bytes(model.SerializeToString())
    weights = {tensor.name for tensor in model.graph.initializer}
    start = Start("onnx", str(path), tuple(value.name for value in model.graph.input if value.name not in weights))
    as_called = replace(start, importer_arguments=spelled(recorder, arguments))
    # A cut has other inputs, so the shapes are better pinned in the model than given to the importer.
    shapes = arguments.pop("shape_dict", None) or arguments.pop("shape", None)
    if not shapes or any(
        isinstance(size, str) or not hasattr(size, "__index__") for s in shapes.values() for size in s
    ):
        return [as_called]
    pinned = {name: [int(size) for size in shape] for name, shape in shapes.items()}
    return [replace(start, shapes=pinned, importer_arguments=spelled(recorder, arguments)), as_called]


def _torch_export(recorder: Recorder, arguments: dict[str, Any]) -> list[Start]:
    program, path = arguments.pop("exported_program"), recorder.new_path(".pt2")
    sys.modules["torch"].export.save(program, path)
    names = tuple(map(str, program.graph_signature.user_inputs))
    return [Start("torch_export", str(path), names, spelled(recorder, arguments))]


def _torch_fx(recorder: Recorder, arguments: dict[str, Any]) -> list[Start]:
    torch, model, path = sys.modules["torch"], arguments.pop("model"), recorder.new_path(".pt")
    types = [
        ([int(size) for size in shape], str(getattr(torch, str(dtype).rpartition(".")[2])).rpartition(".")[2])
        for shape, dtype in arguments.pop("input_info")
    ]
    torch.save({"model": model, "input_info": types}, path)
    names = tuple(node.name for node in model.graph.nodes if node.op == "placeholder")
    return [Start("torch_fx", str(path), names, spelled(recorder, arguments))]


def _torchscript(recorder: Recorder, arguments: dict[str, Any]) -> list[Start]:
    path, infos = recorder.new_path(".pt"), dict(arguments.pop("input_infos"))
    arguments.pop("script_module").save(str(path))
    typed = [info if isinstance(info[-1], str) else (info, "float32") for info in infos.values()]
    types = [[[int(size) for size in shape], dtype] for shape, dtype in typed]
    return [Start("torchscript", str(path), tuple(infos), spelled(recorder, arguments), input_types=tuple(types))]


def _mxnet(recorder: Recorder, arguments: dict[str, Any]) -> list[Start]:
    path, symbol = recorder.new_path("_model-symbol.json"), arguments.pop("symbol")
    symbol.save(str(path))
    if weights := {**arguments.pop("arg_params", {}), **arguments.pop("aux_params", {})}:
        sys.modules["mxnet"].nd.save(str(path).replace("-symbol.json", ".params"), weights)
    shapes = {name: [int(size) for size in shape] for name, shape in arguments.pop("shape").items()}
    return [Start("mxnet", str(path), tuple(shapes), shapes=shapes, takes_names=True)]


def spelled(recorder: Recorder, arguments: dict[str, Any]) -> dict[str, Any]:
    """Keep plain values as they are, and write the others as Python text."""
    return {
        name: value if type(value) in (bool, int, str) else Speller(recorder.origins).expression(value)
        for name, value in arguments.items()
    }


def _importer(save: Save | None = None) -> Callable[[Recorder, Any], Any]:
    def handle(recorder: Recorder, call: Call) -> Steps:
        record = replace(new_record(recorder), gap="tvm-triage has no format for this importer's models.")
        if save:
            try:
                backend = call.function.__module__.split(".")[1]
                starts = tuple(replace(start, backend=backend) for start in save(recorder, call.arguments()))
                record = replace(record, starts=starts)
            except CannotSpell as value:
                record = replace(record, gap=f"It is given {value}, which cannot be written as Python text.")
            except Exception as error:  # The module that it returns will do as a start.
                record = replace(record, gap=f"Saving its model raised {type(error).__name__}.")
        result, record = yield record
        mod = result[0] if isinstance(result, tuple) else result
        remember_module(
            recorder, mod, record if record.starts else replace(record_of(recorder, mod), lines=record.lines)
        )

    return recorded("import", handle)


def _keeping_the_record(recorder: Recorder, detach: Any) -> Any:
    """detach_params returns the same functions without their weights, which a recipe takes from the model."""

    def detach_params(mod: Any) -> Any:
        result = detach(mod)
        with contextlib.suppress(Exception):
            if not recorder.is_busy and recorder.modules.get(mod):
                remember_module(recorder, result[0], record_of(recorder, mod))
        return result

    return detach_params


HOOKS = [
    Hook(r"tvm\.relax\.frontend\.onnx\.onnx_frontend|tvm\.relay\.frontend\.onnx", "from_onnx", _importer(_onnx)),
    Hook(r"tvm\.relax\.frontend\.torch\.\w+", "from_exported_program", _importer(_torch_export)),
    Hook(r"tvm\.relax\.frontend\.torch\.\w+", "from_fx", _importer(_torch_fx)),
    Hook(r"tvm\.relay\.frontend\.pytorch", "from_pytorch", _importer(_torchscript)),
    Hook(r"tvm\.relay\.frontend\.mxnet", "from_mxnet", _importer(_mxnet)),
    Hook(r"tvm\.rela[xy]\.frontend\..*", r"from_\w+", _importer()),
    Hook(r"tvm\.relax\.frontend\.nn\.core", "Module.export_tvm", _importer()),
    Hook(r"tvm\.relax\.frontend\.common", "detach_params", _keeping_the_record),
]
