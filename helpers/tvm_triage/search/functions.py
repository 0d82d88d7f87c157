"""Finds the fused function or PrimFunc that failed, and the model's nodes that it came from."""

import re
from dataclasses import dataclass

from tvm_triage.formats.model import CutError
from tvm_triage.probe.outcome import Lowered
from tvm_triage.probe.prober import Prober
from tvm_triage.runtime.parallel import in_order
from tvm_triage.search.oracle import Failing, verdict_on

MOST_NODES = 12


@dataclass(frozen=True)
class Function:
    """The fused function or PrimFunc that was being lowered or run at the failure."""

    name: str
    text: str
    nodes: tuple[str, ...]


def failing_function(probe: Prober, failing: Failing) -> Function | None:
    """Find the failing function and its nodes. Passes drop spans, so each node is built alone to see its kernels."""
    outcome = failing.outcome
    if outcome.symptom != "hang":
        outcome = probe(failing.case, detail=True, each_function=True)
    if verdict_on(outcome, failing.outcome) != "same":
        return None
    is_only_one = len(outcome.functions) == 1 and (outcome.stage == "numerics" or _is_llvm(outcome.error_text))
    function = outcome.function or (outcome.functions[0] if is_only_one else None)
    if function is None:
        return None
    nodes = failing.nodes
    if 1 < len(nodes) <= MOST_NODES:
        nodes = [name for name, part in in_order(lambda name: _is_part(probe, failing, name, function), nodes) if part]
    return Function(function.name, function.text, tuple(nodes) if len(nodes) <= MOST_NODES else ())


def _is_llvm(error_text: str | None) -> bool:
    return "llvm" in (error_text or "").lower()


def _is_part(probe: Prober, failing: Failing, node: str, function: Lowered) -> bool:
    if failing.case.model.graph.node(node).results:
        return False
    try:
        alone = probe(failing.case.cut([node]), until="build", each_function=True)
    except CutError:
        return False
    return any(_words(function) >= words for lowered in alone.functions if (words := _words(lowered)))


def _words(function: Lowered) -> set[str]:
    """Return the words in a function's name. Relax numbers its PrimFuncs, and joins their names to fuse them."""
    names = "_".join(function.operators)
    return set(re.findall(r"[a-z]+", names.lower())) - {"fused", "layout", "transform"}
