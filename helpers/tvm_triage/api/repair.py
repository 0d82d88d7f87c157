"""repair(): from a model to a build that runs."""

import threading
from typing import TYPE_CHECKING, Any, Unpack

from tvm_triage.api.options import Options, make_case, stop_condition, timeout_for
from tvm_triage.api.progress import preparing, watching
from tvm_triage.runtime import pool

if TYPE_CHECKING:
    from tvm_triage.api.report import Repair
    from tvm_triage.diagnosis.progress import Watcher


def repair(
    model: Any,
    inputs: Any = None,
    *,
    timeout: float | None = None,
    budget: float | None = None,
    progress: "bool | Watcher" = True,
    stop: threading.Event | None = None,
    **options: Unpack[Options],
) -> "Repair":
    """Get a model running in TVM: apply remedies, the smallest first, until it builds and matches the reference.

    The arguments are those of diagnose(). After Ctrl-C or a budget, the result holds the steps that helped so far.
    The model's files are never changed: save() the result to get build.py.
    """
    should_stop = stop_condition(budget, stop)
    with pool.closed_on_interrupt():
        with preparing(progress, stop):
            case = make_case(model, inputs, options, as_given=True)

        from tvm_triage.api.report import Repair
        from tvm_triage.diagnosis.fixes.repair import repair as repair_of

        with watching(progress) as watcher:
            return Repair(
                repair_of(case, timeout=timeout_for(model, timeout), should_stop=should_stop, watcher=watcher)
            )
