"""What one error in a pasted text shows, whichever tool printed it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

TVM, ONNX_RUNTIME, TENSORRT = "TVM", "ONNX Runtime", "TensorRT"
WHILE_LOWERING = "while lowering"

MAX_ERRORS = 50
"""How many errors of one tool are looked at."""

_MAX_LINE = 2_000


@dataclass(frozen=True)
class Place:
    """Where the work stopped. Each part is None unless the text shows it."""

    stage: str | None = None
    phrase: str | None = None
    """Such as "during PyTorch import" or "while lowering"."""
    pass_name: str | None = None


@dataclass(frozen=True)
class PastedError:
    tool: str
    position: int
    """The index of its first line in the text."""
    lines: tuple[str, ...]
    """The lines that matter."""
    message: str
    """All that the tool said, without frames."""
    place: Place = Place()
    operators: tuple[str, ...] = ()
    fused: bool = False
    """The operators make up one fused function."""
    nodes: tuple[str, ...] = ()
    tensors: tuple[str, ...] = ()
    source_operator: str | None = None
    """The operator upstream whose values the tool complains of."""
    quoted: bool = False
    """It has no frames and stands in a sentence or a title, so the real thing may follow."""


def bounded_lines(text: str) -> list[str]:
    """Stripped lines, without the middle of a very long one. This bounds the cost of every pattern."""
    return [shorten(line.strip(), _MAX_LINE) for line in text.split("\n")]


def shorten(line: str, limit: int) -> str:
    return line if len(line) <= limit else f"{line[: limit // 2]} ... {line[5 - limit // 2 :]}"


def captures(patterns: Iterable[str], text: str) -> tuple[str, ...]:
    """What the groups of the patterns capture, once each, in the order of the patterns."""
    matches = (match for pattern in patterns for match in re.finditer(pattern, text, re.MULTILINE))
    return tuple(dict.fromkeys(group for match in matches for group in match.groups() if group))
