"""What a running diagnosis tells whoever is watching."""

from collections.abc import Callable
from dataclasses import dataclass

from tvm_triage.models.graph import Graph


@dataclass(frozen=True)
class Progress:
    activity: str
    """Such as "bisecting operators"."""
    probes: int
    graph: Graph | None = None
    suspects: tuple[str, ...] = ()


Watcher = Callable[[Progress], None]
"""May be called from any thread."""
