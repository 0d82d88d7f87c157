"""Prints how the evaluator differs from TVM's own build on the seeded calls. Give it an IR and some seeds."""

import json
import sys

import operator_cases
from irs import Relax, Relay, differ
from worker.evaluate import graph, meanings, walk


def evaluated(ir, variables, calls):
    module, values = ir.module(list(variables), calls), list(variables.values())
    return graph.evaluate_module(module, "main", values), lambda: ir.run(module, values)


def differences(calls, ours, theirs):
    return [
        f"{getattr(call, 'tuple_value', call)}\n{a}\n{b}" for call, a, b in zip(calls, ours, theirs) if differ(a, b)
    ]


def main(name, *seeds):
    ir, used = {"relax": Relax, "relay": Relay}[name](), set()
    report = {"differ": [], "unchecked": [], "faults_not_seen": []}
    walk.apply = lambda operator, *rest: (meanings.apply(operator, *rest), used.add(operator))[0]
    for seed in seeds:
        for cases in (*operator_cases.SHARED, getattr(operator_cases, f"{name}_only")):
            inputs = operator_cases.Inputs(int(seed), ir.variable)
            calls = list(cases(inputs, ir.op))
            ours, build_and_run = evaluated(ir, inputs.values, calls)
            report["differ"] += differences(calls, ours.result, build_and_run())
            report["unchecked"] += ours.unchecked
    for kind in ("stated", "faults"):
        inputs = operator_cases.Inputs(0, ir.variable)
        calls, right = zip(*getattr(operator_cases, f"{name}_{kind}")(inputs, ir.op))
        ours, build_and_run = evaluated(ir, inputs.values, calls)
        report["differ"] += differences(calls, ours.result, right)
        report["unchecked"] += ours.unchecked
        if kind == "faults":
            report["faults_not_seen"] = [str(c) for c, a, b in zip(calls, right, build_and_run()) if not differ(a, b)]
    known = {operator for operator in meanings.MEANINGS if operator.startswith("relax.") == (name == "relax")}
    print(json.dumps({**report, "operators": len(known), "without_a_case": sorted(known - used)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
