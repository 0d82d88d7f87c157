"""Renames everything in a model that its author named."""

import re
from collections.abc import Callable
from typing import Any

import onnx

from tvm_triage.formats.onnx.protos import copy_of
from tvm_triage.formats.onnx.structure import every

Rename = Callable[[str], str]

IDENTIFIER = re.compile(r"[^\W\d]\w*")
PUBLIC_DOMAIN = re.compile(r"|ai\.onnx(?:\.ml|\.preview|\.preview\.training|\.contrib)?|com\.microsoft(?:\.nchwc)?")


def own_operators(proto: onnx.ModelProto) -> set[str]:
    """Name the local functions, and the operators of domains that are not public."""
    custom = {node.op_type for node in every(onnx.NodeProto, proto) if not PUBLIC_DOMAIN.fullmatch(node.domain)}
    return {name for name in custom | {function.name for function in proto.functions} if not onnx.defs.has(name)}


def renamed(original: onnx.ModelProto, rename: Rename) -> onnx.ModelProto:
    def dimension(name: str) -> str:
        """TVM reads arithmetic in a dimension's name, so that stays."""
        return IDENTIFIER.sub(lambda word: rename(word[0]), name)

    proto, own = with_other_names(original, rename, rename, dimension, rename), own_operators(original)
    for function in proto.functions:
        if function.name in own:
            _rename_parameters(function, rename)
            function.name = rename(function.name)
    nodes: list[Any] = list(every(onnx.NodeProto, proto))
    for node in (node for node in nodes if node.op_type in own):
        node.op_type = rename(node.op_type)
        for attribute in node.attribute:
            attribute.name = rename(attribute.name)
    for caller in (*nodes, *proto.functions):
        if caller.overload:
            caller.overload = rename(caller.overload)
    for member in (*nodes, *proto.functions, *every(onnx.OperatorSetIdProto, proto)):
        if not PUBLIC_DOMAIN.fullmatch(member.domain):
            member.domain = rename(member.domain)
    return proto


def with_other_names(
    original: onnx.ModelProto, node_name: Rename, tensor_name: Rename, dimension_name: Rename, graph_name: Rename
) -> onnx.ModelProto:
    """Rename nodes, tensors, dimensions and graphs, also those in bodies and in local functions."""
    proto = copy_of(original)
    for graph in every(onnx.GraphProto, proto):
        graph.name = graph_name(graph.name)
    values: list[Any] = [*every(onnx.ValueInfoProto, proto), *every(onnx.TensorProto, proto)]
    for value in values:
        if value.name:
            value.name = tensor_name(value.name)
    for dimension in every(onnx.TensorShapeProto.Dimension, proto):
        if dimension.dim_param:
            dimension.dim_param = dimension_name(dimension.dim_param)
    nodes: list[Any] = list(every(onnx.NodeProto, proto))
    for node in nodes:
        node.name = node.name and node_name(node.name)
        if not node.name:
            node.ClearField("name")
    for user in (*nodes, *proto.functions):
        for tensors in (user.input, user.output):
            tensors[:] = [name and tensor_name(name) for name in tensors]
    return proto


def _rename_parameters(function: onnx.FunctionProto, rename: Rename) -> None:
    function.attribute[:] = map(rename, list(function.attribute))
    for default in function.attribute_proto:
        default.name = rename(default.name)
    for attribute in every(onnx.AttributeProto, function):
        if attribute.ref_attr_name:
            attribute.ref_attr_name = rename(attribute.ref_attr_name)
