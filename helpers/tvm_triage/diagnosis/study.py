"""What a full diagnosis adds once a failure is cut down to its nodes."""

from dataclasses import replace

from tvm_triage.diagnosis.explanations import explain
from tvm_triage.diagnosis.work import Lead, Work
from tvm_triage.logs.spec import spec_warnings
from tvm_triage.probe.judge import judge
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.parallel import in_order
from tvm_triage.search.functions import failing_function
from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import Failing, Oracle, verdict_on
from tvm_triage.search.passes import bisect_passes
from tvm_triage.search.tensors import shrink_tensors

REPEATS = 3


def study(work: Work, lead: Lead) -> None:
    finding, is_tvm = lead.finding, not work.case.build.command
    if lead.needs_more_than_nodes:  # A failure that comes and goes looks just like that.
        _check_again(work, lead)
    if not lead.is_minimal:
        return
    if is_tvm:
        _look_at_passes(work, lead)
    work.teller.begins("explaining")
    explain(work, lead, may_probe=True)
    if finding.symptom == "mismatch":
        _ask_second_opinion(work, lead)
    if finding.symptom == "hang":  # Smaller tensors would bring it to the edge of the time-out.
        return
    work.teller.begins("shrinking tensors")
    for smaller in shrink_tensors(lead.oracle, lead.oracle.best):
        lead.smallest = smaller
    work.teller.begins("checking in a cold process")
    _check_again(work, lead)


def keep_log(work: Work) -> None:
    """Of the first reduced model, so that its records belong to that finding's trace."""
    spec, toolchain = work.case.build.log_debug, work.diagnosis.toolchain
    if not spec or toolchain is None:
        return
    work.teller.begins("reading TVM's log")
    work.warn(*spec_warnings(spec))
    if work.leads:
        detail = work.leads[0].detail or _trace(work, work.leads[0])
        work.diagnosis.log = detail.log
    else:
        work.diagnosis.log = work.probe(work.case, detail=True, timeout=work.probe.patient_timeout(work.case)).log
    if not toolchain.debug_logging:
        work.warn("This TVM was built with debug logging compiled out, so it ignores TVM_LOG_DEBUG.")


def _trace(work: Work, lead: Lead) -> Outcome:
    _, lead.detail = lead.oracle.try_case(lead.oracle.best.case, detail=True)
    lead.finding.trace = lead.detail.trace
    return lead.detail


def _look_at_passes(work: Work, lead: Lead) -> None:
    work.teller.begins("tracing passes")
    best, finding = lead.oracle.best, lead.finding
    detail = _trace(work, lead)
    if finding.stage == "import" or verdict_on(detail, best.outcome) != "same":
        return
    finding.function = failing_function(work.probe, replace(best, outcome=detail))
    if finding.symptom != "hang":
        work.teller.begins("bisecting passes")
        finding.passes = bisect_passes(work.probe, best.case, detail)
        while more := _further_cure(work, lead, finding.passes.cure):
            finding.passes = replace(finding.passes, cure=finding.passes.cure + more)


def _further_cure(work: Work, lead: Lead, cure: tuple[str, ...]) -> tuple[str, ...]:
    """What cures the few nodes may not cure the model: among more nodes, a second pass can do the same harm."""
    start, culprits = lead.oracle.history[0], lead.oracle.best.nodes
    if not cure or start.nodes == culprits:
        return ()
    disabled = work.case.build.disabled_passes + cure
    case = start.case.with_build(disabled_passes=disabled)
    verdict, outcome = lead.oracle.try_case(case)
    if verdict != "same":
        return ()
    oracle = Oracle(work.probe, work.case.with_build(disabled_passes=disabled), Failing(start.nodes, case, outcome))
    graph = work.case.model.graph
    left = bisect_operators(oracle, [[*graph.descendants(culprits, depth)] for depth in (0, 1, 3)])
    if set(left.nodes).isdisjoint(culprits):  # Another failure, which has a finding of its own.
        return ()
    found = bisect_passes(work.probe, left.case, oracle.try_case(left.case, detail=True)[1])
    return tuple(name for name in found.cure if name not in cure)


def _ask_second_opinion(work: Work, lead: Lead) -> None:
    best = lead.oracle.best
    opinion = best.case.model.second_opinion()
    if opinion is not None and best.outcome.outputs and not judge(best.case, opinion, best.outcome.outputs).wrong:
        work.warn(
            f"On {', '.join(best.nodes)}, onnx's reference evaluator sides with TVM against "
            f"{best.case.model.reference_name}. Check the operator's specification before you report it."
        )


def _check_again(work: Work, lead: Lead) -> None:
    """Only what runs can depend on chance, such as what lay in memory, so that is tried a few times more."""
    case = lead.reproduction.case
    colds = [True] + [False] * REPEATS * (lead.finding.stage in ("run", "numerics") or lead.finding.symptom == "crash")
    verdicts = [verdict for _, (verdict, _) in in_order(lambda cold: lead.oracle.try_case(case, cold=cold), colds)]
    if any(verdict != "same" for verdict in verdicts):
        lead.finding.flaky = True
        times = f"{verdicts.count('same')} of {len(verdicts)}"
        work.warn(
            f"The failure comes and goes: on a second look it was there in {times} runs, so the nodes may be off."
        )
