"""Checks that a change which works on the inputs of the search also works on other values and sizes."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tvm_triage.formats.format import Ability
from tvm_triage.formats.model import Model
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import judge
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober, judged
from tvm_triage.search.fresh_inputs import dimensions, symbolic_inputs, with_other_sizes, with_other_values
from tvm_triage.worker.arrays import Value

Reach = Literal["other sizes", "other values", "pinned", "cannot be pinned", "untried", "fails"]
"""How far a change holds. "pinned" is on other values, once the sizes of the inputs were pinned for it."""


@dataclass(frozen=True)
class Verification:
    reach: Reach
    case: Case
    """The changed case. If `reach` is "pinned", it now refuses inputs of other sizes."""
    failure: Outcome | None = None

    @property
    def holds(self) -> bool:
        return self.reach in ("other sizes", "other values", "pinned")


class Verifier:
    """Verifies changes to one case, which share its fresh inputs. Threads may share it."""

    def __init__(self, probe: Prober, whole: Case) -> None:
        self._probe, self._whole, self._lock = probe, whole, threading.Lock()

    def probe(self, changed: Case, timeout: float) -> Outcome:
        """Probe a change. The same build also runs on the new inputs, so that verifying it needs no other build."""
        fresh = self._first_to_try(changed) if changed.model.inputs and not changed.build.command else None
        more = [in_dtypes_of(changed.model.inputs, fresh.inputs)] if fresh else []
        return self._probe(changed, timeout=timeout, more_inputs=more)

    def __call__(self, changed: Case, probed: Outcome | None = None) -> Verification:
        """`changed` has passed on the case's own inputs. `probed` is that outcome, if it came from probe()."""
        outputs = next(iter(probed.more_outputs), None) if probed else None
        if not changed.model.inputs:
            return Verification("other values", changed)
        if not keeps_dynamic_shapes(changed):
            return self._on_other_values(changed, "other values", outputs)
        resized = self._first_to_try(changed)
        if resized and _is_right(self._run(changed, resized, outputs)):
            return Verification("other sizes", changed)
        if pinned := self._pinned(changed):
            return self._on_other_values(pinned, "pinned")
        return self._on_other_values(changed, "cannot be pinned")

    def _first_to_try(self, changed: Case) -> Model | None:
        with self._lock:
            return self._other_sizes if keeps_dynamic_shapes(changed) else self._other_values

    @cached_property
    def _other_sizes(self) -> Model | None:
        return with_other_sizes(self._whole.model)

    @cached_property
    def _other_values(self) -> Model | None:
        return with_other_values(self._whole.model)

    def _on_other_values(self, changed: Case, reach: Reach, outputs: dict[str, Value] | None = None) -> Verification:
        with self._lock:
            fresh = self._other_values
        outcome = self._run(changed, fresh, outputs) if fresh else None
        if outcome and outcome.failed:
            return Verification("fails", changed, outcome)
        return Verification(reach if outcome and _is_right(outcome) else "untried", changed)

    def _run(self, changed: Case, fresh: Model, outputs: dict[str, Value] | None) -> Outcome:
        inputs = in_dtypes_of(changed.model.inputs, fresh.inputs)
        model = fresh if changed.model is self._whole.model else changed.model.with_inputs(inputs)
        right = fresh.reference().outputs
        case = replace(changed, model=model, expected=right and in_dtypes_of(changed.expected, right))
        return judged(case, outputs) if outputs else self._probe(case, timeout=self._probe.patient_timeout(case))

    def _pinned(self, changed: Case) -> Case | None:
        """A changed model is pinned itself, because its file can be used without our build."""
        model, build = changed.model, changed.build
        if (model is not self._whole.model or build.command) and Ability.EDIT in model.format.abilities:
            return replace(changed, model=model.with_pinned_axes([a for d in dimensions(model) for a in d.axes]))
        if keyword := model.format.shape_argument(changed.backend):
            return changed.with_build(importer_arguments=build.importer_arguments | {keyword: symbolic_inputs(model)})
        return None


def keeps_meaning(case: Case) -> bool:
    """Return False if the reference shows that a changed model no longer gives the expected outputs."""
    reference = case.model.reference()
    if reference.outputs is None or case.expected is None:
        return not reference.rejected
    return not judge(case, case.expected, reference.outputs).wrong


def keeps_dynamic_shapes(case: Case) -> bool:
    """Return whether the built model accepts inputs of other sizes."""
    keyword = None if case.build.command else case.model.format.shape_argument(case.backend)
    return not set(symbolic_inputs(case.model)).issubset(case.build.importer_arguments.get(keyword or "", ()))


def in_dtypes_of(others: dict[str, Value] | None, values: dict[str, Value]) -> dict[str, Value]:
    """Cast each array to the dtype that its namesake has in `others`."""
    dtypes = {name: other.dtype for name, other in (others or {}).items() if isinstance(other, np.ndarray)}
    return {name: value.astype(dtypes[name]) if name in dtypes else value for name, value in values.items()}


def _is_right(outcome: Outcome) -> bool:
    return not outcome.failed and outcome.checked == "compared"
