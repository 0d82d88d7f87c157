"""The places in TVM, each with its installed source and the lines that ran."""

import ipywidgets as ui

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.search.source import Place
from tvm_triage.views.markup import render
from tvm_triage.widgets.panel import Panel, html, note, row

NO_PLACE = (
    "This report names no place in TVM. A quick diagnosis does not look for one, "
    "and a full one names none if nothing points to a function or a pass."
)


class SourceTab(Panel):
    def __init__(self, places: list[Place]) -> None:
        super().__init__()
        self._places, self.function = places, html()
        choices = [(f"{index + 1}. {place.function or place.position}", index) for index, place in enumerate(places)]
        self.chooser = ui.Dropdown(options=choices, layout={"width": "auto"})
        self.fill(*([row(self.chooser)] if len(places) > 1 else []), self.function)
        self.on_change(self.chooser, "value", self._show)
        self.attempt(self._show)

    def _show(self) -> None:
        self.function.value = render("function", place=self._places[self.chooser.value])


def source_tab(finding: Finding | None) -> ui.Widget:
    if finding is None or finding.stage == "model":
        return note("No failure of TVM was found, so there is no place in its source to show.")
    return SourceTab(finding.source) if finding.source else note(NO_PLACE)
