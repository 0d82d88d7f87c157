"""Finds which of TVM's Python lines run when it builds a case."""

from dataclasses import dataclass
from pathlib import Path

from tvm_triage.probe.case import Case
from tvm_triage.probe.prober import compile_job, worker_of
from tvm_triage.probe.replay import Replay
from tvm_triage.runtime.jobs import run_job
from tvm_triage.worker.level_messages import SEQUENCES
from tvm_triage.worker.line_messages import Crashed, Installed, LineRan, ReturnedItsCall, WatchLines
from tvm_triage.worker.protocol import NodeBegan, Step


@dataclass(frozen=True)
class Line:
    """A line of TVM, and what TVM was doing when the line first ran."""

    file: str
    number: int
    node: str | None
    """The node that the importer was converting."""
    pass_name: str | None
    returns_its_call: bool


@dataclass(frozen=True)
class Watched:
    package: Path
    native_files: tuple[str, ...]
    lines: tuple[Line, ...]
    """In the order in which they ran."""
    crash_stack: str


def watch_lines(case: Case, folders: tuple[str, ...], last_step: Step, timeout: float) -> Watched | None:
    """Return None if the job ended before it began to watch."""
    with run_job(worker_of(case), WatchLines(compile_job(case, last_step), folders), timeout=timeout) as result:
        installed, crashed = result.last(Installed), result.last(Crashed)
    if installed is None:
        return None
    replay, node, lines = Replay([]), None, []
    for event in result.events:
        replay.apply(event)
        if isinstance(event, NodeBegan):
            node = event.name
        elif isinstance(event, LineRan):
            passes = (replay.runs[index].name for index in reversed(replay.open))
            pass_name = next((name for name in passes if name not in SEQUENCES), None)
            converted = node if replay.step == "import" else None
            lines.append(Line(event.file, event.line, converted, pass_name, isinstance(event, ReturnedItsCall)))
    return Watched(Path(installed.package), installed.native_files, tuple(lines), crashed.stack if crashed else "")
