"""Saves small SSD heads as MXNet checkpoints, with seeded weights: python ssd_heads.py FOLDER. It needs MXNet."""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np

SHAPE = (1, 3, 16, 16)
ANCHORS, CLASSES = 2, 3


def convolution(data: mx.sym.Symbol, filters: int, name: str, stride: int = 1) -> mx.sym.Symbol:
    window = {"kernel": (3, 3), "pad": (1, 1), "stride": (stride, stride)}
    return mx.sym.Convolution(data, num_filter=filters, no_bias=True, name=name, **window)


def head(levels: list[mx.sym.Symbol], filters: int, name: str) -> mx.sym.Symbol:
    """One prediction for each anchor of each level, laid end to end."""
    parts = []
    for index, level in enumerate(levels):
        predicted = convolution(level, filters, f"{name}{index}")
        last = mx.sym.transpose(predicted, axes=(0, 2, 3, 1), name=f"{name}{index}_transpose")
        parts.append(mx.sym.Flatten(last, name=f"{name}{index}_flatten"))
    return mx.sym.Concat(*parts, dim=1, name=f"{name}_concat")


def detector(upsampling_groups: int | None) -> mx.sym.Symbol:
    fine = mx.sym.Activation(convolution(mx.sym.var("data"), 8, "stem", 2), act_type="relu", name="stem_relu")
    coarse = mx.sym.Pooling(fine, kernel=(2, 2), stride=(2, 2), pool_type="max", name="pool")
    if upsampling_groups:
        doubling = {"kernel": (4, 4), "stride": (2, 2), "pad": (1, 1), "num_filter": 8}
        raised = mx.sym.Deconvolution(coarse, num_group=upsampling_groups, name="upsample", **doubling)
        fine = mx.sym.elemwise_add(fine, raised, name="merge")
    scores = mx.sym.Reshape(head([fine, coarse], ANCHORS * CLASSES, "cls"), shape=(0, -1, CLASSES), name="scores")
    channels_first = mx.sym.transpose(scores, axes=(0, 2, 1), name="scores_transpose")
    probabilities = mx.sym.softmax(channels_first, axis=1, name="cls_prob")
    return mx.sym.Group([probabilities, head([fine, coarse], ANCHORS * 4, "loc")])


def main(folder: Path) -> None:
    for name, groups in (("heads", None), ("heads-upsampled", 8)):
        symbol, random = detector(groups), np.random.default_rng(0)
        shapes = dict(zip(symbol.list_arguments(), symbol.infer_shape(data=SHAPE)[0], strict=True))
        weights = {key: mx.nd.array(random.normal(0, 0.2, shape)) for key, shape in shapes.items() if key != "data"}
        mx.model.save_checkpoint(str(folder / name), 0, symbol, weights, {})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
