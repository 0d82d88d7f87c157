"""Runs a sweep, or resumes one."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Unpack

from tvm_triage.api.options import BuildOptions, build_fields, check_budget, with_defaults
from tvm_triage.api.progress import ProgressLine
from tvm_triage.backends.build import Build
from tvm_triage.diagnosis.fixes.repair import NO_CHECK_COMMAND
from tvm_triage.errors import InputError, TriageError
from tvm_triage.files import PathLike, as_path
from tvm_triage.runtime import pool
from tvm_triage.sweeps.entries import Entry, grouped
from tvm_triage.sweeps.executors import SweepExecutor, cluster, threads
from tvm_triage.sweeps.folder import ModelFiles, find_models
from tvm_triage.sweeps.result import Sweep
from tvm_triage.sweeps.store import ResultFolder, open_results
from tvm_triage.sweeps.tasks import TaskOptions, TaskResult, check_options, diagnose_model, without_diagnosis


def sweep(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    quick: bool = True,
    bundles: bool = True,
    repair: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    progress: bool | Callable[[Entry], None] = True,
    **options: Unpack[BuildOptions],
) -> Sweep:
    """Diagnose every model in a folder, group the failures, and keep the smallest reproduction of each group.

    out        the folder for the results, by default NAME-sweep in the current one; an earlier sweep in it is resumed
    quick      False adds shrunk tensors, pass bisection and remedies to each reproduction
    bundles    False saves no reproductions, which take seconds each; resuming with True adds them
    repair     True also repairs each model that fails, and keeps its build.py
    jobs       models at once; by default one for each core, or for each thread of the cluster
    scheduler  the address of a Dask scheduler, whose workers see the folder at the same path
    progress   False for silence, or a function to call with each model's entry

    The other options are those of diagnose(), and apply to each model. An interrupt returns the models done so far.
    """
    if jobs is not None and not (isinstance(jobs, int) and jobs > 0):
        raise InputError(f"The number of jobs must be a whole number above 0, not {jobs!r}.")
    check_budget(budget)
    given = with_defaults(options)
    limits = {"quick": quick, "timeout": timeout, "budget": budget}
    tolerance = {"rtol": rtol, "atol": atol}
    settings = asdict(Build(**build_fields(given)).without_address()) | limits | tolerance
    if "prepare" in given:  # A cluster's workers have another current folder.
        given["prepare"] = as_path(given["prepare"]).absolute()
    if repair and settings["command"]:
        raise InputError(NO_CHECK_COMMAND)
    task_options = TaskOptions(given | tolerance, limits, bundles, repair)
    root = as_path(folder).resolve()
    models = find_models(root)
    home = Path(f"{root.name}-sweep") if out is None else as_path(out)
    executing = cluster(scheduler, jobs, root) if scheduler else threads(jobs, len(models))
    was_interrupted = False
    with pool.closed_on_interrupt(), executing as executor:
        toolchain = settings["toolchain"] = executor.submit(check_options, task_options).result()
        with open_results(home, settings) as results, closing(ProgressLine()) as line:
            entries = _reusable_entries(models, results)
            if repair:
                entries = {name: entry for name, entry in entries.items() if not _needs_repair(entry, results)}
            try:
                for entry in _diagnose_remaining(models, entries, results, task_options, executor):
                    if callable(progress):
                        progress(entry)
                    elif progress:
                        line.show(f"{len(entries)} of {len(models)} models: {entry.model}")
            except KeyboardInterrupt:
                was_interrupted = True
    if was_interrupted:
        pool.close_workers()
    return Sweep([entries[name] for name in sorted(entries)], len(models), toolchain, home.absolute())


def _reusable_entries(models: list[ModelFiles], results: ResultFolder) -> dict[str, Entry]:
    """Return the stored entries that have a verdict, and whose model has not changed since."""
    current = {(model.name, model.stamp) for model in models}
    stored = results.read().values()
    return {
        entry.model: entry for entry in stored if (entry.model, entry.stamp) in current and entry.verdict != "error"
    }


def _needs_repair(entry: Entry, results: ResultFolder) -> bool:
    return entry.verdict == "failed" and entry.repaired is not False and not results.repair_of(entry)


def _diagnose_remaining(
    models: list[ModelFiles],
    entries: dict[str, Entry],
    results: ResultFolder,
    task_options: TaskOptions,
    executor: SweepExecutor,
) -> Iterator[Entry]:
    """Diagnose the models that have no entry yet. Each new entry is stored, added to `entries` and yielded."""
    groups = grouped(entries.values())
    best_ranks = {group.name: group.smallest.rank for group in groups}
    results.drop_other_bundles(groups)
    for group in groups:
        if task_options.bundles and not results.bundle_of(group):
            del entries[group.smallest.model]
    # Small models go first, and few at a time, so that few bundles are made and then replaced by a smaller one.
    waiting = iter(sorted((model for model in models if model.name not in entries), key=lambda model: model.size))
    running: dict[Future[TaskResult], ModelFiles] = {}
    while True:
        for model in itertools.islice(waiting, max(0, executor.size() - len(running))):
            arguments = (model, task_options, dict(best_ranks), executor.stop, executor.probes_at_once)
            running[executor.submit(diagnose_model, *arguments)] = model
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            model = running.pop(future)
            try:
                entry, bundle, repair = future.result()
            except executor.worker_death_errors:
                entry, bundle, repair = without_diagnosis(model, "error", "Every worker that took this model died.")
            except CancelledError:
                raise TriageError("The connection to the cluster was lost. Run the sweep again to resume it.") from None
            if entry.group and bundle and entry.rank <= best_ranks.get(entry.group, entry.rank):
                results.keep_bundle(entry, bundle)
                best_ranks[entry.group] = entry.rank
            results.keep_repair(entry, repair)
            results.add(entry)
            entries[entry.model] = entry
            yield entry
