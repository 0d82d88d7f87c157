"""Estimates the rounding error of a small result that was computed from large terms, such as 1 - sigmoid(12)."""

from tvm_triage.formats.model import Model
from tvm_triage.probe.compare import largest, rounded

ERROR_OF_A_TERM = {"float16": 2**-9, "bfloat16": 2**-7}
FLOAT32_ERROR_OF_A_TERM = 2**-17
"""As a share of the term. A float64 kernel may hold float32 constants, so it gets the same."""
MOST_NODES = 8
"""In some formats the value of each tensor costs a build."""


def error_from_cancellation(model: Model, tensor: str, upstream: list[str], dtype: str) -> float:
    """Follow the error through the nodes that lead to the tensor. `upstream` has the nearest first."""
    graph, operators = model.graph, model.format.operators
    share = ERROR_OF_A_TERM.get(dtype, FLOAT32_ERROR_OF_A_TERM)

    def size(name: str) -> float:
        return largest(model.value(name)) if model.has_value(name) else float(not graph.tensor(name).constant)

    errors: dict[str, float] = {}
    for node in map(graph.node, graph.in_order(upstream[:MOST_NODES])):
        inputs = [name for name in node.inputs + node.results if name]
        inherited = {name: errors[name] for name in inputs if errors.get(name)}
        for output in filter(None, node.outputs):
            if operators.is_adding(node):
                found = [*inherited.values(), *(share * size(name) for name in inputs)]
            else:  # Other operators scale the error as they scale the values.
                found = [error * (size(output) / size(name) if size(name) else 1) for name, error in inherited.items()]
            # The formulas of Sigmoid, Tanh and the like add terms of about 1.
            errors[output] = max([*found, share * operators.is_approximated(node)])
    return rounded(errors[tensor])
