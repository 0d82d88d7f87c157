"""Writes a model for its user."""

import io
from pathlib import Path

from tvm_triage.formats.onnx.model import OnnxModel


def save_onnx(model: OnnxModel, path: Path) -> None:
    """Write the model. Weights that are too large for one ONNX file go in a second file beside it."""
    if model.fits_one_file:
        path.write_bytes(model.file_bytes())
        return
    location = f"{path.name}.data"
    with path.with_name(location).open("wb") as data:
        path.write_bytes(model.store.with_weights_in(model.proto, data, location).SerializeToString())


def whole_files(model: OnnxModel, name: str) -> dict[str, bytes]:
    """Return what save_onnx() would write."""
    if model.fits_one_file:
        return {name: model.file_bytes()}
    data, location = io.BytesIO(), f"{name}.data"
    return {
        name: model.store.with_weights_in(model.proto, data, location).SerializeToString(),
        location: data.getvalue(),
    }
