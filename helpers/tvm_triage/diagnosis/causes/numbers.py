"""Causes of wrong numbers: an overflow, or a threshold that enlarges a tiny difference."""

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation


def overflow(evidence: Evidence) -> Explanation | None:
    if evidence.finding.symptom != "mismatch" or not evidence.finding.bisected:
        return None
    if node := evidence.overflowing_node():
        text = (
            f"{node.name} gives an infinity in float16, whose largest number is 65504. A reference often keeps "
            "float32 inside or between nodes, which hides the overflow. So this may be the model's fault and not TVM's."
        )
        return Explanation(text, node.name, evidence.graph.path(node.name, evidence.culprits[-1].name), doubts_tvm=True)
    return None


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
