"""Reads a model of any format. It is apart from the formats, which must be quick to import."""

from dataclasses import replace
from typing import Any

from tvm_triage.backends.build import Build
from tvm_triage.formats.format import Format
from tvm_triage.formats.inputs import Source
from tvm_triage.formats.model import Model
from tvm_triage.formats.program.format import FrameworkFormat, IrFormat, ProgramFormat
from tvm_triage.formats.program.loading import load_program
from tvm_triage.formats.shapes import Shapes
from tvm_triage.formats.tir.format import Tir
from tvm_triage.formats.tir.loading import load_tir


def load(format_: Format, source: Any, inputs: Source | None, shapes: Shapes | None, build: Build) -> Model:
    """Read the user's model. Without `inputs`, generate some."""
    if isinstance(format_, Tir):
        return load_tir(source, inputs, shapes, build)
    if isinstance(format_, ProgramFormat):
        return load_program(format_, source, inputs, shapes, build)
    from tvm_triage.formats.onnx.loading import load_onnx  # onnx is slow to import.

    return load_onnx(source, inputs, shapes)


def control_models(format_: Format, build: Build) -> list[Model]:
    """Return a model of one Relu and one of one Neg. Two are needed, because one may be the user's culprit."""
    format_ = format_.ir_format if isinstance(format_, FrameworkFormat) else format_
    if isinstance(format_, IrFormat):
        sources: Any = format_.control_texts
    else:
        from tvm_triage.formats.onnx.loading import trivial_model

        sources = map(trivial_model, ("Relu", "Neg"))
    return [load(format_, source, {"x": [-1, 0, 1, 2]}, None, replace(build, entry=None)) for source in sources]
