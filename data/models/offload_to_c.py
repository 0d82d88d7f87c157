"""A prepare file for Relay: hands elementwise arithmetic to "ccompiler", TVM's example BYOC code generator."""

from typing import Any

import tvm
from tvm import relay


def prepare(mod: Any, params: Any) -> Any:
    for operator in ("add", "subtract", "multiply"):
        tvm.ir.register_op_attr(operator, "target.ccompiler", _is_supported)
    steps = [
        relay.transform.InferType(),
        relay.transform.AnnotateTarget("ccompiler", include_non_call_ops=False),
        relay.transform.MergeCompilerRegions(),
        relay.transform.PartitionGraph(),
    ]
    return tvm.transform.Sequential(steps)(mod)


def _is_supported(call: Any) -> bool:
    """The generated C takes vectors and matrices of one fixed shape."""
    result = call.checked_type
    static = all(isinstance(size, tvm.tir.IntImm) for size in result.shape)
    same = all(tvm.ir.structural_equal(argument.checked_type, result) for argument in call.args)
    return static and same and result.dtype == "float32" and len(result.shape) in (1, 2)
