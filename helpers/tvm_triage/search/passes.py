"""Pass bisection: finds the run with which a failure begins, and the fewest passes to skip to remove it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from tvm_triage.backends.kernels import switch_of
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import differences
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Gate, Prober
from tvm_triage.probe.trace import Trace
from tvm_triage.runtime.parallel import first, in_order
from tvm_triage.search.minimise import minimise
from tvm_triage.search.oracle import LOGGED, verdict_on
from tvm_triage.wording import listed

logger = logging.getLogger(__name__)

Effect = Literal["cures", "none", "other numbers", "breaks"]


@dataclass(frozen=True)
class PassBisection:
    first_bad: tuple[str, int] | None
    """A run's name and occurrence. None if the failure is there without any optional pass."""
    cure: tuple[str, ...]
    needed: tuple[str, ...]
    """The passes without which this model's build fails in another way."""
    optional: tuple[str, ...]
    switch: str | None = None
    """A PassContext option that removes the failure. It switches off a pass that the build cannot skip."""

    @property
    def ways_out(self) -> str:
        ways = [f"skipping {' and '.join(self.cure)}" if self.cure else "", self.switch and f"setting {self.switch}"]
        return ", or ".join(filter(None, ways))

    def __repr__(self) -> str:
        if not self.first_bad:
            return f"The model also fails when all {len(self.optional)} optional passes are skipped."
        name, occurrence = self.first_bad
        ways = self.ways_out
        return f"The failure begins with run {occurrence} of {name}. {ways[0].upper()}{ways[1:]} removes it."


def bisect_passes(probe: Prober, case: Case, failure: Outcome) -> PassBisection:
    """Find the first bad pass and the cure. `failure` is the case's outcome, with its trace."""
    assert failure.trace
    return _with_switch(probe, case, failure.trace, _Search(probe, case, failure, failure.trace).run())


def _with_switch(probe: Prober, case: Case, trace: Trace, found: PassBisection) -> PassBisection:
    """Add an option that cures the failure. The build cannot skip VectorizeLoop, but it can switch it off."""
    for name, switch in ((name, switch_of(name)) for name in found.needed):
        if switch and not probe(case.with_build(config=case.build.config | {switch: True})).failed:
            run = next(((name, run.occurrence) for run in trace.runs if run.name == name and run.is_busy), None)
            later = max(filter(None, (found.first_bad, run)), key=lambda bad: trace.find(*bad) or 0, default=None)
            return replace(found, first_bad=later, switch=switch)
    return found


class _Search:
    def __init__(self, probe: Prober, case: Case, failure: Outcome, trace: Trace) -> None:
        self._probe, self._case, self._failure, self._trace = probe, case, failure, trace
        self._effect = cache(self._measure)
        self._alone: dict[str, Effect] = {}

    def run(self) -> PassBisection:
        skipped = self._skip_all_that_can_be()
        needed = tuple(name for name in self._alone if name not in skipped and self._alone[name] != "cures")
        if self._skipping(skipped) != "cures":
            return PassBisection(None, (), needed, tuple(skipped))
        first_bad = self._first_bad_run(skipped)
        singles = [name for name, effect in self._alone.items() if effect == "cures"]
        if singles:
            cure = [first_bad[0] if first_bad[0] in singles else singles[0]]
        else:
            cure = minimise(skipped, lambda sets: first(lambda names: self._skipping(names) == "cures", sets))
        return PassBisection(first_bad, tuple(cure), needed, tuple(skipped))

    def _skip_all_that_can_be(self) -> list[str]:
        """Return the optional passes. Each round takes a new trace, because an idle pass may begin to do harm."""
        skipped: list[str] = []
        trace: Trace | None = self._trace
        while new := [name for name in _active_passes(trace) if name not in self._alone]:
            self._alone |= dict(in_order(lambda name: self._skipping([name]), new, needs_all=True))
            for effect in ("cures", "none", "other numbers"):
                skipped = self._grow(skipped, [name for name in new if self._alone[name] == effect])
            if self._skipping(skipped) == "cures":
                break
            trace = self._probe(self._case, gate=Gate(tuple(skipped)), detail=True).trace
        return [name for name in self._alone if name in skipped]

    def _grow(self, skipped: list[str], more: list[str]) -> list[str]:
        """Add as many of `more` as possible without making the build fail in another way."""
        if not more or self._skipping(skipped + more) in ("cures", self._skipping(skipped)):
            return skipped + more
        if len(more) == 1:
            return skipped
        return self._grow(self._grow(skipped, more[: len(more) // 2]), more[len(more) // 2 :])

    def _first_bad_run(self, optional: list[str]) -> tuple[str, int]:
        """Bisect over the runs in the trace. Up to its limit, a gated build runs just as the traced one did."""
        runs = [run for run in self._trace.runs if run.stage == "build" and run.name in optional]
        good, bad = 0, len(runs)
        while bad - good > 1:
            limit = (good + bad) // 2
            if self._effect(frozenset(optional), limit) in ("none", "other numbers"):
                bad = limit
            else:
                good = limit
        return runs[bad - 1].name, runs[bad - 1].occurrence

    def _skipping(self, passes: Iterable[str]) -> Effect:
        names = frozenset(passes)
        return self._effect(names, 0) if names else "none"

    def _measure(self, passes: frozenset[str], limit: int) -> Effect:
        outcome = self._probe(self._case, gate=Gate(tuple(passes), limit))
        verdict = verdict_on(outcome, self._failure)
        logger.info("Skipping %s after %d runs: %s", listed(sorted(passes)), limit, LOGGED[verdict])
        if verdict != "same":
            return "cures" if verdict == "passed" else "breaks"
        # Without a pass that it needs, a build can give garbage, which must not count as the same wrong numbers.
        before, after = self._failure.outputs or {}, outcome.outputs or {}
        moved = any(d.kind for name in before for d in differences(self._case, name, before[name], after[name]))
        return "other numbers" if moved else "none"


def _active_passes(trace: Trace | None) -> list[str]:
    runs = [run for run in trace.runs if not run.is_schedule_step] if trace else []
    return list(dict.fromkeys(run.name for run in runs if run.stage == "build" and run.is_busy))
