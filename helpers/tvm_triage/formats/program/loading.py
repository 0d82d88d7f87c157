"""From the user's file, text or object to a model that a worker reads."""

import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from tvm_triage.backends.build import Build
from tvm_triage.backends.script_passes import needs_of
from tvm_triage.errors import InputError
from tvm_triage.files import as_path
from tvm_triage.formats.finite import with_finite_outputs
from tvm_triage.formats.generated import candidates
from tvm_triage.formats.graph import Graph, Tensor
from tvm_triage.formats.inputs import Source, check_against_shapes, read_values
from tvm_triage.formats.model import type_of
from tvm_triage.formats.program.file import ProgramFile
from tvm_triage.formats.program.format import FrameworkFormat, ProgramFormat, is_pasted, is_saved_json
from tvm_triage.formats.program.model import ProgramModel
from tvm_triage.formats.program.parameters import with_matching_sizes
from tvm_triage.formats.program.pasted import plain_code
from tvm_triage.formats.shapes import Shapes, pin
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.processes import WorkerSpec
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.protocol import Cut

EXAMPLES = "No inputs were given, so the example inputs of the export are used."
LEAST_SPREAD = 1e-30
"""Below this, the values are all equal, or are from torch.empty."""


def load_program(
    format_: ProgramFormat, source: Any, inputs: Source | None, shapes: Shapes | None, build: Build
) -> ProgramModel:
    worker = WorkerSpec.for_tvm(toolchains.resolve(build.toolchain), framework=format_.framework)
    file = copied(format_, source, worker)
    file.setup = needs_of(build.setup)
    declared = file.read_graph(build.entry)
    framework = format_ if isinstance(format_, FrameworkFormat) else None
    if framework and framework.has_default_shapes and (shapes or inputs is not None):
        declared = _with_inputs(declared, {name: Tensor(t.dtype) for name, t in _inputs_of(declared).items()})
    graph = _with_inputs(declared, pin(_inputs_of(declared), shapes)) if shapes else declared
    examples = {} if shapes or inputs is not None else _useful_examples(file, declared)
    if examples:
        inputs = examples
        file.warnings += (EXAMPLES,)
    if inputs is None:
        values = _values(_with_default_dtypes(graph) if framework else graph, None)
        values = with_matching_sizes(graph, file.parameters, values)
    else:
        values = _values(declared, inputs)
        check_against_shapes(values, _inputs_of(graph) if shapes else {})
    if framework and not framework.has_symbolic_sizes:
        model = ProgramModel(file, _with_inputs(graph, {name: type_of(v) for name, v in values.items()}), values)
    else:  # The file has its own types. To get other ones, we cut out all its nodes.
        every_node = Cut(graph.names, {name: name for name in graph.inputs})
        model = ProgramModel(file, graph, values, None if graph == declared else every_node)
    model.has_generated_inputs = inputs is None
    return _with_useful_inputs(model) if inputs is None and not framework else model


def _with_useful_inputs(model: ProgramModel) -> ProgramModel:
    """Choose the first generated inputs for which the module has a right result, and one that is finite."""
    graph, parameters = model.graph, model.file.parameters
    others = (model.with_inputs(with_matching_sizes(graph, parameters, v)) for v in islice(candidates(graph), 1, None))
    return with_finite_outputs(next((m for m in chain([model], others) if not m.reference().is_undefined), model))


def _useful_examples(file: ProgramFile, graph: Graph) -> dict[str, Value]:
    """Return the file's example inputs. Zeros or ones would hide a wrong result, so those get generated values."""
    is_useful = {name: not _is_a_filler(value) for name, value in file.examples.items()}
    if not any(is_useful.values()):
        return {}
    sized = _with_inputs(graph, {name: type_of(value) for name, value in file.examples.items()})
    return _values(sized, None) | {name: value for name, value in file.examples.items() if is_useful[name]}


def _is_a_filler(value: Value) -> bool:
    return value.dtype.kind == "f" and value.size > 1 and bool(np.ptp(value) < LEAST_SPREAD or np.isnan(value).any())


def copied(format_: ProgramFormat, source: Any, worker: WorkerSpec) -> ProgramFile:
    name = format_.title.removeprefix("an ").removeprefix("a ")
    file = ProgramFile(format_, name, worker, ".json" if is_saved_json(source) else None)
    if is_pasted(source):
        file.path.write_text(source if is_saved_json(source) else plain_code(source), encoding="utf-8")
    elif isinstance(source, str | os.PathLike):
        file.name = as_path(source).name
        format_.copy_file(as_path(source), file.path)
    else:
        format_.save_object(source, file.path)
    return file


def _inputs_of(graph: Graph) -> dict[str, Tensor]:
    return {name: graph.tensor(name) for name in graph.inputs}


def _with_inputs(graph: Graph, types: Mapping[str, Tensor]) -> Graph:
    return replace(graph, tensors=graph.tensors | dict(types))


def _with_default_dtypes(graph: Graph) -> Graph:
    """A framework's file may not say what type its inputs have."""
    if unknown := [name for name, tensor in _inputs_of(graph).items() if tensor.shape is None]:
        raise InputError(f"The model does not say what shape {', '.join(unknown)} has. Give shapes or inputs.")
    return _with_inputs(graph, {n: replace(t, dtype=t.dtype or "float32") for n, t in _inputs_of(graph).items()})


def _values(graph: Graph, inputs: Source | None) -> dict[str, Value]:
    values = next(candidates(graph)) if inputs is None else read_values(inputs, _inputs_of(graph))
    return {name: np.asarray(value) for name, value in values.items()}
