"""Compares the levels of a build in order, and finds the step at which a failure begins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np

from tvm_triage.formats.model import type_of
from tvm_triage.probe.judge import differences, leaves
from tvm_triage.probe.levels import NO_TIME, Snapshot, Snapshots, take_snapshots
from tvm_triage.probe.outcome import Origin
from tvm_triage.probe.prober import Prober
from tvm_triage.search.oracle import Failing
from tvm_triage.search.origins import origin_of_failing_step, origin_of_step
from tvm_triage.worker.arrays import Value

State = Literal["right", "wrong", "invalid", "fails", "differs", "not checked"]
"""A wrong level gives TVM's wrong result. An invalid one has a fault, such as a read outside a buffer.

A level that differs matches neither the reference nor TVM. That may be rounding, so it decides nothing.
"""
BAD = ("wrong", "invalid", "fails")
TITLES: dict[Origin, str] = {
    "importer": "the imported graph",
    "graph pass": "the graph after {}",
    "legalisation": "the kernels as legalised",
    "schedule": "the kernels after the schedule",
    "kernel pass": "the kernels after {}",
    "codegen": "the machine code",
    "user code": "the program after your own code",
}
SHOWN_ELEMENTS = 4
TOO_CLOSE = "Its values are near both the right ones and TVM's."
NO_REFERENCE = "There is no reference to compare with."
BY_CHANCE = "An earlier level is invalid, so this one may be right only by chance."


@dataclass(frozen=True)
class Level:
    state: State
    made_by: Origin | None = None
    """The kind of step that makes this level. None for what the user gave, and for the whole build."""
    passes: tuple[str, ...] = ()
    fault: str = ""
    """Why it is invalid. This quotes nothing of the model."""
    note: str = ""
    type: str = ""
    values: tuple[str, ...] = ()
    """One for each of the ladder's elements."""


@dataclass(frozen=True)
class Ladder:
    levels: tuple[Level, ...]
    """The first is the reference, and the last is the failure itself."""
    tensor: str = ""
    elements: tuple[str, ...] = ()
    """The indices at which each level shows the tensor's values."""

    @property
    def suspects(self) -> range:
        """The levels after the last right one, up to the first that is bad. The failure begins in one of them."""
        start = 1 + max((at for at, level in enumerate(self.levels[:-1]) if level.state == "right"), default=0)
        bad = (at for at, level in enumerate(self.levels) if at >= start and level.state in BAD)
        return range(start, 1 + next(bad, len(self.levels) - 1))

    @property
    def first_bad(self) -> Level:
        return self.levels[self.suspects[-1]]

    def title(self, position: int) -> str:
        level = self.levels[position]
        if level.made_by is None or level.state == "fails":
            return ("the reference", "your module", "the whole build")[min(position, 2)]
        passes = level.passes[0] if len(level.passes) == 1 else f"{len(level.passes)} passes"
        return TITLES[level.made_by].format(passes if level.passes else "the build's own changes")

    def clears(self, pass_name: str) -> bool:
        """Return whether the result is still right after each run of this pass."""
        positions = [at for at, level in enumerate(self.levels) if pass_name in level.passes]
        return bool(positions) and max(positions) < self.suspects.start

    def may_have_begun_by(self, pass_name: str) -> bool:
        """Return whether this pass runs before the first bad level."""
        return any(pass_name in level.passes for level in self.levels[: self.suspects.stop])

    def without_values(self, renamed: Callable[[str], str]) -> "Ladder":
        bare = (Level(each.state, each.made_by, tuple(map(renamed, each.passes)), each.fault) for each in self.levels)
        return Ladder(tuple(bare))


def compare_levels(probe: Prober, failing: Failing) -> Ladder | None:
    """Build the case once more, and evaluate each level. Return None if that build gives no level."""
    case, outcome = failing.case, failing.outcome
    snapshots = take_snapshots(case, 2 * probe.usual_timeout(case))  # One to build, and one to evaluate.
    if not snapshots.levels:
        return None
    judge = _Judge(failing)
    if outcome.stage in ("pass", "codegen"):
        passes = (outcome.pass_name,) if outcome.pass_name else ()
        end = Level("fails", origin_of_failing_step(case, outcome), passes, note=outcome.message)
    else:
        end = judge.showing(judge.actual, "wrong") if judge.actual else Level("fails", note=outcome.message)
        end = replace(end, made_by="codegen" if case.model.kernel else None, passes=snapshots.last_passes)
    start = judge.showing(judge.expected, "right") if judge.expected else Level("not checked", note=NO_REFERENCE)
    return Ladder((start, *_merged(_levels(judge, snapshots, end)), end), judge.tensor, judge.elements)


