"""What a job has got to, written as it happens so that a crash or a hang loses none of it."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

EVENTS, INPUTS, OUTPUTS, LOG, JOB = "events.jsonl", "inputs.npz", "outputs.npz", "log.txt", "job.json"
CANNOT_WRITE = 74
"""The exit status of a job that could not even write down what went wrong: sysexits.h's EX_IOERR."""


class OptionError(Exception):
    """The user's options or prepare file are at fault, not TVM."""


class Events:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = os.open(folder / EVENTS, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def emit(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, **fields}).encode() + b"\n"
        while line:
            line = line[os.write(self._file, line) :]
