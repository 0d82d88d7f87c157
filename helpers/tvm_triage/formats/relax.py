"""Relax TVMScript."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tvm_triage.backends.backend import Backend, Importer
from tvm_triage.backends.relax import RELAX
from tvm_triage.formats.program.format import IrFormat
from tvm_triage.formats.program.operators import ModuleOperators
from tvm_triage.worker.protocol import Code, ModelSource, Parameter

CONTROL = '@R.function\ndef main(x: R.Tensor((4,), "float32")):\n    y = R.{}(x)\n    return y\n'
ARGUMENTS = {"tensor": "tensor({}, device)", "shape": "tvm.runtime.ShapeTuple({}.tolist())", "scalar": "{}.item()"}


class RelaxScript(IrFormat):
    name, title, suffix, backend = "relax", "Relax TVMScript", ".py", RELAX
    function_type = "relax.expr.Function"
    parse = Code(("import tvm",), ("mod = tvm.script.from_source(text)",))
    control_texts = (CONTROL.format("nn.relu"), CONTROL.format("negative"))
    operators = ModuleOperators(
        shape_readers=("shape_of",),
        shaped_by_data=("nonzero", "unique"),
        shape_operands={"dynamic_strided_slice": (1, 2, 3)},
    )

    def recognises_text(self, text: str) -> bool:
        return bool(re.search(r"^[ \t]*@(?:R|relax)\.function\b", text, re.MULTILINE))

    def importer(self, source: ModelSource, backend: Backend, arguments: Mapping[str, Any]) -> Importer:
        return Importer(
            Code(), source.inputs, entry=source.entry or "main", arguments=arguments_text(source.parameters)
        )


def arguments_text(parameters: Sequence[Parameter]) -> str | None:
    """Write the arguments of the entry function, from the list `inputs`. Return None if all are tensors."""
    positions = itertools.count()

    def written(parameter: Parameter) -> str:
        if parameter.kind == "tuple":
            return f"({''.join(f'{written(field)}, ' for field in parameter.fields).rstrip()})"
        return ARGUMENTS[parameter.kind].format(f"inputs[{next(positions)}]")

    return None if all(parameter.kind == "tensor" for parameter in parameters) else ", ".join(map(written, parameters))


RELAX_SCRIPT = RelaxScript()