class _Judge:
    """Compares a level with the reference and with TVM's result, on the outputs that TVM got wrong."""

    def __init__(self, failing: Failing) -> None:
        self.case, self.actual, wrong = failing.case, failing.outcome.outputs, failing.outcome.judgement.wrong
        expected = self.case.expected or self.case.model.reference().outputs or {}
        self.expected = {d.tensor: expected[d.tensor] for d in wrong if d.tensor in expected} or expected
        self.tensor = next(iter(self.expected), "")
        first = next(iter(leaves(self.expected.get(self.tensor))), np.zeros(0))
        errors = next((d.errors for d in wrong if d.tensor == self.tensor and d.errors.shape == first.shape), None)
        order = np.arange(first.size) if errors is None else np.argsort(-errors.ravel(), kind="stable")
        self._shown, self._shape = np.sort(order[:SHOWN_ELEMENTS]), first.shape
        self.elements = tuple(str(list(map(int, np.unravel_index(at, first.shape)))) for at in self._shown)

    def level(self, snapshot: Snapshot) -> Level:
        outputs = snapshot.outputs or {}
        is_right = bool(outputs and self.expected and self._matches(self.expected, outputs))
        if snapshot.fault and not is_right:  # A kernel may leave a part unwritten that nothing reads.
            return replace(self.showing(outputs, "invalid", snapshot.note), fault=snapshot.fault, values=())
        if not outputs or not self.expected:
            return Level("not checked", note=NO_REFERENCE if outputs else snapshot.note or NO_TIME)
        if self.actual and self._matches(self.actual, outputs):
            return self.showing(outputs, "not checked", TOO_CLOSE) if is_right else self.showing(outputs, "wrong")
        return self.showing(outputs, "right" if is_right else "wrong" if self._has_tvms_type(outputs) else "differs")

    def _has_tvms_type(self, outputs: dict[str, Value]) -> bool:
        """Rounding changes no type. So a level that has TVM's wrong type is wrong, whatever its values."""
        sides = (self.expected, self.actual, outputs) if self.actual else ()
        types = [[type_of(side[tensor]) for side in sides] for tensor in self.expected if sides]
        return any(right != in_tvm == here for right, in_tvm, here in types)

    def _matches(self, other: dict[str, Value], outputs: dict[str, Value]) -> bool:
        return not any(d.kind for t in self.expected for d in differences(self.case, t, other[t], outputs[t]))

    def showing(self, outputs: dict[str, Value], state: State, note: str = "") -> Level:
        value = next(iter(leaves(outputs.get(self.tensor))), None)
        if value is None:
            return Level(state, note=note)
        shown = value.ravel()[self._shown] if value.shape == self._shape else ()
        return Level(state, note=note, type=str(type_of(value)), values=tuple(map(str, shown)))


def _levels(judge: _Judge, snapshots: Snapshots, end: Level) -> list[Level]:
    levels: list[Level] = []
    for snapshot in snapshots.levels:
        is_skipped = snapshots.is_complete and not (snapshot.outputs or snapshot.fault or snapshot.note)
        level = levels[-1] if is_skipped and levels else judge.level(snapshot)
        is_machine_code = snapshot.step.kind == "codegen"
        if is_machine_code and level.state == "right" and levels[-1].state == "invalid":
            level = Level("not checked", note=BY_CHANCE)
        is_given = not levels and not judge.case.model.format.has_importer
        made_by = None if is_given else origin_of_step(judge.case, snapshot.step)
        levels.append(replace(level, made_by=made_by, passes=snapshot.step.passes))
    # The worker tries a late kernel pass on its own. If that tells nothing, the pass is a part of code generation.
    late = {name for level in (*levels, end) if level.made_by == "codegen" for name in level.passes}
    is_useless = (each.made_by == "kernel pass" and each.state not in (*BAD, "right") for each in levels)
    return [each for each, useless in zip(levels, is_useless, strict=True) if not (useless and late >= {*each.passes})]


def _merged(levels: list[Level]) -> list[Level]:
    """Join the neighbours of one kind that have one result. The first of several bad levels stays apart."""
    merged: list[Level] = []
    for (_, state), group in groupby(levels, lambda level: (level.made_by, level.state)):
        first, *others = group
        if state in (*BAD, "differs") and others and not (merged and merged[-1].state == state):
            merged.append(first)
            first, *others = others
        passes = dict.fromkeys(name for level in (first, *others) for name in level.passes)
        merged.append(replace(first, passes=tuple(passes)))
    return merged
