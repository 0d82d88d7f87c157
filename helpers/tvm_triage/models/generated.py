"""Seeded inputs for a model that came without any."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tvm_triage import limits
from tvm_triage.errors import InputError
from tvm_triage.models.graph import Graph, Tensor
from tvm_triage.models.inputs import Array, element_dtype


def candidates(graph: Graph, seed: int = 0) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(seed)
    yield {name: random_like(graph.tensor(name), rng) for name in graph.inputs}


def random_like(tensor: Tensor, rng: np.random.Generator) -> Array:
    shape = [dim if isinstance(dim, int) else 2 for dim in tensor.shape or ()]
    dtype = tensor.dtype or "float32"
    values = rng.standard_normal(shape) if "float" in dtype else rng.integers(0, 2, shape)
    return np.asarray(values).astype(dtype)
