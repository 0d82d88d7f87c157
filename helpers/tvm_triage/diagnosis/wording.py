"""Small pieces of plain English."""

from collections.abc import Iterable

from tvm_triage.models.graph import Graph

MOST_LISTED = 6


def listed(items: Iterable[str], most: int = MOST_LISTED) -> str:
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def named(graph: Graph, node: str) -> str:
    return f"{node} ({graph.node(node).op})"


def arrowed(chain: list[str]) -> str:
    ends = MOST_LISTED // 2 + 1
    return " → ".join(chain if len(chain) <= 2 * ends + 1 else [*chain[:ends], "…", *chain[-ends:]])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
