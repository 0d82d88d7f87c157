"""Explains an error from its text. Nothing is run, so the explanation is only a likely one."""

import textwrap
from dataclasses import dataclass, field, replace

from tvm_triage.diagnosis.error_kinds import NEXT_STEP_FOR_UNKNOWN, kind_of
from tvm_triage.diagnosis.error_kinds.kind import ErrorKind
from tvm_triage.formats.graph import Graph
from tvm_triage.logs.onnx_operators import comes_from
from tvm_triage.logs.other_tools import onnx_runtime_errors, tensorrt_errors
from tvm_triage.logs.pasted import PYTHON, PastedError, bounded_lines, shorten
from tvm_triage.logs.text import clean
from tvm_triage.logs.tracebacks import traceback_errors
from tvm_triage.wording import listed, printable

_WIDTH = 100
_MAX_LINES, _MAX_LINE, _MAX_NAMES, _MAX_OTHERS = 3, 420, 8, 2


@dataclass
class Reading:
    """What a text shows. A field that it does not show is None or empty."""

    summary: str
    tool: str | None = None
    """TVM, ONNX Runtime, TensorRT, or Python for an error outside them; None if the text was not recognised."""
    lines: list[str] = field(default_factory=list)
    """The lines that matter."""
    stage: str | None = None
    pass_name: str | None = None
    """The innermost pass that the frames name."""
    operators: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    """As the text names them."""
    kind: str | None = None
    meaning: str = ""
    next_step: str = ""
    highlighted: list[str] = field(default_factory=list)
    """The nodes of the given graph that the text names, or else those of the operators that it names."""
    chain: list[str] = field(default_factory=list)
    """The path in the given graph from the node that causes the error to the node that reports it."""
    note: str = ""
    """Any doubt about how the text matches the given graph."""
    others: list[str] = field(default_factory=list)
    """The summaries of further errors in the text."""
    possible_passes: list[str] = field(default_factory=list)
    """If the text shows only that it is one of several passes, those passes."""
    script: str | None = None
    """The user's own file or notebook cell that made the failing call."""
    script_line: int | None = None
    script_source: str | None = None
    raised_at: str | None = None
    """The file and the line that raised the error."""

    @property
    def own_line(self) -> str:
        place = f"{self.script}, line {self.script_line}" if self.script else ""
        return f"{place}: {self.script_source}" if self.script_source else place

    @property
    def recognised(self) -> bool:
        return self.tool is not None

    def __str__(self) -> str:
        rows = [
            ("Stage", self.stage),
            ("Pass", self.pass_name or _joined(self.possible_passes, "or")),
            ("Operators", ", ".join(_abbreviated(self.operators))),
            ("Nodes", ", ".join(_abbreviated(self.highlighted or self.nodes))),
            ("Path", " -> ".join(_abbreviated(self.chain))),
            ("Your line", self.own_line),
            ("Raised at", self.raised_at),
            ("Model", self.note),
            ("Meaning", self.meaning),
            ("Next", self.next_step),
            *(("Also", other) for other in self.others),
        ]
        parts = [
            [_wrapped(self.summary, "", "")],
            [_wrapped(line, "  | ", "  |   ") for line in self.lines],
            [_wrapped(value, f"{label}:".ljust(11), " " * 11) for label, value in rows if value],
        ]
        return "\n\n".join("\n".join(part) for part in parts if part)


def explain_text(text: str, graph: Graph | None = None) -> Reading:
    """Read the first error of TVM, ONNX Runtime or TensorRT in `text`, and find its nodes in `graph`."""
    lines = bounded_lines(clean(text))
    errors = [*traceback_errors(lines), *onnx_runtime_errors(lines), *tensorrt_errors(lines)]
    if not errors:
        return Reading(
            "This text is not recognised as an error of TVM, ONNX Runtime or TensorRT.",
            next_step="Give the whole output, down to its last line, or run `tvm-triage diagnose MODEL`.",
        )
    first, *rest = sorted(errors, key=_priority)
    reading = _reading(first)
    reading.others = _other_errors(first, rest)
    if graph is not None:
        _find_in(graph, first, reading)
    return reading


def _priority(error: PastedError) -> tuple[bool, bool, int, bool]:
    """Rank an error: the first complete one is best, and a mistake in someone's script is worst."""
    is_own_mistake = error.tool == PYTHON and error.place.stage is None
    return is_own_mistake, error.quoted, error.position, kind_of(error) is None


def _reading(error: PastedError) -> Reading:
    kind, script, raised = kind_of(error), error.script, error.raised if error.raised != error.script else None
    return Reading(
        _summary(error, kind),
        error.tool,
        [shorten(line, _MAX_LINE) for line in error.lines[:_MAX_LINES]],
        error.place.stage,
        error.place.pass_name,
        list(error.operators),
        list(error.nodes),
        kind.name if kind else None,
        kind.meaning if kind else "",
        kind.next_step if kind else NEXT_STEP_FOR_UNKNOWN[error.tool],
        possible_passes=list(error.place.candidates),
        script=shorten(script.file_name, _WIDTH) if script else None,
        script_line=script.line if script else None,
        script_source=shorten(script.source, 2 * _WIDTH) if script and script.source else None,
        raised_at=shorten(f"{raised.file_name}:{raised.line}", _WIDTH) if raised and raised.line else None,
    )


