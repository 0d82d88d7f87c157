"""diagnose(): from a model to its report."""

import threading
import time
from typing import TYPE_CHECKING, Any, Unpack

from tvm_triage.api.notebook import diagnose_error
from tvm_triage.api.options import Options, make_case, stop_condition, timeout_for
from tvm_triage.api.progress import preparing, watching
from tvm_triage.runtime import pool

if TYPE_CHECKING:
    from tvm_triage.api.report import Report
    from tvm_triage.diagnosis.progress import Watcher


def diagnose(
    model: Any,
    inputs: Any = None,
    *,
    quick: bool = False,
    timeout: float | None = None,
    budget: float | None = None,
    progress: "bool | Watcher" = True,
    stop: threading.Event | None = None,
    **options: Unpack[Options],
) -> "Report":
    """Find where, why and at which nodes a model fails in TVM, and what works instead.

    model      a file, a model in memory, a Case, or an exception that TVM raised in this Python
    inputs     a .npz or .npy file, a test_data_set folder, or a list or dict of tensors; by default, seeded values
    quick      stop once the first failure is cut down to its nodes
    timeout    seconds for one probe; budget: seconds for the whole search
    progress   False for silence, or a function to call with each step
    stop       set this event from another thread to get the best result so far

    How to build: toolchain ("relax", "relay", a saved name or a Python's path), target, opt_level, executor,
    entry, importer_arguments, pipeline, passes, disabled_passes, config, prepare, log_debug;
    or check and fail_regex for another compiler's command.
    What to compare: shapes, expected, rtol, atol.
    """
    if isinstance(model, BaseException):
        search = {"quick": quick, "timeout": timeout, "budget": budget, "progress": progress, "stop": stop}
        return diagnose_error(model, inputs=inputs, **search, **options)
    started, should_stop = time.monotonic(), stop_condition(budget, stop)
    with pool.closed_on_interrupt():
        with preparing(progress, stop):
            case, timeout = make_case(model, inputs, options), timeout_for(model, timeout)

        from tvm_triage.api.report import Report
        from tvm_triage.diagnosis.investigate import investigate

        with watching(progress) as watcher:
            state = investigate(
                case, quick=quick, is_limited=budget is None, timeout=timeout, should_stop=should_stop, watcher=watcher
            )
    state.diagnosis.seconds = round(time.monotonic() - started, 2)
    return Report(state.diagnosis, state)
