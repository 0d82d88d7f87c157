"""Builds a case once, and evaluates the program after each step of that build."""

from dataclasses import dataclass

from tvm_triage.backends.targets import runs_here
from tvm_triage.probe.case import Case
from tvm_triage.probe.prober import compile_job, outputs_by_name, worker_of
from tvm_triage.runtime.jobs import run_job
from tvm_triage.worker.arrays import Value, load_values
from tvm_triage.worker.level_messages import (
    CRASHES,
    BuildStep,
    EvaluateLevels,
    LevelEvaluated,
    LevelsFound,
    values_file,
)
from tvm_triage.worker.protocol import StepBegan

NO_TIME = "The evaluation did not finish."


@dataclass(frozen=True)
class Snapshot:
    """The program after one step. The worker skips a level if those around it give the same values."""

    step: BuildStep
    outputs: dict[str, Value] | None = None
    fault: str = ""
    note: str = ""


@dataclass(frozen=True)
class Snapshots:
    levels: list[Snapshot]
    last_passes: tuple[str, ...]
    is_complete: bool
    """False if the evaluation ran out of time or memory."""


def take_snapshots(case: Case, timeout: float) -> Snapshots:
    can_run = runs_here(case.target_facts) and not (case.build.board or case.build.stops_after)
    importer = case.model.format.importer(case.model.source(), case.backend, {})
    job = EvaluateLevels(compile_job(case, "run" if can_run else "build"), importer.parameter_names)
    with run_job(worker_of(case), job, case.model.inputs, timeout=timeout) as result:
        found = result.last(LevelsFound) or LevelsFound((), ())
        levels = list(map(Snapshot, found.steps))
        for event in result.every(LevelEvaluated):
            file = result.folder / values_file(event.position)
            outputs = outputs_by_name(case, load_values(file)["outputs"]) if event.has_values else None
            note = case.model.scrubbed(event.note)
            levels[event.position] = Snapshot(found.steps[event.position], outputs, event.fault, note)
        has_run_kernels = result.last(StepBegan) == StepBegan("run")
        if has_run_kernels and result.ending == "died" and not result.was_killed:
            levels[-1] = Snapshot(found.steps[-1], fault=CRASHES)
        elif has_run_kernels and result.ending != "done":
            levels[-1] = Snapshot(found.steps[-1], note=NO_TIME)
        return Snapshots(levels, found.last_passes, has_run_kernels or result.ending == "done")
