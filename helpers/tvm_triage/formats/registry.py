"""The list of formats, and which of them a user's model is in."""

import os
import re
import zipfile
from pathlib import Path
from typing import Any

from tvm_triage.errors import InputError
from tvm_triage.files import as_path, is_text, mapped, read_head, read_model_text
from tvm_triage.formats.format import Clues, Format
from tvm_triage.formats.mxnet import MXNET
from tvm_triage.formats.onnx.format import ONNX
from tvm_triage.formats.program.format import is_pasted, is_saved_json, module_text
from tvm_triage.formats.relax import RELAX_SCRIPT
from tvm_triage.formats.relay import RELAY_TEXT
from tvm_triage.formats.tir.format import TIR
from tvm_triage.formats.torch_export import TORCH_EXPORT
from tvm_triage.formats.torch_fx import TORCH_FX
from tvm_triage.formats.torchscript import TORCHSCRIPT

FORMATS: tuple[Format, ...] = (RELAX_SCRIPT, RELAY_TEXT, TIR, MXNET, TORCH_EXPORT, TORCH_FX, TORCHSCRIPT, ONNX)
"""The first one that recognises a model is its format. ONNX takes the rest, and its reader says what is wrong."""
KERNELS: Format = TIR
"""The format of the functions that TVM lowers a model to."""


def format_of(source: Any) -> Format:
    clues = _clues_in(source)
    if clues.saved_function == "":
        raise InputError("This is JSON from tvm.ir.save_json, but it holds no Relax, Relay or TIR function.")
    found = next(format_ for format_ in FORMATS if format_.recognises(clues))
    if found is ONNX and is_pasted(source):
        raise InputError("This text is not a file name, and holds no Relay function, @R.function or @T.prim_func.")
    return found


def _clues_in(source: Any) -> Clues:
    if is_pasted(source):
        return _clues_in_json(source.encode()) if is_saved_json(source) else Clues(text=source)
    if isinstance(source, str | os.PathLike):
        return _clues_in_file(as_path(source)) if os.path.isfile(as_path(source)) else Clues()  # noqa: PTH113
    first = source[0] if isinstance(source, tuple) and source else source
    classes = frozenset((kind.__module__.partition(".")[0], kind.__name__) for kind in type(first).__mro__)
    return Clues(text=module_text(source) if ("tvm", "IRModule") in classes else "", classes=classes)


def _clues_in_json(data: bytes | memoryview) -> Clues:
    function = re.search(rb'"type(?:_key)?":\s*"(rela[xy][\w.]*\.Function)"', data)
    function = function or re.search(rb'"type(?:_key)?":\s*"tirx?\.(PrimFunc)"', data)
    return Clues(saved_function=function[1].decode() if function else "")


def _clues_in_file(path: Path) -> Clues:
    head = read_head(path, "model")
    if is_saved_json(path):
        with mapped(path) as data:
            return _clues_in_json(data)
    if is_text(head):
        return Clues(head, text=read_model_text(path))
    if not head.startswith(b"PK"):
        return Clues(head)
    try:
        with zipfile.ZipFile(path) as archive:
            return Clues(head, zip_members=frozenset(name.partition("/")[2] or name for name in archive.namelist()))
    except zipfile.BadZipFile:
        raise InputError(f"The model {path} is a zip archive, as PyTorch writes, but cut short or damaged.") from None
