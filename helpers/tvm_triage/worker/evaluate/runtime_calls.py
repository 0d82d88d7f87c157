"""The calls that Relax's own passes make: allocations, and functions of the virtual machine."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np

from .meanings.movement import reshape
from .meanings.table import ints
from .problems import defined
from .values import Array, Shape, dtype_named


def _storage(size: Shape, *where: Any) -> Array:
    return np.zeros(math.prod(size), np.uint8)


def _tensor_in(storage: Array, offset: Any, shape: Shape, dtype: str, *device: Any) -> Array:
    needed = int(offset) + math.prod(shape) * dtype_named(dtype).itemsize
    defined(needed <= storage.size, f"A tensor needs {needed} bytes of a storage that has {storage.size}.")
    return storage[int(offset) : needed].view(dtype_named(dtype)).reshape(shape)


def _check(condition: Any, *message: Any) -> tuple[()]:
    defined(condition, "An assertion of the module fails.")
    return ()


RUNTIME_CALLS: dict[str, Callable[..., Any]] = {
    "relax.builtin.alloc_tensor": lambda shape, dtype, *where: np.zeros(shape, dtype_named(dtype)),
    **dict.fromkeys(("relax.memory.alloc_storage", "relax.vm.alloc_storage"), _storage),
    **dict.fromkeys(("relax.memory.alloc_tensor", "relax.vm.alloc_tensor"), _tensor_in),
    **dict.fromkeys(("relax.memory.kill_storage", "relax.memory.kill_tensor", "relax.vm.kill_object"), lambda _: ()),
    **dict.fromkeys(("relax.print", "relax.null_value"), lambda *_: ()),
    "relax.assert_op": _check,
    "vm.builtin.reshape": reshape,
    "vm.builtin.copy": lambda x: x,
    "vm.builtin.shape_of": lambda x: Shape(x.shape),
    "vm.builtin.tensor_to_shape": lambda x: Shape(ints(x)),
    "vm.builtin.make_tuple": lambda *fields: fields,
    "vm.builtin.tuple_getitem": lambda fields, index: fields[int(index)],
    **dict.fromkeys(("relax.run.shape_to_tensor", "vm.builtin.shape_to_tensor"), lambda x: np.array(x, np.int64)),
}
"""By the name of the operator or of the packed function. These may share memory, so they never widen or copy."""
