"""Tells the user's own code from TVM's and from other packages'."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import traceback
from types import FrameType
from typing import Iterator

from ..errors import is_own_file
from .messages import RunScript

NATIVE_SUFFIXES = (".cc", ".h", ".pxi", ".pyx")


def is_tvm_file(filename: str) -> bool:
    folders = tuple(folder + os.sep for folder in getattr(sys.modules.get("tvm"), "__path__", ()))
    return filename.startswith(folders) or "tvm_ffi" in filename or filename.endswith(NATIVE_SUFFIXES)


@functools.lru_cache(maxsize=None)
def is_user_file(filename: str) -> bool:
    main = sys.modules["__main__"]
    if main.__spec__ is None and filename == getattr(main, "__file__", None):
        return True
    is_installed = "-packages" in filename or filename.startswith(sysconfig.get_path("stdlib"))
    return os.path.isfile(filename) and not (is_installed or is_tvm_file(filename) or is_own_file(filename))  # noqa: PTH113


def user_frames() -> Iterator[FrameType]:
    """Yield the frames of the user's code that are running now, the innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if is_user_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def line_in(job: RunScript, frame: FrameType | None) -> int | None:
    """Return the innermost line of the script among `frame` and its callers."""
    return job.line_among((caller.f_code.co_filename, line) for caller, line in traceback.walk_stack(frame))
