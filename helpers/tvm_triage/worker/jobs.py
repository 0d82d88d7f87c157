"""One job, in a process of its own. Its folder holds the request, and receives all that it gives back."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

from .events import CANNOT_WRITE, JOB, LOG, Events, OptionError


def run_job(folder: Path) -> NoReturn:
    """Each task is a module of this package with a function run(job, events)."""
    status = CANNOT_WRITE
    try:
        _move_into(folder)
        events = Events(folder)
        job = json.loads((folder / JOB).read_text(encoding="utf-8"))
        try:
            importlib.import_module("." + job["task"], __package__).run(job, events)
        except OptionError as error:
            events.emit("bad_option", message=str(error))
        except OSError as error:
            events.emit("os_error", errno=error.errno, message=str(error))
        except BaseException:
            events.emit("own_error", text=traceback.format_exc())
        with contextlib.suppress(Exception):  # A prepare file may have closed or replaced it.
            sys.stdout.flush()
        events.emit("done")
        status = 0
    finally:
        # Skips TVM's destructors, which are slow and can crash after the result is known.
        os._exit(status)


def _move_into(folder: Path) -> None:
    """Whatever the job writes goes with its folder: it ends too abruptly to remove TVM's temporary files."""
    os.chdir(folder)
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    file = os.open(folder / LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(file, 1)
    os.dup2(file, 2)
