"""Reads what a compile job left behind into an Outcome."""

import re
import signal
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from tvm_triage import scratch
from tvm_triage.logs.message import key_lines
from tvm_triage.models.graph import Tensor
from tvm_triage.probe.jobs import KILLED, Result
from tvm_triage.probe.memory import memory_limit
from tvm_triage.probe.outcome import Lowered, Outcome, Stage
from tvm_triage.probe.trace import PassRun, Trace

PRINTED_LINES = 40
LONGEST_ERROR_TEXT = 60_000
PACKAGES = re.compile(r"(?<![\w.])(?:[A-Z]:)?[/\\][^\"'\n]{0,400}?[/\\](?:site|dist)-packages[/\\]")
OUT_OF_MEMORY = re.compile(r"std::bad_alloc|Cannot allocate memory$|out of memory", re.I | re.M)


class Replay:
    """The state of a job after its last event."""

    def __init__(self, events: list[dict[str, Any]]) -> None:
        self.stage = "import"
        self.runs: list[PassRun] = []
        self.open: list[int] = []
        self.functions: list[Lowered] = []
        self.function: Lowered | None = None
        self._function_depth = 0
        self._seen: Counter[str] = Counter()
        for event in events:
            getattr(self, f"_on_{event['event']}", lambda _: None)(event)

    def _on_stage(self, event: dict[str, Any]) -> None:
        self.stage, self.open, self.function = event["stage"], [], None
        if self.stage == "build":
            self.functions = []

    def _on_open(self, event: dict[str, Any]) -> None:
        self._seen[event["name"]] += 1
        occurrence, depth = self._seen[event["name"]], len(self.open)
        self.open.append(len(self.runs))
        self.runs.append(PassRun(event["name"], occurrence, depth, self.stage, event["time"], None, event["ir"], None))

    def _on_close(self, event: dict[str, Any]) -> None:
        index, self.open = self.open[event["depth"]], self.open[: event["depth"]]
        self.runs[index] = replace(self.runs[index], seconds=event["time"] - self.runs[index].start, after=event["ir"])
        if len(self.open) < self._function_depth:
            self.function = None

    def _on_function(self, event: dict[str, Any]) -> None:
        if event.get("grows"):
            self.functions.pop()
        self.function = Lowered(event["name"], tuple(event["operators"]), event["text"])
        self.functions.append(self.function)
        self._function_depth = len(self.open)

    def _on_kernel(self, event: dict[str, Any]) -> None:
        self.function = next((function for function in self.functions if function.name == event["name"]), None)

    def _on_function_done(self, _: dict[str, Any]) -> None:
        self.function = None


def read_outcome(result: Result, detail: bool) -> Outcome:
    replay = Replay(result.events)
    outcome = Outcome(
        seconds=result.seconds,
        target=(result.last("target") or {}).get("spelling"),
        checked="ran" if result.last("ran") else "built",
        functions=tuple(replay.functions),
    )
    if detail:
        _add_detail(outcome, result, replay)
    error = result.last("error")
    if result.ending == "done" and not error:
        return outcome
    if replay.stage != "import" or not error or error["in_pass"]:
        outcome.open_passes = tuple(replay.runs[index].name for index in replay.open)
    outcome.stage = _stage(replay.stage, outcome)
    outcome.function = replay.function
    if outcome.stage == "import":
        outcome.node = (result.last("node") or {}).get("name")
    describe_failure(outcome, result)
    return outcome


def describe_failure(outcome: Outcome, result: Result) -> None:
    lines = [line for line in result.log_tail().splitlines() if not line.startswith("[tvm-triage]")]
    printed = "".join(f"{line[:2000]}\n" for line in lines[-PRINTED_LINES:])
    error = result.last("error")
    if error and not error["out_of_memory"]:
        outcome.symptom, outcome.error_text = "error", _trimmed(scrubbed(printed + error["text"]))
        outcome.message = key_lines(outcome.error_text)
        outcome.frames = tuple(f"{file}:{line} {function}" for file, line, function in error["frames"])
        return
    if result.ending == "timeout":
        outcome.symptom, outcome.message = "hang", f"No end after {result.seconds:g} s."
    elif result.ending == "memory":
        outcome.symptom, outcome.message = "crash", f"Ran out of memory: stopped at {memory_limit() >> 20} MB."
    elif error or OUT_OF_MEMORY.search(printed):
        outcome.symptom, outcome.message = "crash", "Ran out of memory."
    else:
        outcome.symptom, outcome.message = "crash", death_by(result.status)
    outcome.error_text = scrubbed(printed) + outcome.message


def death_by(status: int | None) -> str:
    if status == KILLED:
        return "The process was killed twice by SIGKILL, as happens when a machine runs out of memory."
    if status is not None and -status in signal.valid_signals():
        return f"The process died of {signal.Signals(-status).name} ({signal.strsignal(-status)})."
    return f"The process ended early, with status {status}."


def scrubbed(text: str) -> str:
    """Reports get shared, and where things lie on this machine is nobody's business."""
    text = PACKAGES.sub("", re.sub(re.escape(str(scratch.root())) + r"[/\\]\d+[/\\]", "", text))
    home = str(Path.home())
    return re.sub(re.escape(home) + r"(?=[/\\])", "~", text) if len(home) > 1 else text


def _stage(reached: str, outcome: Outcome) -> Stage:
    if reached == "build":
        return "pass" if outcome.pass_name else "codegen"
    return "run" if reached == "run" else "import"


def _trimmed(text: str) -> str:
    half = LONGEST_ERROR_TEXT // 2
    return text if len(text) <= LONGEST_ERROR_TEXT else f"{text[:half]}\n…\n{text[-half:]}"


def _add_detail(outcome: Outcome, result: Result, replay: Replay) -> None:
    snapshots = tuple(event["text"] for event in result.events if event["event"] == "snapshot")
    outcome.trace = Trace(tuple(replay.runs), snapshots)
    outcome.imported = (result.last("imported") or {}).get("text")
    for name, found in (result.last("types") or {}).get("types", {}).items():
        if found:
            outcome.types[name] = Tensor(found["dtype"], None if found["shape"] is None else tuple(found["shape"]))
