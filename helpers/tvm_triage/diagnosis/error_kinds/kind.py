"""One kind of error."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tvm_triage.logs.pasted import PastedError


@dataclass(frozen=True)
class ErrorKind:
    name: str
    pattern: str
    title: str
    """A noun phrase. `{operators}` becomes the error's operators in brackets, and `{name}` a group of `pattern`."""
    meaning: str
    next_step: str
    when: Callable[[PastedError], bool] = lambda error: True

    def describe(self, error: PastedError, operators: str) -> str:
        match = re.search(self.pattern, error.message)
        return self.title.format(
            operators=operators and f" ({operators})", **(match.groupdict("the data") if match else {})
        )
