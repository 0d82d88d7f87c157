"""Prints how the evaluator and TVM's own build differ on the seeded calls. Run it with an IR and some seeds."""

import json
import sys

import numpy as np
import operator_cases
import tvm
from worker.evaluate import alone, graph, table, walk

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
    def __init__(self):
        from tvm import relax
        from worker.frontends.relax_types import TensorType

        self.relax, self.op, self.own_cases = relax, relax.op, operator_cases.relax_only
        self.variable = lambda name, shape, dtype: relax.Var(name, TensorType(shape, dtype))

    def module(self, variables, calls):
        builder = self.relax.BlockBuilder()
        with builder.function("main", variables):
            builder.emit_func_output([builder.emit(call) for call in calls])
        return builder.get()

    run = staticmethod(alone.run_relax)


class Relay:
    def __init__(self):
        from tvm import relay

        self.relay, self.op, self.own_cases = relay, relay.op, operator_cases.relay_only
        self.variable = lambda name, shape, dtype: relay.var(name, shape=shape, dtype=dtype)

    def module(self, variables, calls):
        calls = [call.astuple() if hasattr(call, "astuple") else call for call in calls]
        return tvm.IRModule.from_expr(self.relay.Function(variables, self.relay.Tuple(calls)))

    run = staticmethod(alone.run_relay)


def compare(ir, cases, seed):
    """Return the calls that differ, and the operators that took TVM's value."""
    inputs = operator_cases.Inputs(seed, ir.variable)
    calls = list(cases(inputs, ir.op))
    module, values = ir.module(list(inputs.values), calls), list(inputs.values.values())
    ours = graph.evaluate_module(module, "main", values)
    results = zip(calls, ours.result, ir.run(module, values))
    return [f"{getattr(call, 'tuple_value', call)}\n{a}\n{b}" for call, a, b in results if differ(a, b)], ours.unchecked


def main(name, *seeds):
    ir, used, report = {"relax": Relax, "relay": Relay}[name](), set(), {"differ": [], "unchecked": []}
    walk.apply = lambda operator, *rest: (table.apply(operator, *rest), used.add(operator))[0]
    for seed in seeds:
        for cases in (*operator_cases.SHARED, ir.own_cases):
            wrong, unchecked = compare(ir, cases, int(seed))
            report["differ"] += wrong
            report["unchecked"] += unchecked
    mine = [operator for operator in table.MEANINGS if operator.startswith("relax.") == (name == "relax")]
    print(json.dumps({**report, "operators": len(mine), "without_a_case": sorted(set(mine) - used)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
