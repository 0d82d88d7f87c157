"""What a sweep stores for each model, and how models are grouped by their failure."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.probe.outcome import Checked, Stage, Symptom
from tvm_triage.probe.signature import unsupported_operators

Verdict = Literal["healthy", "failed", "invalid", "error"]
"""The last means that the diagnosis itself did not work."""

Rank = tuple[int, int, str]


@dataclass(frozen=True)
class Entry:
    """One model, and the first failure that it shows."""

    model: str
    """Its path within the folder."""
    stamp: str
    """A hash that changes when the model's files change."""
    verdict: Verdict
    checked: Checked | None = None
    stage: Stage | None = None
    symptom: Symptom | None = None
    pass_name: str | None = None
    message: str = ""
    culprits: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    """The culprits' operators, without duplicates."""
    group: str | None = None
    model_bytes: int = 0
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    repaired: bool | None = None
    """None if no repair was tried."""
    repair_steps: tuple[str, ...] = ()
    """Their titles."""
    pinned: tuple[str, ...] = ()
    """The dynamic dimensions that the repair gave up."""

    @property
    def is_unsupported(self) -> bool:
        return bool(unsupported_operators(self.message))

    @property
    def rank(self) -> Rank:
        """Return the sort key within a group. The model that sorts first gives the group its reproduction."""
        return len(self.culprits), self.model_bytes, self.model


@dataclass(frozen=True)
class Group:
    name: str
    entries: tuple[Entry, ...]
    """The one with the smallest reproduction comes first."""

    @property
    def smallest(self) -> Entry:
        return self.entries[0]

    @property
    def operators(self) -> list[str]:
        return list(dict.fromkeys(operator for entry in self.entries for operator in entry.operators))


def entry_of(diagnosis: Diagnosis, model: str, stamp: str, model_bytes: int) -> Entry:
    warnings, seconds = tuple(diagnosis.warnings), diagnosis.seconds
    if not diagnosis.finished:
        warnings += ("The time budget ran out before the search was finished.",)
    entry = Entry(model, stamp, diagnosis.verdict, model_bytes=model_bytes, warnings=warnings, seconds=seconds)
    if not diagnosis.findings:
        return replace(entry, checked=diagnosis.checked)
    first = diagnosis.findings[0]
    operators = tuple(sorted({diagnosis.graph.node(name).op for name in first.culprits}))
    unsupported = unsupported_operators(first.message)
    # An unsupported If or Loop is named without the operators in its body.
    operators = tuple(operator for operator in operators if operator in unsupported) or operators
    # An error's signature holds the line that raised it. Other signatures are vague, so the operators are added.
    is_vague = first.symptom != "error" or bool(unsupported)
    group = _group_name(first.stage, first.signature, operators if is_vague else ())
    return replace(
        entry,
        stage=first.stage,
        symptom=first.symptom,
        pass_name=first.pass_name,
        message=first.message,
        culprits=tuple(first.culprits),
        operators=operators,
        group=group if diagnosis.verdict == "failed" else None,
    )


def grouped(entries: Iterable[Entry]) -> list[Group]:
    """Group the entries by their failure, the largest group first."""
    members: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.rank):
        if entry.group:
            members.setdefault(entry.group, []).append(entry)
    groups = (Group(name, tuple(alike)) for name, alike in members.items())
    return sorted(groups, key=lambda group: (-len(group.entries), group.name))


def _group_name(stage: str, signature: str, operators: tuple[str, ...]) -> str:
    """Make a name that is valid for a folder, and the same in every sweep."""
    digest = hashlib.sha256(repr((signature, operators)).encode()).hexdigest()[:8]
    words = re.sub(r"[^A-Za-z0-9]+", "-", " ".join((stage, *operators)))[:40].strip("-")
    return f"{words}-{digest}"
