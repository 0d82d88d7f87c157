"""What every live view is built on."""

import threading
import traceback
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import ipywidgets as ui
from traitlets import HasTraits, Unicode

from tvm_triage.errors import TriageError
from tvm_triage.views.markup import part
from tvm_triage.views.text import portable


def static(name: str) -> str:
    return files("tvm_triage.views").joinpath("static", name).read_text(encoding="utf-8")


class Selection(HasTraits):
    """The one node that all tabs look at."""

    node = Unicode(None, allow_none=True)


class Panel(ui.VBox):  # type: ignore[misc]
    """A column of widgets that shows its callbacks' errors, which ipywidgets would leave in a hidden log."""

    def __init__(self) -> None:
        super().__init__()
        self.add_class("tt-panel")
        self.alert = ui.HTML().add_class("tt-alert")
        self._threads: list[threading.Thread] = []

    def fill(self, *children: ui.Widget) -> None:
        self.children = [self.alert, *children]

    def button(self, label: str, action: Callable[[], object], **options: Any) -> ui.Button:
        button = ui.Button(description=label, layout={"width": "auto"}, **options)
        button.on_click(lambda _: self.attempt(action))
        return button

    def on_change(self, owner: HasTraits, trait: str, action: Callable[[], object]) -> None:
        owner.observe(lambda _: self.attempt(action), trait)

    def attempt(self, action: Callable[[], object]) -> None:
        self.alert.value = ""
        self._show_errors_of(action)

    def in_background(self, action: Callable[[], object]) -> None:
        """The kernel handles one message at a time, so slow work must not run in a callback."""
        thread = threading.Thread(target=self._show_errors_of, args=(action,), daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def wait(self) -> None:
        """Block until the background work is done."""
        for thread in self._threads:
            thread.join()

    def _show_errors_of(self, action: Callable[[], object]) -> None:
        try:
            action()
        except TriageError as error:
            self.alert.value = part("alert", "amber", "Cannot go on:", str(error))
        except Exception as error:
            what, trace = f"{type(error).__name__}: {error}", portable(traceback.format_exc())
            self.alert.value = part("alert", "red", "An error in tvm-triage itself:", what, trace)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Only a panel that is displayed by itself needs to bring the style sheet."""
        styled = ui.VBox([ui.HTML(f"<style>{static('widgets.css')}</style>", layout={"display": "none"}), self])
        return styled.add_class("tvm-triage")._repr_mimebundle_(**options) | {"text/plain": repr(self)}

    def __repr__(self) -> str:
        return "An interactive view: run this cell in JupyterLab to use it."


def row(*children: ui.Widget) -> ui.HBox:
    return ui.HBox(children).add_class("tt-row")


def html(content: Any = "") -> ui.HTML:
    """Takes Markup or a View, never a bare string of the user's."""
    return ui.HTML(content and content.__html__())


def checkbox(label: str) -> ui.Checkbox:
    return ui.Checkbox(description=label, indent=False, layout={"width": "auto"})
