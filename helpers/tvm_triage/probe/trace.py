"""Every pass run of one probe."""

from dataclasses import dataclass

from tvm_triage.worker.kernel_messages import STEP_PREFIX
from tvm_triage.worker.level_messages import SEQUENCES


@dataclass(frozen=True)
class PassRun:
    """Names repeat, so a run is a name and an occurrence, counted from 1."""

    name: str
    occurrence: int
    depth: int
    stage: str
    """Either "import" or "build"."""
    start: float
    seconds: float | None
    """None if the run never ended: it raised, crashed or hung."""
    before: int
    """An index into the trace's snapshots."""
    after: int | None

    @property
    def changed(self) -> bool:
        return self.after is not None and self.after != self.before

    @property
    def is_sequence(self) -> bool:
        return self.name in SEQUENCES

    @property
    def is_schedule_step(self) -> bool:
        return self.name.startswith(STEP_PREFIX)

    @property
    def is_busy(self) -> bool:
        """Whether it changed the IR or did not end, and is not just a sequence of other passes."""
        return not self.is_sequence and (self.changed or self.seconds is None)


@dataclass(frozen=True)
class Trace:
    runs: tuple[PassRun, ...]
    snapshots: tuple[str, ...]
    """Each distinct IR text once."""

    def find(self, name: str, occurrence: int) -> int | None:
        return next((i for i, run in enumerate(self.runs) if (run.name, run.occurrence) == (name, occurrence)), None)
