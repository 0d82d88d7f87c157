"""Finds which of a script's choices a failure needs: its passes and their order, its arguments, its own functions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from tvm_triage.backends.build import Build
from tvm_triage.runtime.parallel import first, in_order
from tvm_triage.search.minimise import minimise
from tvm_triage.search.oracle import Oracle, Verdict
from tvm_triage.worker.capture.messages import Expression, ScriptPass

FIELDS = {
    "setup": "the script's change to TVM ({value})",
    "importer_arguments": "the importer's argument {key}",
    "script_passes": "the pass {value.name}",
    "required_passes": "required_pass={value}",
    "config": "the option {key}",
    "build_arguments": "the build's argument {key}",
}
"""The fields of a Build that hold choices, and what a report calls one."""
LONGEST_VALUE = 40


@dataclass(frozen=True)
class Choice:
    field: str
    key: int | str
    """Its position or its name in that field."""
    value: Any

    @property
    def is_own_code(self) -> bool:
        """Whether it runs code that the script defines."""
        expression = self.value.expression if isinstance(self.value, ScriptPass) else self.value
        return isinstance(expression, Expression) and expression.is_own

    def __str__(self) -> str:
        text = FIELDS[self.field].format(key=self.key, value=self.value)
        if isinstance(self.value, ScriptPass):
            line = self.value.made_on_line or self.value.line
            return f"{text} (line {line})" if line else text
        is_shown = isinstance(self.key, str) and len(repr(self.value)) <= LONGEST_VALUE
        return f"{text}={self.value!r}" if is_shown else text


@dataclass(frozen=True)
class NeededChoices:
    build: Build
    """It has only the needed choices."""
    needed: tuple[Choice, ...]
    """Without any one of them, that build does not fail in the same way."""
    curing: tuple[Choice, ...]
    """Those without which it passes."""
    swap: tuple[Choice, Choice] | None
    """Two passes with which it passes if the second runs first."""


def choices_in(build: Build) -> list[Choice]:
    return [Choice(field, key, value) for field in FIELDS for key, value in _entries(getattr(build, field))]


def without(build: Build, choices: Iterable[Choice]) -> dict[str, Any]:
    """Return the changes that take these choices out of the build."""
    gone, changes = {(choice.field, choice.key) for choice in choices}, dict[str, Any]()
    for field in {field for field, _ in gone}:
        old = getattr(build, field)
        kept = {key: value for key, value in _entries(old) if (field, key) not in gone}
        changes[field] = kept if isinstance(old, dict) else tuple(kept.values())
    return changes


def swapped(build: Build, earlier: ScriptPass, later: ScriptPass) -> dict[str, Any]:
    """Return the changes that move the later pass to just before the earlier one."""
    passes = list(build.script_passes)
    start, end = (next(i for i, step in enumerate(passes) if step is wanted) for wanted in (earlier, later))
    passes.insert(start, replace(passes.pop(end), sequence=earlier.sequence))
    return {"script_passes": tuple(passes)}


def needed_choices(oracle: Oracle) -> NeededChoices:
    """Reduce the build of the oracle's best case."""
    case, choices = oracle.best.case, choices_in(oracle.best.case.build)

    def only(kept: Sequence[int]) -> Build:
        return replace(case.build, **without(case.build, (c for i, c in enumerate(choices) if i not in kept)))

    def verdict(kept: Sequence[int]) -> Verdict:
        return oracle.try_build(only(kept))

    kept: list[int] = []
    if choices and verdict([]) != "same":
        kept = minimise(range(len(choices)), lambda sets: first(lambda indices: verdict(indices) == "same", sets))
    build, needed = only(kept), tuple(choices[index] for index in kept)
    curing = tuple(choices[index] for index in kept if verdict([i for i in kept if i != index]) == "passed")
    return NeededChoices(build, needed, curing, next(_curing_swaps(oracle, build, needed), None))


def _curing_swaps(oracle: Oracle, build: Build, needed: Sequence[Choice]) -> Iterator[tuple[Choice, Choice]]:
    def passes(pair: tuple[Choice, Choice]) -> bool:
        return oracle.try_build(replace(build, **swapped(build, pair[0].value, pair[1].value))) == "passed"

    pairs = pairwise(choice for choice in needed if isinstance(choice.value, ScriptPass))
    return iter([pair for pair, cures in in_order(passes, pairs) if cures])


def _entries(field: Any) -> Iterable[tuple[Any, Any]]:
    return field.items() if isinstance(field, dict) else enumerate(field)
