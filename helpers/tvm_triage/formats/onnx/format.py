"""ONNX, which every back end imports."""

from collections.abc import Mapping
from typing import Any

from tvm_triage.backends.backend import Backend, Importer
from tvm_triage.backends.script_passes import call
from tvm_triage.formats.corrections import FOR_ONNX, Correction
from tvm_triage.formats.format import Clues, Format
from tvm_triage.formats.onnx.operators import OPERATORS
from tvm_triage.worker.protocol import Code, ModelSource

# For each back end: the import, the start of the call, and the keyword for shapes.
IMPORTERS = {
    "relax": ("from tvm.relax.frontend.onnx import from_onnx", "mod = from_onnx", "shape_dict"),
    "relay": ("from tvm import relay", "mod, params = relay.frontend.from_onnx", "shape"),
}


class Onnx(Format):
    name, title, suffix = "onnx", "an ONNX model", ".onnx"
    operators = OPERATORS

    def recognises(self, clues: Clues) -> bool:
        return True

    def importer(self, source: ModelSource, backend: Backend, arguments: Mapping[str, Any]) -> Importer:
        import_line, function, _ = IMPORTERS[backend.name]
        code = Code((import_line,), (call(function, "model", keywords=arguments),))
        return Importer(code, source.inputs, has_weights_as_parameters=bool(arguments.get("keep_params_in_input")))

    def corrections(self, backend: Backend) -> tuple[Correction, ...]:
        return FOR_ONNX if backend.name == "relax" else ()

    def shape_argument(self, backend: Backend) -> str | None:
        return IMPORTERS[backend.name][2] if backend.name in IMPORTERS else None


ONNX = Onnx()
