"""A torch.export program through Relax's from_exported_program. A cut is a smaller graph, exported again."""

from __future__ import annotations

import importlib
import operator
import re
from pathlib import Path
from typing import Any, Callable

import torch
from tvm import relax

from ..arrays import Value
from ..backends.relax import MADE_BY
from ..disguise import Disguise
from ..events import Events, OptionError
from ..protocol import ModelSource, NodeBegan, Tensor
from . import Loaded
from .tables import Row, Table, cut_of, input_lines
from .torch_values import disguised, dtype_name, from_torch, to_torch

MARK = "tvm_triage"
"""In a node's custom metadata, which lasts through export and decomposition: the node's first name."""
ORIGINS = ("stack_trace", "nn_module_stack", "source_fn_stack", "from_node", "custom")


class ExportedTable(Table):
    """A node is a call that gives tensors. Sizes and the like are copied wherever a cut needs them."""

    def __init__(self, path: str) -> None:
        super().__init__(f"PyTorch {torch.__version__}")
        self.program = torch.export.load(path)
        stored = {**self.program.state_dict, **self.program.constants}
        specs = self.program.graph_signature.input_specs
        self.weights = {spec.arg.name: stored[spec.target].detach() for spec in specs if spec.target in stored}
        self.names: dict[Any, str] = {}
        self._tensors_behind: dict[Any, list[str]] = {}
        for node in self.program.graph.nodes:
            self._add(node)

    def _add(self, node: Any) -> None:
        value = node.meta.get("val")
        self._tensors_behind[node] = behind = [
            name for source in node.all_input_nodes for name in self._tensors_behind[source]
        ]
        if node.op == "output":
            wanted = self.program.graph_signature.user_outputs
            self.outputs = [self.names[out] for out in node.args[0] if out in self.names and out.name in wanted]
        elif node.op == "placeholder":
            if not isinstance(value, torch.Tensor):
                raise OptionError(f"The model's input {node.name} is no tensor, which is not supported.")
            self._name(node)
            if node.name not in self.weights:
                self.inputs.append(node.name)
        elif isinstance(value, torch.Tensor):
            maker = node.args[0] if node.target is operator.getitem else node
            node.meta["custom"] = maker.meta["custom"] = {MARK: node.name}
            self._name(node)
            self.add(Row(node.name, str(maker.target), behind, [node.name], node, _attributes(maker), _origin(maker)))

    def _name(self, node: Any) -> None:
        value = node.meta["val"]
        self.names[node], self._tensors_behind[node] = node.name, [node.name]
        shape = tuple(dim if isinstance(dim, int) else str(dim) for dim in value.shape)
        self.tensors[node.name] = Tensor(dtype_name(value.dtype), shape, node.name in self.weights)

    def cut(self, source: ModelSource, copy_outputs: bool = False) -> Any:
        """With `copy_outputs`, each output is copied as it is made, since a later relu_ would overwrite it."""
        graph, root = torch.fx.Graph(), torch.nn.Module()
        feeds = cut_of(source).feeds
        given = {feeds[name]: graph.placeholder("x_" + re.sub(r"\W", "_", name)) for name in source.inputs}
        kept: dict[str, Any] = {}

        def copied(node: Any, operands: dict[str, Any]) -> Any:
            if node.name in self.weights:
                root.register_buffer(node.name, self.weights[node.name])
            elif node.op == "get_attr":  # The body of a cond.
                root.add_module(node.target, getattr(self.program.graph_module, node.target))
            elif node in self.names:
                return operands[node.name]
            else:
                return graph.node_copy(node, lambda operand: copied(operand, operands))
            return graph.get_attr(node.target if node.op == "get_attr" else node.name)

        def apply(row: Row, operands: dict[str, Any]) -> list[Any]:
            made = graph.node_copy(row.native, lambda operand: copied(operand, operands))
            kept[row.name] = graph.call_function(torch.ops.aten.clone.default, (made,)) if copy_outputs else made
            return [made]

        self.replay(source, given, apply)
        graph.output(tuple(kept[name] for name in source.outputs))
        return torch.fx.GraphModule(root, graph)


class Marked(torch.nn.Module):  # type: ignore[misc]
    """Runs a graph node by node, so that the export keeps the metadata of each node."""

    def __init__(self, graph_module: Any) -> None:
        super().__init__()
        self.inner = graph_module

    def forward(self, *inputs: Any) -> Any:
        with torch.fx.traceback.preserve_node_meta():
            return torch.fx.Interpreter(self.inner).run(*inputs)


