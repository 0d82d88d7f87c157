"""TorchScript through Relay's from_pytorch, watched node by node."""

from __future__ import annotations

import importlib
import io
import re
import zipfile
from pathlib import Path
from typing import Any, Callable, Iterator

import torch

from ..arrays import Value
from ..disguise import Disguise
from ..events import Events
from ..protocol import ModelSource, NodeBegan
from . import Loaded
from .tables import Row, input_lines
from .torch_table import ScriptTable, is_node
from .torch_values import disguised, from_torch, to_torch


def read(source: ModelSource) -> ScriptTable:
    return ScriptTable(source.path)


def load(source: ModelSource, events: Events) -> Loaded:
    frontend, table = importlib.import_module("tvm.relay.frontend.pytorch"), read(source)
    made = _watch_nodes(frontend.PyTorchOpConverter, table.rows_of(source), events)
    return Loaded({"model": table.cut(source) if source.cut else table.module}, lambda: made)


def _watch_nodes(converter_class: Any, rows: list[Row], events: Events) -> dict[str, Any]:
    """The importer works on a copy of the graph, whose nodes are known by their kinds and their order."""
    convert = converter_class.convert_operators
    made: dict[str, Any] = {}

    def announced(converter: Any, operators: Any, outputs: dict[str, Any]) -> Iterator[Any]:
        waiting = list(rows)
        for key, node in operators:
            row = next((row for row in waiting if row.native.kind() == node.kind()), None)
            if row is None or not is_node(node):
                yield key, node
                continue
            waiting.remove(row)
            events.emit(NodeBegan(row.name))
            getattr(converter, "source_map", {})[node] = row.name  # It becomes the span.
            with events.log.importing(row.name, node.kind()):
                yield key, node
            made.update(zip(row.outputs, (outputs.get(value.debugName()) for value in node.outputs())))

    def watched(converter: Any, operators: Any, outputs: dict[str, Any], *args: Any) -> Any:
        converter_class.convert_operators = convert  # The bodies of an If or a Loop come through it too.
        return convert(converter, announced(converter, operators, outputs), outputs, *args)

    converter_class.convert_operators = watched
    return made


def evaluator(source: ModelSource) -> Callable[[dict[str, Value]], Value]:
    table = read(source)
    forward = table.cut(source, copy_outputs=True) if source.cut else table.module

    def evaluate(inputs: dict[str, Value]) -> Value:
        with torch.no_grad(), torch.jit.optimized_execution(False):  # The model as written is the reference.
            return from_torch(forward(*(to_torch(inputs[name]) for name in source.inputs)))

    return evaluate


def printed_graph(source: ModelSource) -> str:
    table = read(source)
    graph = table.cut(source).graph if source.cut else table.inlined
    torch._C._jit_pass_constant_propagation_immutable_types(graph)
    torch._C._jit_pass_constant_pooling(graph)
    return "\n".join([*input_lines(source), re.sub(r" # .*", "", str(graph))])


def _disguise(block: Any, disguise: Disguise) -> None:
    """In a cut the weights are constants. Its variables have the names that they had in the user's code."""
    for value in (*block.inputs(), *(output for node in block.nodes() for output in node.outputs())):
        name = re.sub(r"\.\d+$", "", value.debugName())
        if not name.isdigit():
            value.setDebugName(disguise.name(name))
    for node in block.nodes():
        if node.kind() == "prim::Constant" and node.hasAttribute("value"):
            kind = node.kindOf("value")
            if kind in ("t", "f", "fs") or node.output().type().kind() == "StringType":
                getattr(node, f"{kind}_")("value", disguised(getattr(node, kind)("value"), disguise))
            elif kind == "ival" and node.output().type().kind() == "ClassType":
                raise NotImplementedError("The weights in an object, such as packed ones, cannot be replaced.")
        for inner in node.blocks():
            _disguise(inner, disguise)


def save(source: ModelSource, path: Path, disguise: Disguise | None = None) -> None:
    """Save the cut without the records of source lines, which hold the user's paths and code."""
    table = read(source)
    model = table.cut(source) if source.cut else table.module
    if disguise:
        _disguise(model.graph, disguise)
    saved = model.save_to_buffer()
    with zipfile.ZipFile(io.BytesIO(saved)) as whole, zipfile.ZipFile(path, "w") as bare:
        for name in whole.namelist():
            if not name.endswith(".debug_pkl"):
                bare.writestr(name, whole.read(name))
