"""Everything that a model holds, in bodies and local functions too, and the limits on how much."""

from collections.abc import Iterable, Iterator

import onnx

from tvm_triage import limits
from tvm_triage.errors import InputError

_FunctionId = tuple[str, str, str]


def _bodies(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def check_size(proto: onnx.ModelProto, subject: str) -> None:
    """Measures the model as it will be once its functions are inlined, without inlining them."""
    functions = {(function.domain, function.name, function.overload): function for function in proto.functions}
    measured: dict[_FunctionId, tuple[int, int] | None] = {}

    def measure_call(key: _FunctionId) -> tuple[int, int]:
        if key not in measured:
            measured[key] = None
            measured[key] = measure(functions[key].node)
        if (size := measured[key]) is None:
            raise InputError(f"{subject} has a function, {key[1]!r}, that calls itself, which ONNX forbids.")
        return size

    def measure(nodes: Iterable[onnx.NodeProto]) -> tuple[int, int]:
        count = depth = 0
        for node in nodes:
            key = (node.domain, node.op_type, node.overload) if functions else None
            own, own_depth = measure_call(key) if key in functions else (1, 0)
            count, depth = count + own, max(depth, own_depth)
            for inner, inner_depth in (measure(body.node) for body in _bodies(node)):
                count, depth = count + inner, max(depth, own_depth + inner_depth + 1)
            if count > limits.MAX_NODES:
                raise InputError(f"{subject} has more than {limits.MAX_NODES:,} nodes, which is the limit.")
        return count, depth

    try:
        _, nesting = measure(proto.graph.node)
    except RecursionError:
        raise InputError(f"{subject} has functions or bodies nested hundreds deep, which is too deep.") from None
    if nesting > limits.MAX_NESTING:
        raise too_deep(subject)


def too_deep(subject: str) -> InputError:
    return InputError(f"{subject} has Ifs or Loops nested deeper than the limit of {limits.MAX_NESTING}.")


def stored_tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Each initializer and tensor attribute. onnx's own walk is private, and misses sparse ones."""
    yield from _in_graph(proto.graph)
    for function in proto.functions:
        yield from _in_attributes(function.attribute_proto)
        for node in function.node:
            yield from _in_attributes(node.attribute)


def _in_graph(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    for node in graph.node:
        yield from _in_attributes(node.attribute)


def _in_attributes(attributes: Iterable[onnx.AttributeProto]) -> Iterator[onnx.TensorProto]:
    for attribute in attributes:
        # By what is there rather than by `type`, which can be unset or wrong.
        for field, value in attribute.ListFields():
            if field.message_type is not None:
                for held in [value] if hasattr(value, "DESCRIPTOR") else value:
                    yield from _in_value(held)


def _in_value(value: object) -> Iterator[onnx.TensorProto]:
    if isinstance(value, onnx.TensorProto):
        yield value
    elif isinstance(value, onnx.SparseTensorProto):
        yield from (value.values, value.indices)
    elif isinstance(value, onnx.GraphProto):
        yield from _in_graph(value)
