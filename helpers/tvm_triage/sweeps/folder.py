"""Finds the models in a folder, and the input files next to them."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from tvm_triage.errors import InputError
from tvm_triage.files import where_we_looked
from tvm_triage.formats.onnx.reading import weight_files
from tvm_triage.sweeps.store import SETTINGS

SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext")
DATA_SET = re.compile(r"test_data_set_(\d+)")


@dataclass(frozen=True)
class ModelFiles:
    name: str
    model: Path
    inputs: Path | None
    size: int
    stamp: str


def find_models(folder: Path) -> list[ModelFiles]:
    """Find all models below `folder`. Skip hidden files, linked folders and the results of sweeps."""
    if not folder.is_dir():
        missing = f"There is no folder {folder}.{where_we_looked(folder)}"
        raise InputError(f"{folder} is not a folder." if folder.exists() else missing)
    found = []
    for place, folders, files in os.walk(folder, onerror=_raise_unreadable):
        if SETTINGS in files and Path(place) != folder:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        models = [name for name in files if name.lower().endswith(SUFFIXES) and not name.startswith(".")]
        for name in models:
            model = Path(place, name)
            inputs = _inputs_of(model, folders, is_only_model=len(models) == 1)
            found.append(_model_files(folder, model, inputs))
    if not found:
        raise InputError(f"There is no model ({', '.join(SUFFIXES)}) in {folder} or below it.")
    return sorted(found, key=lambda model: model.name)


def _raise_unreadable(error: OSError) -> None:
    raise InputError(f"The folder {error.filename} cannot be read: {error.strerror}.")


def _inputs_of(model: Path, folders: list[str], is_only_model: bool) -> Path | None:
    if model.with_suffix(".npz").is_file():
        return model.with_suffix(".npz")
    if not is_only_model:
        return None
    if data_sets := sorted((int(match[1]), name) for name in folders if (match := DATA_SET.fullmatch(name))):
        return model.with_name(data_sets[0][1])
    return model.with_name("inputs.npz") if model.with_name("inputs.npz").is_file() else None


def _model_files(folder: Path, model: Path, inputs: Path | None) -> ModelFiles:
    values = [] if inputs is None else sorted(inputs.glob("*.pb")) if inputs.is_dir() else [inputs]
    usual = [model.with_name(model.name + ending) for ending in (".data", "_data")]  # Stored stamps hold these two.
    weights = dict.fromkeys([*usual, *weight_files(model)])
    states = [_size_and_time(file) for file in (model, *weights, *values)]
    # A name that is not UTF-8 could be neither stored nor shown.
    name = os.fsencode(model.relative_to(folder).as_posix()).decode(errors="backslashreplace")
    return ModelFiles(name, model, inputs, states[0][0], hashlib.sha256(repr(states).encode()).hexdigest()[:16])


def _size_and_time(file: Path) -> tuple[int, int]:
    try:
        status = file.stat()
    except (OSError, ValueError):  # If it matters, its diagnosis says what is wrong.
        return 0, 0
    return status.st_size, status.st_mtime_ns
