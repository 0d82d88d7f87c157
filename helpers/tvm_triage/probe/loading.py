"""From the user's files to the model that the searches cut."""

from typing import Any

from tvm_triage.backends import backend_of
from tvm_triage.backends.build import Build
from tvm_triage.errors import InputError
from tvm_triage.formats.format import Format
from tvm_triage.formats.inputs import Source
from tvm_triage.formats.loading import load
from tvm_triage.formats.model import Model
from tvm_triage.formats.program.format import IrFormat
from tvm_triage.formats.program.model import ProgramModel
from tvm_triage.formats.shapes import Shapes
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import judge
from tvm_triage.runtime.identity import identify


def load_model(
    format_: Format, source: Any, inputs: Source | None, shapes: Shapes | None, build: Build, as_given: bool = False
) -> Model:
    if format_.backend and build.command:
        raise InputError(f"A check command is given ONNX files, and this model is {format_.title}.")
    if format_.backend:
        format_.check_backend(backend_of(identify(build.toolchain, format_.framework)))
    if build.entry and not isinstance(format_, IrFormat):
        raise InputError(f"The entry option is for a Relax or Relay module, and this model is {format_.title}.")
    if build.importer_arguments and isinstance(format_, IrFormat):
        raise InputError(f"This model is {format_.title}, so it has no importer to give arguments to.")
    model = load(format_, source, inputs, shapes, build)
    return model if as_given or build.importer_arguments or build.setup else _as_tvm_ir_if_right(model)


def _as_tvm_ir_if_right(model: Model) -> Model:
    """Prefer TVM's IR of a framework's model, if our evaluator of that IR agrees with the framework.

    Otherwise the importer may be at fault, and we cut the framework's own graph.
    """
    imported = model.as_tvm_ir() if isinstance(model, ProgramModel) else None
    if imported is None or not all(map(imported.has_value, imported.output_names)):
        return model
    evaluated = {name: imported.value(name) for name in imported.output_names}
    return model if judge(Case(imported), imported.reference().outputs or {}, evaluated).wrong else imported
