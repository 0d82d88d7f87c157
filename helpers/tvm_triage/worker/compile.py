"""Imports, builds and runs one model by its recipe, and reports each step as it begins."""

from __future__ import annotations

import importlib
import os
import sys
import time
import traceback
import warnings
from contextlib import nullcontext, suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

import tvm

from .arrays import load_values, save_values
from .describe import describe, dialect
from .devices import connect, report_functions_on_host, watching_connection
from .errors import described_error, has_pass, is_own_file
from .events import Events, OptionError
from .frontends import InvalidCut, Loaded
from .options import PREPARE_FILE, check_config, check_pass, install_prepare, make_target
from .protocol import INPUTS, OUTPUTS, Compile, Described, Identify, Imported, NodeBegan, StepBegan
from .recipe import RECIPE_FILE, RecipeRun, backend_named, frontend_named
from .tracer import Tracer, printed, shortened


def preload() -> None:
    backend_named(dialect()).preload()
    frontend_named("onnx").preload()
    importlib.import_module(".programs", __package__)  # With the evaluator.
    if dialect() == "relax" and os.environ.get("TVM_TRIAGE_PRELOAD") == "torch":
        with suppress(ImportError):  # Then the job says what is missing.
            for module in ("torch._dynamo", "torch._export.serde.serialize", "tvm.relax.frontend.torch"):
                importlib.import_module(module)


def preload_for_metal() -> None:
    """DLight imports its tensor intrinsics for every Metal build, which takes far longer than the build."""
    preload()
    with suppress(ImportError):  # An older TVM has them elsewhere, and then each job imports them.
        importlib.import_module("tvm.s_tir.tensor_intrin")


def identify(job: Identify, events: Events) -> None:
    events.emit(Described(describe()))


def run(job: Compile, events: Events) -> None:
    warnings.simplefilter("ignore")
    try:
        _run_steps(job, events)
    except OptionError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        is_scripts_own = frames[-1].filename == RECIPE_FILE and frames[-1].name != "<module>"
        if is_own_file(frames[-1].filename) and not (is_scripts_own or isinstance(error, (MemoryError, InvalidCut))):
            raise
        _refuse_error_of_prepare(error, frames)
        raised = described_error(error, [frame for frame in frames if not is_own_file(frame.filename)])
        events.emit(replace(raised, is_in_own_code=is_scripts_own))


def _refuse_error_of_prepare(error: Exception, frames: list[traceback.FrameSummary]) -> None:
    """An error in the user's file, or in a library that it calls, is TVM's only if one of TVM's passes raised it."""
    own = [index for index, frame in enumerate(frames) if frame.filename == PREPARE_FILE]
    if own and not has_pass(frames[own[-1] :]) and not isinstance(error, MemoryError):
        raise OptionError(f"Line {frames[own[-1]].lineno} of the prepare file raised {error!r}.") from error


def _run_steps(job: Compile, events: Events) -> None:
    deadline = time.monotonic() + job.timeout
    backend = backend_named(job.recipe.backend)
    script = RecipeRun(job.model, job.recipe)
    check_options(job, script, backend)
    tracer = Tracer(events, job.detail, job.gated_passes, job.gate_limit)
    backend.watch_functions(job, events, tracer)
    tracer.before_split = lambda mod: report_functions_on_host(mod, events)
    events.log.levels = job.log_levels
    backend.log_operators(events.log)

    events.emit(StepBegan("import"))
    with tvm.transform.PassContext(instruments=[tracer.instrument(gating=False)]):
        loaded = _import(script, backend, events, job.detail)
    if job.last_step == "import":
        return
    try:
        _build_and_run(job, script, tracer, events, deadline)
    except Exception:
        if backend.STORES_TYPES and not job.detail:
            events.emit(Imported(None, backend.tensor_types(loaded.converted())))
        raise


def _build_and_run(job: Compile, script: RecipeRun, tracer: Tracer, events: Events, deadline: float) -> None:
    recipe = job.recipe
    events.emit(StepBegan("build"))
    add_to_pass_contexts(tracer.instrument(gating=True))
    script.execute(recipe.build)
    if job.last_step == "build":
        return
    if job.board is None:
        script.execute(recipe.device)
    elif not connect(recipe.device, script.variables, job.board, deadline - time.monotonic(), events):
        return
    with watching_connection(script.variables, events) if job.board else nullcontext():
        _load_and_run(job, script, events)


def _load_and_run(job: Compile, script: RecipeRun, events: Events) -> None:
    events.emit(StepBegan("load"))
    script.execute(job.recipe.load)
    if job.last_step == "load":
        return

    events.emit(StepBegan("run"))
    inputs = load_values(events.folder / INPUTS)
    input_sets = [{name: values[index] for name, values in inputs.items()} for index in range(job.input_sets)]
    outputs = list(map(script.run, input_sets)) if input_sets else script.run(inputs)
    save_values(events.folder / OUTPUTS, {"outputs": outputs})


def check_options(job: Compile, script: RecipeRun, backend: ModuleType) -> None:
    make_target(job.recipe.target, script.variables)
    for name in job.passes:
        check_pass(name, backend.PASSES)
    check_config(job.config)
    if job.prepare is not None:
        install_prepare(job.prepare)


def _import(script: RecipeRun, backend: ModuleType, events: Events, detail: bool) -> Loaded:
    loaded, text, reports_types = script.load_model(events), None, detail
    try:
        script.execute(script.recipe.convert)
        text = shortened(printed(script.variables["mod"])) if detail else None
    except Exception as error:
        _refuse_wrong_arguments(error)
        if name := loaded.node_that_raised(error):
            events.emit(NodeBegan(name))
        reports_types = detail or backend.STORES_TYPES
        raise
    finally:
        if reports_types:
            events.emit(Imported(text, backend.tensor_types(loaded.converted())))
    return loaded


def _refuse_wrong_arguments(error: Exception) -> None:
    is_at_call = isinstance(error, TypeError) and traceback.extract_tb(error.__traceback__)[-1].filename == RECIPE_FILE
    if is_at_call and ("keyword argument" in str(error) or "multiple values" in str(error)):
        raise OptionError(f"This TVM's importer does not accept its arguments: {error}.") from error


def add_to_pass_contexts(instrument: Any) -> None:
    """The recipe's text is plain TVM code, so it opens each PassContext without our instrument."""
    context_class = tvm.transform.PassContext
    original = context_class.__init__

    def with_instrument(context: Any, *args: Any, **options: Any) -> None:
        caller = sys._getframe(1).f_code
        if (caller.co_filename, caller.co_name) == (RECIPE_FILE, "<module>"):
            options["instruments"] = [instrument]
        original(context, *args, **options)

    context_class.__init__ = with_instrument
