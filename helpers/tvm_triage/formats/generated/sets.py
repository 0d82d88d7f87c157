"""Generates all inputs of a model. Each value is chosen by how the graph uses it, or else by its name."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tvm_triage import limits
from tvm_triage.formats.generated.draws import check_bytes, count_bytes, is_float, numpy_dtype, random_like
from tvm_triage.formats.generated.indices import distinct_targets, index_bound
from tvm_triage.formats.generated.operands import FIXED, operand_values
from tvm_triage.formats.generated.sizes import Scale, Sizing
from tvm_triage.formats.generated.uses import Use, uses_of, words
from tvm_triage.formats.graph import Graph, Tensor
from tvm_triage.formats.inputs import Array, Value
from tvm_triage.formats.shapes import Dims, is_size

_SMALL = Scale(batch=1, length=8, side=64, samples=16_000)
_LARGE = Scale(batch=1, length=128, side=224, samples=512)
_ONES = Scale(batch=1, length=1, side=1, samples=1)
# A scale, and the value for all integers whose use is not understood (None draws them).
_ATTEMPTS = ((_SMALL, None), (_SMALL, 1), (_LARGE, None), (_ONES, 1), (_SMALL, 0), (_ONES, 0))

_POSITIVE = (0.5, 1.5)
_RANGES = {
    **dict.fromkeys((("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Pow", 0), ("ReduceLogSum", 0)), _POSITIVE),
    **dict.fromkeys((("Div", 1), ("Mod", 1), ("BatchNormalization", 4)), _POSITIVE),
    **dict.fromkeys((("QuantizeLinear", 1), ("DequantizeLinear", 1)), (0.02, 0.1)),
    **{(op, at): (0.02, 0.1) for op in ("QLinearConv", "QLinearMatMul") for at in (1, 4, 6)},
    **dict.fromkeys((("Asin", 0), ("Acos", 0), ("Atanh", 0), ("Bernoulli", 0)), (0.05, 0.95)),
    **dict.fromkeys((("Acosh", 0), ("acosh", 0)), (1.1, 3.0)),
    **dict.fromkeys((("log", 0), ("sqrt", 0), ("rsqrt", 0), ("power", 0), ("nn.batch_norm", 4)), _POSITIVE),
    **dict.fromkeys((("asin", 0), ("acos", 0), ("atanh", 0)), (0.05, 0.95)),
}
_SORTED = {("bucketize", 1), ("searchsorted", 0)}
_SMALL_INTEGERS = {("Div", 1), ("Mod", 1), ("Pow", 1), ("BitShift", 1)}
_POSITIVE_WORDS = {"scale", "scales", "speed", "temperature", "penalty", "var", "variance", "std", "sigma"}
_LENGTH_WORDS = {"len", "lens", "length", "lengths", "seqlen", "seqlens"}


def candidates(graph: Graph, seed: int = 0) -> Iterator[dict[str, Value]]:
    """Yield a few sets of inputs, the most realistic first. Only running the model shows which are valid."""
    tried: list[object] = []
    for scale, plain_integer in _ATTEMPTS:
        sizing = Sizing(graph, scale)
        types = [(numpy_dtype(graph.tensor(name)), shape) for name, shape in sizing.inputs.items()]
        attempt = (sizing.inputs, plain_integer if any(dtype.kind in "biu" for dtype, _ in types) else None)
        if attempt in tried or (tried and count_bytes(types) > limits.MAX_GENERATED_BYTES):
            continue
        check_bytes(types)
        tried.append(attempt)
        generator = _InputGenerator(graph, sizing, plain_integer, np.random.default_rng(seed))
        yield {name: generator.value(name) for name in graph.inputs}


def is_plain_data(graph: Graph, name: str) -> bool:
    """Return whether nothing that we know about this input limits its values."""
    uses, sizing = uses_of(graph, name), Sizing(graph, _SMALL)
    if words(name) & {"mask", *_POSITIVE_WORDS, *_LENGTH_WORDS} or index_bound(uses, sizing):
        return False
    return not any(use.operand in _RANGES or use.operand in FIXED for use in uses)


def can_be_scaled(graph: Graph, name: str) -> bool:
    """Return whether this input is plain data, or only has to be positive."""
    return is_plain_data(graph, name) or any(_RANGES.get(use.operand) == _POSITIVE for use in uses_of(graph, name))


def _is_range_limit(uses: list[Use]) -> bool:
    return any(use.operand == ("Range", 1) for use in uses)


@dataclass(frozen=True)
class _InputGenerator:
    graph: Graph
    sizing: Sizing
    plain_integer: int | None
    rng: np.random.Generator

    def value(self, name: str) -> Value:
        if "sequence" in (self.graph.tensor(name).dtype or ""):
            return [self._random(name), self._random(name)]
        dtype = numpy_dtype(self.graph.tensor(name))
        if dtype.kind in "Oc":
            return self._random(name)
        uses, shape = uses_of(self.graph, name), self.sizing.inputs[name]
        values = self._operand(uses, shape)
        if values is None:
            values = self._floats(name, uses, shape) if is_float(dtype) else self._integers(name, uses, shape)
        return np.broadcast_to(values, shape).astype(dtype, order="C")

    def _random(self, name: str) -> Array:
        return random_like(Tensor(self.graph.tensor(name).dtype, self.sizing.inputs[name]), self.rng)

    def _operand(self, uses: list[Use], shape: Dims) -> Array | None:
        count = math.prod(shape)
        for use in uses if count <= 2 * limits.MAX_RANK else ():
            if values := operand_values(use, count, self.sizing):
                return np.resize(values, shape)
        targets = (distinct_targets(use, shape, self.sizing, self.rng) for use in uses)
        return next((indices for indices in targets if indices is not None), None)

    def _floats(self, name: str, uses: list[Use], shape: Dims) -> Any:
        if bound := index_bound(uses, self.sizing):  # TensorFlow's converters cast ids from floats.
            return self.rng.integers(0, bound, shape)
        if "mask" in words(name):
            return 1
        if _is_range_limit(uses):
            return self._length_for(name)
        if shape and any(use.operand in _SORTED for use in uses):
            return np.sort(self._random(name))
        ranges = [_RANGES[use.operand] for use in uses if use.operand in _RANGES]
        if ranges or words(name) & _POSITIVE_WORDS:
            low, high = ranges[0] if ranges else (0.9, 1.1)
            return low + (high - low) * self.rng.random(shape, np.float32)
        return self._random(name)

    def _integers(self, name: str, uses: list[Use], shape: Dims) -> Any:
        named, bound = words(name), index_bound(uses, self.sizing)
        if named & {"position", "positions", "pos"} and shape:
            return np.arange(shape[-1]) % (bound or shape[-1] or 1)
        if named & {"type", "segment"}:
            return 0
        if bound:
            dtype = numpy_dtype(self.graph.tensor(name))
            return self.rng.integers(0, min(bound, np.iinfo(dtype).max if dtype.kind in "iu" else 2), shape)
        if "mask" in named:
            return 1
        if any(use.operand in _SMALL_INTEGERS for use in uses):
            return self.rng.integers(1, 4, shape)
        if _is_range_limit(uses) and self.plain_integer is None:
            return self._length_for(name)
        return self._by_name(name) if self.plain_integer is None else self.plain_integer

    def _by_name(self, name: str) -> Any:
        named = words(name)
        if named & _LENGTH_WORDS:
            return self._length_for(name)
        if name.lower() == "sr" or {"rate"} < named <= {"rate", "sample", "sampling"}:
            return 16_000
        if named & {"sid", "speaker", "offset", "cache"}:
            return 0
        if named & {"shape", "size", "sizes"} and self.sizing.inputs[name][-1:] == (2,):  # A detector's image size.
            sides = [shape[2:] for shape in self.sizing.inputs.values() if len(shape) == 4]
            return sides[0] if sides else self._random(name)
        return self._random(name)

    def _length_for(self, name: str) -> int:
        """Return the length of the sequence that this input describes, which is the one with the most similar name."""
        sequences = [other for other, shape in self.sizing.inputs.items() if other != name and len(shape) > 1]
        if not sequences:
            return _SMALL.length
        sequence = max(sequences, key=lambda other: len(words(other) & words(name)))
        open_axes = [axis for axis, dim in enumerate(self.graph.tensor(sequence).shape or ()) if not is_size(dim)]
        return self.sizing.inputs[sequence][max([1, *open_axes])]
