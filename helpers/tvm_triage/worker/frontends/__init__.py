"""Loads each format for a recipe, and watches TVM's importer node by node.

Each format's module has load(source, events). For a model that only a worker can read it also has read(source),
which returns a Table. For a framework it also has evaluator(source), printed_graph(source) and
save(source, path, disguise).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Mapping, Sequence

from ..events import OptionError


class InvalidCut(Exception):
    """These nodes do not make a valid model."""


def choose_entry(functions: Sequence[str], asked: str | None, private: Sequence[str] = ()) -> str:
    """Return the function to run: the one that the user named, else main, else the only public one."""
    public = [name for name in functions if name not in private] or functions
    entry = asked or (public[0] if len(public) == 1 and "main" not in functions else "main")
    if entry not in functions:
        advice = f"Set the entry option to one of: {', '.join(sorted(functions))}." if functions else "It has none."
        raise OptionError(f"The module has no graph function called {entry}. {advice}")
    return entry


@dataclass
class Loaded:
    variables: dict[str, Any]
    """What the `convert` part of the recipe starts from."""
    converted: Callable[[], Mapping[str, Any]] = dict
    """Returns the expression that the importer has made for each tensor so far."""
    node_that_raised: Callable[[Exception], str | None] = lambda error: None
