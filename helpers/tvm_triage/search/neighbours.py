"""Finds what a failure needs, by changing the reduced case one thing at a time.

A neighbour counts only if the reference runs it. It passes only if its results were compared with the reference's.
Each probe is dear. So unusual things are changed alone, and ordinary ones together: if the failure stays then, it
needs none of them.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import Any, Literal

from tvm_triage.backends.build import Build
from tvm_triage.errors import InputError
from tvm_triage.formats.changes.change import Aspect, Odds, Variant
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import compare
from tvm_triage.probe.judge import leaves
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober, furthest_step
from tvm_triage.runtime.parallel import in_order
from tvm_triage.search.opinion import ask_second_reference
from tvm_triage.search.oracle import Failing, verdict_on
from tvm_triage.search.trigger import Condition, Trigger
from tvm_triage.wording import counted, listed
from tvm_triage.worker.arrays import Value

logger = logging.getLogger(__name__)

MOST_PROBES, MOST_ALONE, MOST_TOGETHER, MOST_VARIANTS, LEAST_FOR_NEVER = 14, 6, 8, 3, 3
DTYPE = re.compile(r"\b(?:(?:u?int|b?float)\d+|bool)\b")
VERBS = {"mismatch": ("is wrong", "is right"), "crash": ("crashes", "works")}
TOGETHER = " (with other changes)"

Result = Literal["same", "passed", "other", "not compared"]


@dataclass(frozen=True)
class Neighbour:
    changes: Sequence[tuple[Aspect[Any], Variant[Any]]]
    case: Case


@dataclass
class NeighbourSearch:
    probe: Prober
    failing: Failing
    _tried: list[tuple[Neighbour, Result]] = field(default_factory=list)
    _spent: set[int] = field(default_factory=set)
    """The ids of the variants that were probed, or that are invalid on their own."""

    def __post_init__(self) -> None:
        case, outcome = self.failing.case, self.failing.outcome
        can_compare = furthest_step(case) != "build"
        try:
            self._ability = case.model.neighbours if can_compare else None
        except InputError:  # The module cannot be written out.
            self._ability = None
        shown = ("always", "values" if outcome.stage in ("run", "numerics") else "errors")
        aspects = [
            replace(aspect, variants=[variant for variant in aspect.variants if variant.shows in shown])
            for aspect in (self._ability.aspects if self._ability else ())
        ]
        self._aspects = sorted(aspects, key=lambda aspect: (not self._is_named(aspect), aspect.odds))

    def run(self) -> Trigger | None:
        """Return None if no neighbour tells anything."""
        if self.failing.case.expected is not None and not self._fails_unchanged():
            return None  # Only the user's own outputs show the failure, and a neighbour has none.
        self._try(list(self._on_this_machine()))
        likely = [aspect for aspect in self._aspects if aspect.odds == Odds.UNUSUAL or self._is_named(aspect)]
        self._try(list(islice(self._next_of(likely), MOST_ALONE)))
        self._try_together([a for a in self._aspects if a.odds != Odds.REMOTE and not self._results(a)])
        # Where does the failure end? TVM's message may also name an aspect whose first variant still fails.
        for turn in range(1, MOST_VARIANTS + 1):
            named = [aspect for aspect in likely if self._is_named(aspect) and not self._passing(aspect)]
            needed = self._needed()[:1] if turn < MOST_VARIANTS else []
            self._try(list(islice(self._next_of([*named[:1], *needed]), self._left)))
        if not self._needed():
            self._try_the_rest(likely)
        # A neighbour is written anew. If none fails, that alone may have removed the failure.
        results = [result for neighbour, result in self._tried if neighbour.case.model is not self.failing.case.model]
        if results and "same" not in results and not self._fails_unchanged():
            self._tried = [pair for pair in self._tried if pair[0].case.model is self.failing.case.model]
        trigger = self._trigger()
        return trigger if trigger.rows else None

    @property
    def fixes(self) -> list[str]:
        """The titles of the passing neighbours that compute the same."""
        own = self.failing.case.model.reference().outputs or {}
        passed = [n for n, result in self._tried if result == "passed" and len(n.changes) == 1 and n.changes[0][1].fix]
        return [n.changes[0][1].fix for n in passed if own and _are_equal(own, n.case.model.reference().outputs or {})]

    def failing_like(self, case: Case) -> Iterator[tuple[str, Failing]]:
        """Make each change that kept the failure to another form of the case. Yield those that then still fail."""
        other = NeighbourSearch(self.probe, replace(self.failing, case=case))
        kept = {
            (aspect.name, position)
            for neighbour, result in self._tried
            for aspect, variant in neighbour.changes
            for position, each in enumerate(aspect.variants)
            if result == "same" and each is variant
        }
        alone = [
            replace(aspect, variants=[variant])
            for aspect in other._aspects
            for position, variant in enumerate(aspect.variants)
            if (aspect.name, position) in kept
        ]
        for neighbour in other._next_of(alone):
            result, outcome = other._judged(neighbour.case)
            found = Failing(neighbour.case.nodes, neighbour.case, outcome)
            if result == "same" and not _is_disputed(found):
                yield neighbour.changes[0][1].phrase, found

    def _try_the_rest(self, likely: list[Aspect[Any]]) -> None:
        """Look further, since nothing has passed. Each of two unusual things may be enough for the failure."""
        joined = None
        for aspect in likely:
            joined = self._joined(joined, aspect, again=True) or joined
        self._try([joined] if joined and joined.changes[1:] else [])
        remote = [aspect for aspect in self._aspects if aspect.odds == Odds.REMOTE]
        self._try(list(islice(self._next_of([a for a in self._aspects if a not in remote]), self._left // 2)))
        self._try_together(remote)

    @property
    def _left(self) -> int:
        return max(0, MOST_PROBES - len(self._tried))

    def _is_named(self, aspect: Aspect[Any]) -> bool:
        outcome = self.failing.outcome
        return outcome.symptom == "error" and bool(re.search(aspect.clue, outcome.message.partition(": ")[2]))

    def _on_this_machine(self) -> Iterator[Neighbour]:
        case = self.failing.case
        if (case.build.target != Build.target or case.build.board) and self.failing.outcome.stage != "import":
            board = case.build.board
            variant: Variant[Any] = Variant(f"for llvm{' on this machine' * bool(board)}", lambda draft: draft)
            aspect = Aspect("the target", f"for {case.build.target}{' on the board' * bool(board)}", [variant])
            self._aspects.insert(0, replace(aspect, variants=[], odds=Odds.UNUSUAL))
            yield Neighbour([(self._aspects[0], variant)], case.with_build(target=Build.target, board=None))

    def _next_of(self, aspects: Sequence[Aspect[Any]]) -> Iterator[Neighbour]:
        """Yield the first valid and untried variant of each aspect."""
        return filter(None, (self._joined(None, aspect) for aspect in aspects))

    def _joined(self, base: Neighbour | None, aspect: Aspect[Any], again: bool = False) -> Neighbour | None:
        """Add a variant to a neighbour. With `again`, it may be one that was tried before."""
        variants = [variant for variant in aspect.variants if again or id(variant) not in self._spent]
        for variant in variants[: MOST_VARIANTS if again else 1 if base else MOST_VARIANTS + 2]:
            changes = [*(base.changes if base else ()), (aspect, variant)]
            if case := self._valid([change.apply for _, change in changes]):
                return Neighbour(changes, case)
            if base is None:
                self._spent.add(id(variant))
        return None

    def _valid(self, changes: Sequence[Callable[[Any], Any]]) -> Case | None:
        assert self._ability
        own = self.failing.case
        try:
            case = own.with_model(self._ability.build(reduce(lambda draft, f: f(draft), changes, self._ability.draft)))
        except (InputError, ValueError, LookupError):
            return None
        reference = case.model.reference()
        if reference.outputs is None or reference.unchecked or (_is_empty(case) and not _is_empty(own)):
            return None
        return case if len(case.schedule) == len(own.schedule) else None

    def _try_together(self, aspects: Sequence[Aspect[Any]]) -> None:
        """Halve a group that loses the failure. What cannot join a group goes into the next one."""
        # All wrong results look alike. With two settings changed, one may cure the fault and the other cause another.
        alone = [aspect for aspect in aspects if aspect.is_setting and self.failing.outcome.symptom == "mismatch"]
        groups = [list(self._next_of([aspect for aspect in aspects if aspect not in alone]))]
        groups += [[single] for single in islice(self._next_of(alone), self._left)]
        while groups and self._left:
            if not (group := groups.pop(0)):
                continue
            joined, members, rest = group[0], group[:1], group[:0]
            for single in group[1:]:
                more = self._joined(joined, single.changes[0][0]) if len(members) < MOST_TOGETHER else None
                joined = more or joined
                (members if more else rest).append(single)
            self._try([joined])
            if self._tried[-1][1] != "same" and len(members) > 1:
                groups += [members[: len(members) // 2], members[len(members) // 2 :]]
            groups.append(rest)

    def _try(self, neighbours: list[Neighbour]) -> None:
        for neighbour, (result, _) in in_order(lambda each: self._judged(each.case), neighbours, needs_all=True):
            logger.info("The neighbour %s: %s", listed(variant.phrase for _, variant in neighbour.changes), result)
            self._tried.append((neighbour, result))
            if result == "same" or len(neighbour.changes) == 1:
                self._spent.update(id(variant) for _, variant in neighbour.changes)

    def _judged(self, case: Case) -> tuple[Result, Outcome]:
        try:
            outcome = self.probe(case)
        except InputError:  # The user's own passes may be written for just their model.
            return "not compared", Outcome()
        if not outcome.failed:
            is_compared = outcome.checked == "compared" and not outcome.judgement.has_caveats
            return "passed" if is_compared else "not compared", outcome
        return "same" if _is_same_failure(outcome, self.failing.outcome) else "other", outcome

    def _fails_unchanged(self) -> bool:
        case = self._valid([]) if self._ability else replace(self.failing.case, expected=None)
        return case is not None and self._judged(case)[0] == "same"

    def _results(self, aspect: Aspect[Any], *wanted: Result) -> list[str]:
        """Return the phrases of the variants with these results. Only the same failure tells about a whole group."""
        return [
            variant.phrase + TOGETHER * (len(neighbour.changes) > 1)
            for neighbour, result in self._tried
            for changed, variant in neighbour.changes
            if changed is aspect and result in (wanted or [result]) and (result == "same" or not neighbour.changes[1:])
        ]

    def _passing(self, aspect: Aspect[Any]) -> list[str]:
        return self._results(aspect, "passed")

    def _needed(self) -> list[Aspect[Any]]:
        return [aspect for aspect in self._aspects if self._passing(aspect)]

    def _trigger(self) -> Trigger:
        needed = self._needed()
        rest = [self._condition(aspect) for aspect in self._aspects if not self._passing(aspect)]
        cleared = tuple(row for row in rest if row.fails[1:] and not row.fails_otherwise)
        conditions = [*self._empty_result(), *map(self._condition, needed)] or [*self._joint_or_never(cleared)]
        return Trigger(tuple(conditions), cleared, tuple(row for row in rest if row.fails_otherwise))

    def _condition(self, aspect: Aspect[Any]) -> Condition:
        same, passed, other = (self._results(aspect, result) for result in ("same", "passed", "other"))
        alone = [phrase for phrase in same if not phrase.endswith(TOGETHER)]
        text = self._sentence([aspect.phrase, *(alone if passed else same)], passed)
        if not passed and (other or not same):  # That tells something only about an unusual thing, or a named one.
            is_telling = other and (aspect.odds == Odds.UNUSUAL or self._is_named(aspect))
            text = f"{text} It fails in another way {_phrases(other)}." if is_telling else ""
        return Condition(aspect.name, text, (aspect.phrase, *same), tuple(passed), tuple(other))

    def _empty_result(self) -> Iterator[Condition]:
        """Many changes can fill an empty result. Say so if that is what they have in common."""
        seen = {(result, _is_empty(neighbour.case)) for neighbour, result in self._tried}
        if (
            _is_empty(self.failing.case)
            and ("passed", False) in seen
            and not seen & {("same", False), ("passed", True)}
        ):
            fails, passes = "when its result is empty", "when the result has elements"
            yield Condition("the empty result", self._sentence([fails], [passes]), (fails,), (passes,))

    def _joint_or_never(self, cleared: Collection[Condition]) -> Iterator[Condition]:
        if groups := [neighbour.changes for neighbour, result in self._tried if result == "passed"]:
            smallest = min(groups, key=len)
            fails = listed(aspect.phrase for aspect, _ in smallest)
            passes = f"with these changes together: {listed((variant.phrase for _, variant in smallest), most=9)}"
            name = listed(aspect.name for aspect, _ in smallest)
            yield Condition(name, self._sentence([fails], [passes]), (fails,), (passes,))
        elif len(cleared) >= LEAST_FOR_NEVER and all(result == "same" for _, result in self._tried):
            if any(aspect.odds == Odds.UNUSUAL and not self._results(aspect) for aspect in self._aspects):
                return  # The failure may need just the thing that could not be changed.
            text = self._sentence([f"in all {counted(len(self._tried), 'variant')} that we tried"], [])
            is_one_operator = (
                len(self.failing.nodes) == 1 and self._subject == self.failing.case.model.graph.nodes[0].op
            )
            yield Condition("all variants", text + " It may never work in this build." * is_one_operator, ())

    @property
    def _subject(self) -> str:
        model = self.failing.case.model
        is_one = len(model.graph.nodes) == 1
        return "The function" if model.kernel else model.graph.nodes[0].op if is_one else "The reduced model"

    def _sentence(self, fails: Sequence[str], passes: Sequence[str]) -> str:
        bad, good = VERBS.get(str(self.failing.outcome.symptom), ("fails", "works"))
        return f"{self._subject} {bad} {_phrases(fails)}." + f" It {good} {_phrases(passes)}." * bool(passes)


def _phrases(phrases: Sequence[str]) -> str:
    """Say a common beginning once: "for float32 or float64"."""
    parts = [re.fullmatch(r"(.* )(\[[^][]*\]|[\w.-]+)", phrase) for phrase in phrases]
    if all(parts) and len(starts := {part[1] for part in parts if part}) == 1:
        return starts.pop() + listed((part[2] for part in parts if part), joint="or")
    return ", or ".join(phrases)


def _is_same_failure(outcome: Outcome, failure: Outcome) -> bool:
    """An error may quote the dtype that we changed. All wrong results have one signature, but are of several kinds."""
    if outcome.symptom == failure.symptom == "mismatch":
        return outcome.judgement.wrong[0].kind == failure.judgement.wrong[0].kind
    return verdict_on(outcome, failure) == "same" or DTYPE.sub("", outcome.signature) == DTYPE.sub(
        "", failure.signature
    )


def _is_disputed(failing: Failing) -> bool:
    """Return True if a second reference does not side with the first about a wrong result."""
    second = failing.case.model.second_reference
    if failing.outcome.symptom != "mismatch" or not second:
        return False
    return ask_second_reference(failing, second).agrees_with not in ("reference", "no result")


def _is_empty(case: Case) -> bool:
    return any(not leaf.size for value in (case.model.reference().outputs or {}).values() for leaf in leaves(value))


def _are_equal(first: dict[str, Value], second: dict[str, Value]) -> bool:
    old, new = leaves(list(first.values())), leaves(list(second.values()))
    return len(old) == len(new) and not any(compare("", a, b, 0, 0).kind for a, b in zip(old, new, strict=True))
