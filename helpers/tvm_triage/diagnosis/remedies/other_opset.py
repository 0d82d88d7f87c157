"""Another opset, in which the culprit has another definition and so another converter."""

from collections.abc import Iterator

import onnx

from tvm_triage.diagnosis.remedies._proposal import Proposal, Situation

ORDER = 150

WIDELY_USED = (11, 13, 17, 18, 21)


def propose(situation: Situation) -> Iterator[Proposal]:
    model = situation.onnx_model
    if model is None or situation.finding.stage not in ("import", "numerics") or situation.finding.at_fault is None:
        return
    op = model.graph.node(situation.finding.at_fault).op
    seen = {None, _definition(op, model.opset)}
    for opset in sorted(WIDELY_USED, key=lambda opset: abs(opset - model.opset)):
        if _definition(op, opset) not in seen and (converted := model.converted(opset=opset)):
            seen.add(_definition(op, opset))
            yield Proposal(f"Convert the model to opset {opset}", "model", model=converted)


def _definition(op: str, opset: int) -> int | None:
    return int(onnx.defs.get_schema(op, opset).since_version) if onnx.defs.has(op, opset) else None
