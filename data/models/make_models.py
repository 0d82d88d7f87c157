"""Makes the models of the notebooks, beside this file: python data/models/make_models.py

Each has the layout of a real network at a toy size. The weights are seeded noise, so none predicts anything.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
Shape = Sequence[int | str]


class Net:
    """Builds a graph in which each node has one output, named after the node."""

    def __init__(self, name: str) -> None:
        self._graph = onnx.GraphProto(name=name)
        self._rng = np.random.default_rng(0)

    def input(self, name: str, shape: Shape, dtype: int = FLOAT) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, tensor: str, shape: Shape, dtype: int = FLOAT) -> None:
        self._graph.output.append(helper.make_tensor_value_info(tensor, dtype, shape))

    def add(self, name: str, op: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is no tensor's name becomes a constant: float32 or int64."""
        names = [x if isinstance(x, str) else self._constant(f"{name}.{i}", x) for i, x in enumerate(inputs)]
        self._graph.node.append(helper.make_node(op, names, [f"{name}:0"], name, **attributes))
        return f"{name}:0"

    def weight(self, *shape: int, fan_in: int = 1) -> Any:
        return self._rng.standard_normal(shape) / np.sqrt(fan_in)

    def conv(
        self, name: str, x: str, channels: tuple[int, int], kernel: Sequence[int] = (3, 3), stride: int = 1
    ) -> str:
        given, made = channels
        weight = self.weight(made, given, *kernel, fan_in=given * int(np.prod(kernel)))
        geometry = {
            "kernel_shape": kernel,
            "pads": [size // 2 for size in kernel] * 2,
            "strides": [stride] * len(kernel),
        }
        return self.add(name, "Conv", x, weight, self.weight(made, fan_in=100), **geometry)

    def stage(self, name: str, x: str, channels: tuple[int, int]) -> str:
        """Halves the image, then one residual block."""
        same = (channels[1], channels[1])
        x = self.add(f"{name}/down_relu", "Relu", self.conv(f"{name}/down", x, channels, stride=2))
        y = self.add(f"{name}/relu1", "Relu", self.conv(f"{name}/conv1", x, same))
        y = self.add(f"{name}/skip", "Add", self.conv(f"{name}/conv2", y, same), x)
        return self.add(f"{name}/relu2", "Relu", y)

    def model(self) -> onnx.ModelProto:
        model = helper.make_model(self._graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        onnx.checker.check_model(model, full_check=True)
        return model

    def _constant(self, name: str, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def retrieval() -> onnx.ModelProto:
    """An image embedding: a residual backbone, generalised-mean pooling and a normalised projection."""
    net = Net("retrieval")
    x = net.input("image", [1, 3, 64, 64])
    for index, channels in enumerate([(3, 8), (8, 8), (8, 16), (16, 16)], 1):
        x = net.stage(f"layer{index}", x, channels)
    x = net.add("pool/floor", "Max", x, 1e-6)
    x = net.add("pool/cube", "Pow", x, 3)
    x = net.add("pool/mean", "GlobalAveragePool", x)
    x = net.add("pool/root", "Pow", x, 1 / 3)
    x = net.add("head/flatten", "Flatten", x)
    x = net.add("head/project", "Gemm", x, net.weight(16, 32, fan_in=16), net.weight(32, fan_in=100))
    energy = net.add("norm/sum", "ReduceSum", net.add("norm/square", "Pow", x, 2.0), [1])
    net.output(net.add("norm/divide", "Div", x, net.add("norm/length", "Sqrt", energy)), [1, 32])
    return net.model()


def ssd() -> onnx.ModelProto:
    """A single-shot detector: class and box heads at two scales, anchors, and non-maximum suppression."""
    net = Net("ssd")
    x = net.input("image", [1, 3, 16, 16])
    heads: dict[str, list[str]] = {"class": [], "box": []}
    for index, channels in enumerate([(3, 8), (8, 8)], 1):
        x = net.add(f"layer{index}/relu", "Relu", net.conv(f"layer{index}/conv", x, channels, stride=2))
        for kind, width in (("class", 3), ("box", 4)):
            y = net.conv(f"{kind}{index}/conv", x, (8, width))
            heads[kind].append(net.add(f"{kind}{index}/flatten", "Reshape", y, [1, width, -1]))
    scores = net.add("scores", "Sigmoid", net.add("class/concat", "Concat", *heads["class"], axis=2))
    offsets = net.add("box/concat", "Concat", *heads["box"], axis=2)
    offsets = net.add("box/transpose", "Transpose", offsets, perm=[0, 2, 1])
    offsets = net.add("decode/matrix", "Reshape", offsets, [-1, 4])
    anchors = _anchors([8, 4])
    offsets = net.add("decode/scale", "Mul", offsets, 0.1 * np.tile(anchors[:, 2:] - anchors[:, :2], 2))
    boxes = net.add("decode/batch", "Unsqueeze", net.add("decode/shift", "Add", offsets, anchors), [0])
    kept = net.add("nms", "NonMaxSuppression", boxes, scores, [5], [0.5], [0.6])
    rows = net.add("select/rows", "Gather", kept, 2, axis=1)
    net.output(net.add("select/boxes", "Gather", boxes, rows, axis=1), [1, "detections", 4])
    net.output(net.add("select/labels", "Gather", kept, 1, axis=1), ["detections"], INT64)
    return net.model()


def _anchors(grids: Sequence[int]) -> Any:
    boxes = [np.array([y - 1, x - 1, y + 2, x + 2]) / grid for grid in grids for y, x in np.ndindex(grid, grid)]
    return np.stack(boxes)


def keypoints() -> onnx.ModelProto:
    """A hand tracker: joint heat maps, depth, and the pixels of each joint's map that lie on the hand."""
    net = Net("keypoints")
    x = net.stage("layer2", net.stage("layer1", net.input("image", [1, 1, 32, 24]), (1, 8)), (8, 8))
    for head in ("heat", "depth"):
        net.output(net.add(f"{head}/sigmoid", "Sigmoid", net.conv(f"{head}/conv", x, (8, 4))), [1, 4, 8, 6])
    hand = net.add("mask/threshold", "Greater", net.conv("mask/conv", x, (8, 1)), 0.0)
    pixels = net.add("pixels/nonzero", "NonZero", net.add("mask/expand", "Expand", hand, [1, 4, 8, 6]))
    net.output(net.add("pixels/transpose", "Transpose", pixels, perm=[1, 0]), ["pixels", 4], INT64)
    return net.model()


def speech(length_is_input: bool) -> onnx.ModelProto:
    """Text to spectrogram: an encoder, a predictor of each token's duration, and a decoder of that many frames."""
    net, length, width = Net("speech"), 12, 8
    tokens, used = net.input("tokens", [1, length], INT64), net.input("used_length", [1], INT64)
    padded = net.input("padded_length", [], INT64) if length_is_input else length
    padding = net.add("mask/padding", "GreaterOrEqual", net.add("mask/range", "Range", 0, padded, 1), used)
    x = net.add("encoder/embed", "Gather", net.weight(40, width), tokens)
    x = net.add("encoder/transpose", "Transpose", x, perm=[0, 2, 1])
    x = net.add("encoder/relu", "Relu", net.conv("encoder/conv", x, (width, width), [3]))
    x = net.add("encoder/masked", "Where", padding, 0.0, x)

    durations = net.add("duration/exp", "Exp", net.conv("duration/conv", x, (width, 1), [3]))
    durations = net.add("duration/row", "Reshape", net.add("duration/ceil", "Ceil", durations), [1, length])
    total = net.add("length/sum", "ReduceSum", durations, keepdims=0)
    frames = net.add("frames/range", "Range", 0, net.add("length/cast", "Cast", total, to=INT64), 1)
    frames = net.add("frames/column", "Unsqueeze", net.add("frames/cast", "Cast", frames, to=FLOAT), [1])
    ends = net.add("align/ends", "MatMul", durations, np.triu(np.ones((length, length))))
    passed = net.add("align/count", "Cast", net.add("align/passed", "GreaterOrEqual", frames, ends), to=INT64)
    owner = net.add("align/token", "ReduceSum", passed, [1], keepdims=0)

    x = net.add("decoder/repeat", "Gather", net.conv("decoder/conv", x, (width, 16), [3]), owner, axis=2)
    net.output(net.add("decoder/tanh", "Tanh", x), [1, 16, "frames"])
    return net.model()


def all_models() -> dict[str, onnx.ModelProto]:
    return {
        "retrieval": retrieval(),
        "ssd": ssd(),
        "keypoints": keypoints(),
        "speech": speech(length_is_input=True),
        "speech-fixed-length": speech(length_is_input=False),
    }


if __name__ == "__main__":
    for stem, made in all_models().items():
        onnx.save(made, Path(__file__).with_name(f"{stem}.onnx"))
