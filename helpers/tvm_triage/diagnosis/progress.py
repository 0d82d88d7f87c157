"""Reports the progress of a running diagnosis."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tvm_triage.diagnosis.findings import Diagnosis
from tvm_triage.diagnosis.fixes.result import RepairStep
from tvm_triage.formats.graph import Graph

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    activity: str
    """Such as "bisecting operators"."""
    probes: int
    graph: Graph | None = None
    suspects: tuple[str, ...] = ()
    steps: tuple[RepairStep, ...] = ()
    """For a repair, the steps that it is trying now."""
    so_far: Diagnosis | None = None
    """The report as it is now, once a failure is located. It is a new object whenever it has changed."""
    step: str = ""
    """The step of the diagnosis to which the activity belongs."""


Watcher = Callable[[Progress], None]
"""May be called from any thread."""


class ProgressReporter:
    """Tells the watcher of each change.

    It holds no case, because a reference cycle would keep a model's temporary files for longer.
    """

    def __init__(self, graph: Graph, watcher: Watcher | None) -> None:
        self.watcher = watcher
        self._latest, self._lock = Progress("", 0, graph), threading.Lock()

    def begins_step(self, name: str) -> None:
        logger.info("Step: %s", name)
        self._report(activity=name, step=name)

    def begins(self, activity: str) -> None:
        logger.info("Step: %s", activity)
        self._report(activity=activity)

    def searches(self, graph: Graph) -> None:
        self._report(graph=graph, suspects=())

    def found(self, diagnosis: Diagnosis) -> None:
        self._report(so_far=diagnosis)

    def probed(self, count: int) -> None:
        self._report(probes=count)

    def suspects(self, nodes: list[str]) -> None:
        self._report(suspects=tuple(nodes))

    def steps(self, steps: list[RepairStep]) -> None:
        self._report(steps=tuple(steps))

    def _report(self, **changes: Any) -> None:
        with self._lock:
            progress = self._latest = replace(self._latest, **changes)
        if self.watcher:
            self.watcher(progress)
