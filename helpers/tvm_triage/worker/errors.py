"""Describes an error for the owner of the worker."""

from __future__ import annotations

import traceback
from pathlib import Path

from .frontends import InvalidCut
from .protocol import Raised

OWN_FOLDER = str(Path(__file__).parent)


def is_own_file(filename: str) -> bool:
    return filename.startswith(OWN_FOLDER)


def has_pass(frames: list[traceback.FrameSummary]) -> bool:
    return any(Path(frame.filename).parts[-2:] == ("ir", "transform.py") for frame in frames)


def described_error(error: BaseException, frames: list[traceback.FrameSummary]) -> Raised:
    lines = traceback.format_list(frames) + traceback.format_exception_only(type(error), error)
    return Raised(
        "Traceback (most recent call last):\n" + "".join(lines),
        tuple(f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames),
        # An importer may have caught a pass's error earlier, and then that pass still looks open.
        in_pass=has_pass(frames),
        out_of_memory=isinstance(error, MemoryError),
        blames_model=isinstance(error, InvalidCut),
    )
