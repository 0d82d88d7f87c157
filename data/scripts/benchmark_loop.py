"""A healthy script that times 100,000 calls of a small function."""

import time

import numpy as np
import tvm
from tvm import relax

x, builder = relax.Var("x", relax.TensorType((3, 4), "float32")), relax.BlockBuilder()
with builder.function("main", [x]):
    builder.emit_func_output(relax.op.add(relax.op.tanh(x), x))

main = relax.VirtualMachine(tvm.compile(builder.get(), "llvm"), tvm.cpu())["main"]
data = tvm.runtime.tensor(np.linspace(-1, 1, 12, dtype="float32").reshape(3, 4))
started = time.perf_counter()
for _ in range(100_000):
    main(data)
print(f"{(time.perf_counter() - started) * 10:.1f} microseconds a call")
