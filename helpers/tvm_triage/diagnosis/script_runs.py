"""Tests the builds and the runs of a script in which TVM raised no error. One may still give a wrong result."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import get_args

from tvm_triage.diagnosis.authors import bad_access_finding
from tvm_triage.diagnosis.findings import Finding
from tvm_triage.diagnosis.script_probes import Replayed, ScriptProbes, notes_on
from tvm_triage.errors import InputError
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import judge
from tvm_triage.probe.outcome import Checked, Outcome
from tvm_triage.probe.prober import judged
from tvm_triage.probe.recording import Recording
from tvm_triage.runtime.parallel import in_order
from tvm_triage.worker.capture.messages import Record, Start

MOST_BUILDS, MOST_RUNS, MOST_SUSPECTS = 16, 32, 3
WRONG_RESULT = "TVM raised no error in the script, but its result is wrong."
NEVER_COMPILED = "The script raised no error, but it never compiles its source."
LEFT_OUT = "The script makes runs faster than they can be recorded, so only some of them were tested."


class ScriptRuns:
    def __init__(self, recording: Recording, probes: ScriptProbes) -> None:
        self._recording, self._probes = recording, probes
        self.passed: list[Replayed] = []
        self.bad_accesses: list[Finding] = []
        self._checks = {_function_of(check.records[0]): check for check in recording.agreed}
        self.warnings = [LEFT_OUT] if recording.has_left_out_runs else []

    def failing(self) -> Iterator[Replayed]:
        """Yield each run that seems to be wrong. The rest are tested only as long as more are asked for."""
        builds = self._recording.finished
        if len(builds) > MOST_BUILDS:
            self.warnings.append(f"The script made {len(builds)} builds. Only {MOST_BUILDS} were tested again.")
            builds = sorted(builds, key=lambda runs: _function_of(runs[0]) not in self._checks)[-MOST_BUILDS:]
        functions = [[run for run in runs if run.entry == entry] for runs in builds for entry in _entries(runs)]
        with closing(in_order(self._test, functions)) as results:
            for runs, found in results:
                if not found:
                    self.warnings.append(f"The calls up to {_place_of(runs[0])} could not be repeated.")
                elif len(functions) > 1 and not found[0].outcome.failed and _is_partly_compared(found[0]):
                    self.warnings.append(f"The results of the run at {_place_of(runs[0])} were not all compared.")
                self.passed += [replayed for replayed in found if not replayed.outcome.failed]
                yield from (replayed for replayed in found if replayed.outcome.failed)

    @property
    def best_passed(self) -> Replayed | None:
        """The last of the runs that got furthest."""
        return max(reversed(self.passed), key=lambda r: get_args(Checked).index(r.outcome.checked), default=None)

    @property
    def all_match(self) -> bool:
        """True if every run was compared with a reference, and none is wrong."""
        ran = [replayed for replayed in self.passed if replayed.outcome.checked != "built"]
        return bool(ran) and not any(map(_is_partly_compared, ran)) and not (self.warnings or self._recording.gaps)

    def _test(self, runs: list[Record]) -> list[Replayed]:
        """Test the runs of one function on one build of it. Return one of them, and the others that fail."""
        check = self._checks.get(_function_of(runs[0]))
        main = check.records[0] if check else runs[-1]
        for start, plain in self._probes.cases(main, succeeded=True):
            if main.inputs and start.has_kernels and (finding := bad_access_finding(plain, stages=start.stages)):
                self.bad_accesses.append(replace(finding, script_line=main.lines.get("run")))
                return []
            case = next(self._probes.maker.as_compared(plain, check)) if check else plain
            others = list(self._other_cases(replace(plain, tolerance=case.tolerance), case, runs, main, start))
            more_inputs = [other.model.inputs for other in others]
            outcome = self._probes.outcome(case, more_inputs)
            if outcome.symptom == "mismatch" and not check:
                return [Replayed(case, outcome, (WRONG_RESULT,)), *self._wrong_among(others, outcome)]
            if outcome.rejected_language and main.inputs is None:
                return [Replayed(case, outcome, (NEVER_COMPILED,))]
            if not outcome.failed:
                return [Replayed(case, outcome, notes_on(main, start)), *self._wrong_among(others, outcome)]
        return []

    def _other_cases(self, plain: Case, case: Case, runs: list[Record], main: Record, start: Start) -> Iterator[Case]:
        """Yield what is still to be compared with the reference: the other runs, and the outputs with no check."""
        maker = self._probes.maker
        if maker.inputs is not None or maker.expected is not None or main.inputs is None:
            return
        right = plain.model.reference().outputs
        if right is None:
            return
        differs = bool(case.expected and judge(case, case.expected, right).wrong)
        if differs and (main.passes or main.setup):
            return  # The script's passes change the result on purpose.
        if differs or (case.expected and case.expected.keys() != right.keys()):
            yield plain
        others = [run for run in runs if run.inputs != main.inputs]
        if len(others) > MOST_RUNS:
            self.warnings.append(f"Of {len(runs)} runs with different inputs, {MOST_RUNS + 1} were tested.")
        for run in _spread(others):
            try:
                other = replace(maker.case(run, start, succeeded=True), tolerance=plain.tolerance)
            except InputError:
                self.warnings.append(f"A run at {_place_of(run)} could not be repeated.")
                continue
            yield other

    def _wrong_among(self, cases: list[Case], shared: Outcome) -> Iterator[Replayed]:
        """One build has run on all their inputs. A case that it does not clear gets a probe of its own."""

        def test(index: int) -> Outcome:
            outcome = judged(cases[index], shared.more_outputs[index]) if shared.more_outputs else None
            return outcome if outcome and not outcome.failed else self._probes.outcome(cases[index])

        with closing(in_order(test, range(len(cases)))) as results:
            wrong = (Replayed(cases[n], found, (WRONG_RESULT,)) for n, found in results if found.symptom == "mismatch")
            yield from islice(wrong, MOST_SUSPECTS)


def _is_partly_compared(run: Replayed) -> bool:
    took_tvms_values = run.case.expected is None and bool(run.case.model.unchecked_nodes())
    return run.outcome.checked == "ran" or (run.outcome.checked == "compared" and took_tvms_values)


def _spread(runs: list[Record]) -> list[Record]:
    """Choose the first run of each line of the script, and fill up evenly from the rest."""
    firsts = list({run.lines.get("run"): run for run in reversed(runs)}.values())[:MOST_RUNS]
    rest, room = [run for run in runs if run not in firsts], MOST_RUNS - len(firsts)
    return firsts + (rest if len(rest) <= room else [rest[index * len(rest) // room] for index in range(room)])


def _function_of(record: Record) -> tuple[int | None, str | None]:
    return record.build_number, record.entry


def _entries(runs: list[Record]) -> list[str | None]:
    return list(dict.fromkeys(run.entry for run in runs))


def _place_of(record: Record) -> str:
    return f"line {max(record.lines.values())}" if record.lines else "one of its builds"
