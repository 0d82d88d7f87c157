"""Why a PrimFunc has no result that we can give."""

from __future__ import annotations

from ...protocol import AccessFault
from ..problems import CannotEvaluate, UndefinedResult

DEPENDENT_ITERATIONS = "The iterations of a parallel or vectorized loop depend on each other."


class UnknownValues(CannotEvaluate):
    """The function ran to its end with no bad access, but we do not know what it computes."""


class BadAccess(UndefinedResult):
    """The function itself is wrong. `statement` is TVMScript, and `block` is empty outside any block."""

    kernel = ""
    """The function's name in its module, if the caller knows that."""
    depends_on_data = True
    """False if the same access is also made on arrays of zeros, and on arrays of ones."""

    def __init__(
        self, is_write: bool, buffer: str, shape: tuple[int, ...], index: tuple[int, ...], statement: str, block: str
    ) -> None:
        super().__init__(is_write, buffer, shape, index, statement, block)
        self.is_write, self.buffer, self.shape, self.index = is_write, buffer, shape, index
        self.statement, self.block = statement, block

    @property
    def fault(self) -> AccessFault:
        return AccessFault(str(self), self.kernel, self.block, self.depends_on_data)

    @property
    def access(self) -> str:
        return f"`{self.statement}` {'writes' if self.is_write else 'reads'} {self.buffer}{list(self.index)}"


class OutsideBuffer(BadAccess):
    def __str__(self) -> str:
        return f"{self.access}, which is outside the buffer's shape {self.shape}."


class NeverWritten(BadAccess):
    def __str__(self) -> str:
        return f"{self.access} before anything has written it."
