"""Starts a diagnosis, or goes on with one. It ends in a report also if it is stopped."""

from collections.abc import Callable

from tvm_triage.diagnosis.conclusion import conclude
from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.diagnosis.progress import ProgressReporter, Watcher
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.diagnosis.steps import has_verdict, take_steps
from tvm_triage.errors import DeviceError, InputError
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober
from tvm_triage.runtime import pool
from tvm_triage.runtime.stopping import Stopped, stopping_when


def investigate(
    case: Case,
    *,
    quick: bool = False,
    is_limited: bool = False,
    timeout: float | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    watcher: Watcher | None = None,
    probed: tuple[Prober, Outcome] | None = None,
) -> DiagnosisState:
    """Diagnose a case. If it is stopped or interrupted after there is a verdict, return the best result so far.

    With `is_limited`, the search for further failures has a time limit of its own.
    `probed` is for a caller that has probed the whole case already: its prober, and the outcome.
    """
    model = case.model
    diagnosis = Diagnosis(model.name, model.graph, case.build, None, None, "healthy", "built")
    state = DiagnosisState(case, diagnosis, timeout, ProgressReporter(model.graph, watcher))
    if probed:
        state.probe.continue_from(probed[0])
        state.outcome, state.is_probed = probed[1], True
    go_on(state, should_stop, quick, is_limited)
    return state


def go_on(
    state: DiagnosisState, should_stop: Callable[[], bool], quick: bool = False, is_limited: bool = False
) -> None:
    """Take the steps that are left, until they end or are stopped. Then conclude the report."""
    state.diagnosis.finished, state.is_quick, state.is_limited = True, quick, is_limited
    try:
        with stopping_when(should_stop):
            take_steps(state, quick)
    except Stopped:
        if not has_verdict(state):
            raise InputError("The search was stopped, or its budget ran out, before there was a verdict.") from None
        state.diagnosis.finished = False
    except KeyboardInterrupt:
        if not has_verdict(state):
            raise
        pool.close_workers()
        state.diagnosis.finished = False
    except DeviceError as error:
        state.diagnosis.finished = False
        if not state.searches:
            raise
        state.warn(error.sentence, error.details)
    except Exception:  # After go_on(), the user still holds this report.
        state.diagnosis.finished = False
        raise
    conclude(state)
