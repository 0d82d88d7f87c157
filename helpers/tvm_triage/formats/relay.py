"""Relay text."""

from collections.abc import Mapping
from typing import Any

from tvm_triage.backends.backend import Backend, Importer
from tvm_triage.backends.relay import RELAY
from tvm_triage.formats.program.format import RELAY_FUNCTION, IrFormat
from tvm_triage.formats.program.operators import ModuleOperators
from tvm_triage.worker.protocol import Code, ModelSource

CONTROL = "def @main(%x: Tensor[(4), float32]) {{\n  {}(%x)\n}}\n"
SHAPED_BY_SECOND_INPUT = ("broadcast_to", "full", "image.resize2d", "reshape", "tile", "topk")


class RelayText(IrFormat):
    name, title, suffix, backend = "relay", "Relay text", ".relay", RELAY
    function_type = "relay.Function"
    parse = Code(("from tvm import relay",), ("mod = relay.fromtext(text)",))
    control_texts = (CONTROL.format("nn.relu"), CONTROL.format("negative"))
    operators = ModuleOperators(
        shape_readers=("shape_of", "ndarray_size"),
        shaped_by_data=("argwhere", "unique"),
        shape_operands={f"dyn.{name}": (1,) for name in SHAPED_BY_SECOND_INPUT} | {"dyn.strided_slice": (1, 2, 3)},
    )

    def recognises_text(self, text: str) -> bool:
        return bool(RELAY_FUNCTION.search(text))

    def importer(self, source: ModelSource, backend: Backend, arguments: Mapping[str, Any]) -> Importer:
        return Importer(Code((), ("params = {}",)), source.inputs)


RELAY_TEXT = RelayText()
