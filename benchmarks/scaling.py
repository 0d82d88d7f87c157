"""Our own time and memory at 5,000 and 50,000 nodes.

The last node is one that TVM refuses at once, so that nearly all the work is ours: reading, the reference, cutting.
"""

import tempfile
from pathlib import Path

import onnx
from real_models import diagnose


def chain(size: int) -> onnx.ModelProto:
    operators = [*(("Tanh", "Neg")[index % 2] for index in range(size - 1)), "LpNormalization"]
    nodes = [onnx.helper.make_node(op, [f"t{index}"], [f"t{index + 1}"]) for index, op in enumerate(operators)]
    first, last = (onnx.helper.make_tensor_value_info(f"t{i}", onnx.TensorProto.FLOAT, [4, 4]) for i in (0, size))
    graph = onnx.helper.make_graph(nodes, "chain", [first], [last])
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for size in (5_000, 50_000):
            print(f"== {size} nodes")
            onnx.save(chain(size), Path(folder, "chain.onnx"))
            diagnose(Path(folder, "chain.onnx"), ["--quick"])
