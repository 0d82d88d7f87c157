"""A slider over the pass runs of one probe."""

from tvm_triage.probe.trace import Trace
from tvm_triage.search.passes import PassBisection
from tvm_triage.views.figures import plot_timeline
from tvm_triage.views.markup import part, render
from tvm_triage.views.passes import first_bad_run, open_run, run_to_inspect, show_diff, visible_runs
from tvm_triage.widgets.panel import Panel, Selection, checkbox, html, note, row
from tvm_triage.widgets.stepper import Stepper


class PassView(Panel):
    """Opens on the run that bisection blames, or else on the one that failed, or else on the last."""

    def __init__(self, trace: Trace, passes: PassBisection | None, selection: Selection, subject: str) -> None:
        super().__init__()
        self._trace, self._selection = trace, selection
        self._marked = run_to_inspect(trace, passes)
        self._badges = {
            open_run(trace): ("amber", "failed here"),
            first_bad_run(trace, passes): ("red", "first bad run"),
        }
        self.idle, self.stepper = checkbox("Show idle runs"), Stepper("run", 1, 0)
        self.status, self.diff, self._timeline = html(), html(), html()
        back = [] if self._marked is None else [self.button("Go to the marked run", lambda: self._go(self._marked))]
        self.fill(
            note(subject),
            html(render("bisection", passes=passes) if passes else ""),
            self._timeline,
            row(self.stepper, self.status.add_class("tt-grow"), self.idle, *back),
            self.diff,
        )
        self._go(len(trace.runs) - 1 if self._marked is None else self._marked)
        self.on_change(self.stepper.slider, "value", self._draw)
        self.on_change(self._selection, "node", self._draw_diff)
        self.on_change(self.idle, "value", lambda: self._go(self.run))

    @property
    def run(self) -> int:
        """The index in the trace of the run shown."""
        return self._runs[min(int(self.stepper.slider.value), len(self._runs) - 1)]

    def _go(self, run: int | None) -> None:
        self._runs = visible_runs(self._trace, self._marked, self.idle.value) or list(range(len(self._trace.runs)))
        nearest = min(range(len(self._runs)), key=lambda place: abs(self._runs[place] - (run or 0)))
        with self.stepper.slider.hold_trait_notifications():
            self.stepper.slider.max, self.stepper.slider.value = len(self._runs) - 1, nearest
        self._draw()

    def _draw(self) -> None:
        seconds = self._trace.runs[self.run].seconds
        took = "" if seconds is None else f", {seconds * 1000:,.1f} ms"
        words = f"Run {self.run} ({self._runs.index(self.run) + 1} of {len(self._runs)} shown{took})"
        self.status.value = part("status", words, self._badges.get(self.run))
        self._draw_diff()
        self._timeline.value = plot_timeline(self._trace, self._marked, timed=True, selected=self.run).html

    def _draw_diff(self) -> None:
        self.diff.value = show_diff(self._trace, self.run, stress=self._selection.node).html
