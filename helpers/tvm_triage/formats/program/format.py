"""The base classes of the formats that only a worker can read."""

import os
import re
import shutil
from abc import abstractmethod
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from tvm_triage.backends.backend import Backend
from tvm_triage.files import as_path, read_head, read_model_text
from tvm_triage.formats.format import Clues, Format
from tvm_triage.formats.program.pasted import plain_code
from tvm_triage.worker.kernel_messages import UNCHECKED
from tvm_triage.worker.protocol import Code, Tensor

RELAY_FUNCTION = re.compile(r"\bdef\s@[^\s(]+\s*\(|\bfn\s\((?:%|\))")
SAVED_JSON = re.compile(r'\s*\{\s*"root(?:_index)?"\s*:\s*\d+\s*,\s*"nodes"')
"""How the text of tvm.ir.save_json begins."""


class ProgramFormat(Format):
    backend: Backend

    @abstractmethod
    def copy_file(self, path: Path, to: Path) -> None:
        """Copy the user's file, so that every probe reads the same model."""

    @abstractmethod
    def save_object(self, model: Any, to: Path) -> None:
        """Save a model that the user holds in memory. Its package has been imported already."""


class IrFormat(ProgramFormat):
    """TVM's own IR, as text or as JSON. The reference is our evaluator."""

    has_importer = False
    parse: Code
    """From `text` to `mod`."""
    control_texts: tuple[str, str]
    function_type: str
    """What tvm.ir.save_json calls its functions."""

    @abstractmethod
    def recognises_text(self, text: str) -> bool: ...

    def parser_for(self, text: str) -> Code:
        """Return `parse`. It skips TVM's check of the program if the text's own decorator does."""
        unchecked = tuple(line.replace("(text)", f"(text, {UNCHECKED})") for line in self.parse.lines)
        return replace(self.parse, lines=unchecked) if UNCHECKED in text else self.parse

    def recognises(self, clues: Clues) -> bool:
        return clues.saved_function == self.function_type or self.recognises_text(plain_code(clues.text))

    def copy_file(self, path: Path, to: Path) -> None:
        if is_saved_json(path):  # It holds the weights, so it may be larger than any text.
            shutil.copyfile(path, to)
        else:
            to.write_text(plain_code(read_model_text(path)), encoding="utf-8")

    def save_object(self, model: Any, to: Path) -> None:
        to.write_text(module_text(model), encoding="utf-8")


class FrameworkFormat(ProgramFormat):
    """A framework's graph. The framework is the reference."""

    ir_format: IrFormat
    """The format of what TVM's importer makes of it."""
    pip_requirements: str
    has_symbolic_sizes = False
    """If not, the importer is told the shapes of the inputs."""
    has_default_shapes = False
    """Whether the user's shapes or inputs may differ from the shapes in the file."""

    def copy_file(self, path: Path, to: Path) -> None:
        shutil.copyfile(path, to)

    @abstractmethod
    def read_files(self, names: Collection[str]) -> Code:
        """Write the lines of repro.py that load a bundle's files into the variables that the importer starts from."""

    def after_reading(self, inputs: Collection[Tensor]) -> Code:
        """Write further lines, if the framework's own loader does not get a model with such inputs right."""
        return Code()


def is_pasted(source: Any) -> bool:
    return isinstance(source, str) and bool("\n" in source or RELAY_FUNCTION.search(source) or SAVED_JSON.match(source))


def is_saved_json(source: Any) -> bool:
    """Return whether this text, or the file at this path, is from tvm.ir.save_json."""
    if not isinstance(source, str | os.PathLike):
        return False
    head = str(source) if is_pasted(source) else read_head(as_path(source), "model").decode("latin-1")
    return bool(SAVED_JSON.match(head))


def module_text(module: Any) -> str:
    """Print an IRModule that the user made with a TVM that they imported themselves."""
    is_relay = any("relay" in type(function).__module__ for function in module.functions.values())
    return str(module.astext() if is_relay else module.script(show_meta=True))
