"""A box to paste an error into."""

from collections.abc import Callable

import ipywidgets as ui

from tvm_triage.diagnosis.from_text import explain_text
from tvm_triage.models.graph import Graph
from tvm_triage.models.onnx.graphs import to_graph
from tvm_triage.models.onnx.reading import read_onnx
from tvm_triage.views.markup import part
from tvm_triage.views.reading import show_reading
from tvm_triage.views.widgets.panel import Panel, html, row


def paste_box(text: str = "", model: str = "", *, read_graph: Callable[[str], Graph] | None = None) -> "PasteBox":
    """`model` is a path. `read_graph` turns such a path into its graph; by default it reads ONNX."""
    return PasteBox(text, model, read_graph or _onnx_graph)


class PasteBox(Panel):
    def __init__(self, text: str, model: str, read_graph: Callable[[str], Graph]) -> None:
        super().__init__()
        self._read_graph = read_graph
        hint = "Paste a TVM traceback, an ONNX Runtime error or a trtexec log. Nothing is run, and nothing is sent."
        self.text = ui.Textarea(text, placeholder=hint, rows=9).add_class("tt-paste")
        self.model = ui.Text(
            model, placeholder="Optional: the model's path, to see the nodes", layout={"width": "420px"}
        )
        self.explain, self.result = self.button("Explain", self._explain, button_style="primary"), html()
        self.children = [self.text, row(self.model, self.explain), self.alert, self.result]
        if text.strip():
            self.attempt(self._explain)

    def _explain(self) -> None:
        text, model = self.text.value, self.model.value.strip()
        if not text.strip():
            self.result.value = part("note", "Paste an error into the box first.")
            return
        # The text is worth reading even if the model then turns out not to be readable.
        self.result.value = show_reading(explain_text(text)).html
        if model:
            graph = self._read_graph(model)
            self.result.value = show_reading(explain_text(text, graph), graph).html


def _onnx_graph(path: str) -> Graph:
    return to_graph(read_onnx(path).proto)
