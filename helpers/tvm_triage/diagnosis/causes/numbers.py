"""Causes of wrong numbers: an infinity, a NaN, or a threshold that enlarges a tiny difference."""

import numpy as np

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.search.allowed import holds_nan


def infinity_or_nan(evidence: Evidence) -> Explanation | None:
    if evidence.finding.symptom != "mismatch" or not evidence.finding.bisected:
        return None
    if node := evidence.overflowing_node():
        text = (
            f"{node.name} gives an infinity in float16, whose largest number is 65504. A reference often keeps "
            "float32 inside or between nodes, which hides the overflow. So this may be the model's fault and not TVM's."
        )
        return Explanation(text, node.name, evidence.graph.path(node.name, evidence.culprits[-1].name), doubts_tvm=True)
    inputs = evidence.reduced.model.inputs
    with_nan = [tensor for tensor, value in inputs.items() if holds_nan(value)]
    if not with_nan or not evidence.whole.model.second_reference:
        return None
    cleaned = {
        tensor: np.where(np.isnan(inputs[tensor]), np.ones_like(inputs[tensor]), inputs[tensor]) for tensor in with_nan
    }
    if not evidence.passes_in(evidence.reduced.with_model(evidence.reduced.model.with_inputs(inputs | cleaned))):
        return None
    return Explanation(
        f"The values from {evidence.source_of(with_nan[0])} already hold NaN. With 1 in place of each NaN, TVM is "
        "right. Runtimes treat NaN differently."
    )


def which_values(evidence: Evidence) -> Explanation | None:
    if kind := evidence.finding.needs_values:
        return Explanation(
            f"TVM is right on ordinary inputs. This failure needs {kind}, which your data may never hold."
        )
    if evidence.is_hidden:
        return Explanation(
            "With these inputs, the outputs of the whole model hide this failure. Other inputs may show it."
        )
    return None


def who_agrees(evidence: Evidence) -> Explanation | None:
    opinion, model = evidence.finding.second_opinion, evidence.reduced.model
    if opinion is None:
        return None
    if model.reference().is_fallback:
        return Explanation(f"Only {opinion.name} can run these nodes, so no other reference confirms its result.")
    first = model.reference_name
    answers = {
        "reference": f"It agrees with {first}.",
        "TVM": "It agrees with TVM, but your expected outputs do not. Check the operator's specification.",
        "neither": f"It agrees with neither TVM nor {first}. Check the operator's specification.",
        "no result": f"It has no valid result for these nodes, so only {first} says that TVM is wrong.",
    }
    doubts = opinion.agrees_with == "TVM"
    return Explanation(f"We also asked {opinion.name}. {answers[opinion.agrees_with]}", doubts_tvm=doubts)


def threshold(evidence: Evidence) -> Explanation | None:
    finding, operators = evidence.finding, evidence.operators
    if not finding.numerics or finding.cured_by_disabling or len(evidence.culprits) < 2:
        return None
    is_wrong_alone = any(error.wrong for error in finding.numerics.errors if error.node in finding.culprits)
    if is_wrong_alone or evidence.outcome.judgement.wrong[0].kind != "values":
        return None
    for node in evidence.culprits[1:]:
        if operators.is_stepped(node) or operators.is_quantising(node) or operators.is_choosing(node):
            return Explanation(
                f"None of these nodes is wrong on its own, and {node.name} can turn a tiny difference into a whole "
                "step. So TVM may only round differently from the reference.",
                doubts_tvm=True,
            )
    return None
