"""Meanings of the operators that change a layout."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from ..problems import known
from ..values import Array, Ints
from .table import broadcast, means


@means(relay="layout_transform")
def relaid(x: Array, src_layout: str, dst_layout: str) -> Array:
    """Change a layout such as NCHW4c, in which c is the inner part of C, into another."""
    if src_layout == dst_layout:
        return x
    old, new = (re.findall(r"(\d*)([A-Za-z])", layout) for layout in (src_layout, dst_layout))
    old_axes, new_axes = ([letter for _, letter in parts] for parts in (old, new))
    whole = sorted(filter(str.isupper, old_axes))
    known(len(old) == len(set(old_axes)) == x.ndim and len(new) == len(set(new_axes)))
    known(whole == sorted(filter(str.isupper, new_axes)))

    def paired(axes: list[str]) -> list[str]:
        return [letter for axis in whole for letter in (axis, axis.lower()) if letter in axes]

    sizes = {axis: math.prod(n for n, letter in zip(x.shape, old_axes) if letter.upper() == axis) for axis in whole}
    for factor, letter in new:
        if factor:
            known(sizes[letter.upper()] % int(factor) == 0)
            sizes.update({letter: int(factor), letter.upper(): sizes[letter.upper()] // int(factor)})
    parts = x.transpose([old_axes.index(letter) for letter in paired(old_axes)])
    parts = parts.reshape([sizes[letter] for letter in paired(new_axes)])
    return parts.transpose([paired(new_axes).index(letter) for letter in new_axes])


@means(relax="layout_transform")
def mapped(x: Array, *, index_map: Any, pad_value: Any = None, **separators: Ints) -> Array:
    places, shape = index_map(x.shape)
    known(not any(separators.values()) and (pad_value is not None or math.prod(shape) == x.size))
    result = np.full(shape, pad_value or 0, x.dtype)
    result[tuple(broadcast(x, *places)[1:])] = x
    return result


@means(relay="nn.depth_to_space")
def depth_to_space(x: Array, *, block_size: int, layout: str, mode: str) -> Array:
    known(mode in ("DCR", "CRD"))
    x, b = relaid(x, layout, "NCHW"), block_size
    n, c, h, w = x.shape
    blocks = x.reshape(n, -1, b, b, h, w) if mode == "CRD" else np.moveaxis(x.reshape(n, b, b, -1, h, w), 3, 1)
    return relaid(blocks.transpose(0, 1, 4, 2, 5, 3).reshape(n, c // b**2, h * b, w * b), "NCHW", layout)


@means(relay="nn.space_to_depth")
def space_to_depth(x: Array, *, block_size: int, layout: str, mode: str = "DCR") -> Array:
    x, b = relaid(x, layout, "NCHW"), block_size
    n, c, h, w = x.shape
    known(mode == "DCR" and h % b == w % b == 0)
    blocks = x.reshape(n, c, h // b, b, w // b, b).transpose(0, 3, 5, 1, 2, 4)
    return relaid(blocks.reshape(n, c * b * b, h // b, w // b), "NCHW", layout)


@means(relax="nn.pixel_shuffle")
def pixel_shuffle(x: Array, *, upscale_factor: int) -> Array:
    images = depth_to_space(x.reshape(-1, *x.shape[-3:]), block_size=upscale_factor, layout="NCHW", mode="CRD")
    return images.reshape(x.shape[:-3] + images.shape[1:])
