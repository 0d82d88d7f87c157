"""TVM builds a module whole, so the build can fail in a function that the entry function never calls."""

from dataclasses import replace

from tvm_triage.diagnosis.locate import locate_first_failure
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.errors import InputError
from tvm_triage.formats.loading import load
from tvm_triage.probe.case import Case
from tvm_triage.search.oracle import Oracle


def may_fail(state: DiagnosisState) -> bool:
    return state.outcome.stage in ("pass", "codegen") and bool(state.given.model.uncalled_functions())


def locate_in_another(state: DiagnosisState) -> None:
    """Make another function the entry, if it fails on its own and the entry function does not."""
    case = state.given
    for name in () if _fails_alone(state, case) else case.model.uncalled_functions():
        build = replace(case.build, entry=name)
        try:
            model = load(case.model.format, case.model.source().path, None, None, build)
        except InputError:  # No value can be made for one of its parameters.
            continue
        model.name = case.model.name
        if _fails_alone(state, moved := Case(model, build, case.tolerance)):
            state.warn(
                f"The build fails in the function {name}, which {case.model.source().entry} does not call. "
                f"The graph, the reduced model and the remedies are about {name}, on generated inputs."
            )
            state.diagnosis.build = build.without_address()
            state.progress.searches(model.graph)
            locate_first_failure(state, state.outcome, moved)
            return


def _fails_alone(state: DiagnosisState, case: Case) -> bool:
    """Probe a cut of all nodes. It holds only the entry function and what that calls."""
    return bool(case.nodes) and Oracle.of(state.probe, case, state.outcome).try_nodes(case.nodes)[0] == "same"
