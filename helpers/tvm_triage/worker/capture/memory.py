"""Facts about the script's objects."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

MOST_REMEMBERED = 200


class Memory:
    """What we know about the script's latest objects. It holds on to them, so that their ids stay theirs."""

    def __init__(self, most: int = MOST_REMEMBERED) -> None:
        self._most = most
        self._known: OrderedDict[int, tuple[Any, Any]] = OrderedDict()

    def set(self, subject: Any, fact: Any) -> None:
        self._known[id(subject)] = subject, fact
        self._known.move_to_end(id(subject))
        if len(self._known) > self._most:
            self._known.popitem(last=False)

    def get(self, subject: Any) -> Any:
        return self._known.get(id(subject), (None, None))[1]
