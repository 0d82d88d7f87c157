"""Runs build.py as its user would: in a new process without tvm-triage, on inputs that the search never saw."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path

from tvm_triage import scratch
from tvm_triage.diagnosis.remedies.verify import keeps_meaning
from tvm_triage.diagnosis.repair.candidates import Failure
from tvm_triage.diagnosis.repair.changes import Attempt
from tvm_triage.diagnosis.repair.result import Trial, TrialKind
from tvm_triage.diagnosis.repair.script import SCRIPT, build_files
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.formats.graph import Tensor
from tvm_triage.formats.model import Model, type_of
from tvm_triage.logs.message import key_lines
from tvm_triage.probe.case import Case
from tvm_triage.probe.devices import run_script_of
from tvm_triage.probe.judge import judge, leaves
from tvm_triage.probe.outcome import Checked, Outcome
from tvm_triage.search.fresh_inputs import Dimension, dimensions, with_other_sizes, with_other_values, with_uneven_sizes
from tvm_triage.wording import listed
from tvm_triage.worker.arrays import Value, load_values, save_values

NOT_REFUSED = "The reference rejects these sizes, but the build gives a result."
DRIVER = """\
import runpy, sys
from pathlib import Path
from arrays import load_values, save_values
sys.modules["tvm_triage"] = sys.modules["onnxruntime"] = None
run = runpy.run_path({script!r})["load"]()
for name in {names!r}:
    save_values(Path(name + ".out"), {{"outputs": run(load_values(Path(name)))}})
"""


@dataclass
class Verification:
    attempt: Attempt
    checked: Checked
    accepts: dict[str, Tensor]
    pinned: list[Dimension]
    files: dict[str, bytes]
    trials: list[Trial] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: Outcome | None = None
    failed_trial: Trial | None = None


def verify(state: DiagnosisState, attempt: Attempt) -> Verification:
    """The reference runs the user's own model, so a step that holds for one size only is found out."""
    state.progress.begins(f"checking {SCRIPT} in a new process")
    original, is_run = state.case.model, attempt.outcome.checked != "built"
    cases = [(_trial("given", original), state.case)] if is_run else []
    if is_run and original.reference().outputs is not None:
        cases += [(trial, _on(state.case, model)) for trial, model in _fresh(original, attempt.pins)]
    # What was not tried at another size is not claimed for one.
    untried = [d for d in dimensions(original) if is_run and all(_size(d, case.model) == d.size for _, case in cases)]
    pinned = list(dict.fromkeys([*attempt.pins, *untried]))
    free = [dimension for dimension in dimensions(original) if dimension not in pinned]
    # It comes last, because build.py may raise an error for it.
    if is_run and free and (uneven := with_uneven_sizes(original, free)):
        kind: TrialKind = "other sizes" if uneven.reference().outputs is not None else "invalid sizes"
        cases.append((_trial(kind, uneven), _on(state.case, uneven)))
    declared = _pinned(original, pinned).source().inputs
    accepts = {
        name: replace(declared[name], dtype=declared[name].dtype or type_of(original.inputs[name]).dtype)
        for name in declared
    }
    found = Verification(attempt, attempt.outcome.checked, accepts, pinned, build_files(attempt.case, accepts))
    if names := [dimension.name for dimension in untried if dimension not in attempt.pins]:
        found.warnings.append(f"No other size of {listed(names)} could be checked, so {SCRIPT} refuses other sizes.")
    if not is_run:
        found.warnings.append(f"The recipe builds, but {SCRIPT} could not be run on this machine.")
    elif len(cases) == 1 and original.inputs:
        found.warnings.append("No other inputs could be checked.")
    for (trial, case), outputs in zip(cases, _run_cold(state, found, [case for _, case in cases]), strict=False):
        if trial.kind == "invalid sizes":
            failure = None if isinstance(outputs, Outcome) else Outcome("numerics", "mismatch", NOT_REFUSED)
        else:
            failure = outputs if isinstance(outputs, Outcome) else _wrong(state, found, case, outputs)
        if failure:
            return replace(found, failure=failure, failed_trial=trial)
        found.trials.append(trial)
    return found


