"""Runs the model on this machine's CPU, if it could only be built for its own target."""

from tvm_triage.backends.build import Build
from tvm_triage.diagnosis.locate import locate_first_failure
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.diagnosis.validity import check_expected
from tvm_triage.errors import InputError
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome


def was_only_built(state: DiagnosisState) -> bool:
    case, outcome = state.given, state.outcome
    if outcome.failed or outcome.checked != "built" or case.build.stops_after or not case.toolchain:
        return False
    return case.build.target != Build.target and not case.model.reference().bad_access


def run_on_host(state: DiagnosisState) -> None:
    """If that shows a failure, the diagnosis goes on with the host's build. Otherwise `checked` stays "built"."""
    host, target = state.given.with_build(target=Build.target, board=None), state.given.build.target
    outcome = _run(state, host)
    if outcome is None or not check_expected(state, outcome):
        return
    try:
        locate_first_failure(state, outcome, host)
    finally:
        state.diagnosis.checked = outcome.checked if state.searches else "built"
        if state.searches:
            state.diagnosis.build = host.build
            state.warn(
                f"The failure was seen on this machine, in a build for {Build.target}. The reduced model and the "
                f"remedies are for that build. Whether {target} has the same failure was not checked."
            )
    if not state.searches:
        state.warn(f"The model was also built for {Build.target} and run on this machine. That showed no failure.")


def _run(state: DiagnosisState, host: Case) -> Outcome | None:
    """Return None if the model does not get as far as running. An error before that says nothing about the target."""
    try:
        outcome = state.probe(host, timeout=state.probe.patient_timeout(host))
    except InputError:  # The user's prepare file may work for their target only.
        return None
    if outcome.stage != "run":
        return None if outcome.outputs is None else outcome
    # The user's own code may call a library or a kernel that only the target has.
    build = host.build
    return None if build.prepare or build.script_passes or build.setup or build.schedule else outcome
