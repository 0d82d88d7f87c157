"""Operator bisection: from a failing model to the few nodes that fail the same way."""

from collections.abc import Iterable

from tvm_triage.formats.model import Model, type_of
from tvm_triage.search.hints import hints_for
from tvm_triage.search.minimise import minimise
from tvm_triage.search.oracle import Failing, Oracle
from tvm_triage.search.type_faults import type_faults


def bisect_operators(oracle: Oracle, hints: Iterable[list[str]] | None = None) -> Failing:
    """Return a cut from which no single node can be removed. If it is stopped, oracle.best is the best so far."""
    nodes, model = oracle.best.nodes, oracle.whole.model
    if hints is None:
        hints = hints_for(oracle.failure, model, nodes, oracle.lost_shapes)
    present = set(nodes)
    distinct = dict.fromkeys(tuple(model.graph.in_order(present.intersection(hint))) for hint in hints)
    oracle.first_failing(list(hint) for hint in distinct if 0 < len(hint) < len(nodes))
    minimise(oracle.best.nodes, oracle.first_failing)
    if oracle.failure.symptom == "hang":
        oracle.confirm_hang()
        return oracle.best
    oracle.pin_shapes()
    if oracle.mixes_sizes(oracle.best.case):
        oracle.stop_mixing()
        minimise(oracle.best.nodes, oracle.first_failing)
        oracle.pin_shapes()
    _bypass_carriers(oracle)
    _bypass_bystanders(oracle)
    return oracle.best


def _bypass_carriers(oracle: Oracle) -> None:
    """Bypass the nodes that only carry a wrong shape or dtype to the error. A cut there would remove the failure."""
    start = oracle.best
    if start.outcome.symptom != "error" or len(start.nodes) < 3:
        return
    faulty = {fault.node for fault in type_faults(start.case.model, start.outcome, ["wrong shape", "wrong dtype"])}
    for name in start.nodes if faulty else ():
        best = oracle.best
        source = None if name in faulty else _carried_input(best.case.model, name)
        if source and (editor := best.case.model.editor):
            oracle.keep_bypassed(name, editor.bypassed(name, source))


def _bypass_bystanders(oracle: Oracle) -> None:
    """TVM builds a model with one output differently. So a node may be needed only because it adds an output."""
    for name in oracle.best.nodes if oracle.failure.symptom in ("error", "crash") else ():
        model = oracle.best.case.model
        graph = model.graph
        if not model.editor or len(oracle.best.nodes) < 2:
            return
        node = graph.node(name)
        given = [tensor for tensor in node.inputs if tensor in model.inputs and tensor not in graph.outputs]
        is_apart = not any(tensor in graph.producer for tensor in node.inputs) and not (node.parent or node.results)
        if given and is_apart and len(node.outputs) == 1 and not graph.consumers.get(node.outputs[0]):
            oracle.keep_bypassed(name, model.editor.bypassed(name, given[0]))


def _carried_input(model: Model, name: str) -> str | None:
    """Return the node's only computed input, if its only result has the same type and is no output of the model."""
    graph, node = model.graph, model.graph.node(name)
    computed = {tensor for tensor in node.inputs if tensor in graph.producer and not graph.tensor(tensor).constant}
    if node.parent or node.results or len(computed) != 1 or len(node.outputs) != 1 or node.outputs[0] in graph.outputs:
        return None
    source = computed.pop()
    ends = (source, node.outputs[0])
    return source if all(map(model.has_value, ends)) and len({type_of(model.value(t)) for t in ends}) == 1 else None
