"""Named values in a file that any numpy reads without unpickling, whatever the names and dtypes."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterable, Mapping

import numpy as np

Value = Any
"""An array, a list of values (a sequence), or None (an empty optional)."""


def save_values(path: Path, values: Mapping[str, Value]) -> None:
    arrays: dict[str, Any] = {}

    def entry(value: Value) -> Any:
        if value is None:
            return None
        if isinstance(value, (list, tuple)):
            return [entry(item) for item in value]
        array, key = np.asarray(value), str(len(arrays))
        if array.dtype.kind in "OSU":
            arrays[key] = array.astype(str)
            return {"key": key, "dtype": "object"}
        arrays[key] = array if is_native(array.dtype) else array.view(f"u{array.dtype.itemsize}")
        return {"key": key, "dtype": array.dtype.name}

    index = json.dumps({name: entry(value) for name, value in values.items()})
    with path.open("wb") as file:
        np.savez(file, index=np.frombuffer(index.encode(), np.uint8), **arrays)


def load_values(path: Path, names: Iterable[str] | None = None) -> dict[str, Value]:
    with np.load(path) as arrays:

        def value(entry: Any) -> Value:
            if entry is None:
                return None
            if isinstance(entry, list):
                return [value(item) for item in entry]
            array = arrays[entry["key"]]
            if entry["dtype"] == "object":
                return array.astype(object)
            return array if array.dtype.name == entry["dtype"] else array.view(_exotic_dtype(entry["dtype"]))

        index = json.loads(arrays["index"].tobytes())
        return {name: value(index[name]) for name in (index if names is None else names)}


def is_native(dtype: np.dtype[Any]) -> bool:
    """False for bfloat16, float8 and the like, which come from ml_dtypes."""
    return bool(dtype.type.__module__ == "numpy")


def _exotic_dtype(name: str) -> Any:
    import ml_dtypes  # TVM depends on it.

    return getattr(ml_dtypes, name)
