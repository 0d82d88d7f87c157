"""The graph, the selected node, and a replay of the operator bisection."""

import ipywidgets as ui

from tvm_triage.diagnosis.findings import Diagnosis, Finding
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.views.graph import centre_of
from tvm_triage.views.graph.marks import Mark, of_finding
from tvm_triage.views.markup import part
from tvm_triage.widgets.canvas import GraphView
from tvm_triage.widgets.node import NodePanel
from tvm_triage.widgets.panel import Panel, Selection, html, row
from tvm_triage.widgets.stepper import Stepper
from tvm_triage.wording import counted

_REPLAYED_NODES = 60
_VERDICTS = {
    "same": ("red", "✗ same failure", Mark("suspect", "suspect")),
    "passed": ("green", "✓ no failure", Mark("exact", "passed")),
    "unresolved": ("grey", "? unresolved", Mark("near", "unresolved")),
}


class GraphTab(Panel):
    def __init__(
        self, diagnosis: Diagnosis, state: DiagnosisState | None, finding: Finding | None, selection: Selection
    ) -> None:
        super().__init__()
        self._graph, self._selection = diagnosis.graph, selection
        self._marks, self._centre = of_finding(finding), centre_of(finding)
        self._steps = finding.steps if finding else []
        self.view = GraphView(self._graph, self._marks, selection, self._centre).add_class("tt-grow")
        self.node = NodePanel(diagnosis, state, self._marks, selection, self._enter)
        # The last position is the result, so that stepping on from a probe ends at the finding.
        self.replay, self._step = Stepper("probe", len(self._steps) + 1, len(self._steps)), html()
        self.on_change(self.replay.slider, "value", self._replay)
        self._result = f"The search for the nodes took {counted(len(self._steps), 'probe')}. Step back to replay it."
        self._step.value = part("status", self._result)
        replay = [row(self.replay, self._step)] if self._steps else []
        self.fill(ui.HBox([self.view, self.node]).add_class("tt-split"), *replay)

    def _enter(self, body: list[str]) -> None:
        self.view.show(self._marks, body, 0)
        self._selection.node = body[0]

    def _replay(self) -> None:
        index = self.replay.slider.value
        if index == len(self._steps):
            self._step.value = part("status", self._result)
            self.view.show(self._marks, self._centre, 2)
            return
        names = self._steps[index].names(self._graph)
        tone, label, mark = _VERDICTS[self._steps[index].verdict]
        words = f"Probe {index + 1} of {len(self._steps)}: {counted(len(names), 'node')}"
        self._step.value = part("status", words, (tone, label))
        self.view.show(dict.fromkeys(names, mark), names[-_REPLAYED_NODES:], 1)
