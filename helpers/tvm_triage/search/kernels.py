"""Goes on from a model's failing kernel to its block and its statement."""

from dataclasses import dataclass

from tvm_triage.backends.build import Build
from tvm_triage.errors import InputError
from tvm_triage.formats.format import Clues
from tvm_triage.formats.loading import load
from tvm_triage.formats.model import Model
from tvm_triage.formats.registry import KERNELS
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import Prober
from tvm_triage.probe.trace import Trace
from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import STOP_AFTER, Failing, Oracle, verdict_on
from tvm_triage.search.tensors import shrink_tensors

FIRST_PASS_OF_A_BUILD = "BindTarget"
LINES_BEFORE, LINES_AFTER = 10, 2


@dataclass(frozen=True)
class Kernel:
    """A TIR function that fails on its own."""

    name: str
    blocks: tuple[str, ...]
    """Those that the failure needs. Without blocks, the buffers that are stored to."""
    text: str
    lines: tuple[int, ...]
    """The lines of `text` whose statements the failure needs, counted from 1."""
    reduced_text: str

    @property
    def statements(self) -> list[str]:
        lines = self.text.splitlines()
        return [line.strip() for number, line in enumerate(lines, 1) if number in self.lines]

    def excerpt(self) -> list[tuple[str, str]]:
        """Return the lines around the statements, each with a sign: "▶" for a statement, and "…" for a gap."""
        shown: list[tuple[str, str]] = []
        for number, line in enumerate(self.text.splitlines(), 1):
            if any(-LINES_AFTER <= marked - number <= LINES_BEFORE for marked in self.lines):
                shown.append(("▶" if number in self.lines else " ", line))
            elif shown[-1:] != [("…", "")]:
                shown.append(("…", ""))
        return shown


def marked_kernel(model: Model, reduced: Failing) -> Kernel | None:
    """Return None unless `model` is a kernel. `reduced` was made from it."""
    smallest = reduced.case.model
    if not model.kernel or not (lines := model.kernel.lines_left_in(smallest)):
        return None
    return Kernel(model.source().entry or "", tuple(reduced.nodes), model.text(), lines, smallest.text())


def kernel_text(function_text: str, trace: Trace | None) -> str | None:
    """Return the TIR of the failing function. On Relay, only the module before code generation has it."""
    runs = [run for run in trace.runs if run.name.endswith(FIRST_PASS_OF_A_BUILD)] if trace else []
    texts = [function_text, *(trace.snapshots[run.before] for run in runs[-1:] if trace)]
    return next((text for text in texts if KERNELS.recognises(Clues(text=text))), None)


def reduce_kernel(probe: Prober, text: str, build: Build, failure: Outcome) -> tuple[Kernel, Failing] | None:
    """Build a model's kernel alone, on generated inputs. If it fails as the model did, reduce it."""
    plain = Build(build.toolchain, build.target, build.opt_level, None, (), build.disabled_passes, build.config)
    try:
        case = Case(load(KERNELS, text, None, None, plain), plain)
        outcome = probe(case, until=STOP_AFTER.get(failure.stage, "compare"))
    except InputError:  # TVM cannot read all that it prints, and a kernel may take more than buffers and numbers.
        return None
    if verdict_on(outcome, failure) != "same" or (failure.last_step == "run" and case.flaws):
        return None
    oracle = Oracle.of(probe, case, outcome)
    bisect_operators(oracle)
    smallest = shrink_tensors(oracle)
    kernel = marked_kernel(case.model, smallest)
    return (kernel, smallest) if kernel else None
