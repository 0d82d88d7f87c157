"""Pictures and tables for notebooks. They also show in a saved, untrusted one.

Each function also takes the thing that holds what it draws: a report, a finding, a case, or a probe's outcome.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tvm_triage.api.case import Case
from tvm_triage.api.report import Report
from tvm_triage.diagnosis.findings import Diagnosis, Finding
from tvm_triage.errors import InputError
from tvm_triage.formats.graph import Graph
from tvm_triage.logs.records import Log
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.trace import Trace
from tvm_triage.search.numerics import Numerics, Sample
from tvm_triage.views.figures import plot_errors, plot_sample, plot_timeline
from tvm_triage.views.graph import show_errors, show_finding, show_graph
from tvm_triage.views.graph.marks import HIDDEN_FAULT
from tvm_triage.views.lessons import plot_cuts, plot_images
from tvm_triage.views.logs import show_log
from tvm_triage.views.markup import View
from tvm_triage.views.passes import show_diff, show_trace
from tvm_triage.views.verdict import of_reduced_model
from tvm_triage.worker.live.objects import as_numpy, is_model

__all__ = [
    "cuts",
    "diff",
    "errors_along_graph",
    "errors_on_graph",
    "graph",
    "images",
    "log",
    "passes",
    "timeline",
    "values",
]

_Part = TypeVar("_Part")
_NEEDED: dict[type, tuple[str, str]] = {
    Graph: ("graph", "Give a case or a report."),
    Trace: ("pass trace", "Give case.probe(trace=True), or the report of a full diagnosis of a failing build."),
    Numerics: ("measured errors", "Give case.measure_errors(), or the report on a wrong result."),
    Sample: ("wrong values", "Give case.measure_errors() or the report, for a case whose result is wrong."),
    Log: ("log", 'Give tt.read_log(path), or set log_debug="DEFAULT=1" and give the report or probe(trace=True).'),
}


def graph(
    graph: Any,
    culprits: Iterable[str] | Case = (),
    chain: Iterable[str] = (),
    *,
    at_fault: str | None = None,
    suspects: Iterable[str] = (),
    around: Iterable[str] = (),
    depth: int = 1,
    limit: int = 40,
    inputs: Any = None,
) -> View:
    """Draw the marked nodes, those in `around`, and all within `depth` edges.

    With none, draw a report's first finding, or else the graph's start.
    `graph` may also be a model in memory, as for diagnose(). A module of PyTorch or Relax needs example `inputs`.
    """
    graph = Case(graph, inputs) if is_model(graph) else graph
    whole, names = _part(Graph, graph), culprits.nodes if isinstance(culprits, Case) else culprits
    if isinstance(graph, Report) and graph.findings and not any((names, chain, at_fault, suspects, around)):
        return show_finding(whole, graph.finding, depth, limit)
    shown = show_graph(
        whole, names, chain, at_fault=at_fault, suspects=suspects, around=around, depth=depth, limit=limit
    )
    return shown if isinstance(graph, Report | Diagnosis) else _with_subject(shown, graph)


def cuts(case: Case, tried: Iterable[tuple[Iterable[str], Outcome]], failure: Outcome) -> View:
    """Draw the cuts that you probed. `tried` holds the nodes and the outcome of each; `failure` is the one you want."""
    rows = [({nodes} if isinstance(nodes, str) else set(nodes), outcome) for nodes, outcome in tried]
    if not rows or not all(isinstance(outcome, Outcome) for _, outcome in [*rows, ((), failure)]):
        raise InputError("Give a list of pairs such as (nodes, case.cut(nodes).probe()), and then case.probe().")
    if unknown := sorted(set().union(*(nodes for nodes, _ in rows)) - set(case.nodes)):
        raise InputError(f"This case has no node {unknown[0]!r}. Give the case that you cut.")
    return plot_cuts(case.nodes, rows, failure)


def errors_on_graph(
    graph: Graph | Case | Report, numerics: Numerics | Finding | None = None, *, depth: int = 2, limit: int = 40
) -> View:
    """Draw the graph around the first wrong node, coloured by each node's error. A report needs no `numerics`."""
    return show_errors(_part(Graph, graph), _part(Numerics, numerics or graph), depth=depth, limit=limit)


def errors_along_graph(numerics: Numerics | Finding | Report, selected: str | None = None) -> View:
    """Plot each node's error in execution order, both on the reference's inputs and on TVM's own."""
    measured = _part(Numerics, numerics)
    return plot_errors(measured, selected).noted(HIDDEN_FAULT * measured.hides_fault)


def values(sample: Sample | Numerics | Finding | Report) -> View:
    """Plot the expected values of one tensor against TVM's."""
    return plot_sample(_part(Sample, sample))


def images(expected: ArrayLike, actual: ArrayLike) -> View:
    """Draw one channel of a tensor as it should be and as TVM gives it, and the difference."""
    first, second = np.asarray(as_numpy(expected), float), np.asarray(as_numpy(actual), float)
    if first.ndim != 2 or first.shape != second.shape or not first.size:
        raise InputError(f"Give two matrices of one shape, such as value[0, 0], not {first.shape} and {second.shape}.")
    return plot_images(first, second)


def timeline(trace: Trace | Outcome | Finding | Report, marked: int | None = None, **options: Any) -> View:
    """Plot pass runs as nested bars, by order or, with `timed=True`, by duration. `names=` labels passes."""
    return _with_subject(plot_timeline(_part(Trace, trace), marked, **options), trace)


def passes(
    trace: Trace | Outcome | Finding | Report, marked: int | None = None, *, idle: bool = False, timed: bool = False
) -> View:
    """List the pass runs that changed the IR or did not finish. `marked` is the index of a run to highlight."""
    return _with_subject(show_trace(_part(Trace, trace), marked, idle=idle, timed=timed), trace)


def diff(
    trace: Trace | Outcome | Finding | Report,
    run: int | str | tuple[str, int],
    *,
    context: int = 3,
    stress: str | None = None,
) -> View:
    """Show how a pass changed the IR. Lines that contain `stress` are bold.

    `run` is an index, a name and an occurrence, or a name, which stands for all its runs that are not idle.
    """
    return _with_subject(show_diff(_part(Trace, trace), run, context=context, stress=stress), trace)


def log(log: Log | Outcome | Report, limit: int = 20) -> View:
    """Show the last `limit` records, since a failure is at the end. Use Log.filter() to choose others."""
    return show_log(_part(Log, log), limit)


def _with_subject(view: View, given: object) -> View:
    """The trace and the graph that a finding holds are those of its reduced model."""
    is_of_finding = isinstance(given, Report | Diagnosis | Finding)
    return view.noted(of_reduced_model(_part(Finding, given))) if is_of_finding else view


def _part(kind: type[_Part], given: object) -> _Part:
    """Return the first thing of this kind that `given` is or holds."""
    queue = [given]
    for item in queue:
        if isinstance(item, kind):
            return item
        queue += _held_by(item)
    name, advice = _NEEDED[kind]
    subject = "None" if given is None else f"This {type(given).__name__}"
    raise InputError(f"{subject} holds no {name}. {advice}")


def _held_by(item: object) -> list[object]:
    match item:
        case Report():
            return [item.diagnosis]
        case Diagnosis():
            return [item.graph, item.log, *item.findings[:1]]
        case Finding():
            return [item.trace, item.numerics, item.reduced]
        case Outcome():
            return [item.trace, item.log]
        case Numerics():
            return [item.sample]
        case Case():
            return [item.graph]
    return []
