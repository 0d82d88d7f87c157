"""Schedule bisection: finds the fewest steps that still fail, and the step with which the failure begins."""

import ast
import difflib
import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from tvm_triage.probe.trace import Trace
from tvm_triage.runtime.parallel import first
from tvm_triage.search.minimise import minimise
from tvm_triage.search.oracle import LOGGED, Oracle
from tvm_triage.wording import counted
from tvm_triage.worker.kernel_messages import STEP_PREFIX, ScheduleStep

logger = logging.getLogger(__name__)

Schedule = tuple[ScheduleStep, ...]
LOOKUPS = ("get_", "sample_")
"""These primitives only give a value to later steps."""


@dataclass(frozen=True)
class ScheduleBisection:
    steps: tuple[ScheduleStep, ...]
    """The fewest that still fail, with their lookups. Empty if the failure is there with no schedule."""
    total: int
    """How many steps of the whole schedule change the function."""
    diff: str = ""
    """How the first bad step changes the reduced function. Empty if that step does not finish."""

    @property
    def first_bad(self) -> ScheduleStep | None:
        return self.steps[-1] if self.steps else None

    def listing(self) -> list[tuple[str, str]]:
        """Return each step with a sign, which is "▶" for the first bad one."""
        return [("▶" if step is self.first_bad else " ", step.text) for step in self.steps]

    def diff_lines(self) -> list[tuple[str, str]]:
        return [(line[:1], line[1:]) for line in self.diff.splitlines()]

    def __repr__(self) -> str:
        if not self.steps:
            return "The function also fails without the schedule."
        needed = f"The failure needs {len(changing(self.steps))} of the schedule's {counted(self.total, 'step')}:"
        return "\n".join([needed, *map(" ".join, self.listing())])


def bisect_schedule(oracle: Oracle) -> ScheduleBisection:
    """Find the fewest steps that still fail. The oracle's best case then has only those."""
    start, steps = oracle.best.case, oracle.best.case.schedule

    def fails(kept: list[ScheduleStep], keep: bool = False) -> bool:
        schedule = start.fitting_steps(with_what_they_need(kept, steps))
        verdict = oracle.try_build(start.build if schedule == steps else replace(start.build, schedule=schedule), keep)
        logger.info("With %s: %s", counted(len(changing(schedule)), "step"), LOGGED[verdict])
        return verdict == "same"

    candidates = changing(steps)
    good, bad = 0, 0 if fails([]) else len(candidates)
    while bad - good > 1:
        limit = (good + bad) // 2
        good, bad = (good, limit) if fails(candidates[:limit]) else (limit, bad)
    fails(minimise(candidates[:bad], lambda sets: first(fails, sets)), keep=True)
    return ScheduleBisection(oracle.best.case.schedule, len(changing(oracle.whole.build.schedule)))


def primitive(step: ScheduleStep) -> str:
    return step.text.partition(STEP_PREFIX)[2].partition("(")[0]


def changing(steps: Schedule) -> list[ScheduleStep]:
    return [step for step in steps if not primitive(step).startswith(LOOKUPS)]


def with_what_they_need(kept: Collection[ScheduleStep], steps: Schedule) -> Schedule:
    """Add the earlier steps whose results the kept ones use."""
    wanted: set[str] = set()
    needed = []
    for step in reversed(steps):
        if step in kept or wanted & _names(step, ast.Store):
            needed.append(step)
            wanted |= _names(step, ast.Load)
    return tuple(reversed(needed))


def diff_of_last_step(trace: Trace | None) -> str:
    runs = [run for run in trace.runs if run.is_schedule_step] if trace else []
    if not trace or not runs or runs[-1].after is None:
        return ""
    before, after = (trace.snapshots[index].splitlines() for index in (runs[-1].before, runs[-1].after))
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[3:]
    return "\n".join("…" if line.startswith("@@") else line for line in lines)


def _names(step: ScheduleStep, use: type[ast.expr_context]) -> set[str]:
    nodes = ast.walk(ast.parse(step.text))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
