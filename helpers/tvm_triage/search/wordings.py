"""One fault can have several wordings. A type checker, for example, names whichever node first meets a wrong type."""

from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import Failing, Oracle

MOST_TRIED = 4


def reduce_in_other_words(oracle: Oracle, cure: tuple[str, ...]) -> bool:
    """Go on from a smaller cut whose error has the same pass and the same cure. Return whether there is one."""

    def is_cured(failing: Failing) -> bool:
        case = failing.case.with_build(disabled_passes=failing.case.build.disabled_passes + cure)
        return oracle.is_valid(failing.case) and oracle.try_case(case)[0] == "passed"

    if not cure or oracle.failure.symptom != "error":
        return False
    position = oracle.whole.model.graph.position
    smaller = [failing for failing in oracle.other_wordings if set(failing.nodes) < set(oracle.best.nodes)]
    # Probes run ahead, so only cuts that the search has read may count, or the answer would depend on timing.
    smaller = [failing for failing in smaller if oracle.has_seen(failing.nodes, "unresolved")]
    smaller.sort(key=lambda failing: (len(failing.nodes), [position[name] for name in failing.nodes]))
    start = next(filter(is_cured, smaller[:MOST_TRIED]), None)
    return start is not None and oracle.go_on_in_other_words(start, lambda: is_cured(bisect_operators(oracle, ())))
