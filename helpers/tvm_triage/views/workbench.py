"""From nothing to a report: a form, a run that can be watched and stopped, and then the explorer."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import ipywidgets as ui

from tvm_triage.diagnosis.progress import Progress
from tvm_triage.views.explorer import Explorer
from tvm_triage.views.graph.marks import marked
from tvm_triage.views.markup import part
from tvm_triage.views.widgets.canvas import GraphView
from tvm_triage.views.widgets.form import Example, Form
from tvm_triage.views.widgets.panel import Panel, Selection, html, row
from tvm_triage.views.widgets.source import Source
from tvm_triage.wording import counted

_REDRAW_SECONDS = 0.4
_DRAWN_SUSPECTS = 30


class Workbench(Panel):
    """`report` is the latest result, for use in other cells. The first example is preset."""

    def __init__(
        self, diagnose: Callable[..., Source], examples: Mapping[str, Example], toolchains: Sequence[str]
    ) -> None:
        """`diagnose` is called as diagnose(model, **options, progress=watcher, stop=event)."""
        super().__init__()
        self._diagnose, self._stopping = diagnose, threading.Event()
        self._progress, self._showing = Progress("starting", 0), threading.Lock()
        self.report: Source | None = None
        self.form, self.status, self.live, self.result = Form(examples, toolchains), html(), ui.VBox(), ui.VBox()
        self.run = self.button("Diagnose", self._start, button_style="primary")
        self.stop = self.button("Stop", self._stop, disabled=True)
        # An error belongs beside the button that led to it.
        self.children = [self.form, row(self.run, self.stop, self.status), self.alert, self.live, self.result]

    def _start(self) -> None:
        if self.run.disabled:
            return
        model, options = self.form.arguments()
        self._stopping, self._progress = threading.Event(), Progress("starting", 0)
        self.run.disabled, self.stop.disabled, self.result.layout.display = True, False, "none"
        finished = threading.Event()
        self.in_background(partial(self._watch, finished))
        self.in_background(partial(self._work, model, options, finished))

    def _stop(self) -> None:
        self._stopping.set()
        self.stop.disabled = True

    def _work(self, model: str, options: dict[str, Any], finished: threading.Event) -> None:
        words = ""
        try:
            self.report = self._diagnose(model, **options, progress=self._hear, stop=self._stopping)
            diagnosis = self.report.diagnosis
            self.result.children = [Explorer(self.report)]
            words = f"{'Done' if diagnosis.finished else 'Stopped'} after {counted(diagnosis.probes, 'probe')}"
            words += f" and {diagnosis.seconds:.1f} s."
        finally:
            with self._showing:
                finished.set()
                if not words and self.result.children:
                    words = "Below is the result of the run before."
                self.status.value, self.live.children, self.result.layout.display = part("status", words), [], None
                self.run.disabled, self.stop.disabled = False, True

    def _hear(self, progress: Progress) -> None:
        """Only the latest is drawn, in another thread, so that drawing never holds the search up."""
        self._progress = progress

    def _watch(self, finished: threading.Event) -> None:
        drawn: tuple[str, ...] = ()
        while True:
            with self._showing:
                if finished.is_set():
                    return
                progress = self._progress
                self._show_status(progress)
                if progress.suspects and progress.suspects != drawn:
                    self._show_suspects(progress)
                    drawn = progress.suspects
            finished.wait(_REDRAW_SECONDS)

    def _show_status(self, progress: Progress) -> None:
        activity = "stopping" if self._stopping.is_set() else progress.activity
        counts = [counted(progress.probes, "probe")] * bool(progress.probes)
        counts += [counted(len(progress.suspects), "suspect")] * bool(progress.suspects)
        self.status.value = part("status", " · ".join([f"{activity[:1].upper()}{activity[1:]}…", *counts]))

    def _show_suspects(self, progress: Progress) -> None:
        if progress.graph is None:
            return
        marks, centre = marked(suspects=progress.suspects), progress.suspects[-_DRAWN_SUSPECTS:]
        if self.live.children and self.live.children[0].graph is progress.graph:
            self.live.children[0].show(marks, centre, 1)
        else:
            self.live.children = [GraphView(progress.graph, marks, Selection(), centre, 1)]
