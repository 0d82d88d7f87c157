"""Checks a fix on inputs that the search never saw. The reference runs the user's own model on them."""

import logging
import math
import threading
from dataclasses import dataclass, field, replace

from tvm_triage.diagnosis.fixes.failure import Examination
from tvm_triage.diagnosis.fixes.fix import Attempt
from tvm_triage.diagnosis.fixes.result import Trial
from tvm_triage.diagnosis.fixes.script import SCRIPT, build_files, run_build_script
from tvm_triage.diagnosis.progress import ProgressReporter
from tvm_triage.formats.graph import Tensor
from tvm_triage.formats.model import type_of
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import judge
from tvm_triage.probe.outcome import Checked, Outcome
from tvm_triage.probe.prober import Prober, judged
from tvm_triage.search.fresh_inputs import (
    SMALL_MODEL,
    Dimension,
    FreshInputs,
    TrialKind,
    dimensions,
    in_dtypes_of,
    symbolic_inputs,
)
from tvm_triage.wording import listed
from tvm_triage.worker.arrays import Value

logger = logging.getLogger(__name__)

RANDOM = "Random operators feed {}, so those values were not compared."
BLANK = "There is no finite value in {}, so that verifies nothing."
NOT_REFUSED = "The reference rejects these sizes, but the build gives a result."


@dataclass(frozen=True)
class FailedTrial:
    kind: TrialKind
    case: Case
    """The user's case with the inputs of the trial."""
    outcome: Outcome


@dataclass
class Verification:
    attempt: Attempt
    checked: Checked
    dimensions: list[Dimension]
    """The limits of each leave out the sizes at which a trial failed."""
    trials: list[Trial] = field(default_factory=list)
    failure: FailedTrial | None = None
    """The trial that failed at the given sizes. No limit on the sizes helps then."""
    needs_another_run: bool = False
    """The build died before the last trial, or the sizes inside a new limit need a closer look."""
    warnings: list[str] = field(default_factory=list)
    is_safe_at_other_sizes: bool = True
    """At other sizes the build was right, or it raised an error because they were too small."""
    accepts: dict[str, Tensor] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    """build.py and what it reads, as they were run. Only a refusal of empty inputs may have been added since."""

    @property
    def shortfall(self) -> float:
        """How many dimensions have lost sizes. It is infinite if the build is wrong at the given sizes."""
        return math.inf if self.failure else sum(dimension.is_cut_short for dimension in self.dimensions)


