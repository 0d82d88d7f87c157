"""The steps that follow once a failure is cut down to its nodes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from tvm_triage.diagnosis.causes import explain
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.errors import InputError
from tvm_triage.formats.model import Model
from tvm_triage.logs.spec import spec_warnings
from tvm_triage.probe.judge import leaves
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.signature import unsupported_operators
from tvm_triage.runtime.parallel import in_order, started_early
from tvm_triage.search.choices import choices_in, needed_choices
from tvm_triage.search.functions import failing_function
from tvm_triage.search.neighbours import NeighbourSearch
from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import Failing, Oracle, verdict_on
from tvm_triage.search.passes import bisect_passes
from tvm_triage.search.schedules import diff_of_last_step
from tvm_triage.search.tensors import shrink_tensors
from tvm_triage.search.wordings import reduce_in_other_words

REPEATS, COLD_CHECK = 3, "checking in a new process"
MOST_NODES, MOST_ELEMENTS = 12, 2**20
"""For the search over neighbours. Each neighbour is a copy, so larger tensors are shrunk first."""


def can_vary(state: DiagnosisState, search: FailureSearch) -> bool:
    """Return False also where no neighbour can tell more: the operator is missing, or no node is the cause."""
    best = search.oracle.best
    is_elsewhere = (
        state.every_model_fails or search.own_passes_fail or best.outcome.node in best.case.model.plain_constants()
    )
    is_known = is_elsewhere or unsupported_operators(search.finding.message)
    return (
        search.can_be_smaller and state.case.backend.has_passes and 0 < len(best.nodes) <= MOST_NODES and not is_known
    )


def find_trigger(state: DiagnosisState, search: FailureSearch) -> None:
    if _elements(search.oracle.best.case.model) > MOST_ELEMENTS:
        shrink_tensors(search.oracle)
    if _elements(search.reproduction.case.model) > 16 * MOST_ELEMENTS:
        return
    with state.warning_on_error("The search for the trigger"), suppress(InputError):
        state.can(search.reproduction.case.model.neighbours, "The nodes were not varied to find what the failure needs")
        neighbours = NeighbourSearch(state.probe, search.reproduction)
        search.finding.trigger = neighbours.run()
        search.failing_neighbours, search.neighbour_fixes = neighbours.failing_like, neighbours.fixes


def _elements(model: Model) -> int:
    constants = [tensor.shape or () for tensor in model.graph.tensors.values() if tensor.constant and tensor.is_static]
    return sum(math.prod(map(int, shape)) for shape in constants) + sum(
        v.size for v in leaves([*model.inputs.values()])
    )


def find_cause(state: DiagnosisState, search: FailureSearch) -> None:
    explain(state, search, may_probe=True)


def can_shrink(state: DiagnosisState, search: FailureSearch) -> bool:
    return search.can_be_smaller and bool(state.can(state.case.model.shrinker, "The tensors were not shrunk"))


def shrink(state: DiagnosisState, search: FailureSearch) -> None:
    shrink_tensors(search.oracle)


def has_log(state: DiagnosisState) -> bool:
    return bool(state.case.build.log_debug and state.diagnosis.toolchain)


def keep_log(state: DiagnosisState) -> None:
    """Keep the log of the first reduced model, so that its records belong to that finding's trace."""
    toolchain = state.diagnosis.toolchain
    for warning in spec_warnings(state.case.build.log_debug or ""):
        state.warn(warning)
    if state.searches:
        search = state.searches[0]
        log = (search.detail or _trace(search)).log
        state.diagnosis.log = log and replace(log, of_reduced_model=search.oracle.best.case is not state.case)
    else:
        state.diagnosis.log = state.probe(state.case, detail=True, timeout=state.probe.patient_timeout(state.case)).log
    if toolchain and not toolchain.debug_logging:
        state.warn("This TVM was built with debug logging compiled out, so only tvm-triage's own log obeys the spec.")


def _trace(search: FailureSearch) -> Outcome:
    _, search.detail = search.oracle.try_case(search.oracle.best.case, detail=True)
    search.finding.trace = search.detail.trace
    return search.detail


def has_passes(state: DiagnosisState, search: FailureSearch) -> bool:
    return search.is_minimal and state.case.backend.has_passes


