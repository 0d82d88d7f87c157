"""What a failure needs, and what it does not, as plain data. search/neighbours.py finds that out."""

import re
from dataclasses import dataclass

from tvm_triage.formats.changes.operands import VALUE_KINDS
from tvm_triage.wording import listed

MOST_SENTENCES = 4
SOME_VALUES = "some values"
"""A sentence that names NaNs or zeros makes the reader suspect them. Only the table says which values do not matter."""


@dataclass(frozen=True)
class Condition:
    """One thing that was varied, and what TVM did with each variant.

    A variant is a phrase that can follow "Atan fails", such as "for float16" or "at opset 11".
    """

    aspect: str
    """Such as "the dtype"."""
    text: str
    """Says what fails and what passes. It is empty in an undecided row that tells nothing."""
    fails: tuple[str, ...]
    """The variants that fail in the same way. The first is the reduced model itself."""
    passes: tuple[str, ...] = ()
    fails_otherwise: tuple[str, ...] = ()
    """The variants that fail in another way. They say nothing about this failure."""


@dataclass(frozen=True)
class Trigger:
    conditions: tuple[Condition, ...] = ()
    """What the failure needs, the most telling first."""
    does_not_matter: tuple[Condition, ...] = ()
    """Each of these was varied, and the failure stayed."""
    undecided: tuple[Condition, ...] = ()
    """No variant of these passes, and some fail in another way."""

    @property
    def rows(self) -> tuple[Condition, ...]:
        """All that was varied, for a table."""
        return tuple(row for row in self.conditions + self.does_not_matter + self.undecided if row.fails)

    @property
    def sentences(self) -> list[str]:
        shown = [row for row in self.conditions or self.undecided if row.text][:MOST_SENTENCES]
        may_matter = {row.aspect for row in self.conditions + self.undecided}
        kinds = set(map(_kind, may_matter)) - {SOME_VALUES}
        cleared = (row.aspect for row in self.does_not_matter if row.aspect not in may_matter)
        others = dict.fromkeys(aspect if _kind(aspect) in kinds else _kind(aspect) for aspect in cleared)
        rest = [f"The failure stays when we change {listed(others, most=8)}."] if others else []
        return [row.text for row in shown] + rest


def _kind(aspect: str) -> str:
    """Return "the dtype" for "the dtype of indices"."""
    kind = re.split(" (?:of|in|above) ", aspect)[0]
    return SOME_VALUES if any(kind == values.aspect for values in VALUE_KINDS) else kind
