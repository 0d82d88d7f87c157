"""One case on several toolchains: is it fixed in a newer TVM?"""

from collections.abc import Iterable

from tvm_triage.backends import backend_of
from tvm_triage.diagnosis.history import history_of
from tvm_triage.errors import InputError
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import PASSED, Outcome
from tvm_triage.probe.prober import Prober
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.identity import identify
from tvm_triage.runtime.parallel import in_order

Row = tuple[str, str, str, str]
HEADINGS = ("toolchain", "TVM", "result", "message")


def compare_toolchains(probe: Prober, case: Case, names: Iterable[str] | None) -> list[Row]:
    reference = case.model.reference()
    if reference.rejected:
        raise InputError(f"{case.model.reference_name} rejects this model or its inputs: {reference.problem}")
    names = list(names or dict.fromkeys([case.build.toolchain, *(found.name for found in toolchains.installed())]))

    outcomes: dict[str, Outcome] = {}

    def row(name: str) -> Row:
        info = identify(name)
        same_backend = backend_of(info) is case.backend
        tvm = f"{info.version}, {backend_of(info).title}" + (f", {info.vendor}'s fork" if info.vendor else "")
        moved = case.with_build(**case.build.changes_for(name, same_backend))
        try:
            outcome = outcomes[name] = probe(moved, timeout=probe.patient_timeout(moved))
        except InputError as error:
            return info.name, tvm, "not tried", str(error)
        if not outcome.failed:
            lost = not same_backend and (case.build.passes or case.build.prepare)
            return info.name, tvm, PASSED[outcome.checked], "without your passes" if lost else ""
        place = f" in {outcome.pass_name}" if outcome.pass_name else ""
        return info.name, tvm, f"{outcome.symptom} at {outcome.stage}{place}", outcome.message.splitlines()[0]

    def with_history(name: str, found: Row) -> Row:
        """Say in the row of a TVM that passes how it stands to each that fails."""
        if name not in outcomes or outcomes[name].failed:
            return found
        failing = ((identify(other), outcomes[other].stage) for other in names if other in outcomes)
        told = (history_of(info, stage, identify(name), outcomes[name].checked) for info, stage in failing if stage)
        return (*found[:3], found[3] or " ".join(str(history) for history in told if history))

    return [with_history(name, found) for name, found in list(in_order(row, names, needs_all=True))]
