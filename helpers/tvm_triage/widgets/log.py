"""The records of a log, with filters."""

import ipywidgets as ui

from tvm_triage.logs.records import Log
from tvm_triage.views.logs import show_log, showing
from tvm_triage.widgets.panel import Panel, Selection, checkbox, html, note, row

_PAGE = 50


def search_log(log: Log) -> "LogView":
    """Show a log with a search box and filters."""
    return LogView(log, None)


class LogView(Panel):
    """Shows the last matching records, one more page on each click, so that a long log never fills the notebook."""

    def __init__(self, log: Log, selection: Selection | None, subject: str = "") -> None:
        super().__init__()
        self._log, self._selection, self._limit = log, selection or Selection(), _PAGE
        self.text = ui.Text(placeholder="Filter by text")
        self.file = ui.Dropdown(options=[("All files", ""), *zip(log.files, log.files, strict=True)])
        self.pass_name = ui.Dropdown(options=[("All passes", ""), *zip(log.passes, log.passes, strict=True)])
        self.own = ui.Dropdown(options=[("TVM and tvm-triage", None), ("Only TVM", False), ("Only tvm-triage", True)])
        self.of_node = checkbox("Only with the selected node")
        self.records, self.earlier = html(), self.button("Show earlier records", self._show_earlier)
        filters = [self.text, self.file, self.pass_name]
        if len(log.sources) > 1:
            filters.append(self.own)
        if selection:
            filters.append(self.of_node)
        for control in filters:
            self.on_change(control, "value", self._filter)
        self.on_change(self._selection, "node", self._filter)
        self.fill(note(subject) if subject else html(), row(*filters, self.earlier), self.records)
        self._filter()

    def _filter(self) -> None:
        self._limit = _PAGE
        chosen = self._log.filter(file=self.file.value, pass_name=self.pass_name.value, own=self.own.value)
        self._node = (self._selection.node or "") * self.of_node.value
        self._matching = showing(showing(chosen, self._node), self.text.value)
        self._draw()

    def _show_earlier(self) -> None:
        self._limit += _PAGE
        self._draw()

    def _draw(self) -> None:
        self.records.value = show_log(self._matching, self._limit, self.text.value or self._node).html
        self.earlier.layout.display = None if self._limit < len(self._matching.records) else "none"
