"""A torch.fx module through Relax's from_fx. Its file also holds the types that from_fx was given for the inputs."""

from __future__ import annotations

import copy
import importlib
import re
from pathlib import Path
from typing import Any, Callable

import torch

from ..arrays import Value
from ..disguise import Disguise
from ..events import Events
from ..protocol import ModelSource
from . import Loaded
from .fx_table import FxTable, watch_nodes
from .torch_values import disguised, from_torch, to_torch


class WithValues(torch.fx.Interpreter):  # type: ignore[misc]
    def run_node(self, node: Any) -> Any:
        node.meta["val"] = value = super().run_node(node)
        return value


def read(source: ModelSource) -> FxTable:
    saved = torch.load(source.path, map_location="cpu", weights_only=False)
    module = saved["model"].eval()  # TVM imports each layer as it works in inference.
    examples = [torch.zeros(shape, dtype=getattr(torch, dtype)) for shape, dtype in saved["input_info"]]
    with torch.no_grad():
        WithValues(module).run(*examples)
    nodes = list(module.graph.nodes)
    outputs: list[Any] = []
    torch.fx.node.map_arg(nodes[-1].args, outputs.append)
    stored = {node.name: node.meta["val"] for node in nodes if node.op == "get_attr"}
    return FxTable(module, {name: value for name, value in stored.items() if isinstance(value, torch.Tensor)}, outputs)


def _module(source: ModelSource, copy_outputs: bool = False) -> Any:
    table = read(source)
    return table.cut(source, copy_outputs) if source.cut else table.module


def load(source: ModelSource, events: Events) -> Loaded:
    frontend = importlib.import_module("tvm.relax.frontend.torch.fx_translator")
    module = _module(source)
    made = watch_nodes(frontend.TorchFXImporter, events)
    return Loaded({"model": module}, lambda: made)


def evaluator(source: ModelSource) -> Callable[[dict[str, Value]], Value]:
    module = _module(source, copy_outputs=True)

    def evaluate(inputs: dict[str, Value]) -> Value:
        with torch.no_grad():
            return from_torch(module(*(to_torch(inputs[name]) for name in source.inputs)))

    return evaluate


def printed_graph(source: ModelSource) -> str:
    return read(source).printed(source)


def save(source: ModelSource, path: Path, disguise: Disguise | None = None) -> None:
    module = _disguised(_module(source), disguise) if disguise else _module(source)
    types = [(tensor.shape, tensor.dtype) for tensor in source.inputs.values()]
    torch.save({"model": module, "input_info": types}, path)


def _disguised(cut: Any, disguise: Disguise) -> Any:
    """PyTorch saves the graph as Python text, which holds the name of every node."""
    graph, root = torch.fx.Graph(), torch.nn.Module()
    copies: dict[Any, Any] = {}
    for node in cut.graph.nodes:
        target = node.target
        if node.op in ("placeholder", "get_attr", "call_module"):
            own = re.sub("^x_", "", target) if node.op == "placeholder" else re.sub("_layer$", "", target)
            target = re.sub(r"\W", "_", disguise.name(own))
        if node.op == "call_module":
            target += "_layer"
            root.add_module(target, _disguised_layer(cut.get_submodule(node.target), disguise))
        elif node.op == "get_attr":
            setattr(root, target, _disguised_weight(getattr(cut, node.target), disguise))
        arguments, keywords = torch.fx.node.map_arg((node.args, node.kwargs), copies.get)
        keywords = {key: disguised(value, disguise) for key, value in keywords.items()}
        copies[node] = graph.create_node(node.op, target, disguised(arguments, disguise), keywords)
    return torch.fx.GraphModule(root, graph)


def _disguised_layer(layer: Any, disguise: Disguise) -> Any:
    """Keep only the fields that the layer's class knows. The others are the user's own, and so are its hooks."""
    layer, blank = copy.deepcopy(layer), vars(torch.nn.Module())
    for part in layer.modules():
        functions = (value for kind in type(part).__mro__ for value in vars(kind).values())
        known = {name for value in functions if hasattr(value, "__code__") for name in value.__code__.co_names}
        part.__dict__ = {
            name: type(value)() if name.endswith("_hooks") else value
            for name, value in vars(part).items()
            if name in known or name in blank or disguise.keeps(name)
        }
        for name, weight in [*part.named_parameters(recurse=False), *part.named_buffers(recurse=False)]:
            setattr(part, name, _disguised_weight(weight, disguise))
    return layer


def _disguised_weight(weight: Any, disguise: Disguise) -> Any:
    value = disguised(weight.detach(), disguise)
    return torch.nn.Parameter(value, weight.requires_grad) if isinstance(weight, torch.nn.Parameter) else value
