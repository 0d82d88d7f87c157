"""From the user's file, text or object to a TIR model."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from tvm_triage.backends import backend_of
from tvm_triage.backends.build import Build
from tvm_triage.backends.kernels import KERNEL_BACKENDS
from tvm_triage.formats.finite import with_finite_outputs
from tvm_triage.formats.generated import candidates
from tvm_triage.formats.inputs import Source, in_order, read_values
from tvm_triage.formats.program.file import ProgramFile
from tvm_triage.formats.program.loading import copied
from tvm_triage.formats.shapes import Shapes, pin
from tvm_triage.formats.tir.format import Tir
from tvm_triage.formats.tir.graph import graph_of, type_in
from tvm_triage.formats.tir.model import Origin, TirModel, function_in, read_kernel, sizes_of
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.identity import identify
from tvm_triage.runtime.processes import WorkerSpec
from tvm_triage.wording import listed
from tvm_triage.worker.kernel_messages import KernelRead

CANNOT_PARSE = "TVM cannot parse its own print of this function, so it could not be reduced."
OLD_SCHEDULE = (
    "This function was lowered from an old TE schedule, which has no list of steps. "
    "So the schedule's steps were not searched, and the reference has the same schedule."
)


def load_tir(source: Any, inputs: Source | None, shapes: Shapes | None, build: Build) -> TirModel:
    format_ = Tir(KERNEL_BACKENDS[backend_of(identify(build.toolchain)).name])
    worker = WorkerSpec.for_tvm(toolchains.resolve(build.toolchain))
    file = copied(format_, source, worker)
    read = read_kernel(file, worker, build.entry)
    origin = Origin(format_, file.name, worker, read.ill_formed)
    entry = read.entries[0]
    if len(read.entries) > 1 and inputs is None and not shapes:
        entry = next((name for name in read.entries if _fails_alone(_model(origin, file, read, name))), entry)
    model = _model(origin, file, read, entry, inputs, shapes)
    return _with_useful_inputs(model) if inputs is None and not shapes else model


def _with_useful_inputs(model: TirModel) -> TirModel:
    """Choose the first generated inputs for which the function has a right result, and one that is finite."""
    others = (model.with_inputs({n: np.asarray(v) for n, v in values.items()}) for values in candidates(model.graph))
    tried = chain([model], islice(others, 1, None))
    return with_finite_outputs(next((each for each in tried if not each.reference().is_undefined), model))


def _fails_alone(model: TirModel) -> bool:
    if not model.graph.nodes:
        return False
    alone = model.cut(model.graph.names)
    return alone.file.evaluate(alone.source(), alone.inputs).outputs is None or bool(alone.reference().bad_access)


def _model(
    origin: Origin,
    file: ProgramFile,
    read: KernelRead,
    entry: str,
    inputs: Source | None = None,
    shapes: Shapes | None = None,
) -> TirModel:
    function = function_in(read, entry)
    graph, warnings = graph_of(function), [] if read.can_be_parsed else [CANNOT_PARSE]
    if "from_legacy_te_schedule" in read.text:
        warnings.append(OLD_SCHEDULE)
    if others := [name for name in read.entries if name != entry]:
        warnings.append(f"Only {entry} is run and reduced. For {listed(others, joint='or')}, set the entry option.")
    wanted, sizes = {name: graph.tensor(name) for name in graph.inputs}, {}
    wanted = pin(wanted, shapes) if shapes else wanted
    if isinstance(inputs, list | tuple) and len(inputs) == len(function.parameters) > len(wanted):
        inputs = in_order(inputs)
    if isinstance(inputs, Mapping) and list(inputs) == [f"arr_{n}" for n in range(len(function.parameters))]:
        types = {parameter.name: type_in(function, parameter.name) for parameter in function.parameters}
        arguments = dict(zip(types, inputs.values(), strict=True))  # All those of a call, with the outputs' room.
        arguments |= {p.name: np.asarray(arguments[p.name]).tolist() for p in function.parameters if p.scalar_type}
        sizes, inputs = sizes_of(function, read_values(arguments, types)), {name: arguments[name] for name in wanted}
    values = next(candidates(replace(graph, tensors=graph.tensors | wanted))) if inputs is None else None
    values = read_values(inputs, wanted) if inputs is not None else values or {}
    arrays = {name: np.asarray(value) for name, value in values.items()}
    model = TirModel(replace(origin, warnings=tuple(warnings)), function, arrays, sizes, file)
    model = model if inputs is not None else model.with_inputs(arrays)
    model.has_generated_inputs = inputs is None
    return model
