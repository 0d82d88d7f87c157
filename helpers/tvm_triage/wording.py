"""Small pieces of plain English."""

from collections.abc import Iterable

MOST_LISTED, MOST_QUOTED = 6, 13


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[str], most: int = MOST_LISTED, joint: str = "and") -> str:
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


def quoted(names: Iterable[str]) -> str:
    """For an error that offers the right names."""
    return listed(map(repr, names), MOST_QUOTED) or "none"


def arrowed(chain: list[str]) -> str:
    ends = MOST_LISTED // 2 + 1
    return " → ".join(chain if len(chain) <= 2 * ends + 1 else [*chain[:ends], "…", *chain[-ends:]])


def printable(text: str, stand_in: str = " ") -> str:
    """Control characters in a node's name must not reach a terminal, nor end a comment."""
    return "".join(character if character.isprintable() else stand_in for character in text)
