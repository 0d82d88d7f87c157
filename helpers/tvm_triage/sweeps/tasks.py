"""The parts of a sweep that run in its threads, or on a cluster's workers."""

import threading
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tvm_triage.api.diagnose import diagnose
from tvm_triage.api.options import make_case
from tvm_triage.api.report import Report
from tvm_triage.errors import DeviceError, InputError, ToolchainError, TriageError
from tvm_triage.formats.onnx.loading import trivial_model
from tvm_triage.paths import scrubbed
from tvm_triage.probe.prober import Prober
from tvm_triage.runtime.parallel import at_once
from tvm_triage.runtime.stopping import Stopped
from tvm_triage.search.controls import refuse_a_useless_build, without_own_passes
from tvm_triage.sweeps.entries import Entry, Rank, Verdict, entry_of
from tvm_triage.sweeps.folder import ModelFiles
from tvm_triage.sweeps.store import Files


@dataclass(frozen=True)
class TaskOptions:
    options: dict[str, Any]
    """How to build and what to compare."""
    limits: dict[str, Any]
    """The arguments quick, timeout and budget of diagnose()."""
    bundles: bool
    repair: bool = False


TaskResult = tuple[Entry, Files, Files]
"""A model's entry, the files of its bundle if one was made, and those of its repair if one was found."""


def check_options(task: TaskOptions) -> str:
    """Check the options once, rather than for every model. Return a description of the toolchain."""
    case = make_case(trivial_model(), None, task.options)  # type: ignore[arg-type]
    probe = Prober(task.limits["timeout"])
    probe(case, until="import")
    if (outcome := probe(without_own_passes(case))).failed:
        refuse_a_useless_build(probe, case, outcome)
    return str(case.toolchain or case.backend.title)


def diagnose_model(
    files: ModelFiles,
    task: TaskOptions,
    best_ranks: dict[str, Rank],
    stop: threading.Event | None,
    probes_at_once: int | None,
) -> TaskResult:
    """Diagnose one model. Make its bundle only if it is the smallest of its group so far, by `best_ranks`."""
    steps: list[object] = []
    token = at_once.set(probes_at_once)
    try:
        options = task.options | task.limits
        report = diagnose(files.model, files.inputs, progress=lambda _: steps.append(None), stop=stop, **options)
        if stop and stop.is_set():
            raise Stopped
        entry = entry_of(report.diagnosis, files.name, files.stamp, files.size)
        is_smallest = task.bundles and entry.group and entry.rank <= best_ranks.get(entry.group, entry.rank)
        bundle = report.bundle_contents().files if is_smallest else {}
        entry, repair = _repaired(entry, report, task, stop) if task.repair and entry.group else (entry, {})
        return entry, bundle, repair
    except (ToolchainError, DeviceError, Stopped):
        raise
    except InputError as error:  # Before the first step, the files are at fault. After it, the options are.
        return without_diagnosis(files, "error" if steps else "invalid", str(error))
    except TriageError as error:
        return without_diagnosis(files, "error", str(error))
    except Exception:
        return without_diagnosis(files, "error", f"An error in tvm-triage itself:\n{traceback.format_exc()}")
    finally:
        at_once.reset(token)


def _repaired(entry: Entry, report: Report, task: TaskOptions, stop: threading.Event | None) -> tuple[Entry, Files]:
    repair = report.repair(budget=task.limits["budget"], progress=False, stop=stop)
    if stop and stop.is_set():
        raise Stopped
    result = repair.result
    late = [] if result.finished else ["The time budget ran out before the repair was finished."]
    warnings = tuple(dict.fromkeys([*entry.warnings, *result.warnings, *late]))
    steps, pinned = tuple(step.title for step in result.steps), tuple(result.pinned)
    entry = replace(entry, repaired=result.repaired, repair_steps=steps, pinned=pinned, warnings=warnings)
    return entry, repair.files() if result.repaired else {}


def without_diagnosis(files: ModelFiles, verdict: Verdict, message: str) -> TaskResult:
    message = scrubbed(message.replace(str(files.model.parent), str(Path(files.name).parent)))
    return Entry(files.name, files.stamp, verdict, message=message.encode(errors="backslashreplace").decode()), {}, {}
