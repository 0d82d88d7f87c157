"""Pictures of a graph."""

from collections.abc import Iterable, Sequence

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.errors import InputError
from tvm_triage.formats.graph import Graph
from tvm_triage.search.numerics import Numerics
from tvm_triage.views.graph.focus import ends_first, neighbourhood
from tvm_triage.views.graph.layout import place
from tvm_triage.views.graph.marks import (
    HIDDEN_FAULT,
    Marks,
    first_wrong_node,
    marked,
    of_errors,
    of_finding,
)
from tvm_triage.views.graph.overview import describe_position, overview
from tvm_triage.views.graph.picture import picture
from tvm_triage.views.graph.scene import compose
from tvm_triage.views.markup import View, part
from tvm_triage.views.raster import drawable
from tvm_triage.views.text import one_line
from tvm_triage.wording import counted

_LIMIT = 40
_FINDING_LIMIT = 14
_DRAWN_WHOLE = 7
_DESCRIBED = 8
_BY_WEIGHT = ("culprit", "fault", "far", "over", "alike", "chain", "suspect", "near", "exact")


def show_graph(
    graph: Graph,
    culprits: Iterable[str] = (),
    chain: Iterable[str] = (),
    *,
    at_fault: str | None = None,
    suspects: Iterable[str] = (),
    around: Iterable[str] = (),
    depth: int = 1,
    limit: int = _LIMIT,
) -> View:
    """Draw the marked nodes, those in `around`, and all within `depth` edges. With none, draw the graph's start."""
    culprits, chain, suspects, around = (_known(graph, names) for names in (culprits, chain, suspects, around))
    _known(graph, [] if at_fault is None else [at_fault])
    marks = marked(culprits, chain, at_fault, suspects=suspects)
    centre = [*around, *culprits, *filter(None, [at_fault]), *ends_first(chain), *suspects]
    return show_marked(graph, marks, centre, depth, limit)


def show_finding(graph: Graph, finding: Finding, depth: int = 1, limit: int = _FINDING_LIMIT) -> View:
    centre = centre_of(finding)
    # With many culprits the picture is already tall, so their neighbours are only drawn in outline.
    return show_marked(graph, of_finding(finding), centre, depth if len(set(centre)) <= 3 else max(0, depth - 1), limit)


def show_errors(graph: Graph, numerics: Numerics, *, depth: int = 2, limit: int = _LIMIT) -> View:
    """Draw the graph around the first wrong node, coloured by each node's error as a multiple of the tolerance."""
    marks = of_errors(numerics)
    note = "Errors are multiples of the tolerance: above 1× is a mismatch."
    note += f" {HIDDEN_FAULT}" if numerics.hides_fault else ""
    return show_marked(graph, marks, first_wrong_node(graph, marks), depth, limit, note)


def centre_of(finding: Finding | None) -> list[str]:
    if finding is None:
        return []
    return [*filter(None, [finding.at_fault]), *ends_first(finding.culprits), *ends_first(finding.chain)]


def show_marked(graph: Graph, marks: Marks, centre: Sequence[str], depth: int, limit: int, note: str = "") -> View:
    if not graph.nodes:
        return View(part("note", "The model has no nodes."), "The model has no nodes.")
    centre = [name for name in dict.fromkeys(centre) if name in graph.position]
    whole = not centre or len(graph.nodes) <= _DRAWN_WHOLE
    shown = neighbourhood(graph, [*centre, *graph.names] if whole else centre, depth, limit)
    words = ". ".join(filter(None, [_described(graph, shown, marks), note]))
    drawn = picture(place(compose(graph, shown, marks, drawable)), words)
    if len(shown) == len(graph.nodes):
        return View(part("figure", drawn, "", note), words)
    caption = describe_position(graph, centre) if centre else f"The first {len(shown):,} of {len(graph.nodes):,} nodes"
    if left_out := len(set(centre) - set(shown)):
        caption += f"; {left_out:,} of them not drawn"
    return View(part("figure", drawn, overview(graph, marks, shown), f"{caption}. {note}".strip()), words)


def _known(graph: Graph, names: Iterable[str]) -> list[str]:
    if not isinstance(names, Iterable):
        raise InputError(f"Give the nodes as a list of names, not as a {type(names).__name__}.")
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in graph.position:
            raise InputError(f"The graph has no node called {name!r}.")
    return names


def _described(graph: Graph, shown: list[str], marks: Marks) -> str:
    names = [name for name in shown if name in marks]
    if len(names) > _DESCRIBED:  # What the picture stresses must not be what the text leaves out.
        names.sort(key=lambda name: _BY_WEIGHT.index(marks[name].kind))
    parts = [f"{one_line(name, 80)} ({graph.node(name).op}): {marks[name].tag}" for name in names]
    if len(parts) > _DESCRIBED:
        parts[_DESCRIBED:] = [f"{len(parts) - _DESCRIBED} more marked"]
    return "; ".join([f"Graph, {len(shown):,} of {counted(len(graph.nodes), 'node')}", *parts])
