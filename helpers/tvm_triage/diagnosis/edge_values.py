"""Tries rare input values on a model that is right on ordinary generated ones."""

from dataclasses import replace

import numpy as np

from tvm_triage.diagnosis.locate import locate_first_failure
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.formats.model import has_no_finite_value
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import Difference
from tvm_triage.probe.judge import differences
from tvm_triage.runtime.parallel import in_order
from tvm_triage.worker.arrays import Value

NOT_TRIED = "Edge values, such as infinities and negative indices, were not tried as inputs"


def can_try_edge_values(state: DiagnosisState) -> bool:
    case = state.case
    if state.searches or state.diagnosis.checked == "built" or case.expected is not None:
        return False
    has_reference = case.model.reference().outputs is not None
    if not case.model.has_generated_inputs or not has_reference:
        return False
    if case.tolerance.computed_in:
        state.warn(f"{NOT_TRIED}, because your passes lower the precision to {case.tolerance.computed_in}.")
        return False
    return bool(state.can(case.model.edge_values, NOT_TRIED))


def try_edge_values(state: DiagnosisState) -> None:
    """Try each kind of edge values. If one shows a failure, the diagnosis goes on with those inputs."""
    case, diagnosis = state.given, state.diagnosis
    diagnosis.edge_values_tried = []
    varied = in_order(lambda kind: kind[1].reference().outputs, case.model.edge_values or ())
    cases = {
        kind: replace(case, model=model)
        for (kind, model), outputs in varied
        if outputs and not all(map(has_no_finite_value, outputs.values()))
    }
    more, timeout = [edge.model.inputs for edge in cases.values()], state.probe.patient_timeout(case)
    results = state.probe(case, until="run", timeout=timeout, more_inputs=more).more_outputs if more else []
    for index, (kind, edge) in enumerate(cases.items()):
        diagnosis.edge_values_tried.append(kind)
        if (not results or _differs(edge, results[index])) and _finds_a_failure(state, kind, edge):
            return


def _differs(case: Case, actual: dict[str, Value]) -> bool:
    expected = case.model.reference().outputs or {}
    return any(_matters(d) for name in expected for d in differences(case, name, expected[name], actual[name]))


def _matters(difference: Difference) -> bool:
    """Leave out what is surely no failure, because a closer look takes several builds."""
    if difference.kind != "values" or difference.expected.dtype.kind != "f":
        return difference.kind is not None
    right, given = difference.expected.astype(float), difference.actual.astype(float)
    finite = abs(right[np.isfinite(right)])
    with np.errstate(all="ignore"):
        is_near = abs(given - right) <= difference.atol * max(finite.mean() if finite.size else 0, 1)
    return bool(((difference.errors > 1) & ~np.isnan(right) & ~is_near).any())


def _finds_a_failure(state: DiagnosisState, kind: str, edge: Case) -> bool:
    outcome = state.probe(edge, timeout=state.probe.patient_timeout(edge))
    if not outcome.failed:
        return False
    warnings, checked = len(state.diagnosis.warnings), state.diagnosis.checked
    try:
        locate_first_failure(state, outcome, edge, edge_values=kind)
    finally:
        state.unsearched = None
        if not state.searches:  # The report is about the ordinary inputs after all.
            state.diagnosis.checked = checked
            del state.diagnosis.warnings[warnings:], state.shareable_warnings[warnings:]
    return bool(state.searches)
