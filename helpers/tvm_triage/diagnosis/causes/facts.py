"""The plain facts: what a failure needs, and which nodes it takes."""

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.formats.graph import Node
from tvm_triage.probe.case import Case
from tvm_triage.probe.signature import masked, unsupported_operators
from tvm_triage.wording import counted, listed

NOUNS = {"error": "The error", "crash": "The crash", "hang": "The hang", "mismatch": "The wrong result"}


def trigger(evidence: Evidence) -> Explanation | None:
    sentences = evidence.finding.trigger.sentences if evidence.finding.trigger else []
    return Explanation("\n".join(sentences)) if sentences else None


def which_nodes(evidence: Evidence) -> Explanation:
    finding, outcome, lines = evidence.finding, evidence.outcome, [_nodes(evidence)]
    if len(evidence.culprits) > 1 and outcome.node in finding.culprits and outcome.pass_name is None:
        lines.append(f"The importer stops at {outcome.node}.")
    if not evidence.is_first:
        lines.append("This failure was found after the nodes of the earlier failures were removed.")
    return Explanation("\n".join(lines))


def _nodes(evidence: Evidence) -> str:
    finding, graph, nodes = evidence.finding, evidence.graph, evidence.culprits
    if evidence.needs_more_than_nodes or not nodes:
        return (
            "No node is to blame: even a cut that keeps all nodes does not fail this way. So the failure comes and "
            "goes, or it needs something that a cut leaves out: an unused input or function, or a declared type."
        )
    if not finding.bisected:
        return f"The search has only narrowed it down to {counted(len(nodes), 'node')}."
    occurs = f"{NOUNS[finding.symptom]} also occurs with {listed(graph.label(node.name) for node in nodes)}"
    if evidence.bypassed and set(evidence.reduced.model.inputs) & set(evidence.reduced.model.graph.outputs):
        return f"{occurs}, but only if the model has a further output. So the reduced model also returns an input."
    if len(nodes) == 1:
        inputs = [str(graph.tensor(tensor)) for tensor in nodes[0].inputs if tensor]
        sentence = f" Its {'inputs are' if len(inputs) > 1 else 'input is'} {listed(inputs)}." if inputs else ""
        return f"{occurs} on its own.{sentence}"
    if finding.symptom == "hang" or unsupported_operators(finding.message):  # The other nodes are only its body.
        return f"{occurs} on their own."
    if evidence.bypassed:
        return f"{occurs} on their own, when they are joined directly, without {listed(evidence.bypassed)}."
    if not evidence.each_is_needed:
        return f"{occurs} on their own. Fewer nodes may be enough, but some smaller cuts are not valid models."
    return f"{occurs} on their own. It needs all of them: without any one, the failure goes away."


def other_wording(evidence: Evidence) -> Explanation | None:
    if evidence.outcome.signature == evidence.failure.signature:
        return None
    words = masked(evidence.outcome.message.partition("\n")[0], ())  # An explanation goes in the bundle.
    why = "the type checker raises both errors, and skipping the same passes cures both"
    if evidence.outcome.loose_signature == evidence.failure.loose_signature:
        why = "the two errors differ only in sizes, or in the name of a fused function"
    return Explanation(
        f"With only these nodes, the error has other words: {words}\nWe count it as the same fault: {why}."
    )


def inside_a_body(evidence: Evidence) -> Explanation | None:
    """Say whether the nodes fail only inside their If or Loop."""
    inner = [node for node in evidence.culprits if node.parent]
    if not inner or not evidence.finding.bisected:
        return None
    place = _place_of(evidence, inner)
    if inner[0].parent not in evidence.finding.culprits:
        return Explanation(f"{inner[0].name} is in {_place_of(evidence, inner[:1])}, but it also fails outside it.")
    names = [node.name for node in inner]
    lifted = evidence.whole.cut(names, static=True)
    if _runs_a_branch_that_is_not_taken(evidence, inner[0], lifted):
        text = (
            f"The reference cannot run {listed(names)} on these values either, but it runs the model. So it does not "
            f"take {_place_of(evidence, inner[:1])}, and TVM runs that branch all the same."
        )
        return Explanation(text, inner[0].parent)
    if evidence.passes_without([name for name in evidence.finding.culprits if name not in names]):
        text = f"Outside {place}, {listed(names)} {'do' if len(names) > 1 else 'does'} not fail."
        return Explanation(text, inner[0].parent)
    return Explanation(f"{listed(names)} {'are' if len(names) > 1 else 'is'} in {place}.")


def _place_of(evidence: Evidence, nodes: list[Node]) -> str:
    if len({(node.parent, node.body) for node in nodes}) == 1:
        return f"the {nodes[0].body} of {nodes[0].parent}"
    return listed(dict.fromkeys(evidence.graph.label(str(node.parent)) for node in nodes))


def _runs_a_branch_that_is_not_taken(evidence: Evidence, node: Node, lifted: Case) -> bool:
    if evidence.finding.stage != "run" or evidence.graph.node(str(node.parent)).op.lower() != "if":
        return False
    if evidence.reduced.model.reference().outputs is None or not evidence.fails_alike(lifted):
        return False
    return lifted.model.reference().outputs is None
