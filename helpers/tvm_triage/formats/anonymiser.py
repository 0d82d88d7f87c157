"""A format's ability to copy a model without what its author put in it. export/anonymise.py decides what goes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tvm_triage.worker.disguise import Disguise

Copy = TypeVar("Copy", covariant=True)


@dataclass(frozen=True)
class Anonymiser(Generic[Copy]):
    copy: Callable[[Disguise], Copy]
    """Copy the model and its inputs, and ask the disguise about each value, name and attribute.

    The copy has no source locations or other metadata. Its inputs, outputs and nodes are in the same order.
    It raises InputError if no such copy can be made.
    """
    declarations: Callable[[], tuple[Collection[str], Collection[str]]] = lambda: ((), ())
    """Return the names that the graph may not show, and the operators that the model's author has named."""
    is_exact: bool = False
    """A copy with an empty disguise is sure to behave as the model does."""
    setting_values: Callable[[], Collection[str]] = tuple
    """Name the values that configure an operator, such as shapes and axes. The disguise is not asked about them."""
    setting_attributes: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Each node's attributes that are known to hold none of the user's values."""
    hidden_functions: Collection[str] = ()
    """The functions whose bodies the model holds, although its graph shows each call as one node."""
