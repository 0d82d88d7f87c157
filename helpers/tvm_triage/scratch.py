"""Temporary files. They all lie in one folder, which a worker removes if this process is killed."""

import atexit
import itertools
import shutil
import tempfile
import threading
from pathlib import Path

_lock = threading.Lock()
_numbers = itertools.count()
_root: Path | None = None


def root() -> Path:
    global _root
    with _lock:
        if _root is None:
            _root = Path(tempfile.mkdtemp(prefix="tvm-triage-")).resolve()
            atexit.register(remove, _root)
        _root.mkdir(mode=0o700, exist_ok=True)  # A long-lived kernel can outlast the system's sweep of old files.
        return _root


def new_folder() -> Path:
    folder = root() / str(next(_numbers))
    folder.mkdir()
    return folder


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
