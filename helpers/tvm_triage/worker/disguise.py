"""What to replace in a copy of the user's model or code. Both sides import this file."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Value

PLAIN_FLOATS = (0, 0.5, 1, 2, 65504)
LARGEST_TELLING_FLOAT = 1e38
"""Beyond this, a float is a type's limit or an infinity."""


@dataclass
class Disguise:
    """Whoever makes a copy asks this about each thing of the user's, and it remembers the questions.

    So an empty one changes nothing, and afterwards lists all that could be changed.
    """

    values: dict[str, Value] = field(default_factory=dict)
    """By a label that a note can show."""
    names: dict[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    """The keys of attributes."""
    found_values: dict[str, Value] = field(default_factory=dict)
    found_names: dict[str, None] = field(default_factory=dict)
    found_attributes: dict[str, None] = field(default_factory=dict)

    def value(self, label: str, value: Value) -> Value:
        self.found_values[label] = value
        return self.values.get(label, value)

    def tensor(self, array: Value) -> Value:
        """For a constant without a name. It is known by its place in the order of the questions."""
        return self.value(f"constant {len(self.found_values)} ({array.dtype.name}{list(array.shape)})", array)

    def literal(self, value: Any) -> Any:
        """For a number or a text. Equal ones get the same replacement, so that they stay equal."""
        is_telling = type(value) is not float or (abs(value) < LARGEST_TELLING_FLOAT and abs(value) not in PLAIN_FLOATS)
        if not is_telling or value in ("", b""):
            return value
        is_array = type(value) is float or (type(value) is int and abs(value) < 2**63)
        new = np.asarray(self.value(repr(value), np.array(value) if is_array else np.array(str(value), object))).item()
        if repr(value) not in self.values:
            return value
        return new.encode() if type(value) is bytes else 1 if type(value) is int and not is_array else new

    def name(self, name: str) -> str:
        self.found_names[name] = None
        return self.names.get(name, name)

    def keeps(self, attribute: str) -> bool:
        self.found_attributes[attribute] = None
        return attribute not in self.dropped
