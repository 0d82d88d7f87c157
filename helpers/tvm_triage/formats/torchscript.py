"""TorchScript, which Relay imports with from_pytorch."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tvm_triage.backends.backend import Backend, Importer
from tvm_triage.backends.relay import RELAY
from tvm_triage.backends.script_passes import call
from tvm_triage.errors import InputError
from tvm_triage.formats.format import Clues
from tvm_triage.formats.operators import Operators
from tvm_triage.formats.program.format import FrameworkFormat
from tvm_triage.formats.relay import RELAY_TEXT
from tvm_triage.worker.protocol import Code, ModelSource


class TorchScript(FrameworkFormat):
    name, title, suffix = "torchscript", "TorchScript", ".pt"
    backend, ir_format, framework, pip_requirements = RELAY, RELAY_TEXT, "torch", "torch"
    has_default_shapes = True
    operators = Operators(random="aten::(rand|bernoulli|multinomial|normal)")

    def recognises(self, clues: Clues) -> bool:
        if "constants.pkl" in clues.zip_members or clues.classes & {
            ("torch", "ScriptModule"),
            ("torch", "ScriptFunction"),
        }:
            return True
        if "data.pkl" in clues.zip_members:
            raise InputError("This file is from torch.save and has no graph. Use torch.jit.save or torch.export.save.")
        return False

    def save_object(self, model: Any, to: Path) -> None:
        model.save(str(to))

    def read_files(self, names: Collection[str]) -> Code:
        return Code(("import torch",), ('model = torch.jit.load("model.pt").eval()',))

    def importer(self, source: ModelSource, backend: Backend, arguments: Mapping[str, Any]) -> Importer:
        names = tuple(re.sub(r"\W", "_", name) for name in source.inputs)
        if len(set(names)) < len(names):
            names = tuple(f"input{position}" for position in range(len(names)))
        infos = [
            (name, (tensor.shape, tensor.dtype)) for name, tensor in zip(names, source.inputs.values(), strict=True)
        ]
        line = f"mod, params = {call('relay.frontend.from_pytorch', 'model', repr(infos), keywords=arguments)}"
        return Importer(Code(("from tvm import relay",), (line,)), source.inputs, names)


TORCHSCRIPT = TorchScript()
