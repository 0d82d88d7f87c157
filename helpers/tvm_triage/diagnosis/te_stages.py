"""Checks te.create_prim_func, when a script's result is right for the TIR and yet not what the script expects."""

from dataclasses import replace

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import Tolerance
from tvm_triage.probe.judge import differences, judge
from tvm_triage.worker.capture.messages import Start

CHANGED = (
    "The stages of TE, computed as they are written, give the script's expected values.\n"
    "The function that te.create_prim_func makes of them does not, and the build agrees with that function.\n"
    "So te.create_prim_func, which simplifies each expression, changes the result. No pass or schedule is at fault."
)


def check_stages(case: Case, start: Start, message: str) -> Finding | bool:
    """Return a finding if the TIR differs from its stages. Return True if it computes what the user's stages do."""
    model, right = case.model, case.model.reference().outputs
    values = model.kernel.values_of_stages(start.stages) if model.kernel and start.stages else None
    if not (values and right and case.expected):
        return False
    usual = replace(case, tolerance=Tolerance())
    if not judge(usual, {name: values[name] for name in right}, right).wrong:
        return not any(author.file for author in start.authors) and len(start.authors) == len(model.graph.nodes)
    if judge(case, case.expected, values).wrong:
        return False
    known = (name for name in values if name in model.graph.producer and model.has_value(name))
    wrong = (name for name in known if any(d.kind for d in differences(usual, name, values[name], model.value(name))))
    first = [f"The first stage that differs is {name}." for name in [next(wrong, None)] if name]
    explanation = "\n".join([CHANGED, *first])
    return Finding("numerics", "mismatch", message, bisected=False, origin="legalisation", explanation=explanation)
