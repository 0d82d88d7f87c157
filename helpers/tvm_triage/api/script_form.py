"""The workbench's form for a script, which is uploaded, named by its path, or pasted."""

import ast
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import ipywidgets as ui

from tvm_triage.api.report import Report
from tvm_triage.api.run import run, run_text
from tvm_triage.api.uploads import choose_script
from tvm_triage.api.workbench_form import labelled, path_in, select, unquoted
from tvm_triage.diagnosis.error_text import Reading, explain_text
from tvm_triage.errors import InputError
from tvm_triage.formats.program.pasted import plain_code
from tvm_triage.runtime import toolchains
from tvm_triage.views.markup import part
from tvm_triage.widgets.forms import LeftOver
from tvm_triage.widgets.panel import Panel, html, row
from tvm_triage.widgets.transfer import Upload

RIGHTS = "The script runs once, with your rights. Run only a script that you trust."
_IMPORT = re.compile(r"^[^\w\n]*(?:import \w|from [\w.]+ import )", re.MULTILINE)


class ScriptForm(Panel):
    def __init__(self) -> None:
        super().__init__()
        self.add_class("tt-form")
        self.path = ui.Text(placeholder="path/to/script.py")
        self.arguments = ui.Text(placeholder="--batch 4")
        self.toolchain = ui.Combobox(options=toolchains.names(), placeholder="chosen by the script's imports")
        self.text = ui.Textarea(
            placeholder="Or paste the script here. An error that you paste is explained.", rows=10
        ).add_class("tt-paste")
        self.upload = Upload(self, self._uploaded)
        self.left_over = LeftOver("script", self.path, {"the arguments": self.arguments})
        self.fill(
            row(
                labelled("Script", self.path, self.upload),
                labelled("Its arguments", self.arguments),
                labelled("Toolchain", self.toolchain),
            ),
            self.left_over,
            self.text,
            html(part("note", RIGHTS)),
        )
        self.on_change(self.path, "value", lambda: None)  # This clears what was said of the last upload.

    def diagnosis(self) -> Callable[..., Report]:
        """Return the call that diagnoses what is in the form now."""
        path, text, toolchain = unquoted(self.path.value), self.text.value, self.toolchain.value.strip() or None
        if path and text.strip():
            raise InputError("There is both a path and a pasted script. Clear one of them.")
        if not path and not text.strip():
            raise InputError("Type the path of a script, upload one, or paste one.")
        try:
            arguments = shlex.split(self.arguments.value)
        except ValueError as error:
            raise InputError(f"The script's arguments cannot be read: {error}.") from None
        self.left_over.settle()
        call = partial(run, path) if path else partial(run_text, plain_code(text), "the pasted script", Path.cwd())
        return partial(call, arguments, toolchain=toolchain)

    def pasted_error(self) -> Reading | None:
        """Return the reading of the pasted text, if that is an error and not a script."""
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            statements = ast.parse(plain_code(self.text.value)).body
            # Python takes a line such as "KeyError: 'x'" for a type annotation.
            if not all(isinstance(each, ast.AnnAssign) and each.value is None for each in statements):
                return None
        reading = explain_text(self.text.value)
        # A script with a syntax error may name an error too, but it shows no frames.
        is_code = _IMPORT.search(self.text.value) and not (reading.script or reading.raised_at)
        return reading if reading.recognised and not is_code else None

    def _uploaded(self, paths: list[Path]) -> None:
        choice = choose_script(paths, path_in(self.path))
        select(self, self.path, choice)
