"""The format itself: how to recognise TIR, and its part of the recipe."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tvm_triage.backends.backend import Backend, Importer
from tvm_triage.backends.kernels import KERNEL_BACKENDS, Kernels
from tvm_triage.backends.relax import RELAX
from tvm_triage.errors import InputError
from tvm_triage.formats.format import Clues
from tvm_triage.formats.operators import Operators
from tvm_triage.formats.program.format import IrFormat
from tvm_triage.worker.protocol import Argument, Code, ModelSource

CONTROL = """\
@T.prim_func
def main(x: T.Buffer((4,), "float32"), y: T.Buffer((4,), "float32")):
    for i in range(4):
        y[i] = {}
"""


class Tir(IrFormat):
    """Every TVM has TIR, but each reads only its own TVMScript. So a loaded model's format is tied to one back end."""

    name, title, suffix, function_type = "tir", "TIR", ".py", "PrimFunc"
    parse = Code(("import tvm", "import tvm.script"), ("mod = tvm.script.from_source(text)",))
    control_texts = (CONTROL.format("T.max(x[i], T.float32(0))"), CONTROL.format("T.float32(0) - x[i]"))
    operators = Operators(stepped="(?!)", approximated="(?i)sigmoid|tan|erf|log|sin|cos")
    """A block may round before it steps, so none has only one right result. The evaluator measures that."""
    backend: Kernels

    def __init__(self, backend: Kernels) -> None:
        self.backend = backend

    def recognises(self, clues: Clues) -> bool:
        return ("tvm", "PrimFunc") in clues.classes or super().recognises(clues)

    def recognises_text(self, text: str) -> bool:
        return bool(re.search(r"^[ \t]*@(?:T|tirx?)\.prim_func\b", text, re.MULTILINE))

    def save_object(self, model: Any, to: Path) -> None:
        to.write_text(str(model.script(show_meta=True)), encoding="utf-8")

    def backend_for(self, backend: Backend) -> Backend:
        return KERNEL_BACKENDS[backend.name]

    def check_backend(self, backend: Backend) -> None:
        if isinstance(backend, Kernels) and backend is not self.backend:
            raise InputError("TVMScript for TIR differs between these two TVMs, so this one cannot read the function.")

    def importer(self, source: ModelSource, backend: Backend, arguments: Mapping[str, Any]) -> Importer:
        text = ", ".join(map(_argument, source.arguments))
        written = tuple(position for position, argument in enumerate(source.arguments) if argument.is_output)
        return Importer(Code(), source.inputs, entry=source.entry or "main", arguments=text, written_arguments=written)


def _argument(argument: Argument) -> str:
    if argument.input is None:
        return f'tensor(np.zeros({argument.tensor.shape!r}, "{argument.tensor.dtype}"), device)'
    return f"inputs[{argument.input}].item()" if argument.is_scalar else f"tensor(inputs[{argument.input}], device)"


TIR = Tir(KERNEL_BACKENDS[RELAX.name])
