"""Charts of errors and of pass runs."""

from collections.abc import Collection

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from tvm_triage.probe.compare import BEYOND_MEASURE
from tvm_triage.probe.trace import Trace
from tvm_triage.search.numerics import Numerics, Sample
from tvm_triage.views.lessons import NAME_ROWS, name_points
from tvm_triage.views.markup import View, part
from tvm_triage.views.passes import Effect, effect, find_runs, title
from tvm_triage.views.raster import drawable, drawing, image
from tvm_triage.views.style import AMBER, BLUE, GREY, RED
from tvm_triage.views.text import one_line
from tvm_triage.wording import counted, listed

_WIDTH = 760
_FLOOR = 1e-4
"""Where an exact result sits on the logarithmic axis."""
_MOST_NAMES = 30
_BARS = {Effect.IDLE: f"{GREY}55", Effect.CHANGED: BLUE, Effect.UNFINISHED: AMBER}


def plot_errors(numerics: Numerics, selected: str | None = None) -> View:
    """Plot each node's error in execution order, both on the reference's inputs and on TVM's own."""
    errors = numerics.errors
    wrong = [index for index, error in enumerate(errors) if error.wrong]
    words = _errors_in_words(numerics)
    alone, in_graph = (_levels([getattr(error, kind) for error in errors]) for kind in ("alone", "in_graph"))
    with drawing(_WIDTH, 300, "constrained") as figure:
        axes = figure.add_subplot(ylabel="error ÷ tolerance")
        axes.axhline(0, color=GREY, linestyle="--", linewidth=1, label="tolerance")
        if np.isfinite(in_graph).any():
            axes.plot(in_graph, ".-", color=AMBER, linewidth=1.2, label="in the graph")
        if np.isfinite(alone).any():
            axes.plot(alone, "o", color=BLUE, markerfacecolor="none", label="alone, on the reference's inputs")
        if wrong:
            levels = np.where(np.isnan(alone), in_graph, alone)
            axes.plot(wrong, levels[wrong], "X", color=RED, markersize=11, label="wrong")
        for index in (index for index, error in enumerate(errors) if error.node == selected):
            axes.axvline(index, color=BLUE, alpha=0.2, linewidth=12)
        _label_errors(axes, [error.node for error in errors], wrong)
        figure.legend(loc="outside upper left", ncols=4)
        return View(part("figure", image(figure, words), "", words), words)


def _errors_in_words(numerics: Numerics) -> str:
    """Say what the chart shows: for each of its two series, the points above the tolerance."""
    sentences = []
    for kind, label in (("in_graph", "In the graph"), ("alone", "Alone")):
        measured = [error for error in numerics.errors if getattr(error, kind) is not None]
        above = [error.node for error in measured if getattr(error, kind) > 1]
        first = f", first at {one_line(above[0], 60)}" if above else ""
        count = f"{len(above):,} of {counted(len(measured), 'node')} above the tolerance{first}"
        sentences.append(f"{label}: {count if measured else 'not measured'}.")
    if harmless := [one_line(error.node, 60) for error in numerics.errors if error.harmless]:
        sentences.append(f"The difference at {listed(harmless)} is harmless.")
    if numerics.of_part:
        sentences.append("Only a part of your model was built for this, with the reference's values as its inputs.")
    return " ".join(sentences)


def plot_sample(sample: Sample) -> View:
    """Plot the expected values of one tensor against TVM's."""
    words = f"{one_line(sample.tensor, 60)}: expected {sample.expected_type}, got {sample.actual_type}"
    words = "In the reduced model, " * sample.of_reduced_model + words
    if not sample.indices or len(sample.expected) != len(sample.actual):
        return View(part("note", f"{words}. There are no elements to compare."), words)
    expected, actual = (np.array([float(value) for value in values]) for values in (sample.expected, sample.actual))
    off = ~np.isclose(actual, expected, sample.rtol, sample.atol, equal_nan=True)
    # Axes overflow well before a float does.
    drawn = (np.abs(expected) < 1e300) & (np.abs(actual) < 1e300)
    caption = f"{words}. {off.sum():,} of the {counted(len(off), 'element')} sampled are outside the tolerance."
    if not drawn.all():
        caption += f" {(~drawn).sum():,} with NaN or infinity, {(off & ~drawn).sum():,} of them wrong, are not drawn."
    with drawing(_WIDTH, 260, "constrained") as figure:
        against, along = figure.subplots(1, 2, width_ratios=(1, 2))
        against.set(xlabel="expected", ylabel="TVM")
        along.set(xlabel="element", ylabel="TVM − expected")
        for chosen, marker, colour, label in ((~off, ".", BLUE, "within tolerance"), (off, "x", RED, "outside")):
            x, y, indices = (values[chosen & drawn] for values in (expected, actual, np.array(sample.indices)))
            against.plot(x, y, marker, color=colour, markersize=4, label=label)
            along.plot(indices, y - x, marker, color=colour, markersize=4)
        against.axline((expected[drawn][0],) * 2 if drawn.any() else (0, 0), slope=1, color=GREY, linewidth=0.8)
        along.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside upper left", ncols=2)
        return View(part("figure", image(figure, caption), "", caption), caption)


