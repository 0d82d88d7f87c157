"""Measures each node's error: alone on the reference's values, and in the graph on TVM's own values."""

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tvm_triage.formats.graph import Node
from tvm_triage.formats.model import CutError, Expose, Model, type_of
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import Difference
from tvm_triage.probe.judge import differences
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober
from tvm_triage.runtime.parallel import in_order
from tvm_triage.search.allowed import why_allowed
from tvm_triage.search.hints import around
from tvm_triage.worker.arrays import Value

SAMPLE_SIZE = 2000
MOST_BYTES_EXPOSED = 1 << 28


@dataclass(frozen=True)
class NodeError:
    """A node's error, divided by the tolerance. Above 1 is a mismatch, and None means not measured."""

    node: str
    tensor: str
    alone: float | None
    in_graph: float | None
    wrong: bool
    harmless: str | None = None
    """Why a difference of this node alone is not a compiler bug."""


@dataclass(frozen=True)
class Sample:
    """Some elements of one tensor, including the worst. NaN and infinities are strings, because JSON lacks them."""

    tensor: str
    expected_type: str
    actual_type: str
    indices: tuple[int, ...]
    expected: tuple[str | float, ...]
    actual: tuple[str | float, ...]
    rtol: float
    atol: float
    of_reduced_model: bool = True
    """A tensor of the reduced model can be wrong while the one of the same name in the user's model is right."""


@dataclass(frozen=True)
class Numerics:
    errors: tuple[NodeError, ...]
    sample: Sample | None = None
    hides_fault: bool = False
    """The result is wrong, but not in the builds that were made to measure the nodes."""
    of_part: bool = False
    """The errors are from a build of only some of the user's nodes."""


@dataclass(frozen=True)
class ExposedRuns:
    """TVM's value of each tensor. Making every tensor an output changes fusion, so these values are only hints."""

    alone: dict[str, Value]
    """With each node fed the reference's values."""
    in_graph: dict[str, Value]
    """With each node fed TVM's own values. It is empty for a model whose tensors take too much memory."""


def run_exposed(probe: Prober, case: Case, nodes: list[str], in_graph: bool = True) -> ExposedRuns:
    alone = [name for name in nodes if can_run_alone(case.model, case.model.graph.node(name))]
    jobs: list[tuple[Expose, list[str]]] = [("apart", batch) for batch in _batches(case.model, alone)]
    if in_graph and len(jobs) == 1:
        jobs.append(("all", nodes))
    found: dict[Expose, dict[str, Value]] = {"apart": {}, "all": {}}
    for (expose, _), values in in_order(lambda job: exposed_values(probe, case, *job), jobs):
        found[expose] |= values
    return ExposedRuns(found["apart"], found["all"])


def exposed_values(probe: Prober, case: Case, expose: Expose, nodes: list[str]) -> dict[str, Value]:
    try:
        return probe(case.cut(nodes, static=True, expose=expose), until="run").outputs or {}
    except CutError:
        return {}


def node_errors(case: Case, nodes: list[str], runs: ExposedRuns) -> Numerics:
    errors = [_node_error(case, case.model.graph.node(name), runs) for name in nodes]
    return Numerics(tuple(error for error in errors if error.alone is not None or error.in_graph is not None))


def measure_errors(probe: Prober, case: Case, nodes: list[str]) -> Numerics:
    return node_errors(case, nodes, run_exposed(probe, case, nodes))


def _output_differences(case: Case, node: Node, values: dict[str, Value]) -> list[Difference]:
    known = (name for name in node.outputs if name in values and case.model.has_value(name))
    return [d for name in known for d in differences(case, name, case.model.value(name), values[name], alone=True)]


def numeric_hints(numerics: Numerics, surely_wrong: list[str], failure: Outcome, model: Model) -> Iterator[list[str]]:
    graph = model.graph
    wrong_nodes = [graph.producer[d.tensor].name for d in failure.judgement.wrong if d.tensor in graph.producer]
    upstream = graph.ancestors(wrong_nodes)
    errors = [error for error in numerics.errors if error.node in upstream]
    wrong_alone = [error.node for error in errors if error.wrong]
    yield from [[name] for name in sorted(wrong_alone, key=lambda name: name not in surely_wrong)][:3]
    for error in [error for error in errors if (error.in_graph or 0) > 1][:1]:
        yield from around(graph, [error.node])
    yield list(upstream)


def look_right(errors: Iterable[NodeError], nodes: Container[str]) -> bool:
    """Return True if these nodes were measured in the graph, and none is above the tolerance in either way."""
    own = [error for error in errors if error.node in nodes]
    is_measured = any(error.in_graph is not None for error in own)
    return is_measured and all(max(error.alone or 0, error.in_graph or 0) <= 1 for error in own)


def sample_of(difference: Difference, of_reduced_model: bool = True) -> Sample:
    expected, actual = difference.expected.ravel(), difference.actual.ravel()
    count = min(expected.size, actual.size) if expected.dtype.kind not in "OSUc" else 0
    chosen = np.linspace(0, count - 1, min(count, SAMPLE_SIZE // 2), dtype=int)
    if difference.kind == "values" and count:
        chosen = np.union1d(chosen, np.argsort(difference.errors.ravel())[-SAMPLE_SIZE // 2 :])
    right, given = (tuple(x if math.isfinite(x) else str(x) for x in map(float, v[chosen])) for v in (expected, actual))
    types = str(type_of(difference.expected)), str(type_of(difference.actual))
    indices, tolerance = tuple(map(int, chosen)), (difference.rtol, difference.atol)
    return Sample(difference.tensor, *types, indices, right, given, *tolerance, of_reduced_model)


def can_run_alone(model: Model, node: Node) -> bool:
    tensors = [name for name in node.inputs + node.outputs if name and not model.graph.tensor(name).constant]
    return not node.results and all(model.has_value(t) and isinstance(model.value(t), np.ndarray) for t in tensors)


def _batches(model: Model, nodes: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for name in nodes:
        batch.append(name)
        size += sum(model.value(tensor).nbytes for tensor in model.graph.node(name).outputs if tensor)
        if size > MOST_BYTES_EXPOSED:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _node_error(case: Case, node: Node, runs: ExposedRuns) -> NodeError:
    alone, in_graph = (_output_differences(case, node, values) for values in (runs.alone, runs.in_graph))
    differs = any(difference.kind for difference in alone)
    harmless = why_allowed(case, node, case.model.value_or_none, alone) if differs else None
    worst = max(alone or in_graph, key=lambda difference: difference.error, default=None)
    own, inherited = (max((difference.error for difference in found), default=None) for found in (alone, in_graph))
    return NodeError(node.name, worst.tensor if worst else "", own, inherited, differs and not harmless, harmless)
