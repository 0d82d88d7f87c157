"""The neighbours of an ONNX model. The schemas name its operands, and say what is optional."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import onnx

from tvm_triage.errors import InputError
from tvm_triage.formats.changes.change import Aspect, Neighbours, Odds, Operand, Sketch, Variant
from tvm_triage.formats.changes.graphs import aspects_of, role_of, symbols_of
from tvm_triage.formats.changes.settings import Attribute
from tvm_triage.formats.graph import UNKNOWN, Node, Tensor
from tvm_triage.formats.onnx import converters
from tvm_triage.formats.onnx.dtypes import NAMES_A_DTYPE
from tvm_triage.formats.onnx.evaluator import output_types
from tvm_triage.formats.onnx.model import OnnxModel
from tvm_triage.formats.onnx.protos import all_graphs, copy_of
from tvm_triage.formats.onnx.structure import STANDARD_DOMAINS
from tvm_triage.formats.onnx.types import dtype_name, value_info
from tvm_triage.wording import listed

OPTIONAL = onnx.defs.OpSchema.FormalParameterOption.Optional
VARIADIC = onnx.defs.OpSchema.FormalParameterOption.Variadic
OLD_OPSETS = 13


def neighbours(model: OnnxModel) -> Neighbours[OnnxModel]:
    nodes = _Nodes(model, model.graph.names)
    return Neighbours(nodes.sketch, nodes.aspects(), nodes.neighbour)


def with_fix(model: OnnxModel, title: str, names: Collection[str], together: bool) -> OnnxModel | None:
    """Make the change with this title to these nodes of a whole model: to all at once, or to each on its own."""
    changed = model
    for group in [names] if together else [[name] for name in names]:
        nodes = _Nodes(changed, group, values_from=model)
        variants = (variant for aspect in nodes.aspects() for variant in aspect.variants)
        if variant := next((variant for variant in variants if variant.fix == title), None):
            changed = model.variant(nodes.edited(variant.apply(nodes.sketch))[0])
    return None if changed is model else changed


class _Nodes:
    def __init__(self, model: OnnxModel, names: Collection[str], values_from: OnnxModel | None = None) -> None:
        self._model, self._source = model, values_from or model
        self._protos = {n.name: n for graph in all_graphs(model.proto.graph) for n in graph.node if n.name in names}
        self._nodes = [self._source.graph.node(name) for name in self._source.graph.in_order(self._protos)]
        self._are_several = len(self._nodes) > 1

    @cached_property
    def sketch(self) -> Sketch:
        model = self._source
        operands: dict[str, Operand] = {}
        graph, quotable = model.graph, model.anonymiser.setting_values()
        made = {tensor for node in self._nodes for tensor in node.outputs}
        inner = {v.name for body in [*all_graphs(model.proto.graph)][1:] for v in (*body.input, *body.initializer)}
        for node in self._nodes:
            schema = self._schema(node)
            for position, tensor in enumerate(node.inputs):
                value = model.value_or_none(tensor) if tensor and tensor not in {*made, *inner, *operands} else None
                if isinstance(value, np.ndarray) and value.dtype.kind not in "OSUc":
                    formal = _formal(schema and schema.inputs, position)
                    name = formal.name if formal and formal.option != VARIADIC else ""
                    operands[tensor] = Operand(
                        role_of(node, position, self._are_several, name),
                        value,
                        graph.tensor(tensor).constant,
                        {} if graph.tensor(tensor).constant else symbols_of(graph, tensor, value.ndim),
                        tensor in model.format.operators.shape_arguments(node) or name in ("axis", "k", "cond", "M"),
                        tensor in quotable,
                        bool(schema) and ("broadcast" in (schema.doc or "") or node.op == "MatMul"),
                    )
        return Sketch(operands)

    def aspects(self) -> list[Aspect[Sketch]]:
        found = [attribute for node in self._nodes for attribute in self._attributes(node)]
        optional = [aspect for node in self._nodes for aspect in (*self._optional(node), *self._absent(node))]
        return aspects_of(self.sketch, found, self._are_several, [*optional, *self._opset()])

    def neighbour(self, sketch: Sketch) -> OnnxModel:
        """ONNX Runtime runs some models that the specification forbids, so onnx checks the types too."""
        proto, inputs = self.edited(sketch)
        for graph in all_graphs(proto.graph):
            del graph.value_info[:]
            for output in graph.output:
                if output.type.HasField("tensor_type"):
                    output.ClearField("type")
        types = output_types(proto, inputs)
        if types is None and self._is_strictly_valid:
            raise InputError("The types of these nodes do not fit.")
        for output in proto.graph.output:
            if (tensor := (types or {}).get(output.name)) and not output.HasField("type"):
                shape = tensor.shape and (UNKNOWN,) * len(tensor.shape)
                output.CopyFrom(value_info(output.name, replace(tensor, shape=shape)))
        model = self._model.variant(proto, inputs)
        return self._in_opset(model, sketch.opset) if sketch.opset else model

    def _in_opset(self, model: OnnxModel, opset: int) -> OnnxModel:
        """Most nodes are valid as they are. onnx's converter rewrites the others, and must add no operator."""
        proto = copy_of(model.proto)
        for entry in proto.opset_import:
            entry.version = opset if entry.domain in STANDARD_DOMAINS else entry.version
        pairs = [(node, self._schema(node, opset)) for node in model.graph.nodes]
        if all(
            s.attributes.keys() >= node.attributes.keys() and s.min_input <= len(node.inputs) <= s.max_input
            for node, s in pairs
        ):
            other = model.variant(proto) if output_types(proto, model.inputs) is not None else None
        else:
            other = converters.in_opset(model, opset)
        if other is None or [node.op for node in other.graph.nodes] != [node.op for node in model.graph.nodes]:
            raise InputError(f"These nodes have no form in opset {opset}.")
        return other

    def edited(self, sketch: Sketch) -> tuple[onnx.ModelProto, dict[str, Any]]:
        proto, inputs = copy_of(self._model.proto), dict(self._model.inputs)
        for name, operand in sketch.operands.items():
            if name in sketch.left_out or operand is not self.sketch.operands[name]:
                inputs.pop(name, None)
                self._replace(proto.graph, name, None if name in sketch.left_out else operand)
                inputs |= {} if operand.is_constant or name in sketch.left_out else {name: operand.value}
        _remove(proto.graph.output, sketch.left_out)
        for node in (node for graph in all_graphs(proto.graph) for node in graph.node if node.name in self._protos):
            for tensors in (node.input, node.output):
                tensors[:] = ["" if tensor in sketch.left_out else tensor for tensor in tensors]
                while sketch.left_out and tensors and not tensors[-1]:
                    tensors.pop()
            for (owner, name), value in sketch.attributes.items():
                if owner == node.name:
                    _remove(node.attribute, [name])
                    if name in NAMES_A_DTYPE and value:
                        value = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(value))
                    node.attribute.extend([] if value is None else [onnx.helper.make_attribute(name, value)])
        for (owner, position), value_in in sketch.added.items():
            node = next(node for graph in all_graphs(proto.graph) for node in graph.node if node.name == owner)
            node.input.extend([""] * (position + 1 - len(node.input)))
            node.input[position] = f"{node.output[0]}_input{position}"
            proto.graph.initializer.append(self._model.store.tensor(node.input[position], value_in(sketch)))
        order = (value.name for value in proto.graph.input)
        return proto, {name: inputs[name] for name in order if name in inputs}

    def _replace(self, main: onnx.GraphProto, name: str, operand: Operand | None) -> None:
        """A Constant stays a Constant, and an input keeps its place: an importer may treat another form differently."""
        tensor = operand and operand.is_constant and self._model.store.tensor(name, operand.value)
        _remove(main.initializer, [name])
        _remove(main.value_info, [name])
        for graph in all_graphs(main):
            for node in [node for node in graph.node if name in node.output]:
                if tensor:
                    node.CopyFrom(onnx.helper.make_node("Constant", [], [name], node.name, value=tensor))
                    return
                graph.node.remove(node)
        if operand is None or tensor:
            _remove(main.input, [name])
            main.initializer.extend([tensor] if tensor else [])
            return
        dims = tuple(UNKNOWN if str(dim).startswith(UNKNOWN) else dim for dim in operand.dims)
        declared = next((value for value in main.input if value.name == name), None) or main.input.add()
        declared.CopyFrom(value_info(name, Tensor(operand.value.dtype.name, dims)))

    @cached_property
    def _is_strictly_valid(self) -> bool:
        return output_types(self._model.proto, self._model.inputs) is not None

    def _schema(self, node: Node, opset: int | None = None) -> Any:
        is_standard = self._protos[node.name].domain in STANDARD_DOMAINS
        return converters.schema_of(node.op, opset or self._model.opset) if is_standard else None

    def _attributes(self, node: Node) -> Iterator[Attribute]:
        if not (schema := self._schema(node)):
            return
        given = {attribute.name: attribute for attribute in self._protos[node.name].attribute}
        quotable = self._source.anonymiser.setting_attributes.get(node.name, ())
        first = self._source.value_or_none(node.inputs[0]) if node.inputs else None
        rank = first.ndim if isinstance(first, np.ndarray) else 0
        rank += np.size(self._axes(node)) if node.op == "Unsqueeze" else 0
        for name, declared in sorted(schema.attributes.items()):
            default = _value(declared.default_value)
            if (value := _value(given[name]) if name in given else default) is not None:
                is_quotable = name in quotable or name not in given
                optional = not declared.required
                yield Attribute(node.name, node.op, name, value, rank, default, optional, name in given, is_quotable)

    def _axes(self, node: Node) -> Any:
        return next((_value(given) for given in self._protos[node.name].attribute if given.name == "axes"), [])

    def _optional(self, node: Node) -> Iterator[Aspect[Sketch]]:
        """Each optional input is left out alone. The outputs go together, since one code path makes them."""
        schema, graph = self._schema(node), self._source.graph

        def optional(formals: Any, tensors: tuple[str, ...]) -> dict[str, str]:
            pairs = ((tensor, _formal(formals, position)) for position, tensor in enumerate(tensors))
            return {tensor: formal.name for tensor, formal in pairs if tensor and formal and formal.option == OPTIONAL}

        def aspect(kind: str, names: dict[str, str], groups: list[list[str]]) -> Aspect[Sketch]:
            label = f"the optional {kind}{'s' * (len(names) > 1)} {listed(names.values())}"
            label += f" of {node.op}" * self._are_several
            variants = [Variant(f"without {listed(names[t] for t in g)}", partial(_leaving_out, g)) for g in groups]
            return Aspect(label, f"with {label}", variants, Odds.UNUSUAL)

        for tensor, name in optional(schema and schema.inputs, node.inputs).items():
            if tensor in self.sketch.operands and len(graph.consumers[tensor]) == 1:
                yield aspect("input", {tensor: name}, [[tensor]])
        extra = optional(schema and schema.outputs, node.outputs)
        first = next(filter(None, node.outputs), "")
        if extra := {tensor: name for tensor, name in extra.items() if tensor not in (*graph.consumers, first)}:
            yield aspect("output", extra, [list(extra), *([tensor] for tensor in extra if len(extra) > 1)])

    def _absent(self, node: Node) -> Iterator[Aspect[Sketch]]:
        """Give an optional input that the node lacks. Its shape is a guess, so several are proposed."""
        formals = getattr(self._schema(node), "inputs", ())
        given = {formal.type_str: t for formal, t in zip(formals, node.inputs, strict=False) if t in self.sketch.data}
        for position, formal in enumerate(formals):
            is_absent = formal.option == OPTIONAL and not any(node.inputs[position : position + 1])
            if is_absent and (like := given.get(formal.type_str)):
                adding = (partial(_adding, (node.name, position), like, rank) for rank in (None, 1, 0))
                label = f"the optional input {formal.name}" + f" of {node.op}" * self._are_several
                variants = [Variant(f"with {formal.name}", add) for add in adding]
                yield Aspect(label, f"without {label}", variants, is_setting=True)

    def _opset(self) -> Iterator[Aspect[Sketch]]:
        """Propose the common opsets in which an operator has another definition, the newer ones first."""

        def definitions(opset: int) -> tuple[int | None, ...]:
            return tuple(schema and schema.since_version for schema in (self._schema(n, opset) for n in self._nodes))

        own = self._model.opset
        seen, others = {definitions(own)}, []
        for opset in sorted(converters.COMMON_OPSETS, key=lambda opset: (opset < own, abs(opset - own))):
            if definitions(opset) not in seen and all(definitions(opset)):
                seen.add(definitions(opset))
                others.append(opset)
        old, new = self._schema(self._nodes[0]), self._schema(self._nodes[0], next(iter(others), own))
        inputs = {formal.name for formal in new.inputs} if old and new and not self._are_several else set()
        moved = next((name for name in self._nodes[0].attributes if name in inputs), None)
        variants = [Variant(f"at opset {opset}", partial(replace, opset=opset)) for opset in others]
        phrase = f"at opset {own}" + f", where {moved} is an attribute" * bool(moved)
        yield Aspect(
            "the opset", phrase, variants, Odds.UNUSUAL if own < OLD_OPSETS else Odds.ORDINARY, "opset|version"
        )


def _formal(formals: Any, position: int) -> Any:
    return formals[min(position, len(formals) - 1)] if formals else None


def _value(attribute: onnx.AttributeProto) -> Any:
    """Return None for what is not varied: a tensor, a body, a list of words."""
    if attribute.type not in (attribute.INT, attribute.INTS, attribute.FLOAT, attribute.FLOATS, attribute.STRING):
        return None
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.name in NAMES_A_DTYPE and isinstance(value, int):
        return dtype_name(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _remove(messages: Any, names: Collection[str]) -> None:
    for message in [message for message in messages if message.name in names]:
        messages.remove(message)


def _adding(place: tuple[str, int], like: str, rank: int | None, sketch: Sketch) -> Sketch:
    """The new input has the dtype of the operand `like`, and its first `rank` sizes."""

    def value_in(sketch: Sketch) -> Any:
        other = sketch.operands[like].value
        return np.ones(other.shape[:rank], other.dtype)

    return replace(sketch, added={**sketch.added, place: value_in})


def _leaving_out(tensors: list[str], sketch: Sketch) -> Sketch:
    return replace(sketch, left_out=(*sketch.left_out, *tensors))
