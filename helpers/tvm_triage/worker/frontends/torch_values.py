"""Between numpy's values and PyTorch's."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..arrays import Value
from ..disguise import Disguise


def to_torch(value: Value) -> Any:
    return torch.from_numpy(np.array(value))  # A copy, since a model may work in place.


def from_torch(result: Any) -> Value:
    if isinstance(result, (list, tuple, dict)):
        return [from_torch(item) for item in (result.values() if isinstance(result, dict) else result)]
    try:
        return result.detach().numpy() if isinstance(result, torch.Tensor) else np.asarray(result)
    except TypeError as error:  # bfloat16 or a quantised tensor, which is no fault of the model.
        raise NotImplementedError(str(error)) from error


def disguised(value: Any, disguise: Disguise) -> Any:
    """Replace a constant: a tensor, a float, a string, or a list of them."""
    if isinstance(value, (list, tuple)):
        return type(value)([disguised(item, disguise) for item in value])
    if not isinstance(value, torch.Tensor):
        return disguise.literal(value) if type(value) in (float, str) else value
    if value.is_quantized:
        return _with_data(value, disguised(value.int_repr(), disguise))
    array = from_torch(value.float() if value.is_floating_point() and value.element_size() < 4 else value)
    return to_torch(disguise.tensor(array)).to(value.dtype)


def _with_data(quantised: Any, data: Any) -> Any:
    if quantised.qscheme() == torch.per_tensor_affine:
        return torch._make_per_tensor_quantized_tensor(data, quantised.q_scale(), quantised.q_zero_point())
    scales, zero_points = quantised.q_per_channel_scales(), quantised.q_per_channel_zero_points()
    return torch._make_per_channel_quantized_tensor(data, scales, zero_points, quantised.q_per_channel_axis())


def dtype_name(dtype: Any) -> str | None:
    return None if dtype is None else str(dtype).partition(".")[2]
