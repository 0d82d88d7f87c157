"""Repeats each failure that a script met, to find the case that fails as the script did."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from tvm_triage.diagnosis.error_text import explain_text
from tvm_triage.diagnosis.findings import Finding
from tvm_triage.diagnosis.inside_kernel import refused_step
from tvm_triage.diagnosis.script_probes import Replayed, ScriptProbes, described, notes_on
from tvm_triage.diagnosis.te_stages import check_stages
from tvm_triage.logs.message import whole_key_lines
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import judge, leaves
from tvm_triage.probe.outcome import Outcome, Stage
from tvm_triage.probe.recording import ScriptFailure
from tvm_triage.probe.signature import masked
from tvm_triage.worker.arrays import Value, load_values
from tvm_triage.worker.capture.messages import REFUSING_EXECUTOR, CallBegan, Compared, Record, Start

STEPS = {"import": ("import",), "pass": ("build",), "build": ("build",), "load": ("load",), "run": ("load", "run")}
"""For each kind of call, the steps of a recipe in which its failure may show."""
STEPS["schedule"] = STEPS["pass"]
STAGES: dict[str | None, Stage] = {"import": "import", "pass": "pass", "codegen": "codegen", "run": "run"}

OUTSIDE = (
    "TVM failed outside the calls that tvm-triage records: for example while the script made its module, or in a child "
    "process that was not forked.\nSo there is no model to reduce. The script may also have called TVM in a wrong way."
)
NOT_THE_SAME = "The script fails in TVM, but its recorded calls do not fail in the same way, so nothing was reduced."
NOT_RECORDED = "The script may change TVM in a way that is not recorded, such as from inside a function."
LATER_STEPS = "The script stopped at this step, so its later steps and its target were not seen."
ONLY_ROUNDING = "The difference is rounding error, and not a compiler bug. The check needs a wider tolerance."
MADE_UNDEFINED = (
    "With these inputs the module has no right result. {}\n"
    "Either the inputs are wrong, or a frontend, a TOPI function or a pass made the module wrong. That was not checked."
)
MADE_WRONG = (
    "TVM's result matches {}. So no node can be named.\n"
    "Either the script's expected values are wrong, or TVM is wrong in what was not checked: a frontend, a TOPI "
    "function or a pass that made the module, or a node that took TVM's own values."
)


@dataclass(frozen=True)
class NotTvms:
    """A probe has shown that what the script met is no failure of TVM."""

    text: str
    """It goes on from the name of the script's line."""


Answer = Replayed | Finding | NotTvms


def replay(failure: ScriptFailure, probes: ScriptProbes) -> Answer:
    """Return the case to search. If there is none, return all that can be said."""
    if failure.comparison:
        return _wrong_result(failure, failure.comparison, probes)
    if failure.call is None:
        return not_searched(failure, OUTSIDE)
    return refused_step(failure) if failure.refusal else _failed_call(failure, failure.call, probes)


def _failed_call(failure: ScriptFailure, call: CallBegan, probes: ScriptProbes) -> Answer:
    is_run_error = call.kind == "run" and failure.symptom == "error"
    if is_run_error and (problem := probes.wrong_inputs(call.record)):
        return NotTvms(f"gives the model inputs that it does not take. {problem}")
    differences: list[str] = []
    passed = False
    for start, case in probes.cases(call.record, problems=differences):
        reference = case.model.reference()
        if is_run_error and not failure.stopped_script and (reference.rejected or reference.is_undefined):
            return NotTvms(f"gives the model inputs that {case.model.reference_name} refuses too.")
        outcome = probes.outcome(case)
        if outcome.last_step in STEPS[call.kind] and _is_same(failure, outcome):
            if call.kind == "run" and reference.is_undefined and not _is_as_written(call.record, start, probes):
                return not_searched(failure, MADE_UNDEFINED.format(reference.problem))
            unrecorded = (LATER_STEPS,) if call.kind == "schedule" else ()
            return Replayed(case, outcome, notes_on(call.record, start) + unrecorded, failure.line)
        passed = not outcome.failed
        differences.append(f"The same calls on {described(start)} give this: it {outcome!r}")
    if passed and failure.symptom == "hang":
        return NotTvms(
            "did not finish within the time-out, but the same call does on its own. Give a larger --timeout."
        )
    if passed and failure.symptom == "crash" and not failure.stopped_script:
        return NotTvms("was still running when its thread or process was ended. The same call works on its own.")
    if is_run_error and (passed or not call.record.starts) and _is_about_arguments(failure):
        return NotTvms(f"calls a compiled function with arguments that it refuses: {failure.message}")
    if not call.record.starts:
        subject = "The importer" if call.kind == "import" else "The call of"
        return not_searched(failure, f"{subject} {call.function} failed, and cannot be repeated. {call.record.gap}")
    return _not_the_same(failure, differences, probes)


