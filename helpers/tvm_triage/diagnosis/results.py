"""Decides whether a result that differs is TVM's fault, and whether one that matches has verified anything."""

import numpy as np

from tvm_triage.diagnosis.state import DiagnosisState, FailureSearch
from tvm_triage.formats.graph import Node
from tvm_triage.formats.model import Model
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import Judgement, judge
from tvm_triage.search.numerics import Numerics, exposed_values, node_errors, run_exposed
from tvm_triage.search.opinion import ask_second_reference
from tvm_triage.search.oracle import Failing
from tvm_triage.search.review import Review, overflowing_node, review_nodes, shows_the_same
from tvm_triage.wording import listed
from tvm_triage.worker.arrays import Value

ROUNDING = "That is rounding error, and not a compiler bug"
NO_REVIEW = "Ties and rounding between nodes were not ruled out"


def hidden_suspects(state: DiagnosisState, case: Case, passing: Failing) -> list[str]:
    """Run each node on its own, and return those that differ."""
    judgement = passing.outcome.judgement
    if len(passing.nodes) == 1 and not judgement.has_caveats:
        return []
    graph, folded = case.model.graph, case.model.flow.known
    nodes = [node for node in map(graph.node, passing.nodes) if not folded.issuperset(node.outputs)]
    in_bodies = [node.name for node in nodes if node.parent and _is_reached(case.model, node)]
    suspects = []
    # The nodes of bodies get a build of their own. If that one fails, the other nodes are still checked.
    for names in filter(None, ([node.name for node in nodes if not node.parent], in_bodies)):
        runs = run_exposed(state.probe, case, names, in_graph=False)
        suspects += [error.node for error in node_errors(case, names, runs).errors if error.wrong]
    if not state.searches:
        _say_what_was_not_verified(state, judgement)
    return graph.in_order(suspects)


def _is_reached(model: Model, node: Node) -> bool:
    """Return True if the inputs lead into the If or Loop body that holds this node."""
    if node.parent is None:
        return True
    outer = model.graph.node(node.parent)
    if model.second_reference is None or not _is_reached(model, outer):
        return False
    if outer.op.lower() not in ("if", "loop", "scan"):  # The call of a function.
        return True
    condition = model.value_or_none(outer.inputs[0]) if outer.inputs[0] else True  # Or a number of iterations.
    return condition is not None and bool(np.any(condition)) != (node.body == "else_branch")


def _say_what_was_not_verified(state: DiagnosisState, judgement: Judgement) -> None:
    if judgement.random:
        instead = " The other nodes were compared, with the same values in place of the random ones."
        state.warn(
            f"Random operators feed {listed(judgement.random)}, so those values were not compared."
            f"{instead if judgement.replaced else ''}"
        )
    if judgement.blank:
        state.warn(
            f"With these inputs there is no finite value in {listed(judgement.blank)}, so that verifies nothing. "
            "Give other inputs."
        )
    if judgement.rounding:
        state.warn(
            f"{judgement.rounding[0].summary}, but the reference moves as far when its inputs are rounded differently."
        )


def why_not_traced(failing: Failing) -> str | None:
    """Only the expected outputs may say that a result is wrong. No cut has any."""
    case, right = failing.case, failing.case.model.reference().outputs
    if case.expected is None:
        return None
    if right is None:
        return "With expected outputs but no reference, a wrong result cannot be traced to a node."
    if (unchecked := case.model.unchecked_nodes()) and not judge(case, right, failing.outcome.outputs or {}).wrong:
        return (
            "TVM matches the reference, and both differ from the expected outputs. Either those are wrong, or TVM is "
            f"wrong at a node that was not checked: {listed(unchecked)}."
        )
    return None


def review(state: DiagnosisState, case: Case, failing: Failing, tvm_values: dict[str, Value]) -> Review | None:
    """Check each node on TVM's own values. If that clears TVM, say why in a warning, and return None."""
    if not state.can(case.model.second_reference, NO_REVIEW):
        return Review(unchecked=failing.nodes)
    wrong = failing.outcome.judgement.wrong
    found = review_nodes(case, failing.nodes, tvm_values)
    # The user's expected outputs and the first reference together outweigh the second reference.
    is_outvoted = bool(found.disputed) and case.expected is not None
    if not found.finds_every_node_right or is_outvoted or not shows_the_same(wrong, tvm_values):
        return found
    if overflowing_node(case.model, tvm_values):
        return found
    _warn_of_allowed(state, found.allowed)
    if found.disputed:
        _warn_of_dispute(state, found.disputed)
    if not found.allowed and not found.disputed:
        state.warn(f"{wrong[0].summary}. {ROUNDING}: each node is right on the values that it gets.")
    return None


def allowed_nodes(state: DiagnosisState, numerics: Numerics) -> list[str]:
    allowed = {error.node: error.harmless for error in numerics.errors if error.harmless}
    _warn_of_allowed(state, allowed)
    return list(allowed)


def clears_tvm(state: DiagnosisState, search: FailureSearch, earlier: Review) -> bool:
    """Return whether TVM is right on the reduced case after all. The finding gets the second reference's opinion."""
    case, reduced = search.oracle.whole, search.oracle.best
    if not set(earlier.wrong) & set(reduced.nodes) and state.can(case.model.second_reference, NO_REVIEW) is not None:
        tvm_values = exposed_values(state.probe, case, "all", reduced.nodes)
        if review(state, case, reduced, tvm_values) is None:
            return True
    second = state.can(reduced.case.model.second_reference, "No second reference was asked about the wrong result")
    if second is None:
        return False
    opinion = search.finding.second_opinion = ask_second_reference(reduced, second)
    if opinion.agrees_with == "TVM" and case.expected is None:
        _warn_of_dispute(state, reduced.nodes)
        return True
    return bool(search.finding.needs_values) and not opinion.is_certain


def _warn_of_allowed(state: DiagnosisState, reasons: dict[str, str]) -> None:
    for reason in dict.fromkeys(reasons.values()):
        nodes = [name for name in reasons if reasons[name] == reason]
        state.allowed.append(f"TVM differs at {listed(nodes)}, but {reason}. That is not a compiler bug.")
        state.warn(state.allowed[-1])


def _warn_of_dispute(state: DiagnosisState, nodes: list[str]) -> None:
    model = state.case.model
    assert model.second_reference
    state.warn(
        f"The references differ at {listed(model.graph.label(name) for name in nodes)}: "
        f"{model.second_reference.name} agrees with TVM, and {model.reference_name} does not. "
        "So TVM is taken to be right."
    )
