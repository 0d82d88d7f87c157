"""The side panel that describes the selected node."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from markupsafe import Markup

from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.errors import TriageError
from tvm_triage.probe.outcome import PASSED, Outcome
from tvm_triage.probe.prober import Prober
from tvm_triage.views.graph.focus import bodies
from tvm_triage.views.graph.marks import Marks
from tvm_triage.views.markup import part, render
from tvm_triage.views.text import one_line, portable
from tvm_triage.views.verdict import failure
from tvm_triage.widgets.panel import Panel, Selection, html, row


class NodePanel(Panel):
    def __init__(
        self,
        diagnosis: Diagnosis,
        state: DiagnosisState | None,
        marks: Marks,
        selection: Selection,
        enter: Callable[[list[str]], None],
    ) -> None:
        super().__init__()
        self.add_class("tt-side")
        self._diagnosis, self._state = diagnosis, state
        self._marks, self._selection, self._enter = marks, selection, enter
        self._ir_of, self._fetching = cache(self._import_alone), threading.Lock()
        self.facts, self.outcome, self.ir, self._actions = html(), html(), html(), row()
        self.probe = self.button("Probe this node alone", self._probe_alone, disabled=state is None)
        self.fill(self.facts, self._actions, self.outcome, self.ir)
        self.on_change(selection, "node", self._describe)
        self._describe()

    def _describe(self) -> None:
        graph, name = self._diagnosis.graph, self._selection.node
        self.outcome.value = self.ir.value = ""
        if name is None:
            self.facts.value, self._actions.children = part("note", "Click a node to see what it is."), []
            return
        self.facts.value = render("node", graph=graph, node=graph.node(name), mark=self._marks.get(name))
        body_buttons = [
            self.button(f"Enter {one_line(body, 30)}", partial(self._enter, names))
            for body, names in bodies(graph, name).items()
        ]
        self._actions.children = [self.probe, *body_buttons]
        if self._state is None:
            self.ir.value = part("note", "This report was loaded from a file, so nodes cannot be probed or imported.")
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
                shown = part("heading", "IR of this node, imported alone") + part("pre", portable(self._ir_of(name)))
            except TriageError as error:
                shown = part("note", f"The IR is not available: {error}")
            finally:
                if self._selection.node == name:
                    self.ir.value = shown

    def _probe_alone(self) -> None:
        self.probe.disabled, self.outcome.value = True, part("note", "Probing…")
        self.in_background(partial(self._probe, str(self._selection.node)))

    def _probe(self, name: str) -> None:
        shown = Markup()
        try:
            shown = self._describe_outcome(name, self._run_alone(name))
        finally:
            self.probe.disabled = False
            if self._selection.node == name:
                self.outcome.value = shown

    def _run_alone(self, name: str, **how: Any) -> Outcome:
        """Probe one node. An If or a Loop is probed with its bodies."""
        assert self._state
        graph = self._diagnosis.graph
        case = self._state.case.cut([name, *(inner for inner in graph.names if name in graph.enclosing(inner))])
        if not how and (reference := case.model.reference()).rejected:
            return Outcome("model", "error", reference.problem)
        return Prober(self._state.timeout)(case, **how)

    def _import_alone(self, name: str) -> str:
        outcome = self._run_alone(name, until="import", detail=True)
        return outcome.imported or outcome.message

    def _describe_outcome(self, name: str, outcome: Outcome) -> Markup:
        if outcome.stage == "model" and self._diagnosis.verdict != "invalid":
            words = "The reference cannot run this node alone on these values, so TVM was not tried."
            if parent := self._diagnosis.graph.node(name).parent:
                words += f" In the model, it runs only when {parent} lets it."
            return part("alert", "amber", "? No answer.", words, portable(outcome.message))
        if not outcome.failed:
            extent = "the command passes." if self._diagnosis.build.command else f"it {PASSED[outcome.checked]}."
            return part("alert", "green", "✓ On its own,", extent)
        words = failure(outcome, self._diagnosis.build)
        return part("alert", "red", "✗ On its own:", f"{words}.") + part("pre", portable(outcome.message))
