"""One job, in a process of its own. Its folder holds the request, and receives all that it gives back."""

from __future__ import annotations

import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from .events import JOB, LOG, Events, OptionError


def run_job(folder: Path) -> NoReturn:
    """Each task is a module of this package with a function run(job, events)."""
    try:
        _redirect_streams(folder / LOG)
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
        sys.stdout.flush()
        events.emit("done")
    finally:
        # Skips TVM's destructors, which are slow and can crash after the result is known.
        os._exit(0)


def _redirect_streams(log: Path) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(file, 1)
    os.dup2(file, 2)
