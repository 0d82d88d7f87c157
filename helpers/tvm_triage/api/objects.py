"""Turns a notebook's models and passes into what a Case holds. Passes and schedules are recorded, as a script's are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tvm_triage import scratch
from tvm_triage.backends import BACKENDS, backend_of
from tvm_triage.backends.build import Build
from tvm_triage.errors import InputError
from tvm_triage.formats.script import from_notebook
from tvm_triage.formats.torchscript import TORCHSCRIPT
from tvm_triage.runtime import toolchains
from tvm_triage.worker.capture.messages import Record
from tvm_triage.worker.live import hand_over, objects
from tvm_triage.worker.live.messages import CannotHandOver, Written
from tvm_triage.worker.live.values import classes_of, is_ir

ABOUT_PASSES = (
    "A pass does not show its arguments, so write it in the call, as in passes=[FuseOps(2)], or give its name."
)


@contextmanager
def handing_over() -> Iterator[Path]:
    """Yield a folder for the notebook's objects."""
    folder = scratch.new_folder()
    try:
        with scratch.writing():
            yield folder
    except CannotHandOver as error:
        raise InputError(str(error)) from None
    finally:
        scratch.remove(folder)


def readable(model: Any, inputs: Any, build: Build) -> tuple[Any, Build]:
    """Return a model that one of the formats reads, and the build with what else the given model held."""
    if objects.is_torch_module(model):
        from tvm_triage.runtime.identity import identify

        backend = BACKENDS.get(build.toolchain) or backend_of(identify(build.toolchain, TORCHSCRIPT.framework))
        with handing_over():
            return objects.torch_graph(model, inputs, for_relay=backend is TORCHSCRIPT.backend), build
    if objects.is_relax_module(model):
        with handing_over() as folder:
            text, entry = objects.relax_text(model, inputs, build.entry, folder / "module.json")
        return text, replace(build, entry=entry)
    if ("tvm", "Schedule") in classes_of(model) and hasattr(model, "trace"):
        return _with_steps(model, build)
    return objects.as_module(model) if is_ir(model) else model, build


def holds_passes(value: Any) -> bool:
    return any(("tvm", "Pass") in classes_of(item) for item in (value if isinstance(value, list | tuple) else [value]))


def recorded_passes(passes: Any) -> dict[str, Any]:
    """Return the fields of a Build that apply these pass objects."""
    given = list(passes) if isinstance(passes, list | tuple) else [passes]
    if others := [item for item in given if not holds_passes([item])]:
        raise InputError(f"Give all passes as objects, or all by their names. {others[0]!r} is not a pass object.")
    with handing_over() as folder:
        try:
            written = hand_over.hand_over_passes(passes, folder)
        except CannotHandOver as error:
            raise InputError(f"{error} {ABOUT_PASSES}") from None
        with _calls_of(written) as calls:
            calls = calls[-len(given) :]
    steps = tuple(replace(step, context=None, line=None, made_on_line=None) for call in calls for step in call.passes)
    if len(calls) < len(given) or not all(call.passes for call in calls):
        reason = next((call.gap for call in calls if not call.passes), "")
        raise InputError(" ".join(filter(None, ["One of the passes could not be recorded.", reason, ABOUT_PASSES])))
    return {"script_passes": steps} | ({"setup": calls[-1].setup} if calls[-1].setup else {})


def _with_steps(schedule: Any, build: Build) -> tuple[Any, Build]:
    """A Schedule does not keep the function that it began with. We get that from the notebook's code, if we can."""
    with handing_over() as folder:
        try:
            written = hand_over.hand_over_schedule(schedule, folder)
        except CannotHandOver:
            return schedule.mod, build
        with _calls_of(written) as calls:
            steps = calls[-1].schedule if calls else ()
            if not steps or [step.text for step in steps] != list(map(str, schedule.trace.as_python())):
                return schedule.mod, build
            text = Path(calls[-1].starts[0].path).read_text(encoding="utf-8")
    return text, replace(build, schedule=steps, setup=build.setup or calls[-1].setup)


@contextmanager
def _calls_of(written: Written) -> Iterator[list[Record]]:
    from tvm_triage.probe.recording import recorded

    with recorded(from_notebook(written), toolchains.default(), None) as recording:
        yield [] if recording.last_error else recording.calls
