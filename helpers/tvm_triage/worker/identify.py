"""Says which TVM this worker holds."""

from __future__ import annotations

from typing import Any

from .describe import describe
from .events import Events


def run(job: dict[str, Any], events: Events) -> None:
    events.emit("toolchain", info=describe())