def look_at_passes(state: DiagnosisState, search: FailureSearch, is_checked_later: bool = False) -> None:
    """With `is_checked_later`, the build that verifies a remedy shows whether the cure holds for the whole model."""
    best, finding = search.oracle.best, search.finding
    detail = _trace(search)
    if finding.stage == "import" or verdict_on(detail, best.outcome) != "same":
        return
    if finding.schedule:
        finding.schedule = replace(finding.schedule, diff=diff_of_last_step(detail.trace))
    if detail.trace and detail.trace.runs and detail.trace.runs[-1].is_schedule_step:  # No pass has begun.
        return
    with started_early(lambda: failing_function(state.probe, replace(best, outcome=detail))) as function:
        if finding.symptom != "hang":
            finding.passes = bisect_passes(state.probe, best.case, detail)
        finding.function = function()
    if finding.passes and reduce_in_other_words(search.oracle, finding.passes.cure):
        look_at_passes(state, search, is_checked_later)
        return
    while not is_checked_later and extend_cure(state, search):
        pass


def has_choices(state: DiagnosisState, search: FailureSearch) -> bool:
    build = state.case.build
    is_searched = has_passes(state, search) and search.can_be_smaller
    return is_searched and bool((build.is_recorded or build.importer_arguments) and choices_in(build))


def look_at_choices(state: DiagnosisState, search: FailureSearch) -> None:
    search.choices = needed_choices(search.oracle)


def extend_cure(state: DiagnosisState, search: FailureSearch, outcome: Outcome | None = None) -> bool:
    """Find more passes to skip, and return whether there are any. `outcome` is the whole model's, with the cure."""
    passes = search.finding.passes
    if more := passes and _further_cure(state, search, passes.cure, outcome):
        search.finding.passes = passes and replace(passes, cure=passes.cure + more)
    return bool(more)


def _further_cure(
    state: DiagnosisState, search: FailureSearch, cure: tuple[str, ...], outcome: Outcome | None
) -> tuple[str, ...]:
    """In the whole model, a second pass can do the same harm as the first."""
    start, culprits = search.oracle.start, search.oracle.best.nodes
    if not cure or start.nodes == culprits:
        return ()
    disabled = state.case.build.disabled_passes + cure
    case = start.case.with_build(disabled_passes=disabled)
    outcome = outcome or search.oracle.try_case(case)[1]
    if verdict_on(outcome, search.oracle.failure) != "same":
        return ()
    oracle = Oracle(state.probe, state.case.with_build(disabled_passes=disabled), Failing(start.nodes, case, outcome))
    graph = state.case.model.graph
    left = bisect_operators(oracle, [[*graph.descendants(culprits, depth)] for depth in (0, 1, 3)])
    if set(left.nodes).isdisjoint(culprits):  # Another failure, which has a finding of its own.
        return ()
    found = bisect_passes(state.probe, left.case, oracle.try_case(left.case, detail=True)[1])
    return tuple(name for name in found.cure if name not in cure)


def can_check_again(state: DiagnosisState, search: FailureSearch) -> bool:
    """Return whether to repeat the failure. One that no cut shows may be one that comes and goes."""
    return search.can_be_smaller or search.needs_more_than_nodes


@contextmanager
def checking_early(state: DiagnosisState) -> Iterator[None]:
    """Start the probe in a new process now. Most of its time goes to loading TVM, and the warm work can go on."""
    search = state.searches[0]
    case, unstarted = search.reproduction.case, search.cold_check
    if search.has_ended.get(COLD_CHECK) or not can_check_again(state, search):
        yield
        return
    try:
        with started_early(lambda: search.oracle.try_case(case, cold=True)[0]) as verdict:
            search.cold_check = lambda asked: verdict() if asked is case else None
            yield
    finally:
        search.cold_check = unstarted


def check_again(state: DiagnosisState, search: FailureSearch) -> None:
    """Probe once in a new process. Running code can depend on what was in memory, so that is repeated a few times."""
    case, finding = search.reproduction.case, search.finding
    repeats = REPEATS if finding.stage in ("run", "numerics") or finding.symptom == "crash" else 0
    verdicts = [verdict for _, verdict in in_order(lambda _: search.oracle.try_case(case)[0], range(repeats))]
    verdicts.append(search.cold_check(case) or search.oracle.try_case(case, cold=True)[0])
    if any(verdict != "same" for verdict in verdicts):
        finding.flaky = True
        times = f"{verdicts.count('same')} of {len(verdicts)}"
        state.warn(f"The failure comes and goes: it occurred in {times} further runs, so the nodes may be wrong.")
