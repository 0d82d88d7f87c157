"""The plain facts, which every finding gets: where it fails, and how few nodes it takes."""

from tvm_triage.diagnosis.explanations._evidence import Evidence, Explanation
from tvm_triage.probe.signature import unsupported_operators
from tvm_triage.wording import counted, listed

ORDER = 0

DOES = {"error": "raises an error", "crash": "crashes", "hang": "does not finish", "mismatch": "gives a wrong result"}
WHILE = {"import": " while importing", "codegen": " while generating code", "run": " while running"}


def explain(evidence: Evidence) -> Explanation:
    finding, graph, nodes = evidence.finding, evidence.graph, evidence.culprits
    compiler, place = "TVM", f" in {finding.pass_name}" if finding.stage == "pass" else WHILE.get(finding.stage, "")
    if evidence.whole.build.command:
        compiler, place = "The command", ""
    text = f"{compiler} {DOES[finding.symptom]}{place}."
    names = listed(graph.label(node.name) for node in nodes)
    if not finding.bisected:
        text += f" The search has narrowed it only to {counted(len(nodes), 'node')}."
    elif len(nodes) == 1:
        given = listed(str(graph.tensor(tensor)) for tensor in nodes[0].inputs if tensor)
        text += f" {names} alone is enough{f', given {given}' if given else ''}."
    elif finding.symptom == "hang" or unsupported_operators(finding.message):  # The others are only its body.
        text += f" {names} are enough."
    elif not evidence.each_is_needed:
        text += f" {names} are enough. Fewer may be, but some smaller cuts make no valid model to try."
    elif nodes:
        text += f" It takes {names} together: without any one of them the failure goes away."
    if len(nodes) > 1 and evidence.outcome.node in finding.culprits and evidence.outcome.pass_name is None:
        text += f" The importer stops at {evidence.outcome.node}."
    if not evidence.is_first:
        text += " This was found by cutting around the failures before it."
    if finding.alike:
        text += f" It fails the same way at {listed(finding.alike, most=3)}."
    return Explanation(text)