def _fresh(original: Model, pins: list[Dimension]) -> Iterator[tuple[Trial, Model]]:
    """Yield other values, and then other sizes until each dimension that can change has changed once."""
    if model := with_other_values(original):
        yield _trial("other values", model), model
    left = [dimension for dimension in dimensions(original) if dimension not in pins]
    while left and (model := with_other_sizes(original, left)):
        yield _trial("other sizes", model), model
        unchanged = [dimension for dimension in left if _size(dimension, model) == dimension.size]
        left = unchanged if unchanged != left else []


def _run_cold(state: DiagnosisState, found: Verification, cases: list[Case]) -> list[Value | Outcome]:
    """Return the outputs for each case. The first case without any gets the error instead."""
    if not cases:
        return []
    folder, case = scratch.new_folder(), found.attempt.case
    try:
        paths = [folder / str(number) for number in range(len(cases))]
        for path, trial in zip(paths, cases, strict=True):
            save_values(path, trial.model.inputs)
        driver = DRIVER.format(script=SCRIPT, names=list(map(str, paths))).encode()
        helpers = {"check.py": driver, "arrays.py": files("tvm_triage.worker").joinpath("arrays.py").read_bytes()}
        timeout = (1 + len(cases)) * state.probe.patient_timeout(case)
        ran = run_script_of(case, found.files | helpers, "check.py", timeout)
        error = Outcome("run", "error", key_lines(case.model.scrubbed(ran.output)) or f"{SCRIPT} did not finish.")
        written = [Path(f"{path}.out") for path in paths]
        return [load_values(path)["outputs"] if path.exists() else error for path in written]
    finally:
        scratch.remove(folder)


def _wrong(state: DiagnosisState, found: Verification, case: Case, outputs: list[Value]) -> Outcome | None:
    expected, rest, actual = case.expected or {}, outputs, {}
    if expected and len(outputs) != len(leaves(list(expected.values()))):
        return Outcome("numerics", "mismatch", f"{SCRIPT} gives {len(outputs)} outputs, which is not the right number.")
    for name in case.model.output_names if expected else ():
        count = len(leaves(expected[name]))
        actual[name], rest = rest[:count] if isinstance(expected[name], list) or not count else rest[0], rest[count:]
    judgement = judge(case, expected, actual)
    if judgement.random:
        found.checked = "ran"
        found.warnings.append(f"Random operators feed {listed(judgement.random)}, so those values were not compared.")
    if judgement.blank:
        found.checked = "ran"
        found.warnings.append(f"There is no finite value in {listed(judgement.blank)}, so that verifies nothing.")
    if not judgement.wrong or _is_harmless(state, found, case, actual):
        return None
    return Outcome("numerics", "mismatch", f"{judgement.wrong[0]}.")


def _is_harmless(state: DiagnosisState, found: Verification, case: Case, actual: dict[str, Value]) -> bool:
    """Rounding and ties can only be told node by node. That says nothing if the steps changed the result."""
    repaired = found.attempt.case
    repaired = replace(repaired, model=repaired.model.with_inputs(case.model.inputs), expected=case.expected)
    if not keeps_meaning(repaired):
        return False
    outcome = state.probe(repaired, timeout=state.probe.patient_timeout(repaired))
    if outcome.outputs is None or judge(case, outcome.outputs, actual).wrong:
        return False
    failure = Failure(state, Attempt(found.attempt.changes, repaired, outcome))
    if is_harmless := failure.is_harmless:
        found.warnings += failure.warnings
        found.checked = found.checked if failure.is_compared else "ran"
    return is_harmless


def _on(case: Case, model: Model) -> Case:
    return replace(case, model=model, expected=model.reference().outputs)


def _pinned(model: Model, pins: list[Dimension]) -> Model:
    return model.with_pinned_axes([axis for pin in pins for axis in pin.axes]) if pins else model


def _size(dimension: Dimension, model: Model) -> int:
    name, axis = dimension.axes[0]
    return int(model.inputs[name].shape[axis])


def _trial(kind: TrialKind, model: Model) -> Trial:
    return Trial(kind, {name: type_of(value) for name, value in model.inputs.items()})
