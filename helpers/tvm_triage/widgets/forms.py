"""What keeps a form and its result in step."""

from collections.abc import Iterator, Sequence

import ipywidgets as ui

from tvm_triage.views.markup import part
from tvm_triage.widgets.panel import html
from tvm_triage.widgets.transfer import Upload


def fields_in(*widgets: ui.Widget) -> Iterator[ui.Widget]:
    """Yield all that the user can fill in. So no list of fields can miss a new one."""
    for widget in widgets:
        if isinstance(widget, ui.ValueWidget | Upload) and not isinstance(widget, ui.HTML | ui.Label):
            yield widget
        yield from fields_in(*getattr(widget, "children", ()))


class Dated(ui.VBox):  # type: ignore[misc]
    """Holds a panel's alert and its result. It marks them as old while the form is not as it was for them."""

    def __init__(self, form: Sequence[ui.Widget], button: str, alert: ui.HTML, *results: ui.Widget) -> None:
        self._fields, self._button, self._alert = list(fields_in(*form)), button, alert
        self.notice, self._content = html(), ui.VBox([alert, *results]).add_class("tt-panel")
        super().__init__([self.notice, self._content])
        self.add_class("tt-panel")
        self._made_for: list[object] | None = None
        for widget in (*self._fields, alert):
            widget.observe(lambda _: self._mark(), "value")

    def renew(self) -> None:
        """What is shown from now on is for the form as it is now."""
        self._made_for = self._values()
        self._mark()

    def _values(self) -> list[object]:
        return [field.value for field in self._fields]

    def _mark(self) -> None:
        is_old = self._made_for is not None and self._made_for != self._values()
        label = "Old error." if self._alert.value else "Old result."
        words = f"The form has changed since then. Press {self._button} for the form as it is now."
        self.notice.value = part("alert", "amber", label, words) if is_old else ""
        (self._content.add_class if is_old else self._content.remove_class)("tt-old")


class LeftOver(ui.HBox):  # type: ignore[misc]
    """Says when fields that were filled in for one model or script are still there for another."""

    def __init__(self, noun: str, path: ui.Text, fields: dict[str, ui.Text]) -> None:
        super().__init__()
        self.add_class("tt-row")
        self._noun, self._path, self._fields, self._words = noun, path, fields, html()
        self._is_for_another: dict[ui.Text, bool] = {}
        self.clear = ui.Button(description="Clear", layout={"width": "auto"})
        self.clear.on_click(lambda _: self._clear())
        path.observe(lambda _: self.subject_changed(), "value")
        for field in fields.values():
            field.observe(lambda change: self.filled(change.owner), "value")

    def filled(self, field: ui.Text) -> None:
        """Note that the field is for the subject that is there now. If none is, it is for the one to come."""
        self._is_for_another.pop(field, None)
        if field.value.strip() and self._path.value.strip():
            self._is_for_another[field] = False
        self._show()

    def subject_changed(self) -> None:
        self._is_for_another = dict.fromkeys(self._is_for_another, True)
        self._show()

    def settle(self) -> None:
        """Note that a run has used the fields for the subject that is there now."""
        for field in self._fields.values():
            self._is_for_another.setdefault(field, False)

    def _left(self) -> dict[str, ui.Text]:
        return {label: f for label, f in self._fields.items() if f.value.strip() and self._is_for_another.get(f)}

    def _show(self) -> None:
        words = f"You filled that in before you chose this {self._noun}. It is used unless you clear it."
        self._words.value = part("alert", "amber", f"Check {' and '.join(self._left())}.", words)
        self.children = [self._words, self.clear] if self._left() else []

    def _clear(self) -> None:
        for field in self._left().values():
            field.value = ""