def _summary(error: PastedError, kind: ErrorKind | None) -> str:
    what = "an error of unknown kind"
    if kind:
        what = "likely " + kind.describe(error, _joined(error.operators))
    # A title with a placeholder already names its subject.
    subject = "" if error.fused or (kind and "{" in kind.title) else _joined(error.nodes or error.operators)
    passes = (error.place.pass_name or _joined(error.place.candidates, "or")) if error.place.stage == "pass" else ""
    where = f"in {passes}" if passes not in ("", "LowerTensorExpr") else error.place.phrase
    words = " ".join(filter(None, [what, subject and f"at {subject}", where]))
    fused = f", in a fused {_joined(error.operators)}" if error.fused else ""
    return f"{error.tool}: {shorten(words, _MAX_LINE)}{fused}."


def _other_errors(first: PastedError, rest: list[PastedError]) -> list[str]:
    readings = [_reading(error) for error in rest if not error.quoted and not _repeats(error, first)]
    summaries = (
        other.summary if other.kind or not other.lines else f"{other.tool}: {shorten(other.lines[0], 160)}"
        for other in readings
    )
    return [summary for summary in dict.fromkeys(summaries) if summary != _summary(first, kind_of(first))][:_MAX_OTHERS]


def _repeats(error: PastedError, first: PastedError) -> bool:
    """Return whether `error` repeats `first`. An error is often logged and then raised, or quoted in a reply."""
    return error.position == first.position or " ".join(first.lines) in " ".join(error.lines)


def _find_in(graph: Graph, error: PastedError, reading: Reading) -> None:
    named = [name for name in error.nodes if name in graph.position]
    missing = [name for name in error.nodes if name not in graph.position]
    if missing:
        reading.note = (
            f"The model has no node called {_joined(missing, 'or')}, so the text may come from another model."
        )
    else:
        named += [graph.producer[tensor].name for tensor in error.tensors if tensor in graph.producer]
    if named:
        marked = reading.highlighted = graph.in_order(named)
        if len(marked) > 1:
            reading.chain = _values_only(graph).path(marked[0], marked[-1]) if error.source_operator else []
            reading.chain = reading.chain or graph.path(marked[0], marked[-1])
    elif chain := _path_by_operators(_values_only(graph), error):
        reading.highlighted, reading.chain = [chain[0], chain[-1]], chain
        reading.note = f"{reading.note} The path was found by operator, not by name.".lstrip()
    elif not missing:
        reading.highlighted = _nodes_of(graph, error.operators)
        reading.note = _note_on_operators(error.operators, [graph.node(name).op for name in reading.highlighted])


def _note_on_operators(operators: tuple[str, ...], marked: list[str]) -> str:
    if marked:
        return f"The text names no node, so every {_joined(sorted(set(marked)))} node is marked."
    if operators:
        return f"No node of the model matches {_joined(operators, 'or')}. TVM may have made it from another operator."
    return "The text names no node and no operator, so none is marked."


def _values_only(graph: Graph) -> Graph:
    """Remove the edges into Shape and Size nodes, since no values flow through them."""
    nodes = tuple(replace(node, inputs=()) if node.op in ("Shape", "Size") else node for node in graph.nodes)
    return replace(graph, nodes=nodes)


def _path_by_operators(graph: Graph, error: PastedError) -> list[str]:
    """Find a path from a node with the source operator to the first failing operator that depends on it."""
    sources = set(_nodes_of(graph, (error.source_operator,) if error.source_operator else ()))
    fed = graph.descendants(sources)
    end = next((name for name in _nodes_of(graph, error.operators) if fed.get(name)), None)
    if end is None:
        return []
    return graph.path(next(name for name in graph.ancestors([end]) if name in sources), end)


def _nodes_of(graph: Graph, operators: tuple[str, ...]) -> list[str]:
    """Find an operator's nodes. It is either the model's own, such as Gather, or TVM's, such as take."""
    present, wanted = {node.op for node in graph.nodes}, set()
    for operator in operators:
        wanted |= {operator} if operator in present else {op for op in present if comes_from(operator, op)}
    return [node.name for node in graph.nodes if node.op in wanted]


def _joined(names: tuple[str, ...] | list[str], word: str = "and") -> str:
    return listed(_abbreviated(list(names)), _MAX_NAMES, word)


def _abbreviated(names: list[str]) -> list[str]:
    if len(names) > _MAX_NAMES:
        names = [*names[: _MAX_NAMES - 2], f"({len(names) - _MAX_NAMES + 1} more)", names[-1]]
    return [shorten(name, _WIDTH) for name in names]


def _wrapped(text: str, first: str, rest: str) -> str:
    return textwrap.fill(printable(text), _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)
