"""The marks on nodes. Each mark has a label as well as a colour."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.formats.graph import Graph
from tvm_triage.probe.compare import BEYOND_MEASURE
from tvm_triage.search.numerics import NodeError, Numerics

MarkKind = Literal["culprit", "fault", "chain", "alike", "suspect", "exact", "near", "over", "far"]
HIDDEN_FAULT = (
    "The result is wrong, although the nodes look right here. To measure them, each tensor was made an output. "
    "That changes how TVM fuses and rewrites the nodes, and the fault did not occur in that build."
)


@dataclass(frozen=True)
class Mark:
    kind: MarkKind
    tag: str


Marks = dict[str, Mark]


def marked(
    culprits: Iterable[str] = (),
    chain: Iterable[str] = (),
    at_fault: str | None = None,
    alike: Iterable[str] = (),
    suspects: Iterable[str] = (),
) -> Marks:
    marks = dict.fromkeys(suspects, Mark("suspect", "suspect"))
    marks |= dict.fromkeys(alike, Mark("alike", "fails alike"))
    marks |= dict.fromkeys(chain, Mark("chain", "on the path"))
    found = dict.fromkeys(culprits, Mark("culprit", "culprit"))
    marks |= found
    if at_fault is not None and list(found) != [at_fault]:
        marks[at_fault] = Mark("culprit", "culprit, at fault") if at_fault in found else Mark("fault", "at fault")
    return marks


def of_finding(finding: Finding | None) -> Marks:
    if finding is None:
        return {}
    if not finding.bisected:
        return marked((), finding.chain, finding.known_start, suspects=finding.culprits)
    return marked(finding.culprits, finding.chain, finding.known_start, finding.alike)


def of_errors(numerics: Numerics) -> Marks:
    """Mark each node by the error of its worst output."""
    measured = [error for error in numerics.errors if size(error) is not None]
    return {error.node: _graded(error) for error in sorted(measured, key=lambda error: (error.wrong, size(error)))}


def first_wrong_node(graph: Graph, errors: Marks) -> list[str]:
    """Return the first node that is wrong on its own, or else the first outside the tolerance, or none."""
    for kinds in (("culprit",), ("over", "far")):
        if names := [name for name in graph.names if name in errors and errors[name].kind in kinds]:
            return names[:1]
    return []


def size(error: NodeError) -> float | None:
    return max((value for value in (error.alone, error.in_graph) if value is not None), default=None)


def times(error: float) -> str:
    """Format an error as a multiple of the tolerance."""
    if error >= BEYOND_MEASURE or math.isnan(error):
        return "no match"
    if 0 < error < 0.01:
        return "<0.01×"
    return f"{error:,.0f}×" if 10 <= error < 1e5 else f"{error:.2g}×"


def _graded(error: NodeError) -> Mark:
    value = size(error) or 0.0
    if error.wrong:
        return Mark("culprit", f"wrong: {times(value)}")
    if error.harmless:
        return Mark("near", f"{times(value)}, harmless")
    return Mark("exact" if value < 0.1 else "near" if value <= 1 else "over" if value < 100 else "far", times(value))
