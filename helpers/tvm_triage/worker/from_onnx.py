"""TVM's ONNX front ends, watched node by node."""

from __future__ import annotations

import importlib
import traceback
from types import ModuleType
from typing import Any

import onnx

from .events import Events

IMPORTERS = {
    "relax": ("tvm.relax.frontend.onnx.onnx_frontend", "ONNXGraphImporter"),
    "relay": ("tvm.relay.frontend.onnx", "GraphProto"),
}
MOST_TENSORS_TYPED = 300


def preload(dialect: ModuleType) -> None:
    importlib.import_module(IMPORTERS[dialect.NAME][0])
    onnx.defs.has("Add")  # Fills the schema registry, which TVM's call of the checker would do in every child.


def import_model(
    source: dict[str, Any], dialect: ModuleType, events: Events, detail: bool
) -> tuple[Any, Any, dict[str, str]]:
    """The module, its params, and for each parameter of main the model's input that feeds it."""
    module_name, class_name = IMPORTERS[dialect.NAME]
    frontend = importlib.import_module(module_name)
    model = onnx.load(source["path"])
    # TVM only warns of what the checker finds, and it would serialise every weight to ask.
    onnx.checker.check_model = lambda *_, **__: None
    importers = _watch_nodes(getattr(frontend, class_name, None), events)
    try:
        imported = frontend.from_onnx(model)
    except Exception as error:
        _emit_current_node(error, events)
        raise
    finally:
        if detail and importers:
            events.emit("types", types=_tensor_types(importers[0], dialect))
    mod, params = imported if dialect.NAME == "relay" else (imported, {})
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in weights]
    return mod, params, dict(zip(dialect.parameter_names(mod), names))


def _watch_nodes(importer_class: Any, events: Events) -> list[Any]:
    """Wraps the private _convert_operator, so that even a crash names the node. It is only a hint if missing."""
    importers: list[Any] = []
    convert = getattr(importer_class, "_convert_operator", None)
    if convert is None:
        return importers

    def watched(self: Any, op_name: str, inputs: Any, attrs: Any, *args: Any, **kwargs: Any) -> Any:
        importers[:] = importers or [self]
        events.emit("node", name=attrs.get("tvm_custom", {}).get("name"))
        return convert(self, op_name, inputs, attrs, *args, **kwargs)

    importer_class._convert_operator = watched
    return importers


def _emit_current_node(error: Exception, events: Events) -> None:
    """The importer's loop variable also knows the node when the error comes before its conversion."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        node = frame.f_locals.get("node")
        if frame.f_code.co_name in ("_construct_nodes", "_convert_subgraph") and isinstance(node, onnx.NodeProto):
            events.emit("node", name=node.name)


def _tensor_types(importer: Any, dialect: ModuleType) -> dict[str, Any]:
    """The private _nodes maps ONNX's tensor names to what TVM made of them."""
    expressions = getattr(importer, "_nodes", {})
    if len(expressions) > MOST_TENSORS_TYPED:
        return {}
    return {name: dialect.tensor_type(expression) for name, expression in expressions.items()}