def _attributes(node: Any) -> dict[str, str]:
    names = [argument.name for argument in getattr(getattr(node.target, "_schema", None), "arguments", ())]
    given = {**dict(zip(names, node.args)), **node.kwargs}
    leaves = {name: value if isinstance(value, (list, tuple)) else [value] for name, value in given.items()}
    return {
        name: str(given[name]) for name, items in leaves.items() if not any(isinstance(i, torch.fx.Node) for i in items)
    }


def _origin(node: Any) -> str | None:
    modules = [
        f"{path} ({kind.rpartition('.')[2]})" for path, kind in node.meta.get("nn_module_stack", {}).values() if path
    ]
    frames = re.findall(r'File "(.+?)", line (\d+)', node.meta.get("stack_trace") or "")
    lines = [f"{Path(file).name}:{line}" for file, line in frames if "torch" not in Path(file).parts]
    return ", ".join(modules[-1:] + lines[-1:]) or None


def read(source: ModelSource) -> ExportedTable:
    return ExportedTable(source.path)


def _exported(table: ExportedTable, source: ModelSource, disguise: Disguise | None = None) -> Any:
    if not source.cut:
        return table.program
    examples, dynamic = [], []
    for name, kind in source.inputs.items():
        traced = table.rows.get(cut_of(source).feeds[name])
        example = traced.native if traced else next(n for n, own in table.names.items() if own == name)
        shape = [
            dim if isinstance(dim, int) else max(2, size.node.hint or 2)
            for dim, size in zip(kind.shape or (), example.meta["val"].shape)
        ]
        examples.append(torch.zeros(shape, dtype=getattr(torch, str(kind.dtype))))
        dynamic.append(
            {axis: torch.export.Dim.AUTO for axis, dim in enumerate(kind.shape or ()) if isinstance(dim, str)}
        )
    shapes = (tuple(dynamic),) if any(dynamic) else None
    cut = _disguised(table.cut(source), disguise) if disguise else table.cut(source)
    return torch.export.export(Marked(cut), tuple(examples), dynamic_shapes=shapes, strict=False)


def _disguised(cut: Any, disguise: Disguise) -> Any:
    """An export names its nodes after their operators, so only the weights have names of the user's."""
    for name, weight in list(cut.named_buffers(remove_duplicate=False)):
        delattr(cut, name)
        cut.register_buffer(disguise.name(name), disguised(weight, disguise))
        for node in cut.graph.nodes:
            if node.op == "get_attr" and node.target == name:
                node.target = disguise.name(name)
    for module in (module for module in cut.modules() if isinstance(module, torch.fx.GraphModule)):
        for node in module.graph.nodes:
            node.args, node.meta = disguised(node.args, disguise), {}
            node.kwargs = {key: disguised(value, disguise) for key, value in node.kwargs.items()}
        module.recompile()
    return cut


def load(source: ModelSource, events: Events) -> Loaded:
    frontend = importlib.import_module("tvm.relax.frontend.torch.exported_program_translator")
    program = _exported(read(source), source)
    made = _watch_nodes(frontend.ExportedProgramImporter, events)
    return Loaded({"program": program}, lambda: made)


def _watch_nodes(importer_class: Any, events: Events) -> dict[str, Any]:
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


def evaluator(source: ModelSource) -> Callable[[dict[str, Value]], Value]:
    table = read(source)
    cut = table.cut(source, copy_outputs=True) if source.cut else None

    def evaluate(inputs: dict[str, Value]) -> Value:
        values = [to_torch(inputs[name]) for name in source.inputs]
        with torch.no_grad():
            if cut:
                return from_torch(cut(*values))
            args, kwargs = table.program.call_spec.in_spec.unflatten(values)
            return from_torch(table.program.module()(*args, **kwargs))

    return evaluate


def printed_graph(source: ModelSource) -> str:
    table = read(source)
    code = (table.cut(source) if source.cut else table.program.graph_module).code
    return "\n".join([*input_lines(source), re.sub(r";  .* = None$", "", code.strip(), flags=re.M)])


def save(source: ModelSource, path: Path, disguise: Disguise | None = None) -> None:
    """Save the cut without the records of where each node came from, which hold the user's paths and code."""
    program = _exported(read(source), source, disguise)
    for module in (module for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule)):
        for node in module.graph.nodes:
            node.meta = {key: value for key, value in node.meta.items() if key not in ORIGINS}
    program.example_inputs = None
    torch.export.save(program, path)