class Verifier:
    """Verifies the fixes of one case. All trials of a fix share one build. Threads may share a verifier."""

    def __init__(self, probe: Prober, case: Case, runs_script: bool = False) -> None:
        """With `runs_script`, it runs build.py in a new process, and that must also refuse invalid sizes."""
        self._probe, self._case, self._runs_script = probe, case, runs_script
        self._fresh, self._lock = FreshInputs(case.model), threading.Lock()

    def __call__(self, attempt: Attempt, limited: list[Dimension] | None = None) -> Verification:
        """Verify an attempt that is right on its own inputs. `limited` are the dimensions from an earlier call."""
        found = Verification(attempt, attempt.outcome.checked, limited or self._dimensions(attempt))
        trials = self._trials(found) if found.checked != "built" else []
        if self._runs_script:
            self._write_script(found)
        passed: list[Case] = []
        for (kind, case), outputs in zip(trials, self._run(found, [case for _, case in trials]), strict=False):
            if not all(dimension.allows(dimension.size_in(case.model)) for dimension in found.dimensions):
                found.is_safe_at_other_sizes &= self._runs_script or self._is_right_or_refused(found, case, outputs)
                continue
            types = {name: type_of(value) for name, value in case.model.inputs.items()}
            if kind == "invalid sizes":
                failure = None if isinstance(outputs, Outcome) else Outcome("numerics", "mismatch", NOT_REFUSED)
            else:
                failure = outputs if isinstance(outputs, Outcome) else self._wrong(found, case, outputs)
            if not failure:
                found.trials.append(Trial(kind, types))
                passed += [case] if kind != "invalid sizes" else []
            elif kind in ("other sizes", "invalid sizes"):
                logger.info("The build fails on %s: %r", listed(map(str, types.values())), failure)
                is_larger = any(dimension.size_in(case.model) > dimension.size for dimension in found.dimensions)
                found.is_safe_at_other_sizes &= failure.symptom == "error" and not is_larger
                is_empty = any(dimension.size_in(case.model) == 0 < dimension.size for dimension in found.dimensions)
                found.needs_another_run |= failure.symptom == "crash" or not is_empty
                found.dimensions = [_limited(d, FailedTrial(kind, case, failure), passed) for d in found.dimensions]
            else:
                return replace(found, failure=FailedTrial(kind, case, failure))
        if self._runs_script and any(dimension.problem for dimension in found.dimensions):
            self._write_script(found)
        return found

    def _is_right_or_refused(self, found: Verification, case: Case, outputs: dict[str, Value] | Outcome) -> bool:
        """A remedy has no build.py that refuses the sizes beyond a limit, so it must be harmless there too."""
        failure = outputs if isinstance(outputs, Outcome) else self._wrong(found, case, outputs)
        return failure is None or failure.symptom == "error"

    def _dimensions(self, attempt: Attempt) -> list[Dimension]:
        case, own = attempt.case, dimensions(self._case.model)
        given = case.build.importer_arguments.get(case.model.format.shape_argument(case.backend) or "", ())
        is_static, pins = set(symbolic_inputs(case.model)).issubset(given), {pin.key for pin in attempt.pins}
        return [dimension.pinned() if is_static or dimension.key in pins else dimension for dimension in own]

    def _trials(self, found: Verification) -> list[tuple[TrialKind, Case]]:
        """Return the cases to run. Pin each dimension that none of them varies, because that is not verified."""
        with self._lock:
            fresh = self._fresh.all(found.dimensions, with_invalid=self._runs_script)
        valid = [model for kind, model in fresh if kind != "invalid sizes"]
        free = [dimension for dimension in found.dimensions if not dimension.is_pinned]
        untried = [dimension for dimension in free if all(dimension.size_in(m) == dimension.size for m in valid)]
        found.dimensions = [dimension.pinned() if dimension in untried else dimension for dimension in found.dimensions]
        found.is_safe_at_other_sizes = not free or untried != free
        if names := listed(dimension.name for dimension in untried):
            found.warnings.append(f"No other size of {names} could be checked, so {SCRIPT} refuses other sizes.")
        if not valid and self._case.model.inputs:
            found.warnings.append("No other inputs could be checked.")
        cases = [(kind, replace(self._case, model=model, expected=model.reference().outputs)) for kind, model in fresh]
        return [("given", self._case), *cases]

    def _write_script(self, found: Verification) -> None:
        model, inputs = self._case.model, found.attempt.case.model.inputs
        pins = [axis for dimension in found.dimensions if dimension.is_pinned for axis in dimension.axes]
        for name, declared in (model.with_pinned_axes(pins) if pins else model).source().inputs.items():
            is_changed = not declared.dtype or type_of(inputs[name]).dtype != type_of(model.inputs[name]).dtype
            found.accepts[name] = replace(declared, dtype=type_of(inputs[name]).dtype) if is_changed else declared
        found.files = build_files(found.attempt.case, found.accepts, found.dimensions)

    def _run(self, found: Verification, cases: list[Case]) -> list[dict[str, Value] | Outcome]:
        """Return the outputs or the failure for each case. The list ends early if the build dies."""
        fixed, outcome = found.attempt.case, found.attempt.outcome
        timeout = 2 * (self._probe.patient_timeout(fixed) + len(cases) * outcome.seconds)
        if not self._runs_script:  # A probe is much quicker, but it cannot tell which of its inputs fails.
            more = [in_dtypes_of(fixed.model.inputs, case.model.inputs) for case in cases[1:]]
            probed = self._probe(fixed, until="run", timeout=timeout, more_inputs=more) if more else outcome
            if probed.outputs is not None and len(probed.more_outputs) == len(more):
                return [probed.outputs, *probed.more_outputs]
            self._write_script(found)
        return run_build_script(fixed, found.files, cases, timeout) if cases else []

    def _wrong(self, found: Verification, case: Case, actual: dict[str, Value]) -> Outcome | None:
        """Compare the outputs of a trial. Return the failure if they are wrong."""
        fixed = found.attempt.case
        expected = in_dtypes_of(fixed.expected, case.expected or {})
        model = fixed.model.with_inputs(in_dtypes_of(fixed.model.inputs, case.model.inputs))
        fixed = replace(fixed, model=model, expected=expected)
        judgement = judge(replace(case, tolerance=fixed.tolerance), expected, actual)
        if judgement.random and len(fixed.nodes) <= SMALL_MODEL:  # That builds it again, without the random nodes.
            judgement = judged(fixed, actual).judgement
        for text, outputs in ((RANDOM, judgement.random), (BLANK, judgement.blank)):
            if outputs:
                found.checked = "ran"
                found.warnings.append(text.format(listed(outputs)))
        if not judgement.wrong or self._is_harmless(found, fixed, actual):
            return None
        return Outcome("numerics", "mismatch", f"{judgement.wrong[0]}.")

    def _is_harmless(self, found: Verification, fixed: Case, actual: dict[str, Value]) -> bool:
        """Return whether the outputs differ only by rounding or its like. That can only be told node by node."""
        if not keeps_meaning(fixed):
            return False
        outcome = self._probe(fixed, timeout=self._probe.patient_timeout(fixed))
        if outcome.symptom != "mismatch" or outcome.outputs is None or judge(fixed, outcome.outputs, actual).wrong:
            return False
        examination = Examination(fixed, outcome, self._probe, ProgressReporter(fixed.model.graph, None))
        if examination.is_harmless:
            found.warnings += examination.diagnosis.warnings
            found.checked = found.checked if examination.diagnosis.checked == "compared" else "ran"
        return examination.is_harmless


def _limited(dimension: Dimension, failed: FailedTrial, passed: list[Case]) -> Dimension:
    bad, good = dimension.size_in(failed.case.model), [dimension.size_in(case.model) for case in passed]
    limited = dimension.without(bad, good, failed.outcome.message)
    return limited.pinned() if failed.kind == "invalid sizes" and bad != dimension.size else limited


def keeps_meaning(case: Case) -> bool:
    """Return False if the reference shows that a changed model no longer gives the expected outputs."""
    reference = case.model.reference()
    if reference.outputs is None or case.expected is None:
        return not reference.rejected
    return not judge(case, case.expected, reference.outputs).wrong
