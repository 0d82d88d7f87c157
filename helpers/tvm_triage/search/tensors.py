"""Shrinks a reduced model's tensors while it still fails in the same way."""

from tvm_triage.formats.model import Model
from tvm_triage.search.oracle import Failing, Oracle


def shrink_tensors(oracle: Oracle) -> Failing:
    """Return the smallest case. If the search is stopped, oracle.smallest is the smallest so far."""
    tried: set[object] = set()

    def is_new(model: Model) -> bool:
        key = model.shrinking_key()
        was_tried = key in tried
        tried.add(key)
        return not was_tried

    while oracle.keep_first_smaller(filter(is_new, oracle.smallest.case.model.smaller())):
        pass
    return oracle.smallest
