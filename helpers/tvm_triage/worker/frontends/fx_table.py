"""A torch.fx graph as nodes, and a new graph from some of them. torch.export and from_fx both have such a graph."""

from __future__ import annotations

import operator
import re
from pathlib import Path
from typing import Any, Callable

import torch
from tvm import relax

from ..backends.relax import MADE_BY
from ..events import Events, OptionError
from ..protocol import ModelSource, NodeBegan, Tensor
from .tables import Row, Table, cut_of, input_lines
from .torch_values import dtype_name

MARK = "tvm_triage"
"""In a node's custom metadata, which lasts through export and decomposition: the node's first name."""


class FxTable(Table):
    """A node is a call that gives a tensor. Sizes and the like are copied wherever a cut needs them."""

    def __init__(self, module: Any, weights: dict[str, Any], outputs: list[Any]) -> None:
        """Each node of the module's graph has an example of its value in `meta["val"]`."""
        super().__init__(f"PyTorch {torch.__version__}")
        self.module, self.weights = module, weights
        self.names: dict[Any, str] = {}
        self._tensors_behind: dict[Any, list[str]] = {}
        for node in module.graph.nodes:
            self._add(node)
        self.outputs = [self.names[node] for node in outputs if node in self.names]

    def _add(self, node: Any) -> None:
        self._tensors_behind[node] = behind = [
            name for source in node.all_input_nodes for name in self._tensors_behind[source]
        ]
        if node.name in self.weights:
            self._name(node)
        elif node.op == "placeholder":
            if not _gives_tensor(node):
                raise OptionError(f"The model's input {node.name} is no tensor, which is not supported.")
            self._name(node)
            self.inputs.append(node.name)
        elif node.op != "output" and _gives_tensor(node):
            is_field = node.target is operator.getitem and not _gives_tensor(node.args[0])
            maker = node.args[0] if is_field else node
            node.meta["custom"] = maker.meta["custom"] = {MARK: node.name}
            self._name(node)
            self.add(Row(node.name, self._op(maker), behind, [node.name], node, self._settings(maker), _origin(maker)))

    def _name(self, node: Any) -> None:
        value = node.meta["val"]
        self.names[node], self._tensors_behind[node] = node.name, [node.name]
        shape = tuple(dim if isinstance(dim, int) else str(dim) for dim in value.shape)
        self.tensors[node.name] = Tensor(dtype_name(value.dtype), shape, node.name in self.weights)

    def _op(self, node: Any) -> str:
        if node.op == "call_module":
            return type(self.module.get_submodule(node.target)).__name__
        return str(node.target if hasattr(node.target, "_schema") else getattr(node.target, "__name__", node.target))

    def _settings(self, node: Any) -> dict[str, str]:
        if node.op == "call_module":
            layer = self.module.get_submodule(node.target)
            return {
                name: str(getattr(layer, name)) for name in getattr(layer, "__constants__", ()) if name in vars(layer)
            }
        names = [argument.name for argument in getattr(getattr(node.target, "_schema", None), "arguments", ())]
        given = {**dict(zip(names or map("argument {}".format, range(len(node.args))), node.args)), **node.kwargs}
        leaves = {name: value if isinstance(value, (list, tuple)) else [value] for name, value in given.items()}
        return {name: str(given[name]) for name, items in leaves.items() if not any(map(_is_node, items))}

    def cut(self, source: ModelSource, copy_outputs: bool = False) -> Any:
        """With `copy_outputs`, each output is copied as it is made, since a later relu_ would overwrite it."""
        graph, root = torch.fx.Graph(), torch.nn.Module()
        feeds = cut_of(source).feeds
        given = {feeds[name]: graph.placeholder("x_" + re.sub(r"\W", "_", name)) for name in source.inputs}
        kept: dict[str, Any] = {}

        def operand(node: Any, operands: dict[str, Any]) -> Any:
            if node.name not in self.weights:
                return operands[node.name] if node in self.names else copied(node, operands)
            weight = self.weights[node.name]
            is_parameter = isinstance(weight, torch.nn.Parameter)
            (root.register_parameter if is_parameter else root.register_buffer)(node.name, weight)
            return graph.get_attr(node.name)

        def copied(node: Any, operands: dict[str, Any]) -> Any:
            copy = graph.node_copy(node, lambda source: operand(source, operands))
            if node.op in ("call_module", "get_attr"):  # A layer, or the body of a cond.
                copy.target = f"{node.name}_layer"
                root.add_module(copy.target, self.module.get_submodule(node.target))
            return copy

        def apply(row: Row, operands: dict[str, Any]) -> list[Any]:
            made = copied(row.native, operands)
            kept[row.name] = graph.call_function(torch.ops.aten.clone.default, (made,)) if copy_outputs else made
            return [made]

        self.replay(source, given, apply)
        graph.output(tuple(kept[name] for name in source.outputs))
        return torch.fx.GraphModule(root, graph)

    def printed(self, source: ModelSource) -> str:
        code = (self.cut(source) if source.cut else self.module).code
        return "\n".join([*input_lines(source), re.sub(r";  .* = None$", "", code.strip(), flags=re.M)])


def _is_node(value: Any) -> bool:
    return isinstance(value, torch.fx.Node)


def _gives_tensor(node: Any) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _origin(node: Any) -> str | None:
    if node.op == "call_module":
        return str(node.target)
    stack = node.meta.get("nn_module_stack", {}).values()
    modules = [f"{path} ({kind.rpartition('.')[2]})" for path, kind in stack if path and isinstance(kind, str)]
    frames = re.findall(r'File "(.+?)", line (\d+)', node.meta.get("stack_trace") or "")
    lines = [f"{Path(file).name}:{line}" for file, line in frames if "torch" not in Path(file).parts]
    return ", ".join(modules[-1:] + lines[-1:]) or None


def watch_nodes(importer_class: Any, events: Events) -> dict[str, Any]:
    """Wraps each converter, and names the variables that it emits after its node, since Relax has no spans."""
    create, emit = importer_class.create_convert_map, relax.BlockBuilder.emit
    made: dict[str, Any] = {}
    current: list[str] = []

    def watching(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def watched(node: Any, *args: Any) -> Any:
            current[:] = filter(None, [node.meta.get("custom", {}).get(MARK)])
            events.emit(NodeBegan(next(iter(current), None)))
            with events.log.importing(next(iter(current), None), str(node.target)):
                result = convert(node, *args)
            made.update(dict.fromkeys(current, result))  # Of a decomposed node's parts, the last is its result.
            return result

        return watched

    def named(builder: Any, expr: Any, name_hint: str = "") -> Any:
        return emit(builder, expr, f"{current[0]}{MADE_BY}{current[0]}{MADE_BY}" if current else name_hint)

    importer_class.create_convert_map = lambda self: {op: watching(convert) for op, convert in create(self).items()}
    relax.BlockBuilder.emit = named
    return made
