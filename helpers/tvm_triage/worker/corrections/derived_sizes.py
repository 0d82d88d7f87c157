"""torch.export.load takes a size such as 14 * h for a symbol of its own, and PyTorch then fails on the program."""

from typing import Any

import torch


def with_derived_sizes(program: Any) -> Any:
    values = (node.meta.get("val") for node in program.graph.nodes)
    for sizes in {value.fake_mode.shape_env for value in values if isinstance(value, torch._subclasses.FakeTensor)}:
        for size in [size for size in getattr(sizes, "var_to_range", ()) if not size.is_Symbol]:
            del sizes.var_to_range[size]
    return program
