"""The order of a diagnosis: check the model, probe it whole, locate each failure, then study what was located."""

from collections.abc import Callable

from tvm_triage.diagnosis.explanations import explain
from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.diagnosis.locate import locate_failures
from tvm_triage.diagnosis.progress import Teller, Watcher
from tvm_triage.diagnosis.remedies import try_remedies
from tvm_triage.diagnosis.study import keep_log, study
from tvm_triage.diagnosis.validity import check_expected, check_model
from tvm_triage.diagnosis.work import Work
from tvm_triage.errors import InputError
from tvm_triage.probe import pool
from tvm_triage.probe.case import Case
from tvm_triage.probe.jobs import Stopped, stopping_when
from tvm_triage.probe.prober import identify
from tvm_triage.search.controls import misspelt_passes, refuse_a_useless_build


def investigate(
    case: Case,
    *,
    quick: bool = False,
    timeout: float | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    watcher: Watcher | None = None,
) -> Work:
    """If stopped or interrupted, it gives the best so far, once there is a verdict to give."""
    model = case.model
    diagnosis = Diagnosis(model.name, model.graph, case.build, None, None, "healthy", "built")
    work = Work(case, diagnosis, timeout, Teller(model.graph, watcher))
    try:
        with stopping_when(should_stop):
            _steps(work, quick)
    except (Stopped, KeyboardInterrupt) as stop:
        if isinstance(stop, KeyboardInterrupt):
            if not work.has_verdict:
                raise
            pool.close_workers()
        elif not work.has_verdict:
            raise InputError("The search was stopped, or its budget spent, before there was any verdict.") from None
        work.diagnosis.finished = False
    _conclude(work)
    return work


def _steps(work: Work, quick: bool) -> None:
    case, diagnosis = work.case, work.diagnosis
    work.teller.begins("checking the model")
    if not check_model(work):
        return
    work.teller.begins("building the whole model")
    diagnosis.toolchain = None if case.build.command else identify(case.build.toolchain)
    outcome = work.probe(case, timeout=work.probe.patient_timeout(case))
    diagnosis.checked = outcome.checked
    work.warn(*outcome.notes)
    if not check_expected(work, outcome):
        return
    for name, near in misspelt_passes(work.probe, case).items():
        work.warn(f"A plain build runs no pass called {name}, and TVM ignores unknown names. Did you mean {near}?")
    if outcome.failed:
        refuse_a_useless_build(work.probe, case, outcome)
    locate_failures(work, outcome, only_first=quick)
    work.has_verdict = True
    if not quick:
        for lead in work.leads:
            study(work, lead)
            if lead is work.leads[0]:  # A later failure hides behind the first, so no remedy for it can be verified.
                try_remedies(work, lead)
    keep_log(work)


def _conclude(work: Work) -> None:
    """Runs no probe, so that it can follow an interrupt."""
    diagnosis = work.diagnosis
    diagnosis.graph = work.case.model.observed_graph()
    diagnosis.probes = work.probe.count
    for lead in work.leads:
        lead.take_best()
        reduced = lead.reproduction.case.model
        lead.finding.reduced, lead.finding.reduced_text = reduced.graph, reduced.text()
        if not lead.finding.explanation:
            explain(work, lead, may_probe=False)
        diagnosis.findings.append(lead.finding)
    if work.leads:
        diagnosis.verdict = "failed"