def _wrong_result(failure: ScriptFailure, comparison: Compared, probes: ScriptProbes) -> Answer:
    """Of two runs that differ, either may be wrong. The reference decides, or else the other build."""
    records, differences, cleared = comparison.records, list[str](), 0
    is_two_builds = len({record.build_number for record in records}) > 1
    for record in sorted(records, key=lambda r: (-len(r.passes), -r.context.opt_level)):
        for start, plain in probes.cases(record, problems=differences):
            right = plain.model.reference().outputs
            if right is None and start is not record.starts[-1]:
                continue
            with_expected = len(records) == 1 or (is_two_builds and right is None and record is records[0])
            cases = probes.maker.as_compared(plain, comparison, with_expected)
            found = _compared(failure, record, start, cases, probes)
            if not isinstance(found, Outcome):
                return found
            if right and not start.is_module and _has_another_dtype(plain, right, found):
                return Replayed(plain, probes.outcome(plain), notes_on(record, start), failure.line)
            cleared += _is_as_written(record, start, probes) and not (found.failed or plain.model.unchecked_nodes())
            differences.append(f"The same calls on {described(start)} give this: it {found!r}")
    if _had_other_inputs(records) and not (is_two_builds and comparison.is_required):
        return NotTvms("finds that two runs differ, but they had different inputs, and neither was found wrong.")
    if is_two_builds and cleared == len(records) and not comparison.is_required:
        return NotTvms("finds that two builds differ, but each matches the reference for its model.")
    return _not_the_same(failure, differences, probes)


def _compared(
    failure: ScriptFailure, record: Record, start: Start, cases: Iterable[Case], probes: ScriptProbes
) -> Answer | Outcome:
    """`cases` have ever tighter tolerances. Return the last outcome if it explains nothing."""
    is_required = bool(failure.comparison and failure.comparison.is_required)
    is_as_written = _is_as_written(record, start, probes)
    for is_tighter, case in enumerate(cases):
        outcome, reference = probes.outcome(case), case.model.reference()
        if outcome.symptom == "mismatch" and reference.is_undefined and not is_as_written:
            return not_searched(failure, MADE_UNDEFINED.format(reference.problem))
        if start.stages and outcome.symptom == "mismatch" and _matches(case, outcome):
            if isinstance(checked := check_stages(case, start, outcome.message), Finding):
                return replace(checked, script_line=failure.line)
            is_as_written = checked
        if outcome.symptom != "mismatch":
            if not outcome.failed and (outcome.judgement.rounding or (case.tolerance.computed_in and outcome.outputs)):
                return only_rounding(failure)
        elif not _matches(case, outcome) or (is_required and is_as_written):
            return Replayed(case, outcome, notes_on(record, start), failure.line)
        elif is_tighter and start.is_module and not is_required:
            return only_rounding(failure)
        elif answer := _of_right_build(replace(failure, message=outcome.message), case, start, is_as_written):
            return answer
    return outcome


def _of_right_build(failure: ScriptFailure, case: Case, start: Start, is_as_written: bool) -> Answer | None:
    """Return None if a schedule may be at fault."""
    if is_as_written and not case.model.unchecked_nodes():
        return NotTvms(f"finds two arrays different, but TVM's result matches {case.model.reference_name}.")
    return None if start.is_scheduled else not_searched(failure, MADE_WRONG.format(case.model.reference_name))


