"""Turns the events of a job into an Outcome."""

import re
from collections import Counter
from dataclasses import replace

from tvm_triage.formats.model import Model
from tvm_triage.logs.message import key_lines
from tvm_triage.probe.outcome import Lowered, Outcome, Stage
from tvm_triage.probe.trace import PassRun, Trace
from tvm_triage.runtime.exit_status import why_it_ended_early
from tvm_triage.runtime.jobs import Result
from tvm_triage.worker import protocol
from tvm_triage.worker.target_messages import Disconnected, LeftOnHost

PRINTED_LINES = 40
DIED_ON_BOARD = "The process on the board died while it ran the model. The log of the RPC server may say why."
LONGEST_ERROR_TEXT = 60_000
OUT_OF_MEMORY = re.compile(r"std::bad_alloc|Cannot allocate memory$|out of memory", re.I | re.M)


class Replay:
    """The state of a job after its last event."""

    def __init__(self, events: list[object]) -> None:
        self.step: protocol.Step = "import"
        self.runs: list[PassRun] = []
        self.open: list[int] = []
        self.functions: list[Lowered] = []
        self.function: Lowered | None = None
        self._function_depth = 0
        self._occurrences: Counter[str] = Counter()
        for event in events:
            self.apply(event)

    def apply(self, event: object) -> None:
        match event:
            case protocol.StepBegan(step):
                self.step, self.open, self.function = step, [], None
                if step == "build":
                    self.functions = []
            case protocol.PassBegan(name, time, snapshot):
                self._occurrences[name] += 1
                self.runs.append(
                    PassRun(name, self._occurrences[name], len(self.open), self.step, time, None, snapshot, None)
                )
                self.open.append(len(self.runs) - 1)
            case protocol.PassEnded(depth, time, snapshot):
                index, self.open = self.open[depth], self.open[:depth]
                self.runs[index] = replace(self.runs[index], seconds=time - self.runs[index].start, after=snapshot)
                if depth < self._function_depth:
                    self.function = None
            case protocol.FunctionBegan(name, operators, text, replaces_last):
                self.function, self._function_depth = Lowered(name, operators, text), len(self.open)
                self.functions = [*(self.functions[:-1] if replaces_last else self.functions), self.function]
            case protocol.RunningKernel(kernel):
                self.function = next((function for function in self.functions if function.name == kernel), None)


def read_outcome(result: Result, model: Model, detail: bool) -> Outcome:
    replay, error = Replay(result.events), result.last(protocol.Raised)
    outcome = Outcome(seconds=result.seconds, last_step=replay.step, functions=tuple(replay.functions))
    outcome.left_on_host = tuple(dict.fromkeys(event.function for event in result.every(LeftOnHost)))
    if detail:
        outcome.trace = Trace(tuple(replay.runs), tuple(event.text for event in result.every(protocol.Text)))
    if imported := result.last(protocol.Imported):
        outcome.imported, outcome.types = imported.text, imported.types
    if result.ending == "done" and not error:
        outcome.checked = "ran" if replay.step == "run" else "built"
        return outcome
    if replay.step != "import" or not error or error.in_pass:
        outcome.open_passes = tuple(replay.runs[index].name for index in replay.open)
    outcome.stage, outcome.function = _stage(outcome), replay.function
    if outcome.stage == "import" and (node := result.last(protocol.NodeBegan)):
        outcome.node = node.name
    describe_failure(outcome, result, model)
    return outcome


def describe_failure(outcome: Outcome, result: Result, model: Model) -> None:
    """Fill in the symptom, the message and the error text."""
    lines = [line for line in result.log_tail().splitlines() if not line.startswith(protocol.LOG_MARK)]
    printed = "".join(f"{line[:2000]}\n" for line in lines[-PRINTED_LINES:])
    error = result.last(protocol.Raised)
    if result.last(Disconnected):
        outcome.symptom, outcome.message, outcome.error_text = "crash", DIED_ON_BOARD, DIED_ON_BOARD
        return
    if error and not error.out_of_memory:
        outcome.symptom, outcome.error_text = "error", _trimmed(model.scrubbed(printed + error.text))
        outcome.message, outcome.frames = key_lines(outcome.error_text), error.frames
        outcome.is_invalid_cut = error.blames_model
        outcome.is_in_own_code = error.is_in_own_code
        return
    was_refused_memory = result.ending in ("done", "died") and bool(error or OUT_OF_MEMORY.search(printed))
    outcome.symptom, outcome.exit_status = "hang" if result.ending == "timeout" else "crash", result.status
    outcome.out_of_memory = was_refused_memory or result.ending == "memory" or result.was_killed
    outcome.message = "Ran out of memory." if was_refused_memory else why_it_ended_early(result)
    outcome.error_text = model.scrubbed(printed) + outcome.message


def _stage(outcome: Outcome) -> Stage:
    if outcome.last_step in ("build", "load"):
        return "pass" if outcome.pass_name else "codegen"
    return "run" if outcome.last_step == "run" else "import"


def _trimmed(text: str) -> str:
    half = LONGEST_ERROR_TEXT // 2
    return text if len(text) <= LONGEST_ERROR_TEXT else f"{text[:half]}\n…\n{text[-half:]}"
