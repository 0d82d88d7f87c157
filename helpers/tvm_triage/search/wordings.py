"""Relay's type checker has several wordings for one fault: it names whichever node first meets the wrong type.

In any other pass, another error is another failure. The same cure proves nothing there, because skipping a pass
removes every error that it raises.
"""

from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import Failing, Oracle

MOST_TRIED = 4


def reduce_in_other_words(oracle: Oracle, cure: tuple[str, ...]) -> bool:
    """Go on from a smaller cut with another type error and the same cure. Return whether there is one."""

    def is_cured(failing: Failing) -> bool:
        case = failing.case.with_build(disabled_passes=failing.case.build.disabled_passes + cure)
        return oracle.is_valid(failing.case) and oracle.try_case(case)[0] == "passed"

    checker, failure = oracle.whole.backend.type_checker, oracle.failure
    if not checker or failure.pass_name != checker or failure.symptom != "error" or not cure or checker in cure:
        return False
    position = oracle.whole.model.graph.position
    smaller = [failing for failing in oracle.other_wordings if set(failing.nodes) < set(oracle.best.nodes)]
    # Probes run ahead, so only cuts that the search has read may count, or the answer would depend on timing.
    smaller = [failing for failing in smaller if oracle.has_seen(failing.nodes, "unresolved")]
    smaller.sort(key=lambda failing: (len(failing.nodes), [position[name] for name in failing.nodes]))
    start = next(filter(is_cured, smaller[:MOST_TRIED]), None)
    return start is not None and oracle.go_on_in_other_words(start, lambda: is_cured(bisect_operators(oracle, ())))
