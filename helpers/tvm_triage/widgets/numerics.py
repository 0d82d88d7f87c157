"""Where the numbers go wrong."""

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.formats.graph import Graph
from tvm_triage.search.numerics import Numerics, look_right
from tvm_triage.views.figures import plot_errors, plot_sample
from tvm_triage.views.graph.marks import HIDDEN_FAULT, first_wrong_node, of_errors, of_finding
from tvm_triage.views.markup import part
from tvm_triage.views.verdict import of_reduced_model
from tvm_triage.widgets.canvas import GraphView
from tvm_triage.widgets.panel import Panel, Selection, html, note

RIGHT_CULPRITS = (
    "The culprits are within the tolerance here. They are the fewest nodes with which TVM fails in the same way. "
    "In your model, the error can first show at a node after them."
)


class NumericsTab(Panel):
    def __init__(self, graph: Graph, numerics: Numerics, selection: Selection, finding: Finding) -> None:
        super().__init__()
        self._numerics, self._selection, self.chart = numerics, selection, html()
        parts = []
        if sample := numerics.sample:
            subject = "the reduced model" if sample.of_reduced_model else "your model"
            parts += [html(part("heading", f"Expected against actual, in {subject}")), html(plot_sample(sample))]
            if sample.of_reduced_model:
                parts.append(note(f"{of_reduced_model(finding)} In your model, {sample.tensor} can have other values."))
        if numerics.errors:
            marks = of_errors(numerics)
            subject = "a part of your model" if numerics.of_part else "your model"
            parts += [html(part("heading", f"Error along {subject}, in multiples of the tolerance")), self.chart]
            if numerics.hides_fault:
                marks = of_finding(finding)  # Green nodes would contradict the verdict.
                parts.insert(0, html(part("alert", "amber", "Measuring hides this fault.", HIDDEN_FAULT)))
            elif look_right(numerics.errors, finding.culprits):
                parts.append(note(RIGHT_CULPRITS))
            after = graph.descendants(name for name in finding.culprits if name in graph.position)
            first = first_wrong_node(graph, {name: marks[name] for name in after if name in marks})
            centre = dict.fromkeys(filter(None, [*first, selection.node]))
            parts.append(GraphView(graph, marks, selection, list(centre)))
            self.on_change(selection, "node", lambda: self.in_background(self._draw_chart))
            self.in_background(self._draw_chart)
        self.fill(*parts)

    def _draw_chart(self) -> None:
        node = self._selection.node
        chart = plot_errors(self._numerics, node)
        if node == self._selection.node:
            self.chart.value = chart.html
