"""What works instead. Nothing is called verified until the whole model has run that way and matched the reference.

Each module here whose name has no leading underscore proposes one kind of remedy: `ORDER`, cheapest first,
and `propose(situation)`, which yields alternatives, the mildest first. The first that works ends them,
except that every toolchain gets its turn.
"""

from dataclasses import replace
from types import ModuleType

from tvm_triage.diagnosis.findings import Remedy
from tvm_triage.diagnosis.remedies._proposal import Proposal, Situation
from tvm_triage.diagnosis.units import units
from tvm_triage.diagnosis.work import Lead, Work
from tvm_triage.errors import InputError
from tvm_triage.probe.judge import judge
from tvm_triage.probe.outcome import PASSED, Outcome
from tvm_triage.probe.parallel import in_order
from tvm_triage.search.oracle import verdict_on

SECONDS_FOR_ANOTHER_TVM = 120
LAST = 200
"""From this ORDER on, a remedy waits for the others and sees what came of them."""


def try_remedies(work: Work, lead: Lead) -> None:
    work.teller.begins("trying remedies")
    situation = Situation(work.case, lead.oracle.best, lead.finding, work.diagnosis.toolchain)
    for are_last in (False, True):
        _try_units(work, lead, situation, [unit for unit in units(__name__) if (unit.ORDER >= LAST) == are_last])


def _try_units(work: Work, lead: Lead, situation: Situation, chosen: list[ModuleType]) -> None:
    for _, tried in in_order(lambda unit: _try_unit(work, lead, situation, unit), chosen):
        for proposal, remedy in tried:
            if remedy.checked and proposal.model and proposal.kind == "model":
                remedy.file = f"repaired-{len(work.repaired) + 1}.onnx"
                work.repaired[remedy.file] = proposal.model
            lead.finding.remedies.append(remedy)
        lead.finding.remedies.sort(key=lambda remedy: (not remedy.verified, remedy.checked is None))


def _try_unit(work: Work, lead: Lead, situation: Situation, unit: ModuleType) -> list[tuple[Proposal, Remedy]]:
    tried = []
    for proposal in unit.propose(situation):
        try:
            outcome = _outcome(work, lead, proposal)
        except InputError as error:  # Such as the user's passes on a TVM that has none of that name.
            outcome = str(error)
        tried.append((proposal, _remedy(proposal, outcome, lead.oracle.failure)))
        if tried[-1][1].checked and proposal.kind != "toolchain":
            break
    return tried


def _outcome(work: Work, lead: Lead, proposal: Proposal) -> Outcome | str:
    whole, probe = work.case, work.probe
    right = whole.expected or whole.model.reference().outputs
    timeout = probe.patient_timeout(whole)
    if proposal.kind == "toolchain":
        timeout = min(timeout, max(SECONDS_FOR_ANOTHER_TVM, probe.usual_timeout(whole)))
    if proposal.model:
        reference = proposal.model.reference()
        if reference.rejected or (right and reference.outputs and judge(whole, right, reference.outputs).wrong):
            return "it would change the model's meaning"
    elif proposal.kind == "build":  # What does not cure the few nodes is not worth a build of them all.
        verdict, outcome = lead.oracle.try_case(lead.oracle.best.case.with_build(**proposal.build))
        if verdict == "same":
            return outcome
    case = replace(whole.with_build(**proposal.build), model=proposal.model or whole.model, expected=right)
    return probe(case, timeout=timeout)


def _remedy(proposal: Proposal, outcome: Outcome | str, failure: Outcome) -> Remedy:
    remedy = Remedy(proposal.title, proposal.kind, verified=False, checked=None, result="", code=proposal.code)
    if isinstance(outcome, str):
        remedy.result = outcome
    elif not outcome.failed and outcome.judgement.faint:
        remedy.checked, remedy.result = "ran", "it runs, but its results match only by being small beside atol"
    elif not outcome.failed:
        remedy.checked, remedy.verified = outcome.checked, outcome.checked == "compared"
        remedy.result = "built, not run" if outcome.checked == "built" else PASSED[outcome.checked]
    elif verdict_on(outcome, failure) == "same":
        remedy.result = "the result is still wrong" if outcome.symptom == "mismatch" else "it fails the same way"
    else:
        remedy.result = f"it then fails at {outcome.stage}: {outcome.message.splitlines()[0][:160]}"
    return remedy