def plot_timeline(
    trace: Trace,
    marked: int | None = None,
    *,
    timed: bool = False,
    selected: int | None = None,
    names: Collection[str] = (),
) -> View:
    """Plot pass runs as nested bars, by their order or, with `timed`, by their duration.

    Of each pass in `names`, the first run that is not idle gets a label.
    """
    words = f"Timeline of {counted(len(trace.runs), 'pass run')}"
    if not trace.runs:
        return View(part("note", "No pass ran."), words)
    spans, rows = _by_clock(trace) if timed else _by_order(trace), max(run.depth for run in trace.runs) + 1
    bars = [_bar(*span, run.depth) for span, run in zip(spans, trace.runs, strict=True)]
    named = sorted({find_runs(trace, name)[0] for name in ([names] if isinstance(names, str) else names)})
    if named:
        words += f", with {', '.join(title(trace.runs[index]) for index in named)}"
    if marked is not None:
        words += f"; {title(trace.runs[marked])} is marked"
    top = NAME_ROWS if named else 0
    with drawing(_WIDTH, 78 + 14 * (rows + top), "constrained") as figure:
        axes = figure.add_subplot(xlabel="milliseconds" if timed else "pass run", ylim=(rows, -1.3 - top), yticks=[])
        axes.spines["left"].set_visible(False)
        for label, colour in _BARS.items():
            if chosen := [bar for bar, run in zip(bars, trace.runs, strict=True) if effect(run) is label]:
                axes.add_collection(PolyCollection(chosen, facecolors=colour, linewidths=0, label=label.value))
        if marked is not None:
            axes.add_collection(PolyCollection([bars[marked]], color=RED, linewidths=1.5))
            name = drawable(one_line(title(trace.runs[marked]), 40))
            axes.plot(np.mean(spans[marked]), -0.6, "v", color=RED, markersize=8, label=name)
        if selected is not None:
            axes.axvline(float(np.mean(spans[selected])), color=GREY, linewidth=1.2, linestyle=":", label="shown")
        name_points(axes, [(title(trace.runs[i]), float(np.mean(spans[i])), trace.runs[i].depth) for i in named])
        axes.margins(x=0.01)
        axes.autoscale(axis="x")
        figure.legend(loc="outside upper left", ncols=5, handlelength=1)
        return View(image(figure, words), words)


def _levels(errors: list[float | None]) -> np.ndarray:
    return np.asarray(np.log10(np.clip(np.array(errors, dtype=float), _FLOOR, BEYOND_MEASURE)))


def _label_errors(axes: Axes, names: list[str], wrong: list[int]) -> None:
    ends = {round(np.log10(_FLOOR)): f"≤ {_FLOOR:g}", round(np.log10(BEYOND_MEASURE)): "no match"}
    axes.yaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 4, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda level, _: ends.get(round(level), f"{10**level:g}")))
    axes.xaxis.set_minor_locator(NullLocator())
    step = len(names) // _MOST_NAMES + 1
    # Every step-th name, counted so that the first wrong node is among them.
    ticks = range(wrong[0] % step if wrong else 0, len(names), step)
    labels = [drawable(one_line(names[index], 22)) for index in ticks]
    axes.set_xticks(ticks, labels, rotation=40, ha="right", rotation_mode="anchor", size=9)
    for index, label in zip(ticks, axes.get_xticklabels(), strict=True):
        if index in wrong:
            label.set(color=RED, weight="bold")


def _by_order(trace: Trace) -> list[tuple[float, float]]:
    """Give each run a span that ends at the next run that is not nested in it."""
    ends, unclosed = [len(trace.runs)] * len(trace.runs), list[int]()
    for index, run in enumerate(trace.runs):
        while unclosed and trace.runs[unclosed[-1]].depth >= run.depth:
            ends[unclosed.pop()] = index
        unclosed.append(index)
    return [(start, end - 0.15) for start, end in enumerate(ends)]


def _by_clock(trace: Trace) -> list[tuple[float, float]]:
    """Give each run a span in milliseconds. An unfinished run ends just after the last known time."""
    first = trace.runs[0].start
    last = max(run.start + (run.seconds or 0) for run in trace.runs)
    last += max(last - first, 1e-3) * 0.03
    ends = (last if run.seconds is None else run.start + run.seconds for run in trace.runs)
    return [(1000 * (run.start - first), 1000 * (end - first)) for run, end in zip(trace.runs, ends, strict=True)]


def _bar(start: float, end: float, depth: int) -> list[tuple[float, float]]:
    return [(start, depth), (end, depth), (end, depth + 0.82), (start, depth + 0.82)]
