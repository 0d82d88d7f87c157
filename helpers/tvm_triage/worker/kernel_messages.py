"""The messages about TIR functions and their schedules. Both sides import this file, as they do protocol.py."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from .protocol import Code, Job, ModelSource

STEP_PREFIX = "sch."
"""In a trace of passes, this begins the name of a schedule's step."""
UNCHECKED = "check_well_formed=False"
"""TVMScript that holds this is not required to be well-formed."""
REFUSALS = (
    r"ScheduleError: .*Error message: (.*)",
    r"ScheduleError: (.*)",
    r"ValueError: (The \w+ no longer exists in the IRModule)",
    r"ValueError: (.*candidates are.*|TensorIntrin .* is not registered)",
    r"IndexError: (Cannot find corresponding \w+RV)",
    r'TypeError: (In "Schedule\..*|Schedule\.\w+\(\) .*|(?:missing a required|got an unexpected|too many) .*)',
)


def refusal_in(error_text: str) -> str | None:
    """Return TVM's reason, if this error of a step comes from one of TVM's checks of its arguments."""
    found = (re.search(pattern, error_text, re.DOTALL) for pattern in REFUSALS)
    return next((match[1].strip() for match in found if match), None)


@dataclass(frozen=True)
class ScheduleStep:
    text: str
    """One line of Python, as sch.trace prints it."""
    line: int | None = None
    """The script's line that made it."""
    needs: Code = field(default_factory=Code)


@dataclass(frozen=True)
class ReadKernel(Job):
    handler = "frontends.tir.read"
    model: ModelSource


@dataclass(frozen=True)
class KernelRead:
    text: str
    """The module as TVM prints it."""
    entries: tuple[str, ...]
    """The function that was asked for. Otherwise each public one, and main first."""
    ill_formed: str
    """What TVM's check of well-formedness says, if it fails."""
    can_be_parsed: bool


Wanted = Literal["outputs", "float64", "spread"]
"""Each output with the mask of its undefined elements; the outputs in float64; how far rounding moves them."""


@dataclass(frozen=True)
class EvaluateKernel(Job):
    handler = "kernel_reference.run"
    model: ModelSource
    wanted: Wanted
    stages: str = ""
    """A file with the tensors of TE that the function was made of. The outputs and all stages then come from those."""


@dataclass(frozen=True)
class FitSchedule(Job):
    handler = "frontends.tir.fit_schedule"
    model: ModelSource
    start: Code
    """From `mod` to `sch`."""
    steps: tuple[ScheduleStep, ...]


@dataclass(frozen=True)
class StepRefused:
    position: int
