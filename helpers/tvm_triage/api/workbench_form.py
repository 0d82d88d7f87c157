"""The workbench's form, and the equivalent call of diagnose()."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ipywidgets as ui

from tvm_triage.api.examples import Example, examples
from tvm_triage.api.uploads import Choice, choose_inputs, choose_model
from tvm_triage.backends import BACKENDS
from tvm_triage.backends.backend import Backend
from tvm_triage.backends.build import OPT_LEVELS, Build
from tvm_triage.errors import InputError
from tvm_triage.files import as_path
from tvm_triage.formats.shapes import parse_shapes
from tvm_triage.runtime import toolchains
from tvm_triage.views.markup import part
from tvm_triage.widgets.forms import LeftOver
from tvm_triage.widgets.panel import Panel, html, row
from tvm_triage.widgets.transfer import Upload

_DEFAULT_BUILD = Build()
_DEFAULTS = {
    name: getattr(_DEFAULT_BUILD, name) for name in ("toolchain", "target", "executor", "opt_level", "log_debug")
}


class Form(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.add_class("tt-form")
        # The first example is preset, so it must be one that needs no other toolchain installed.
        self._examples = dict(
            sorted(examples().items(), key=lambda item: item[1].options["toolchain"] != _DEFAULT_BUILD.toolchain)
        )
        self._preset: dict[str, Any] = {}
        self.example = ui.Dropdown(options=[("My own model", ""), *((name, name) for name in self._examples)])
        self.model = ui.Text(placeholder="path/to/model.onnx")
        self.inputs = ui.Text(placeholder="inputs.npz; generated if left empty")
        self.shapes = ui.Text(placeholder="x=1,3,224,224; mask=1,128")
        self.toolchain = ui.Combobox(
            _DEFAULT_BUILD.toolchain, options=toolchains.names(), placeholder="a name or a Python"
        )
        self.target = ui.Text(_DEFAULT_BUILD.target)
        self.executor = ui.Dropdown(options=_executors_of(self.toolchain.value))
        self.opt_level = ui.Dropdown(options=list(OPT_LEVELS), value=_DEFAULT_BUILD.opt_level)
        self.log_debug = ui.Text(placeholder="ir/transform.cc=1")
        self.call, self._summary = html(), html()
        self.left_over = LeftOver("model", self.model, {"Inputs": self.inputs, "Shapes": self.shapes})
        self.model_upload, self.inputs_upload = Upload(self, self._uploaded_model), Upload(self, self._uploaded_inputs)
        self.fill(
            row(labelled("Example", self.example), self._summary.add_class("tt-summary")),
            row(
                labelled("Model", self.model, self.model_upload),
                labelled("Inputs", self.inputs, self.inputs_upload),
                labelled("Shapes", self.shapes),
            ),
            self.left_over,
            row(
                labelled("Toolchain", self.toolchain),
                labelled("Target", self.target),
                labelled("Executor", self.executor).add_class("tt-narrow"),
                labelled("Opt level", self.opt_level).add_class("tt-narrow"),
                labelled("TVM_LOG_DEBUG", self.log_debug),
            ),
            self.call,
        )
        for name in ("model", "inputs", "shapes", *_DEFAULTS):
            self.on_change(getattr(self, name), "value", self._show_call)
        self.on_change(self.toolchain, "value", self._offer_executors)
        self.on_change(self.model, "value", self._leave_example)
        self.on_change(self.example, "value", self._take_example)
        self.example.value = next(iter(self._examples), "")
        self._show_call()

    def arguments(self) -> tuple[str, dict[str, Any]]:
        """Return the model, and the options that differ from diagnose()'s defaults."""
        if not self.model.value.strip():
            raise InputError("Pick an example, type the path of a model, or upload one.")
        example = self._examples.get(self.example.value)
        options = {"inputs": unquoted(self.inputs.value)} if self.inputs.value.strip() else {}
        return unquoted(self.model.value), options | self._settings(example.options if example else {})

    def _settings(self, unlisted: Mapping[str, Any]) -> dict[str, Any]:
        settings = {name: value for name, value in unlisted.items() if name not in {"shapes", *_DEFAULTS}}
        if shapes := [text for text in self.shapes.value.split(";") if text.strip()]:
            settings["shapes"] = parse_shapes([text.strip() for text in shapes])
        for name, default in _DEFAULTS.items():
            value = getattr(self, name).value
            value = value.strip() if isinstance(value, str) else value
            if value not in ("", default):
                settings[name] = value
        return settings

    def _show_call(self) -> None:
        try:
            self.call.value = part("pre", python_call(*self.arguments()))
        except InputError as error:
            self.call.value = part("note", str(error))

    def _take_example(self) -> None:
        # Undo what the last example filled in, since it would not fit another model. The user's own changes stay.
        for name in [name for name, value in self._preset.items() if getattr(self, name).value == value]:
            getattr(self, name).value = _DEFAULTS.get(name) or ""
        example = self._examples.get(self.example.value)
        self._summary.value = part("status", example.summary) if example else ""
        self._preset = _fields_of(example) if example else {}
        for name, value in self._preset.items():
            getattr(self, name).value = value
        self._show_call()

    def _offer_executors(self) -> None:
        """The chosen executor stays only if the new toolchain is known to have it."""
        chosen, backend = self.executor.value, _backend_named(self.toolchain.value)
        self.executor.options = _executors_of(self.toolchain.value)
        self.executor.value = chosen if backend and chosen in backend.executors else ""

    def _leave_example(self) -> None:
        if self._preset and self.model.value not in ("", self._preset["model"]):
            self.example.value = ""

    def _uploaded_inputs(self, paths: list[Path]) -> None:
        select(self, self.inputs, choose_inputs(paths))
        self.left_over.filled(self.inputs)

    def _uploaded_model(self, paths: list[Path]) -> None:
        choice = choose_model(paths, path_in(self.model))
        select(self, self.model, choice)
        if choice.selected:
            self.left_over.subject_changed()


