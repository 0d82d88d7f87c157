"""What a kernel hands over."""

from __future__ import annotations

from dataclasses import dataclass

from ..protocol import Raised

QUESTION, ANSWER = "question.json", "answer.json"
DIFFERS = "A value that was made again differs from the notebook's own, which is used in its place."


class CannotHandOver(Exception):
    """The message tells the user why."""


@dataclass(frozen=True)
class Written:
    """A script that makes the notebook's objects again, and then does something with them."""

    path: str
    lines: tuple[int, ...] = ()
    """Which line of the user's cell each of its lines stands for, or 0 for none."""
    cell: str = ""
    """The text of that cell."""


@dataclass(frozen=True)
class LiveError:
    """An error that the kernel has met."""

    raised: Raised
    message: str
    key: str
    line: int | None
    is_check: bool
    """Whether it is a failed assertion of the user's, and no error of TVM."""
    scripts: tuple[Written, ...]
    """Each may repeat the error. The first starts furthest back, so it knows the model best."""
    gap: str
    """Why there is no script, if there is none."""
    target: str = ""
    old_cell: str = ""
    """If other cells have set variables since: the first line of the error's own cell."""


@dataclass(frozen=True)
class Question:
    """From a kernel that lacks our dependencies. It has either an error or a cell."""

    line: str
    """What follows the magic's name."""
    error: LiveError | None
    cell: Written | None
    python: str
    variables: dict[str, str]
    has_tvm: bool
