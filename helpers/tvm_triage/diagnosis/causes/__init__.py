"""Explains why a model fails, in plain words and from this model's own facts."""

import contextlib
import logging
from collections.abc import Callable

from tvm_triage.diagnosis.causes import build, choices, facts, importer, kernels, numbers, origin, shapes, types
from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.formats.model import CutError

logger = logging.getLogger(__name__)

RULES: list[Callable[[Evidence], Explanation | None]] = [
    kernels.flawed_model,
    facts.trigger,
    facts.which_nodes,
    facts.other_wording,
    numbers.which_values,
    numbers.who_agrees,
    build.fails_on_any_model,
    importer.unreadable_constant,
    importer.unsupported,
    types.references_differ,
    types.first_wrong_type,
    types.lost_shape,
    numbers.overflow,
    shapes.symbolic_shape,
    shapes.data_dependent_shape,
    types.dtype_clash,
    facts.inside_a_body,
    origin.where_it_breaks,
    kernels.schedule_step,
    build.optional_pass,
    build.cured_by_folding,
    choices.needed_choices,
    choices.own_code,
    numbers.threshold,
    build.rejected_source,
]
"""A rule returns None unless the facts support it. Their statements appear in this order.

The first rule that names a node decides `at_fault`. If none does, only a node that fails on its own is at fault.
"""


def explain(state: DiagnosisState, search: FailureSearch, may_probe: bool) -> None:
    search.update_finding()
    evidence, explanations = Evidence(state, search, may_probe), []
    for rule in RULES:
        # A CutError means that the rule's experiment needs a value that the reference does not have.
        with state.warning_on_error(f"The rule {rule.__name__}"), contextlib.suppress(CutError):
            if found := rule(evidence):
                logger.info("The rule %s applies", rule.__name__)
                explanations.append(found)
    search.statements, search.is_explained = [found.text for found in explanations], may_probe
    search.update_finding()
    if search.finding.origin != "user code":
        search.finding.origin = origin.find_origin(evidence, explanations)
    search.finding.at_fault, search.finding.chain = None, []
    if cause := next((found for found in explanations if found.at_fault), None):
        search.finding.at_fault, search.finding.chain = cause.at_fault, list(cause.chain) or [str(cause.at_fault)]
    elif search.finding.bisected and len(evidence.culprits) == 1 and not any(e.clears_nodes for e in explanations):
        search.finding.at_fault = evidence.culprits[0].name
