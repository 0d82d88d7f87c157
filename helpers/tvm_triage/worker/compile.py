"""Imports, builds and runs one model, telling each stage as it begins."""

from __future__ import annotations

import importlib
import sys
import traceback
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

import tvm

from .arrays import load_values, save_values
from .events import INPUTS, OUTPUTS, Events, OptionError
from .tables import InvalidCut, require
from .targets import device_for, make_target
from .tracer import Tracer, printed, shortened

PREPARE_FILE = "prepare.py"
WORKER_FOLDER = str(Path(__file__).parent)


def backend() -> ModuleType:
    """TVM 0.16 to 0.19 hold both; whoever stays on one of those does so for Relay."""
    has_relay = (Path(tvm.__file__).parent / "relay" / "frontend").is_dir()
    return importlib.import_module(".relay" if has_relay else ".relax", __package__)


def preload() -> None:
    backend().preload()
    importlib.import_module(".from_onnx", __package__).preload(backend())


def run(job: dict[str, Any], events: Events) -> None:
    warnings.simplefilter("ignore")
    try:
        _compile_and_run(job, events, backend())
    except OptionError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if frames[-1].filename.startswith(WORKER_FOLDER) and not isinstance(error, (MemoryError, InvalidCut)):
            raise
        if frames[-1].filename == PREPARE_FILE:
            raise OptionError(f"Line {frames[-1].lineno} of the prepare file raised {error!r}.") from error
        _report(error, frames, events)


def _compile_and_run(job: dict[str, Any], events: Events, dialect: ModuleType) -> None:
    build = job["build"]
    target, spelling = make_target(build["target"], relay=dialect.NAME == "relay")
    events.emit("target", spelling=spelling)
    executor = dialect.executor(build["executor"])
    passes = [dialect.named_pass(name) for name in build["passes"] if name not in build["disabled_passes"]]
    prepare = _load_prepare(build["prepare"])
    tracer = Tracer(events, job["detail"], job["gated"], job["limit"])
    _pass_context(build, [])  # A bad config is refused before any work.
    dialect.watch_lowering(events, tracer, job["detail"])

    events.emit("stage", stage="import")
    require(job["model"]["format"], dialect.NAME)
    frontend = importlib.import_module(".from_" + job["model"]["format"], __package__)
    with tvm.transform.PassContext(instruments=[tracer.instrument(gating=False)]):
        mod, params, input_names = frontend.import_model(job["model"], dialect, events, job["detail"])
    if job["detail"]:
        events.emit("imported", text=shortened(printed(mod)))
    if job["until"] == "import":
        return

    events.emit("stage", stage="build")
    with _pass_context(build, [tracer.instrument(gating=True)]):
        with target:
            for apply in passes:
                mod = apply(mod)
        mod = prepare(mod, params)
        if job["each_function"]:
            dialect.build_each_function(mod, target, events)
        built = dialect.build(mod, params, target, executor)
    device = device_for(target)
    if device is None:
        events.emit("cannot_run")
        return
    execute = dialect.load(built, executor, device, events, job["each_function"])
    if job["until"] == "build":
        return

    events.emit("stage", stage="run")
    inputs = load_values(events.folder / INPUTS)
    outputs = execute({name: inputs[source] for name, source in input_names.items()})
    save_values(events.folder / OUTPUTS, {"outputs": outputs})
    events.emit("ran")


def _pass_context(build: dict[str, Any], instruments: list[Any]) -> Any:
    try:
        return tvm.transform.PassContext(
            opt_level=build["opt_level"],
            disabled_pass=build["disabled_passes"],
            config=build["config"],
            instruments=instruments,
        )
    except Exception as error:
        reason = str(error).strip().splitlines()[-1].split("candidates")[0].strip()
        raise OptionError(f"This TVM does not accept the config {build['config']}: {reason[:300]}") from error


def _load_prepare(source: str | None) -> Callable[[Any, Any], Any]:
    if source is None:
        return lambda mod, _: mod
    module = sys.modules["prepare"] = ModuleType("prepare")
    try:
        exec(compile(source, PREPARE_FILE, "exec"), vars(module))
    except Exception as error:
        raise OptionError(f"The prepare file does not load under the toolchain's Python: {error!r}.") from error
    if not callable(getattr(module, "prepare", None)):
        raise OptionError("The prepare file defines no function prepare(mod, params).")

    def prepare(mod: Any, params: Any) -> Any:
        prepared = module.prepare(mod, params)
        if not isinstance(prepared, tvm.IRModule):
            raise OptionError(f"prepare(mod, params) must return the module, not {type(prepared).__name__}.")
        return prepared

    return prepare


def _report(error: Exception, frames: traceback.StackSummary, events: Events) -> None:
    theirs = [frame for frame in frames if not frame.filename.startswith(WORKER_FOLDER)]
    summary = "".join(traceback.format_exception_only(type(error), error))
    events.emit(
        "error",
        text="Traceback (most recent call last):\n" + "".join(traceback.format_list(theirs)) + summary,
        frames=[[Path(frame.filename).name, frame.lineno, frame.name] for frame in theirs],
        # An importer may have caught a pass's error earlier and left that pass looking open.
        in_pass=any(Path(frame.filename).parts[-2:] == ("ir", "transform.py") for frame in theirs),
        out_of_memory=isinstance(error, MemoryError),
    )
