"""A search that can be watched and stopped."""

import threading
from collections.abc import Callable
from functools import partial

import ipywidgets as ui
from markupsafe import Markup

from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.diagnosis.progress import Progress
from tvm_triage.views.graph.marks import marked
from tvm_triage.views.markup import part
from tvm_triage.views.report import to_html
from tvm_triage.widgets.canvas import GraphView
from tvm_triage.widgets.panel import Panel, Selection, html
from tvm_triage.wording import counted

_REDRAW_SECONDS = 0.4
_DRAWN_SUSPECTS = 30


class Running(Panel):
    """Two buttons and a status line. `live` shows the findings so far, and the suspects of the next one."""

    def __init__(self, label: str, start: Callable[[], object]) -> None:
        super().__init__()
        self._stopping, self._showing = threading.Event(), threading.Lock()
        self._progress = self._drawn = Progress("", 0)
        self.status, self.so_far, self.suspects = html(), html(), ui.VBox()
        self.live = ui.VBox([self.so_far, self.suspects])
        self.run = self.button(label, lambda: self.run.disabled or start(), button_style="primary")
        self.stop = self.button("Stop", self._stop, disabled=True)

    def begin(self, activity: str, search: Callable[..., str]) -> None:
        """Run `search` in the background. It is given `progress` and `stop`, and returns the last status."""
        self._stopping, finished = threading.Event(), threading.Event()
        self._progress = self._drawn = Progress(activity, 0)
        self.run.disabled, self.stop.disabled = True, False
        self.in_background(partial(self._watch, finished))
        self.in_background(partial(self._search, search, finished))

    def draw(self) -> None:
        """Show the latest progress. This is called a few times a second."""
        progress, drawn = self._progress, self._drawn
        if progress.so_far and progress.so_far is not drawn.so_far:
            self.so_far.value, self.suspects.children = Markup(to_html(progress.so_far, running=True)), []
        elif progress.suspects and progress.suspects != drawn.suspects:
            self._show_suspects(progress)
        self._drawn = progress
        activity = "stopping" if self._stopping.is_set() else progress.activity
        counts = {"probe": progress.probes, "suspect": len(progress.suspects) if self.suspects.children else 0}
        details = [counted(count, noun) for noun, count in counts.items() if count]
        self.status.value = part("status", " · ".join([f"{activity[:1].upper()}{activity[1:]}…", *details]))

    def _stop(self) -> None:
        self._stopping.set()
        self.stop.disabled = True

    def _search(self, search: Callable[..., str], finished: threading.Event) -> None:
        words = ""
        try:
            words = search(progress=self._keep_progress, stop=self._stopping)
        finally:
            with self._showing:
                finished.set()
                self.status.value, self.so_far.value, self.suspects.children = part("status", words), "", []
                self.run.disabled, self.stop.disabled = False, True

    def _keep_progress(self, progress: Progress) -> None:
        """Store the progress. Another thread draws it, so that drawing never slows the search down."""
        self._progress = progress

    def _watch(self, finished: threading.Event) -> None:
        while True:
            with self._showing:
                if finished.is_set():
                    return
                self.draw()
            finished.wait(_REDRAW_SECONDS)

    def _show_suspects(self, progress: Progress) -> None:
        if progress.graph is None:
            return
        marks, centre = marked(suspects=progress.suspects), progress.suspects[-_DRAWN_SUSPECTS:]
        if self.suspects.children and self.suspects.children[0].graph is progress.graph:
            self.suspects.children[0].show(marks, centre, 1)
        else:
            self.suspects.children = [GraphView(progress.graph, marks, Selection(), centre, 1)]


def ending(diagnosis: Diagnosis) -> str:
    effort = f"{counted(diagnosis.probes, 'probe')} and {diagnosis.seconds:.1f} s"
    return f"{'Done' if diagnosis.finished else 'Stopped'} after {effort}."
