"""Takes a node out of a model, and gives its input to the nodes that read its result."""

import onnx

from tvm_triage.formats.onnx.protos import all_graphs, copy_of


def bypassed(proto: onnx.ModelProto, node: str, source: str) -> onnx.ModelProto:
    """`node` is in the main graph, and has one result. `source` is the input that takes the place of that result.

    If the result is an output of the model, `source` must be an input of the model.
    """
    proto = copy_of(proto)
    gone = proto.graph.node.pop([each.name for each in proto.graph.node].index(node))
    for output in (output for output in proto.graph.output if output.name == gone.output[0]):
        output.CopyFrom(next(value for value in proto.graph.input if value.name == source))
    read = {output.name for output in proto.graph.output}
    for graph in all_graphs(proto.graph):
        for reader in graph.node:
            reader.input[:] = [source if name == gone.output[0] else name for name in reader.input]
            read.update(reader.input)
    for field in (proto.graph.input, proto.graph.initializer):
        for index in reversed(range(len(field))):
            if field[index].name in gone.input and field[index].name not in read:
                del field[index]
    return proto
