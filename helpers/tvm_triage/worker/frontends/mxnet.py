"""An MXNet symbol with its params, through Relay's from_mxnet. A cut is a smaller symbol."""

from __future__ import annotations

import importlib
import json
import re
from pathlib import Path
from typing import Any, Callable

import mxnet as mx
from tvm import relay

from ..arrays import Value
from ..disguise import Disguise
from ..events import Events
from ..protocol import ModelSource, NodeBegan, Tensor
from . import Loaded
from .tables import Row, Table, cut_of, input_lines

# They read a label only in training.
LOSSES = ("SoftmaxOutput", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput")
FRACTION = re.compile(r"\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+")


class SymbolTable(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(f"MXNet {mx.__version__}")
        self.symbol = mx.sym.load(str(path))
        self.json = json.loads(self.symbol.tojson())  # Loading brings an old file up to date.
        file = path.with_suffix(".params")
        saved = mx.nd.load(str(file)) if file.exists() else {}
        self.params = {key[4:] if key[:4] in ("arg:", "aux:") else key: value for key, value in saved.items()}
        if not saved:
            self.warnings.append("No .params file came with the symbol, so all its variables count as inputs.")
        nodes, starts = self.json["nodes"], self.json["node_row_ptr"]
        labels = {node["inputs"][1][0] for node in nodes if node["op"] in LOSSES}
        made: list[list[str]] = []
        for index, node in enumerate(nodes):
            if node["op"] == "null":
                made.append([self._variable(node["name"], index in labels)])
                continue
            name, count = self.new_name(node["name"]), starts[index + 1] - starts[index]
            made.append([name, *(f"{name}.{position}" for position in range(1, count))])
            inputs = [made[source][position] for source, position, *_ in node["inputs"]]
            attributes = {key: value for key, value in node.get("attrs", {}).items() if not key.startswith("__")}
            self.add(Row(name, node["op"], inputs, made[-1], node, attributes))
        self.outputs = [made[source][position] for source, position, *_ in self.json["heads"]]

    def _variable(self, name: str, is_label: bool) -> str:
        if name not in self.inputs and name not in self.tensors:
            self.new_name(name)
            if name in self.params:
                self.tensors[name] = Tensor(self.params[name].dtype.__name__, self.params[name].shape, constant=True)
            elif is_label:
                self.tensors[name] = Tensor(constant=True)
            else:
                self.inputs.append(name)
        return name


def read(source: ModelSource) -> SymbolTable:
    return SymbolTable(Path(source.path))


def _symbol(table: SymbolTable, source: ModelSource) -> Any:
    if not source.cut:
        return table.symbol
    nodes: list[dict[str, Any]] = []
    variables: dict[str, list[int]] = {}

    def variable(name: str) -> list[int]:
        if name not in variables:
            variables[name] = [len(nodes), 0, 0]
            nodes.append({"op": "null", "name": name, "inputs": []})
        return variables[name]

    def apply(row: Row, operands: dict[str, Any]) -> list[Any]:
        inputs = [operands[name] if name in operands else variable(name) for name in row.inputs]
        nodes.append({**row.native, "name": row.name, "inputs": inputs})
        return [[len(nodes) - 1, position, 0] for position in range(len(row.outputs))]

    heads = table.replay(source, {cut_of(source).feeds[name]: variable(name) for name in source.inputs}, apply)
    graph = {"nodes": nodes, "arg_nodes": [entry[0] for entry in variables.values()], "heads": heads}
    return mx.sym.load_json(json.dumps({**graph, "attrs": table.json["attrs"]}))


def _params(table: SymbolTable, names: list[str]) -> dict[str, Any]:
    return {name: table.params[name] for name in names if name in table.params}


def load(source: ModelSource, events: Events) -> Loaded:
    table = read(source)
    symbol = _symbol(table, source)
    made = _watch_nodes(table, source, symbol, events)
    return Loaded({"symbol": symbol, "weights": table.params}, lambda: made)


def _watch_nodes(table: SymbolTable, source: ModelSource, symbol: Any, events: Events) -> dict[str, Any]:
    """Wraps the private _convert_map, whose functions are called in the symbol's order, to name and mark each node."""
    converters = importlib.import_module("tvm.relay.frontend.mxnet")._convert_map
    names = [node["name"] for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"]
    rows = iter([table.rows[name] for name in names] if source.cut else table.rows.values())
    made: dict[str, Any] = {}

    def watching(convert: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any) -> Any:
            row = next(rows)
            events.emit(NodeBegan(row.name))
            with events.log.importing(row.name, row.op):
                result = convert(*args)
            if isinstance(result, (relay.Expr, relay.TupleWrapper)):
                result = relay.frontend.common.set_span(result, row.name)
                made.update(zip(row.outputs, [result] if isinstance(result, relay.Expr) else result))
            return result

        return watched

    converters.update({op: watching(convert) for op, convert in converters.items()})
    return made


def evaluator(source: ModelSource) -> Callable[[dict[str, Value]], Value]:
    table = read(source)
    symbol = _symbol(table, source)

    def evaluate(inputs: dict[str, Value]) -> Value:
        arguments = _params(table, symbol.list_arguments())
        arguments.update({name: mx.nd.array(value, dtype=value.dtype) for name, value in inputs.items()})
        shapes = symbol.infer_shape(**{name: value.shape for name, value in arguments.items()})[0] or ()
        labels = {name: mx.nd.zeros(s) for name, s in zip(symbol.list_arguments(), shapes) if name not in arguments}
        states = _params(table, symbol.list_auxiliary_states())
        executor = symbol.bind(mx.cpu(), {**arguments, **labels}, aux_states=states, grad_req="null")
        return [output.asnumpy() for output in executor.forward(is_train=False)]

    return evaluate


def printed_graph(source: ModelSource) -> str:
    lines = input_lines(source)
    for row in read(source).rows_of(source):
        arguments = [*row.inputs, *(f"{key}={value}" for key, value in row.attributes.items())]
        lines.append(f"{row.name} = {row.op}({', '.join(arguments)})")
    return "\n".join(lines)


def save(source: ModelSource, path: Path, disguise: Disguise | None = None) -> None:
    table = read(source)
    symbol = _symbol(table, source)
    params = _params(table, symbol.list_inputs())
    if disguise:
        symbol = _disguised(symbol, disguise)
        arrays = {disguise.name(name): disguise.value(name, value.asnumpy()) for name, value in params.items()}
        params = {name: mx.nd.array(array, dtype=array.dtype) for name, array in arrays.items()}
    symbol.save(str(path))
    if params:  # A disguised copy is read as a model again, and the other is for a bundle.
        mx.nd.save(str(path.with_suffix(".params") if disguise else path.with_name("model.params")), params)


def _disguised(symbol: Any, disguise: Disguise) -> Any:
    """An attribute that is no argument of its operator is metadata."""
    graph = json.loads(symbol.tojson())
    for node in graph["nodes"]:
        arguments = () if node["op"] == "null" else mx.operator.get_operator_arguments(node["op"]).names
        node["name"] = disguise.name(node["name"])
        node["attrs"] = {
            key: FRACTION.sub(lambda number: repr(disguise.literal(float(number[0]))), text)
            for key, text in node.get("attrs", {}).items()
            if key in arguments or key == "num_args" or disguise.keeps(key)
        }
    return mx.sym.load_json(json.dumps(graph))
