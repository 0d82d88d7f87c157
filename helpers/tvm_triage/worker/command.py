"""Runs another compiler's command on a model's file."""

from __future__ import annotations

import os
import subprocess
from typing import Any

from .events import Events, OptionError


def run(job: dict[str, Any], events: Events) -> None:
    arguments = [part.replace("{}", job["path"]) for part in job["command"]]
    os.chdir(job["directory"])
    try:
        status = subprocess.run(arguments, env=job["environment"], check=False).returncode
    except OSError as error:
        raise OptionError(f"The check command {arguments[0]!r} cannot be run: {error.strerror}.") from error
    events.emit("exit", status=status)
