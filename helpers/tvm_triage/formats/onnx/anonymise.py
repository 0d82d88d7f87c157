"""Finds and replaces every value that a model holds, for people who cannot share their model.

Whatever is not known to be an operator's setting counts as the user's value.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
import onnx

from tvm_triage.formats.anonymiser import Anonymiser
from tvm_triage.formats.graph import Graph, Node
from tvm_triage.formats.onnx.graphs import is_constant
from tvm_triage.formats.onnx.names import fresh
from tvm_triage.formats.onnx.renaming import own_operators, renamed
from tvm_triage.formats.onnx.store import Store
from tvm_triage.formats.onnx.structure import STANDARD_DOMAINS, every, structure_of
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.disguise import Disguise

Copy = TypeVar("Copy")

LONGEST_SETTING = 16
# Which operands choose an output's shape, a branch or an algorithm: the first few, or all but the first.
CONFIGURED_BY_FIRST = {"If": 1, "Loop": 2, "Range": 3, "ConstantOfShape": 1}
CONFIGURED_BY_REST = (
    *("Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Slice", "Split", "Pad", "Resize", "Upsample", "TopK"),
    *("OneHot", "Pow", "Dropout", "CumSum", "Trilu", "DFT", "Col2Im", "CenterCropPad", "SplitToSequence"),
)
LISTS_OF_SETTINGS = frozenset(("axes", "dilations", "kernel_shape", "output_padding", "output_shape", "pads")) | {
    *("perm", "strides", "split", "starts", "ends", "shape", "pooled_shape", "paddings", "consumed_inputs"),
    *("scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions", "directions"),
}
PLAIN_FIELDS = {"f": "float32", "floats": "float32", "i": "int64", "ints": "int64", "s": "object", "strings": "object"}
TENSOR_FIELDS = ("t", "tensors", "sparse_tensor", "sparse_tensors")


@dataclass(frozen=True)
class Place:
    """Where a value is: a tensor, a sparse tensor, or one field of an attribute."""

    message: Any
    field: str = ""
    is_setting: bool = False

    def read(self, store: Store) -> Value:
        if self.field:
            held = getattr(self.message, self.field)
            return np.array(held if isinstance(held, float | int | bytes) else list(held), PLAIN_FIELDS[self.field])
        return store.array(getattr(self.message, "values", self.message))

    def write(self, value: Value, store: Store) -> None:
        """An attribute keeps its form, because an importer may fail on just that form."""
        if self.field:
            items = [item.encode() if isinstance(item, str) else item for item in value.ravel().tolist()]
            self.message.ClearField(self.field)
            self.message.MergeFrom(type(self.message)(**{self.field: items if value.ndim else items[0]}))
            return
        tensor = getattr(self.message, "values", self.message)
        tensor.CopyFrom(store.tensor(tensor.name, value))
        if isinstance(self.message, onnx.SparseTensorProto):  # Which elements are not zero is part of the value.
            self.message.indices.CopyFrom(store.tensor("", np.arange(value.size, dtype=np.int64)))


def anonymiser(
    proto: onnx.ModelProto,
    graph: Graph,
    inputs: dict[str, Value],
    store: Store,
    model_of: Callable[[onnx.ModelProto, dict[str, Value]], Copy],
) -> Anonymiser[Copy]:
    """It finds the values in initializers and attributes, also those in bodies and in local functions."""

    @cache
    def settings() -> set[str]:
        places = _places(proto).items()
        return _settings(graph, {name: place.read(store) for name, place in places if not place.is_setting} | inputs)

    def copy(disguise: Disguise) -> Copy:
        bare = structure_of(proto)
        for name, place in _places(bare).items():
            if not place.is_setting and name not in settings():
                old = place.read(store)
                if (new := disguise.value(name, old)) is not old:
                    place.write(new, store)
        values = {name: value if name in settings() else disguise.value(name, value) for name, value in inputs.items()}
        return model_of(renamed(bare, disguise.name), {disguise.name(name): value for name, value in values.items()})

    def declarations() -> tuple[list[str], set[str]]:
        renamed(proto, (disguise := Disguise()).name)
        return list(disguise.found_names), own_operators(proto)

    nodes = every(onnx.NodeProto, proto.graph)
    attributes = {node.name: {a.name for a in node.attribute if _is_setting(node, a, proto)} for node in nodes}
    return Anonymiser(copy, declarations, True, settings, attributes, [function.name for function in proto.functions])


def _settings(graph: Graph, values: dict[str, Value]) -> set[str]:
    """Name the small values that configure an operator, and the integers from which such values are computed."""
    operands = {name for node in graph.nodes for name in _configuring(node)}
    makers = [graph.producer[name].name for name in operands if name in graph.producer]
    behind = {name for node in graph.ancestors(makers) for name in graph.node(node).inputs}
    return {
        name
        for name, value in values.items()
        if isinstance(value, np.ndarray) and value.size <= LONGEST_SETTING and value.ndim <= 1
        if name in operands or (name in behind and value.dtype.kind in "ib")
    }


def _configuring(node: Node) -> tuple[str, ...]:
    if node.op in CONFIGURED_BY_FIRST:
        return node.inputs[: CONFIGURED_BY_FIRST[node.op]]
    return node.inputs[1:] if node.op in CONFIGURED_BY_REST or node.op.startswith("Reduce") else ()


def _places(proto: onnx.ModelProto) -> dict[str, Place]:
    """Return each place by a name that a note can show."""
    found = list(_places_in(proto.graph, proto))
    for function in proto.functions:
        defaults = [(default.name, place) for default in function.attribute_proto for place in _held_by(default)]
        found += [(f"{name} in {function.name}", place) for name, place in (*defaults, *_places_in(function, proto))]
    places: dict[str, Place] = {}
    taken: set[str] = set()
    for name, place in found:
        taken.add(unique := fresh(name, taken))
        places[unique] = place
    return places


def _places_in(scope: onnx.GraphProto | onnx.FunctionProto, proto: onnx.ModelProto) -> Iterator[tuple[str, Place]]:
    for graph in every(onnx.GraphProto, scope):
        yield from ((tensor.name, Place(tensor)) for tensor in graph.initializer)
        yield from ((sparse.values.name, Place(sparse)) for sparse in graph.sparse_initializer)
    for node in every(onnx.NodeProto, scope):
        for attribute in node.attribute:
            name = node.output[0] if is_constant(node) else f"{attribute.name} of {node.name or node.op_type}"
            yield from ((name, place) for place in _held_by(attribute, _is_setting(node, attribute, proto)))


def _held_by(attribute: onnx.AttributeProto, is_setting: bool = False) -> Iterator[Place]:
    """Go by the fields that are there, because the attribute's `type` can be unset or wrong."""
    for field, held in attribute.ListFields():
        if field.name in PLAIN_FIELDS:
            yield Place(attribute, field.name, is_setting)
        elif field.name in TENSOR_FIELDS:
            yield from map(Place, [held] if hasattr(held, "DESCRIPTOR") else held)


