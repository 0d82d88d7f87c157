"""Causes in the build: the user's own passes, an optional pass, a compiler."""

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.wording import listed


def fails_on_any_model(evidence: Evidence) -> Explanation | None:
    if evidence.every_model_fails:
        text = "A model of one Relu fails in the same way. The cause is the opt level or the executor, not a node."
        return Explanation(text, clears_nodes=True)
    if evidence.own_passes_fail:
        text = "A model of one Relu fails in the same way. The problem is in your passes, not in this node."
        return Explanation(text, clears_nodes=True)
    return None


def optional_pass(evidence: Evidence) -> Explanation | None:
    passes, failing_pass = evidence.finding.passes, evidence.finding.pass_name
    if passes is None:
        return None
    if passes.first_bad is None:
        return Explanation("The model also fails when every optional pass is skipped.")
    text = f"The failure begins with the pass {passes.first_bad[0]}"
    text += f", although it only shows in {failing_pass}." if failing_pass not in (None, passes.first_bad[0]) else "."
    if evidence.finding.levels and evidence.finding.levels.clears(passes.first_bad[0]):
        text = f"The failure needs the pass {passes.first_bad[0]}, but the result is still right after it."
    if passes.switch:
        return Explanation(f"{text} It goes away by {passes.ways_out}.")
    if len(passes.cure) > 1:
        return Explanation(f"{text} It goes away only if {listed(passes.cure)} are all skipped.")
    return Explanation(f"{text} The build works without {passes.cure[0]}, and then the failure goes away.")


def cured_by_folding(evidence: Evidence) -> Explanation | None:
    """A node of constants can hide a shape from the passes, until it is folded."""
    nodes, reduced = evidence.reduced.model.graph.constant_nodes, evidence.reduced
    if not nodes or evidence.finding.stage not in ("pass", "codegen"):
        return None
    if not evidence.passes_in(reduced.with_build(passes=(*reduced.build.passes, "FoldConstant"))):
        return None
    return Explanation(f"The same nodes work if FoldConstant runs before the build, and computes {listed(nodes)}.")


def rejected_source(evidence: Evidence) -> Explanation | None:
    language = evidence.outcome.rejected_language
    if language is None:
        return None
    return Explanation(f"The {language} compiler rejects the source that TVM generated.")
