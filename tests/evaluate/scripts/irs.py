"""Makes modules of either IR from calls, and compares values. This runs under a toolchain's Python."""

import numpy as np
import tvm
from worker.evaluate import alone

TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-7}


def leaves(value):
    return [leaf for field in value for leaf in leaves(field)] if type(value) is tuple else [np.asarray(value)]


def differ(ours, theirs):
    ours, theirs = leaves(ours), leaves(theirs)
    if [(part.dtype, part.shape) for part in ours] != [(part.dtype, part.shape) for part in theirs]:
        return True
    for a, b in zip(ours, theirs):
        tolerance = TOLERANCES.get(a.dtype.name, 0)
        scale = np.abs(a[np.isfinite(a)].astype(float)).max(initial=1)
        if not np.allclose(a, b, rtol=tolerance, atol=tolerance * scale, equal_nan=True):
            return True
    return False


class Relax:
    run = staticmethod(alone.run_relax)

    def __init__(self):
        from tvm import relax
        from worker.frontends.relax_types import TensorType

        self.relax, self.op = relax, relax.op
        self.variable = lambda name, shape, dtype: relax.Var(name, TensorType(shape, dtype))

    def module(self, variables, calls):
        builder = self.relax.BlockBuilder()
        with builder.function("main", variables):
            builder.emit_func_output([builder.emit(call) for call in calls])
        return builder.get()


class Relay:
    run = staticmethod(alone.run_relay)

    def __init__(self):
        from tvm import relay

        self.relay, self.op = relay, relay.op
        self.variable = lambda name, shape, dtype: relay.var(name, shape=shape, dtype=dtype)

    def module(self, variables, calls):
        calls = [call.astuple() if hasattr(call, "astuple") else call for call in calls]
        return tvm.IRModule.from_expr(self.relay.Function(variables, self.relay.Tuple(calls)))