def select(form: Panel, field: ui.Text, choice: Choice) -> None:
    """Put an upload into its field, and tell the user of the files that are not selected."""
    if choice.selected:
        field.value = str(choice.selected)
    form.alert.value = part("alert", "amber", "Upload:", choice.words) if choice.words else ""


def path_in(field: ui.Text) -> Path | None:
    return as_path(unquoted(field.value)) if field.value.strip() else None


def python_call(model: str, options: Mapping[str, Any]) -> str:
    arguments = [repr(model), *(f"{name}={value!r}" for name, value in options.items())]
    return f"report = tt.diagnose({', '.join(arguments)})"


def _fields_of(example: Example) -> dict[str, Any]:
    shapes = (f"{name}={','.join(map(str, dims))}" for name, dims in example.options.get("shapes", {}).items())
    files = {"model": _short(example.model), "inputs": _short(example.inputs), "shapes": "; ".join(shapes)}
    settings = {name: example.options.get(name, usual) for name, usual in _DEFAULTS.items()}
    return files | {name: "" if value is None else value for name, value in settings.items()}


def _backend_named(toolchain: str) -> Backend | None:
    return BACKENDS.get(toolchain.strip())


def _executors_of(toolchain: str) -> list[tuple[str, str]]:
    """What the user's own Python holds is not known before it is started, so it is offered all."""
    backends = [backend] if (backend := _backend_named(toolchain)) else BACKENDS.values()
    names = dict.fromkeys(name for each in backends for name in (*each.executors, *each.rare_executors))
    return [("default", ""), *((name, name) for name in names)]


def labelled(label: str, *controls: ui.Widget) -> ui.VBox:
    controls[0].tooltip = label
    return ui.VBox([ui.Label(label), ui.HBox(controls)]).add_class("tt-field")


def unquoted(text: str) -> str:
    """Strip the quotes that file managers put around a copied path."""
    text = text.strip()
    return text[1:-1] if len(text) > 2 and text[0] == text[-1] in "\"'" else text


def _short(path: Path) -> str:
    try:
        return min(os.path.relpath(path), str(path), key=len)
    except ValueError:  # on another drive
        return str(path)
