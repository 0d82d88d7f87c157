"""The neighbours of a Relax or Relay module. A worker writes each one, and TVM's type inference checks it."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tvm_triage.formats.changes.change import Neighbours, Operand, Sketch
from tvm_triage.formats.changes.graphs import aspects_of, role_of, symbols_of
from tvm_triage.formats.changes.settings import Attribute
from tvm_triage.formats.graph import Graph, Tensor
from tvm_triage.formats.model import Model
from tvm_triage.formats.program.file import ProgramFile
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.protocol import CALLS

FIELD = "getitem"
"""A cut adds this node to take a result from a tuple."""
ModelOf = Callable[[ProgramFile, Graph, dict[str, Value]], Model]


def neighbours(model: Model, file: ProgramFile, model_of: ModelOf) -> Neighbours[Model]:
    """The model is all of `file`, which holds a cut."""
    graph, operands = model.graph, {}
    are_several = sum(node.op != FIELD for node in graph.nodes) > 1
    for node in graph.nodes:
        for position, tensor in enumerate(node.inputs):
            if tensor not in graph.producer and tensor not in operands:
                value = model.value(tensor)
                operands[tensor] = Operand(
                    role_of(node, position, are_several),
                    value,
                    graph.tensor(tensor).constant,
                    symbols_of(graph, tensor, value.ndim),
                    is_setting=tensor in model.format.operators.shape_arguments(node),
                    may_broadcast=not node.op.startswith(("nn.", "qnn.")),
                )

    def build(sketch: Sketch) -> Model:
        given = {name: sketch.operands[name] for name in (*graph.inputs, *operands) if name in operands}
        given = {name: operand for name, operand in given.items() if not operand.is_constant}
        changed: dict[str, dict[str, Any]] = {}
        for (node, name), value in sketch.attributes.items():
            changed.setdefault(node, {})[name] = value
        inputs = {name: Tensor(operand.value.dtype.name, operand.dims) for name, operand in given.items()}
        written = file.neighbour(inputs, {name: operand.value for name, operand in sketch.operands.items()}, changed)
        read = written.read_graph(file.entry)
        return model_of(
            written, read, dict(zip(read.inputs, (operand.value for operand in given.values()), strict=True))
        )

    sketch = Sketch(operands)
    is_plain = not any(node.parent for node in graph.nodes) and all(p.kind == "tensor" for p in file.parameters)
    return Neighbours(sketch, aspects_of(sketch, list(_attributes(graph)), are_several) * is_plain, build)


def _attributes(graph: Graph) -> Iterator[Attribute]:
    for node in (node for node in graph.nodes if node.op != FIELD):
        rank = len(graph.tensor(node.inputs[0]).shape or ()) if node.inputs else 0
        for name, text in node.attributes.items():
            value: Any = text
            with suppress(ValueError, SyntaxError):
                value = ast.literal_eval(re.sub(r"T\.int\d+\((-?\d+)\)", r"\1", text))
            value = list(value) if isinstance(value, tuple) else value
            is_list = isinstance(value, list) and all(isinstance(item, int) for item in value)
            if name != CALLS and (is_list or isinstance(value, int | float | str)):
                yield Attribute(node.name, node.op, name, value, rank, may_be_quoted=not isinstance(value, float))
