"""Asks the evaluator of TIR about a function. Where it has no answer, TVM's plainest build stands in."""

from collections.abc import Mapping
from functools import cached_property

from tvm_triage.formats.model import Reference
from tvm_triage.formats.program.file import TIMEOUT_SECONDS, ProgramFile
from tvm_triage.runtime.exit_status import why_it_ended_early
from tvm_triage.runtime.jobs import run_job
from tvm_triage.runtime.processes import WorkerSpec
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.kernel_messages import EvaluateKernel, Wanted
from tvm_triage.worker.protocol import ModelSource, NoResult

EVALUATOR, PLAINEST_BUILD = "tvm-triage's evaluator of TIR", "TVM's plainest build of the unscheduled function"
OWN_REFERENCE = (
    "The reference is this function with no schedule, in TVM's plainest build. "
    "So a wrong result that every build shares is missed. {}"
)
UNDEFINED = (
    "TIR does not define {:,} of the elements of {} for these inputs, so those were not compared. The cause may be a "
    "cast out of range, an overflow of int32 or int64, a NaN in min or max, or a half in round."
)


class KernelReference:
    def __init__(self, file: ProgramFile, worker: WorkerSpec, source: ModelSource, inputs: Mapping[str, Value]) -> None:
        self._file, self._worker, self._source, self._inputs = file, worker, source, inputs

    @cached_property
    def result(self) -> Reference:
        found = self._evaluated
        if not isinstance(found, NoResult):
            masks = {name: mask for name, (_, mask) in found.items() if mask.any()}
            return Reference({name: values for name, (values, _) in found.items()}, undefined=masks)
        if found.is_undefined:
            return Reference(None, found.text, is_undefined=True, bad_access=found.bad_access)
        return self._file.evaluate(self._source, self._inputs)

    @property
    def gap(self) -> str:
        """Why the evaluator cannot compute this function, if it cannot."""
        found = self._evaluated
        return found.text if isinstance(found, NoResult) and not found.is_undefined else ""

    @property
    def has_sound_accesses(self) -> bool:
        return not isinstance(self._evaluated, NoResult) or self._evaluated.has_sound_accesses

    @property
    def name(self) -> str:
        return PLAINEST_BUILD if self.gap else EVALUATOR

    def warnings(self) -> list[str]:
        if self.gap:
            return [] if self.result.outputs is None else [OWN_REFERENCE.format(self.gap)]
        return [UNDEFINED.format(mask.sum(), name) for name, mask in self.result.undefined.items()]

    def values(self, wanted: Wanted, stages: str = "") -> dict[str, Value] | None:
        found = self._ask(wanted, stages)
        return None if isinstance(found, NoResult) else found

    @cached_property
    def _evaluated(self) -> dict[str, Value] | NoResult:
        return self._ask("outputs")

    def _ask(self, wanted: Wanted, stages: str = "") -> dict[str, Value] | NoResult:
        job = EvaluateKernel(self._source, wanted, stages)
        with run_job(self._worker, job, self._inputs, timeout=TIMEOUT_SECONDS) as result:
            if result.ending != "done":
                return NoResult(why_it_ended_early(result))
            return result.last(NoResult) or result.outputs()
