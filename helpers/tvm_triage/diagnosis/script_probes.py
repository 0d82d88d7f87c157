"""Probes the cases that a script's record gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tvm_triage.errors import InputError
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober
from tvm_triage.probe.script_cases import CaseMaker
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.capture.messages import Record, Start


@dataclass(frozen=True)
class Replayed:
    """A case that does what the script did."""

    case: Case
    outcome: Outcome
    warnings: tuple[str, ...] = ()
    line: int | None = None
    """The line at which the script itself met the failure."""


@dataclass(frozen=True)
class ScriptProbes:
    maker: CaseMaker
    probe: Prober

    def cases(
        self, record: Record, succeeded: bool = False, problems: list[str] | None = None
    ) -> Iterator[tuple[Start, Case]]:
        """Yield a case for each saved model, the earliest first. Add to `problems` why one cannot be used."""
        for start in record.starts:
            try:
                case = self.maker.case(record, start, succeeded)
            except InputError as error:
                if problems is not None:
                    problems.append(f"A saved model could not be used. {error}")
                continue
            may_blame_model = not succeeded and not case.model.has_generated_inputs
            if may_blame_model or start is record.starts[-1] or not case.model.reference().rejected:
                yield start, case

    def outcome(self, case: Case, more_inputs: Sequence[dict[str, Value]] = ()) -> Outcome:
        return self.probe(case, timeout=self.probe.patient_timeout(case), more_inputs=more_inputs)

    def wrong_inputs(self, record: Record) -> str | None:
        """Say what is wrong with a run's inputs, if the built module can be loaded only without them."""
        if not record.starts or self.maker.inputs is not None:
            return None
        try:
            self.maker.case(replace(record, inputs=None), record.starts[-1])
        except InputError:
            return None
        try:
            self.maker.case(record, record.starts[-1])
        except InputError as error:
            return str(error)
        return None


def described(start: Start) -> str:
    if not start.is_module:
        return "the importer's model"
    if start.is_scheduled and not start.passes_done:
        return "the module after the script's schedule"
    return "the module after the script's passes" if start.passes_done else "the script's module"


def notes_on(record: Record, start: Start) -> tuple[str, ...]:
    first = record.starts[0]
    if described(start) == described(first) and start.passes_done == first.passes_done:
        return ()
    return (
        f"The script's calls could not be repeated on {described(first)}, so this report starts from a later module.",
    )
