"""Recognises differences that neither ONNX nor TVM's operators rule out."""

from collections.abc import Sequence

import numpy as np

from tvm_triage.worker.arrays import Value


def is_cast_out_of_range(value: Value, expected: Value, actual: Value) -> bool:
    """Return True if the results differ only for floats that the integer dtype cannot hold."""
    if "float" not in value.dtype.name or expected.dtype.kind not in "iu":
        return False
    limits, values = np.iinfo(expected.dtype), value[expected != actual].astype(np.float64)
    return not ((values > limits.min - 1) & (values < limits.max + 1)).any()


def places_along(axis: int, indices: Value) -> list[Value]:
    """Return the coordinates that a scatter along one axis writes to."""
    places = list(np.indices(indices.shape))
    places[axis] = indices
    return places


def is_written_twice(places: Sequence[Value], expected: Value, actual: Value) -> bool:
    """Return True if the results differ only at places that get several writes."""
    writes = np.zeros(expected.shape, int)
    np.add.at(writes, tuple(places), 1)
    return not (writes[(expected != actual) & (expected == expected)] < 2).any()
