"""Writes a model for its user. Nothing is overwritten, and a failed write leaves no file."""

import io
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from tvm_triage.errors import InputError
from tvm_triage.formats.onnx.model import OnnxModel


def save_onnx(model: OnnxModel, path: Path) -> None:
    """Write the model. Weights that are too large for one ONNX file go in a second file beside it."""
    try:
        with ExitStack() as undo:
            with _new_file(path, undo) as file:
                if model.fits_one_file:
                    file.write(model.file_bytes())
                else:
                    location = f"{path.name}.data"
                    with _new_file(path.with_name(location), undo) as data:
                        file.write(model.store.with_weights_in(model.proto, data, location).SerializeToString())
            undo.pop_all()
    except FileExistsError as error:
        raise InputError(f"{error.filename} exists already; choose another name.") from None
    except OSError as error:
        raise InputError(f"The model cannot be written to {path}: {error.strerror}.") from None


def whole_files(model: OnnxModel, name: str) -> dict[str, bytes]:
    """Return what save_onnx() would write."""
    if model.fits_one_file:
        return {name: model.file_bytes()}
    data, location = io.BytesIO(), f"{name}.data"
    return {
        name: model.store.with_weights_in(model.proto, data, location).SerializeToString(),
        location: data.getvalue(),
    }


def _new_file(path: Path, undo: ExitStack) -> BinaryIO:
    file = path.open("xb")
    undo.callback(path.unlink)
    return file
