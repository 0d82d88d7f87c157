"""Shrinks a reduced model's tensors while it still fails in the same way."""

from collections.abc import Iterator

from tvm_triage.formats.model import Model
from tvm_triage.search.oracle import Failing, Oracle


def shrink_tensors(oracle: Oracle) -> Failing:
    """Return the smallest case. If the search is stopped, oracle.smallest is the smallest so far."""
    tried: set[object] = set()

    def untried(model: Model) -> Iterator[Model]:
        for key, smaller in model.shrinker.smaller() if model.shrinker else ():
            if key not in tried:
                tried.add(key)
                yield smaller

    while oracle.keep_first_smaller(untried(oracle.smallest.case.model)):
        pass
    return oracle.smallest
