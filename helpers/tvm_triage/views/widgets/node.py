"""The side panel that describes the selected node."""

import threading
from collections.abc import Callable
from functools import cache, partial

from markupsafe import Markup

from tvm_triage.errors import TriageError
from tvm_triage.probe.outcome import PASSED, Outcome
from tvm_triage.views.graph.focus import bodies
from tvm_triage.views.graph.marks import Marks
from tvm_triage.views.markup import part, render
from tvm_triage.views.text import one_line, portable
from tvm_triage.views.verdict import failure
from tvm_triage.views.widgets.panel import Panel, Selection, html, row
from tvm_triage.views.widgets.source import NOT_LIVE, Source


class NodePanel(Panel):
    def __init__(self, report: Source, marks: Marks, selection: Selection, enter: Callable[[list[str]], None]) -> None:
        super().__init__()
        self.add_class("tt-side")
        self._report, self._marks, self._selection, self._enter = report, marks, selection, enter
        self._ir_of, self._fetching = cache(report.node_ir), threading.Lock()
        self.facts, self.outcome, self.ir, self._actions = html(), html(), html(), row()
        self.probe = self.button("Probe this node alone", self._probe_alone, disabled=report.case is None)
        self.fill(self.facts, self._actions, self.outcome, self.ir)
        self.on_change(selection, "node", self._describe)
        self._describe()

    def _describe(self) -> None:
        graph, name = self._report.diagnosis.graph, self._selection.node
        self.outcome.value = self.ir.value = ""
        if name is None:
            self.facts.value, self._actions.children = part("note", "Click a node to see what it is."), []
            return
        self.facts.value = render("node", graph=graph, node=graph.node(name), mark=self._marks.get(name))
        doors = [
            self.button(f"Enter {one_line(body, 30)}", partial(self._enter, names))
            for body, names in bodies(graph, name).items()
        ]
        self._actions.children = [self.probe, *doors]
        if self._report.case is None:
            self.ir.value = part("note", f"{NOT_LIVE}, so a node cannot be probed and its IR is not at hand.")
        else:
            self.ir.value = part("note", "Fetching the node's IR…")
            self.in_background(partial(self._fetch_ir, name))

    def _fetch_ir(self, name: str) -> None:
        # One at a time, so that a run of clicks costs one import for the first node and one for the last.
        with self._fetching:
            if self._selection.node != name:
                return
            shown = Markup()
            try:
                shown = part("heading", "What TVM imports for it alone") + part("pre", portable(self._ir_of(name)))
            except TriageError as error:
                shown = part("note", f"No IR: {error}")
            finally:
                if self._selection.node == name:
                    self.ir.value = shown

    def _probe_alone(self) -> None:
        self.probe.disabled, self.outcome.value = True, part("note", "Probing…")
        self.in_background(partial(self._probe, str(self._selection.node)))

    def _probe(self, name: str) -> None:
        shown = Markup()
        try:
            shown = self._worded(self._report.probe_alone(name))
        finally:
            self.probe.disabled = False
            if self._selection.node == name:
                self.outcome.value = shown

    def _worded(self, outcome: Outcome) -> Markup:
        if not outcome.failed:
            extent = "the command passes." if self._report.diagnosis.build.command else f"it {PASSED[outcome.checked]}."
            return part("alert", "green", "✓ Alone,", extent)
        words = failure(outcome, self._report.diagnosis.build)
        return part("alert", "red", "✗ Alone:", f"{words}.") + part("pre", portable(outcome.message))
