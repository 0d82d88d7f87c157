"""One plain Relax build and run in a cold process: the floor, and the check script that the peer is given.

Usage: cold_compile.py MODEL INPUTS.npz [PASS...]
"""

import sys

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


def main(path: str, inputs: str, *passes: str) -> None:
    model = onnx.load(path)
    mod = from_onnx(model)
    with tvm.transform.PassContext(opt_level=3):
        for name in passes:
            mod = getattr(relax.transform, name)()(mod)
        machine = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
    given = dict(np.load(inputs))
    weights = {tensor.name for tensor in model.graph.initializer}
    values = [given[v.name] if v.name in given else made_up(v) for v in model.graph.input if v.name not in weights]
    machine["main"](*map(tvm.runtime.tensor, values))


def made_up(value: onnx.ValueInfoProto) -> "np.typing.NDArray[np.generic]":
    """For an edge that the peer has severed."""
    tensor = value.type.tensor_type
    shape = [dim.dim_value or 1 for dim in tensor.shape.dim]
    return np.asarray(np.random.default_rng(0).random(shape)).astype(
        onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
