"""The result of a sweep, with its chart and tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

from matplotlib.axes import Axes

from tvm_triage.errors import InputError
from tvm_triage.sweeps.entries import Entry, Group, Verdict, grouped
from tvm_triage.sweeps.store import FORMAT, ResultFolder
from tvm_triage.views.markup import View, part, render
from tvm_triage.views.raster import drawable, drawing, image
from tvm_triage.views.style import AMBER, BLUE, GREEN, GREY, RED
from tvm_triage.views.table import Table
from tvm_triage.views.text import one_line, portable
from tvm_triage.wording import counted

_WIDTH, _ROW = 760, 21
_MOST_BARS, _MOST_ROWS, _MOST_OPERATORS = 15, 200, 3
_RESULTS = {
    "compared": ("matches the reference", GREEN),
    "ran": ("runs, not compared", f"{GREEN}88"),
    "built": ("builds, not run", f"{GREEN}55"),
    "unsupported": ("unsupported operator", f"{AMBER}88"),
    "import": ("fails to import", AMBER),
    "pass": ("fails in a pass", BLUE),
    "codegen": ("fails in code generation", f"{BLUE}88"),
    "run": ("fails at run time", f"{RED}88"),
    "numerics": ("wrong result", RED),
    "invalid": ("invalid model or inputs", GREY),
    "error": ("no verdict", f"{GREY}66"),
}
"""The label and the colour of each kind of result."""


@dataclass(frozen=True, repr=False)
class Sweep:
    """The result of a sweep. In a notebook it shows a chart, and a table of the groups."""

    entries: list[Entry]
    """One for each model that is done."""
    total: int
    toolchain: str
    out: Path

    @property
    def finished(self) -> bool:
        return len(self.entries) == self.total

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(entry.verdict for entry in self.entries)
        return {verdict: counts[verdict] for verdict in get_args(Verdict)}

    @property
    def groups(self) -> list[Group]:
        """The groups of models that fail in the same way, the largest first."""
        return grouped(self.entries)

    def bundle(self, group: Group) -> Path | None:
        """Return the folder with a group's smallest reproduction, or None if it was not saved."""
        return ResultFolder(self.out).bundle_of(group)

    @property
    def repaired(self) -> list[Entry]:
        """The models that fail as they are, and run after a repair."""
        return [entry for entry in self.entries if entry.repaired]

    def repair_folder(self, entry: Entry) -> Path | None:
        """Return the folder with a model's build.py, or None if it has no repair."""
        return ResultFolder(self.out).repair_of(entry)

    def table(self, verdict: Verdict | None = None) -> View:
        """Return a table with a row for each model, or for each model with this verdict."""
        if verdict not in (None, *self.counts):
            raise InputError(f"A verdict is one of {', '.join(self.counts)}, not {verdict!r}.")
        return _models_table([entry for entry in self.entries if verdict in (None, entry.verdict)])

    def to_json(self) -> dict[str, Any]:
        """Return what `tvm-triage sweep --json` prints."""
        groups = [
            {"name": group.name, "models": [entry.model for entry in group.entries], "bundle": path and str(path)}
            for group in self.groups
            for path in [self.bundle(group)]
        ]
        head = {"format": FORMAT, "finished": self.finished, "toolchain": self.toolchain, "counts": self.counts}
        return head | {
            "repaired": len(self.repaired),
            "groups": groups,
            "models": [asdict(entry) for entry in self.entries],
        }

    def _repr_html_(self) -> str:
        chart = _chart(self.entries, self.groups) if self.entries else ""
        tables = {"groups": _groups_table(self.groups), "others": _others_table(self.entries)}
        return str(
            part("root", render("sweep", headline=self._headline(), toolchain=self.toolchain, chart=chart, **tables))
        )

    def __repr__(self) -> str:
        tables = (_groups_table(self.groups), _others_table(self.entries))
        return "\n\n".join([f"{self._headline()}\n{self.toolchain}", *(table.text for table in tables if table)])

    def _headline(self) -> str:
        counts, groups = self.counts, counted(len(self.groups), "group")
        words = {
            "healthy": "healthy",
            "failed": f"failed, in {groups}",
            "invalid": "invalid",
            "error": "without a verdict",
        }
        found = "; ".join(f"{counts[verdict]:,} {text}" for verdict, text in words.items() if counts[verdict])
        if tried := [entry for entry in self.entries if entry.repaired is not None]:
            found += f". Repairs: {len(self.repaired):,} of {len(tried):,} now run"
        if self.finished:
            return f"{counted(self.total, 'model')}: {found}."
        return f"Unfinished, after {len(self.entries):,} of {counted(self.total, 'model')}{found and ': '}{found}."


