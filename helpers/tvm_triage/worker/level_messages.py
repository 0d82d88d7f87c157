"""The messages about the levels of a build. Both sides import this file, as they do protocol.py."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .kernel_messages import STEP_PREFIX
from .protocol import Compile, Job

StepKind = Literal["importer", "graph pass", "legalisation", "schedule", "kernel pass", "codegen"]

RELAY_LOWERING = ("LowerTE", "LowerTensorExpr")
LEGALISING = ("LegalizeOps", "DispatchSampling", "DispatchSortScan", *RELAY_LOWERING)
SCHEDULING = (STEP_PREFIX, "ApplyDefaultSchedule", "MetaSchedule", "DefaultGPUSchedule", "tir.DefaultGPUSchedule")
KERNEL_PASSES = ("tir.", "tirx.", "s_tir.")
FOLDING = "FoldConstant"
"""This pass builds and runs kernels of its own."""
TYPE_CHECKER = "InferType"
SEQUENCES = frozenset({"sequential", "_pipeline", "f_zero_pipeline"})
"""Relax's pipelines are module passes in name, but they only run a sequence."""

ILL_FORMED = "the module fails TVM's own check of well-formedness"
UNDEFINED = "the result is not defined for these inputs"
OUTSIDE = "a kernel reads or writes outside a buffer"
UNWRITTEN = "the result depends on memory that was never written"
RACE = "the iterations of a parallel or vectorized loop depend on each other"
CRASHES = "a kernel crashes on its own"


def kind_of_pass(name: str) -> StepKind:
    if name in LEGALISING:
        return "legalisation"
    if name.startswith(SCHEDULING):
        return "schedule"
    return "kernel pass" if name.startswith(KERNEL_PASSES) else "graph pass"


def values_file(position: int) -> str:
    return f"level-{position}.npz"


@dataclass(frozen=True)
class EvaluateLevels(Job):
    handler = "levels.run"
    build: Compile
    parameter_names: tuple[str, ...] | None
    """What Relay's `main` calls each input, if the inputs are not its first parameters."""


@dataclass(frozen=True)
class BuildStep:
    """A step that changed the program. A level is the program after such a step."""

    kind: StepKind
    passes: tuple[str, ...] = ()


@dataclass(frozen=True)
class LevelsFound:
    steps: tuple[BuildStep, ...]
    """The first step gives the module that the build starts from."""
    last_passes: tuple[str, ...]
    """The passes whose results only the whole build shows, such as those that plan memory."""


@dataclass(frozen=True)
class LevelEvaluated:
    """If there are values, they are in values_file(position)."""

    position: int
    has_values: bool
    fault: str = ""
    """What is wrong with the program itself. It is one of the sentences above, and quotes nothing."""
    note: str = ""
    """The details of the fault, or why the level could not be evaluated."""
