"""A torch.fx module, which Relax imports with from_fx."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tvm_triage.backends.backend import Backend, Importer
from tvm_triage.backends.relax import RELAX
from tvm_triage.backends.script_passes import call
from tvm_triage.errors import InputError
from tvm_triage.formats.format import Clues
from tvm_triage.formats.operators import Operators
from tvm_triage.formats.program.format import FrameworkFormat
from tvm_triage.formats.relax import RELAX_SCRIPT
from tvm_triage.worker.protocol import Code, ModelSource


class TorchFx(FrameworkFormat):
    """PyTorch has no file for it that holds the types of the inputs, so it only comes from a call of from_fx."""

    name, title, suffix = "torch_fx", "a torch.fx module", ".pt"
    backend, ir_format, framework, pip_requirements = RELAX, RELAX_SCRIPT, "torch", "torch"
    operators = Operators(random=r"rand|bernoulli|multinomial|normal$|(\w+_)?dropout")

    def recognises(self, clues: Clues) -> bool:
        return False

    def save_object(self, model: Any, to: Path) -> None:
        raise InputError("A torch.fx module needs the types of its inputs. Diagnose the call of from_fx.")

    def read_files(self, names: Collection[str]) -> Code:
        return Code(("import torch",), ('model = torch.load("model.pt", weights_only=False)["model"]',))

    def importer(self, source: ModelSource, backend: Backend, arguments: Mapping[str, Any]) -> Importer:
        types = [(tensor.shape, tensor.dtype) for tensor in source.inputs.values()]
        line = f"mod = {call('from_fx', 'model', repr(types), keywords=arguments)}"
        code = Code(("from tvm.relax.frontend.torch import from_fx",), (line,))
        return Importer(code, source.inputs, has_weights_as_parameters=bool(arguments.get("keep_params_as_input")))


TORCH_FX = TorchFx()
