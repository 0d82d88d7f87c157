"""Causes in the importer: an operator or a constant that it does not support."""

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.probe.signature import made_by_pytorch, unsupported_operators
from tvm_triage.wording import listed


def unreadable_constant(evidence: Evidence) -> Explanation | None:
    """Explain an import that stops at a Constant. That is no node of our graph, so the culprit is its reader."""
    name, constants = evidence.outcome.node, evidence.reduced.model.plain_constants()
    if name not in constants or evidence.outcome.pass_name:
        return None
    tensor, form = constants[name]
    text = f"The importer stops at the Constant {name}, which gives its value as {form}."
    if readers := [node.name for node in evidence.culprits if tensor in node.inputs]:
        text += f" It has not reached {listed(readers)}, which reads that constant and may have no problem itself."
    return Explanation(text, clears_nodes=True)


def unsupported(evidence: Evidence) -> Explanation | None:
    if evidence.outcome.symptom != "error":
        return None
    message = evidence.outcome.message
    for node in evidence.culprits:
        if (
            node.op.removeprefix("aten.") in unsupported_operators(message)
            or f"Operator {node.op} not implemented" in message
        ):
            return Explanation(f"This TVM's importer has no converter for the operator {node.op}.", node.name)
    if parts := made_by_pytorch(message, (node.op for node in evidence.culprits)):
        whole = evidence.culprits[-1]
        text = (
            f"PyTorch turns {whole.op} into simpler operators, and TVM's importer has no converter for {listed(parts)}."
        )
        return Explanation(text, whole.name) if len(evidence.culprits) == 1 else None
    return None