def _is_setting(node: onnx.NodeProto, attribute: onnx.AttributeProto, proto: onnx.ModelProto) -> bool:
    """A setting is one of ONNX's own attributes: an integer, a list of axes or sizes, a documented word, a default."""
    schema = None if is_constant(node) else _schema(node, proto)
    if schema is None or attribute.name not in schema.attributes:
        return False
    declared = schema.attributes[attribute.name]
    fields = {field.name for field, _ in attribute.ListFields()} & {*PLAIN_FIELDS, *TENSOR_FIELDS}
    if fields == {"f"}:
        return bool(attribute.f == declared.default_value.f)
    if fields in ({"s"}, {"strings"}):
        words = set(re.findall(rb"\w+", f"{declared.description} {schema.doc}".encode()))
        return node.op_type == "Einsum" or words.issuperset(attribute.strings or [attribute.s])
    if fields == {"ints"}:
        return attribute.name in LISTS_OF_SETTINGS
    return fields <= {"i"} and attribute.name != "default_int64"


def _schema(node: onnx.NodeProto, proto: onnx.ModelProto) -> onnx.defs.OpSchema | None:
    domains = STANDARD_DOMAINS if node.domain in STANDARD_DOMAINS else (node.domain,)
    version = next((entry.version for entry in proto.opset_import if entry.domain in domains), 1)
    try:
        return onnx.defs.get_schema(node.op_type, version, domains[0])
    except onnx.defs.SchemaError:
        return None