def _models_table(entries: Sequence[Entry], caption: str = "") -> View:
    rows = [
        (entry.model, _result(entry)[0] + _repair(entry), ", ".join(entry.operators), _message(entry))
        for entry in entries
    ]
    width = 4 if any(any(row[2:]) for row in rows) else 2  # Healthy models have neither.
    return Table(("model", "result", "operators", "message")[:width], (row[:width] for row in rows), caption=caption)


def _result(entry: Entry) -> tuple[str, str]:
    if entry.verdict != "failed":
        return _RESULTS[entry.checked or entry.verdict]
    return _RESULTS["unsupported" if entry.is_unsupported else str(entry.stage)]


def _repair(entry: Entry) -> str:
    if not entry.repaired:
        return "" if entry.repaired is None else "; not repaired"
    return f"; repaired in {counted(len(entry.repair_steps), 'step')}{', with pinned sizes' if entry.pinned else ''}"


def _message(entry: Entry) -> str:
    lines = portable(entry.message).strip().splitlines() or [""]
    return one_line(lines[-1] if entry.verdict == "error" else " ".join(lines), 200)


def _operators(group: Group) -> str:
    shown, more = group.operators[:_MOST_OPERATORS], len(group.operators) - _MOST_OPERATORS
    return ", ".join(shown) + (f" and {more} more" if more > 0 else "")


def _groups_table(groups: list[Group]) -> View | None:
    rows = (
        (len(group.entries), group.name, group.smallest.pass_name, _operators(group), _message(group.smallest))
        for group in groups[:_MOST_ROWS]
    )
    return (
        Table(("models", "group", "pass", "operators", "message"), rows, caption=_left_out(groups, "group"))
        if groups
        else None
    )


def _others_table(entries: Sequence[Entry]) -> View | None:
    others = [entry for entry in entries if entry.verdict in ("invalid", "error")]
    return _models_table(others[:_MOST_ROWS], _left_out(others, "model")) if others else None


def _left_out(rows: Sequence[object], noun: str) -> str:
    return f"The first {_MOST_ROWS} of {counted(len(rows), noun)}." if len(rows) > _MOST_ROWS else ""


def _chart(entries: Sequence[Entry], groups: list[Group]) -> str:
    counts = Counter(map(_result, entries))
    results = [
        (label, counts[label, colour], colour, "") for label, colour in _RESULTS.values() if counts[label, colour]
    ]
    largest = [(_operators(group), len(group.entries), *_result(group.smallest)[::-1]) for group in groups[:_MOST_BARS]]
    title = "Groups of failures" if len(groups) <= _MOST_BARS else f"The {_MOST_BARS} largest of {len(groups):,} groups"
    panels = [("Models by result", results), *([(title, largest)] if largest else [])]
    with drawing(_WIDTH, sum(_ROW * len(bars) + 50 for _, bars in panels), "constrained") as figure:
        grid = figure.subplots(len(panels), squeeze=False, height_ratios=[len(bars) for _, bars in panels])
        for axes, (heading, bars) in zip(grid[:, 0], panels, strict=True):
            _draw_bars(axes, heading, bars)
        return image(figure, "Models by result: " + ", ".join(f"{number} {name}" for name, number, *_ in results))


def _draw_bars(axes: Axes, title: str, bars: list[tuple[str, int, str, str]]) -> None:
    """Draw bars, each given as a label, a length, a colour and a note."""
    labels, lengths, colours, notes = zip(*bars, strict=True)
    drawn = axes.barh(range(len(bars)), lengths, color=colours, height=0.7)
    axes.bar_label(drawn, [f"{length:,}  {note}" for length, note in zip(lengths, notes, strict=True)], padding=4)
    axes.set_yticks(range(len(bars)), [drawable(one_line(label, 44)) for label in labels])
    axes.set(title=title, ylim=(len(bars) - 0.5, -0.5), xlim=(0, max(lengths) * 1.45), xticks=[])
    axes.spines["bottom"].set_visible(False)