def _has_another_dtype(case: Case, right: dict[str, Value], outcome: Outcome) -> bool:
    """The script's expected values were given the dtype of TVM's result, so only the reference can show this."""
    return bool(outcome.outputs) and any(d.kind == "dtype" for d in judge(case, right, outcome.outputs or {}).wrong)


def _is_as_written(record: Record, start: Start, probes: ScriptProbes) -> bool:
    """Return False if TVM's own code may have made this model. A right build of it then does not clear TVM."""
    is_first = start is record.starts[0] and not start.may_follow_passes and not start.is_scheduled
    return not start.is_module or (is_first and not probes.maker.script.generates_ir)


def only_rounding(failure: ScriptFailure, allowed: str = "") -> Finding | NotTvms:
    """`allowed` says why the results may differ, if rounding is not the reason."""
    if not failure.stopped_script:
        return NotTvms(f"finds two arrays different{f'. {allowed}' if allowed else ', but only by rounding error.'}")
    return Finding("model", "mismatch", failure.message, explanation=allowed or ONLY_ROUNDING, script_line=failure.line)


def not_searched(failure: ScriptFailure, explanation: str) -> Finding:
    """With no model to reduce, add what the error's text shows."""
    finding = Finding(failure.stage, failure.symptom, failure.message, failure.error_text, bisected=False)
    finding.explanation, finding.script_line = explanation, failure.line
    reading = explain_text(failure.error_text or "")
    if reading.recognised and failure.symptom == "error":
        finding.stage = failure.stage if failure.call else STAGES.get(reading.stage, failure.stage)
        finding.pass_name, finding.named_operators = reading.pass_name, reading.operators
        next_step = [sentence for sentence in reading.next_step.split(". ") if "`tvm-triage " not in sentence]
        lines = [f"From the error's text alone: {reading.summary}", reading.meaning, ". ".join(next_step)]
        lines += [f"It was raised at {reading.raised_at}." if reading.raised_at else "", explanation]
        finding.explanation = "\n".join(filter(None, lines))
    return finding


def _not_the_same(failure: ScriptFailure, differences: list[str], probes: ScriptProbes) -> Finding:
    changed = sorted(name for name, value in probes.maker.build.items() if value and name != "toolchain")
    options = f" Your options also changed the build: {', '.join(changed)}." if changed else ""
    return not_searched(failure, "\n".join(dict.fromkeys([NOT_THE_SAME, *differences, NOT_RECORDED + options])))


def _is_about_arguments(failure: ScriptFailure) -> bool:
    is_mismatch = explain_text(failure.error_text or "").kind == "argument-mismatch"
    return is_mismatch or failure.message.startswith("TypeError")


def _had_other_inputs(records: tuple[Record, ...]) -> bool:
    """Return True if these are two runs, and neither was given all the values that the other was."""
    given = [{a.tobytes() for a in leaves(list(load_values(Path(r.inputs)).values()))} for r in records if r.inputs]
    return len(given) > 1 and not (given[0] <= given[1] or given[1] <= given[0])


def _is_same(failure: ScriptFailure, outcome: Outcome) -> bool:
    if failure.symptom != outcome.symptom:
        return False
    if failure.symptom != "error":
        return True
    texts = (failure.error_text, outcome.error_text)
    if failure.call and failure.call.function == REFUSING_EXECUTOR:
        return len({explain_text(text or "").kind for text in texts}) == 1
    ours, theirs = (masked(next(iter(whole_key_lines(text or "")), ""), ()) for text in texts)
    return ours == theirs or (bool(failure.frames) and _raised_at(failure.frames) == _raised_at(outcome.frames))


def _raised_at(frames: tuple[str, ...]) -> tuple[str, ...]:
    """The very last frame is often the same function of TVM's foreign interface."""
    return frames[-3:]


def _matches(case: Case, outcome: Outcome) -> bool:
    """Return True if the outputs match the reference, whatever the script expects."""
    right = case.model.reference().outputs
    return bool(right and outcome.outputs and not judge(case, right, outcome.outputs).wrong)
