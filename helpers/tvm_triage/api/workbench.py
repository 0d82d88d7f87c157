"""The workbench: a form, a diagnosis that can be watched and stopped, and then the explorer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as ui

from tvm_triage.api.diagnose import diagnose
from tvm_triage.api.report import Report
from tvm_triage.api.script_form import ScriptForm
from tvm_triage.api.workbench_form import Form
from tvm_triage.runtime.user_script import printing_to
from tvm_triage.views.markup import part
from tvm_triage.views.reading import show_reading
from tvm_triage.widgets.forms import Dated
from tvm_triage.widgets.panel import html, row
from tvm_triage.widgets.printed import Printed
from tvm_triage.widgets.running import Running, ending

NOT_A_SCRIPT = "The box holds an error and not a script, so it was only read. Remove it to run a script."


def workbench() -> "Workbench":
    """Show a form to pick a model or a script, diagnose it and explore the report."""
    return Workbench()


class Workbench(Running):
    """A form that runs diagnose() or run(). `report` holds the latest result, for use in other cells."""

    def __init__(self) -> None:
        super().__init__("Diagnose", self._start)
        self.report: Report | None = None
        self.form, self.script, self.kind = Form(), ScriptForm(), ui.ToggleButtons(options=("A model", "A script"))
        self.kind.observe(lambda _: self._show_form(), "value")
        self._show_form()
        self.printed, self.result, self.earlier = Printed(), ui.VBox(), ui.VBox().add_class("tt-panel")
        forms = [self.kind, self.form, self.script]
        # An error belongs beside the button that led to it.
        self.latest = Dated(forms, "Diagnose", self.alert, self.printed, self.live, self.result)
        self.children = [*forms, row(self.run, self.stop, self.status), self.latest, self.earlier]

    def draw(self) -> None:
        super().draw()
        self.printed.draw()

    def _show_form(self) -> None:
        for index, form in enumerate((self.form, self.script)):
            form.layout.display = None if index == self.kind.index else "none"

    def _start(self) -> None:
        self._put_result_aside()
        self.latest.renew()
        if self.kind.index == 0:
            model, options = self.form.arguments()
            self.form.left_over.settle()
            self._begin(partial(diagnose, model, **options))
        elif reading := self.script.pasted_error():
            self.result.children, self.status.value = [html(show_reading(reading))], part("status", NOT_A_SCRIPT)
            self.earlier.children = []
        else:
            self._begin(self.script.diagnosis())

    def _put_result_aside(self) -> None:
        """A result may have taken long, so it is kept until there is a new one."""
        if self.result.children:
            notice = html(part("alert", "amber", "Old result.", "What follows is from an earlier run."))
            self.earlier.children = [notice, ui.VBox(self.result.children).add_class("tt-old")]
        self.result.children, self.status.value = [], ""
        self.printed.clear()

    def _begin(self, call: Callable[..., Report]) -> None:
        self.earlier.layout.display = "none"
        self.begin("loading TVM and the model", partial(self._diagnose, call))

    def _diagnose(self, call: Callable[..., Report], **how: Any) -> str:
        try:
            with printing_to(self.printed.add):
                self.report = report = call(**how)
            explorer = report.explore()
            if explorer.go_on:  # It has a status line of its own, and then ours no longer holds.
                explorer.go_on.run.on_click(lambda _: self._forget_status(explorer))
            self.result.children, self.earlier.children = [explorer], []
        finally:
            self.printed.draw()
            self.earlier.layout.display = None
        return ending(report.diagnosis)

    def _forget_status(self, explorer: ui.Widget) -> None:
        if explorer in self.result.children:
            self.status.value = ""
