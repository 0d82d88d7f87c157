"""Records the script's builds."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable, Collection

import tvm

from ..frontends.tvmscript import symbol_of
from .authors import note_old_schedule
from .importers import spelled
from .messages import REFUSING_EXECUTOR, Record
from .modules import functions_of, is_kernel_module, parameter_names, record_of, saved, with_start
from .passes import current_context, current_target
from .recorder import Call, Handler, Hook, Recorder, Steps, recorded, remembered

OLD_SCHEDULE_ARGUMENTS = ("args", "name", "binds")


@dataclass
class Built:
    record: Record
    functions: dict[str, Any] = field(default_factory=dict)
    weights: Collection[str] = ()
    """The names of the parameters that Relay's build has bound."""
    files: dict[bytes, tuple[str, int]] = field(default_factory=dict)
    """The name and the number of each file that it was exported to, by the file's digest."""
    loaded: list[Any] = field(default_factory=list)
    """The libraries that were loaded from those files."""
    waiting_inputs: dict[str, dict[int, Any]] = field(default_factory=dict)
    """What set_input has given each function, by position."""
    saved_calls: dict[str, tuple[str, tuple[Any, ...]]] = field(default_factory=dict)
    """The function and the arguments that save_function has stored under each name."""

    @functools.cached_property
    def is_kernels(self) -> bool:
        return bool(self.functions) and is_kernel_module(self.functions)

    @functools.cached_property
    def entries(self) -> dict[str, str]:
        """The names of the functions that the script can call, by their symbols."""
        if self.is_kernels:
            return {symbol_of(function) or name: name for name, function in self.functions.items()}
        return {name: name for name, function in self.functions.items() if type(function).__name__ == "Function"}

    def input_names(self, entry: str) -> list[str]:
        return [name for name in parameter_names(self.functions[entry]) if name not in self.weights]


def remember_library(recorder: Recorder, result: Any, built: Built) -> None:
    """TVM returns a library as it is, or in an attribute of an object."""
    attributes = getattr(result, "__dict__", {})
    for library in (result, *(attributes.get(name) for name in ("mod", "module", "lib"))):
        if library is not None:
            recorder.libraries.set(library, built)


def _build(name: str | None, executor: str | None = None) -> Callable[[Recorder, Any], Any]:
    return recorded("build", _build_handler(name, executor))


def _build_handler(name: str | None, executor: str | None = None) -> Handler:
    """`name` is how a recipe calls the function, or None for the back end's usual call."""

    def handle(recorder: Recorder, call: Call) -> Steps:
        arguments = call.arguments()
        mod = arguments.pop(next(iter(arguments)))
        mod = mod if isinstance(mod, tvm.IRModule) else tvm.IRModule.from_expr(mod)
        record = with_start(recorder, record_of(recorder, mod), mod)
        params = executor and arguments.pop("params", None)
        if params:
            record = _with_weights(recorder, record, params)
        target = arguments.pop("target", None)
        if isinstance(target, (list, tuple)) or type(target).__name__ == "Array":  # From Relay's create_executor.
            target = target[0]
        chosen = recorder.origins.of(arguments.pop("executor", None))
        options = chosen.arguments if chosen else {}
        record = replace(
            record,
            context=current_context(recorder),
            target=current_target(recorder) if target is None else recorder.origins.target_text(target),
            build_number=recorder.number(),
            build_call=name,
            build_arguments=spelled(recorder, arguments),
            executor=options.get("name", executor),
            executor_options=spelled(recorder, options.get("options") or {}),
        )
        built = call.built = Built(record, functions_of(mod), frozenset(params or ()))
        result, built.record = yield record
        recorder.builds.append(built)
        remember_library(recorder, result, built)

    return handle


def _build_kernels(recorder: Recorder, call: Call) -> Steps:
    """An old TE schedule has no list of steps, so we start from the function that it lowers to."""
    arguments = call.arguments()
    first, subject = next(iter(arguments.items()))
    lowering = {name: arguments.pop(name) for name in OLD_SCHEDULE_ARGUMENTS if name in arguments}
    if type(subject).__name__ == "Schedule":
        arguments[first] = tvm.lower(subject, **{"name": "default_function", **lowering})
        note_old_schedule(subject, arguments[first])
    usual = "tvm.tirx.build" if hasattr(tvm, "tirx") else "tvm.tir.build" if hasattr(tvm, "compile") else None
    yield from _build_handler(usual)(recorder, Call(call.function, (), arguments, call.line))


def _watch_refusal(recorder: Recorder, make: Any) -> Any:
    """create_executor refuses some modules before it calls the build. We record that as the build's failure."""

    @functools.wraps(make)
    def make_executor(executor: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return make(executor, *args, **kwargs)
        except ValueError as error:
            if recorder.is_busy or error.__traceback__.tb_next.tb_next:  # type: ignore[union-attr]
                raise
            refusal = error

        def refuse(mod: Any, target: Any) -> None:
            raise refusal

        refuse.__qualname__ = REFUSING_EXECUTOR
        return _build(None, "graph")(recorder, refuse)(executor.mod, executor.target)

    return make_executor


def _with_weights(recorder: Recorder, record: Record, params: dict[str, Any]) -> Record:
    """Relay's build binds the params first. A saved module has to hold them, and an importer makes them again."""
    from tvm import relay

    starts = []
    for start in record.starts:
        if start.is_module:
            mod = tvm.ir.load_json(Path(start.path).read_text(encoding="utf-8"))
            mod["main"] = relay.build_module.bind_params_by_name(mod["main"], params)
            start = saved(recorder, mod, start.passes_done) or start
        starts.append(start)
    return replace(record, starts=tuple(starts))


HOOKS = [
    Hook(r"tvm\.driver\.build_module", "compile", _build(None)),
    Hook(r"tvm\.relax\.vm_build", "build", _build("relax.build")),
    Hook(r"tvm\.relay\.build_module", "build", _build(None, "graph")),
    Hook(r"tvm\.relay\.build_module", "GraphExecutor._make_executor", _watch_refusal),
    Hook(r"tvm\.relay\.backend\.vm", "compile", _build(None, "vm")),
    Hook(r"tvm\.driver\.build_module|tvm\.tirx?\.build", "build", recorded("build", _build_kernels)),
    Hook(r"tvm\.relay\.backend\.executor", "Executor.__init__", remembered),
    Hook(r"tvm\.relay\.backend\.runtime", "Runtime.__init__", remembered),
]
