"""A box to paste an error into."""

import ipywidgets as ui

from tvm_triage.diagnosis.error_text import explain_text
from tvm_triage.formats.onnx.reading import read_graph
from tvm_triage.views.markup import part
from tvm_triage.views.reading import show_reading
from tvm_triage.widgets.forms import Dated
from tvm_triage.widgets.panel import Panel, html, row


def paste_box(text: str = "", model: str = "") -> "PasteBox":
    """Show a box that explains an error text that you paste into it."""
    return PasteBox(text, model)


class PasteBox(Panel):
    def __init__(self, text: str, model: str = "") -> None:
        super().__init__()
        hint = "Paste a traceback, an ONNX Runtime error or a trtexec log. Nothing is run, and nothing is sent."
        self.text = ui.Textarea(text, placeholder=hint, rows=9).add_class("tt-paste")
        self.model = ui.Text(
            model, placeholder="Optional: the model's path, to see the nodes", layout={"width": "420px"}
        )
        self.explain, self.result = self.button("Explain", self._explain, button_style="primary"), html()
        self._latest = Dated([self.text, self.model], "Explain", self.alert, self.result)
        self.children = [self.text, row(self.model, self.explain), self._latest]
        if text.strip():
            self.attempt(self._explain)

    def _explain(self) -> None:
        self._latest.renew()
        text, model = self.text.value, self.model.value.strip()
        if not text.strip():
            self.result.value = part("note", "Paste an error into the box first.")
            return
        # The text is worth reading even if the model then turns out not to be readable.
        self.result.value = show_reading(explain_text(text)).html
        if model:
            graph = read_graph(model)
            self.result.value = show_reading(explain_text(text, graph), graph).html
