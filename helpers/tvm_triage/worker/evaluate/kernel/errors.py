"""Why a PrimFunc has no result that we can give."""

from __future__ import annotations


class CannotEvaluate(Exception):
    """We do not know the result. This says nothing against the function."""


class BadAccess(Exception):
    """The function itself is wrong. `statement` is TVMScript, and `block` is empty outside any block."""

    def __init__(
        self, is_write: bool, buffer: str, shape: tuple[int, ...], index: tuple[int, ...], statement: str, block: str
    ) -> None:
        super().__init__(is_write, buffer, shape, index, statement, block)
        self.is_write, self.buffer, self.shape, self.index = is_write, buffer, shape, index
        self.statement, self.block = statement, block

    @property
    def access(self) -> str:
        return f"`{self.statement}` {'writes' if self.is_write else 'reads'} {self.buffer}{list(self.index)}"


class OutsideBuffer(BadAccess):
    def __str__(self) -> str:
        return f"{self.access}, which is outside the buffer's shape {self.shape}."


class NeverWritten(BadAccess):
    def __str__(self) -> str:
        return f"{self.access} before anything has written it."
