"""Changes a whole model with onnx's own converters."""

from collections.abc import Iterator
from typing import Any

import onnx

from tvm_triage.formats.onnx.model import OnnxModel
from tvm_triage.formats.onnx.names import make_names_unique
from tvm_triage.formats.onnx.reference import TIMEOUT_SECONDS
from tvm_triage.runtime.jobs import run_job
from tvm_triage.runtime.processes import REFERENCE
from tvm_triage.worker.protocol import ConvertOnnx, Raised

COMMON_OPSETS = (11, 13, 17, 18, 21)
CONVERTED = "converted.onnx"


def expanded(model: OnnxModel, operator: str) -> OnnxModel | None:
    functions = tuple((function.domain, function.name) for function in model.proto.functions)
    if all(name != operator for _, name in functions):
        schema = schema_of(operator, model.opset)
        if not (schema and (schema.has_function or schema.has_context_dependent_function)):
            return None
        functions = (("", operator),)
    result = _converted(model, ConvertOnnx(str(model.path), CONVERTED, inline=functions))
    return result if result and all(node.op != operator for node in result.graph.nodes) else None


def in_other_opsets(model: OnnxModel, operator: str) -> Iterator[tuple[int, OnnxModel]]:
    def definition(opset: int) -> int | None:
        schema = schema_of(operator, opset)
        return schema and int(schema.since_version)

    seen = {None, definition(model.opset)}
    for opset in sorted(COMMON_OPSETS, key=lambda opset: abs(opset - model.opset)):
        if definition(opset) not in seen and (result := in_opset(model, opset)):
            seen.add(definition(opset))
            yield opset, result


def in_opset(model: OnnxModel, opset: int) -> OnnxModel | None:
    return _converted(model, ConvertOnnx(str(model.path), CONVERTED, opset))


def schema_of(operator: str, opset: int) -> Any:
    return onnx.defs.get_schema(operator, opset) if onnx.defs.has(operator, opset) else None


def _converted(model: OnnxModel, job: ConvertOnnx) -> OnnxModel | None:
    with run_job(REFERENCE, job, timeout=TIMEOUT_SECONDS) as result:
        if result.ending != "done" or result.every(Raised):
            return None
        proto = onnx.load(result.folder / CONVERTED, load_external_data=False)
    make_names_unique(proto.graph)
    return model.variant(proto)
