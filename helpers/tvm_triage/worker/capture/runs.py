"""Records a run of a compiled function: its inputs and its outputs.

Each executor has a few compiled functions through which all its Python methods run a model. We watch those.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from time import perf_counter
from typing import Any, Callable

import numpy as np

from ..arrays import Value
from ..recipe import to_numpy
from .builds import Built
from .modules import parameter_names
from .recorder import Call, Handler, Recorder, Steps

DEFAULT_SYMBOLS = ("main", "__tvm_main__", "__tvm_ffi_main")


def handler_for(built: Built, module: Any, symbol: str) -> Handler | None:
    """Return the handler for the calls of this function of a library, if they are runs."""
    if built.is_kernels:
        if symbol not in built.entries and symbol not in DEFAULT_SYMBOLS:
            return None
        return functools.partial(_run_kernel, built, built.entries.get(symbol) if len(built.functions) > 1 else None)
    if symbol in ("run", "run_from_inputs") and built.record.executor != "vm" and symbol not in built.entries:
        return functools.partial(_run_graph, built, module)
    if symbol in ("invoke", "invoke_stateful", "invoke_return_to_device"):
        return functools.partial(_invoke, built, module)
    if symbol in built.saved_calls or (symbol in built.entries and not built.record.executor):
        return functools.partial(_run_function, built, symbol)
    return None


def watched(recorder: Recorder, built: Built, handler: Handler, function: Any) -> Callable[..., Any]:
    """Write each run down before it is made, while there is time. Of the others, keep only the latest."""
    log, key = recorder.runs, id(built)

    def run(*args: Any) -> Any:
        if recorder.open_calls and recorder.is_busy:
            return function(*args)
        if log.has_time():
            log.unwritten.pop(key, None)
            started, call = perf_counter(), Call(function, args, {}, recorder.line())
            try:
                return recorder.record("run", handler, call)
            finally:
                log.spent += perf_counter() - started - call.seconds
        try:
            result = function(*args)
        except Exception as error:
            _write_down_later(recorder, handler, args, error, recorder.line())
            raise
        log.unwritten[key] = _write_down_later, recorder, handler, args, result
        return result

    return run


def _write_down_later(
    recorder: Recorder, handler: Handler, args: tuple[Any, ...], result: Any, line: int | None = None
) -> None:
    """Record a run that has already ended with this result or error."""

    def repeat(*_: Any) -> Any:
        if isinstance(result, Exception):
            raise result
        return result

    with contextlib.suppress(Exception):
        recorder.record("run", handler, Call(repeat, args, {}, line))


def keeping_arguments(built: Built, symbol: str, function: Any) -> Callable[..., Any]:
    """Watch one of the functions that give a virtual machine the arguments for a later run."""

    def set_input(entry: str, *args: Any) -> None:
        built.waiting_inputs[entry] = dict(enumerate(args))

    def set_one_input(entry: str, which: int | str, value: Any) -> None:
        position = built.input_names(entry).index(which) if isinstance(which, str) else which
        built.waiting_inputs.setdefault(entry, {})[position] = value

    def save_function(entry: str, name: str, _returns: int, *args: Any) -> None:
        built.saved_calls[name] = entry, args

    keepers: dict[str, Any] = {keep.__name__: keep for keep in (set_input, set_one_input, save_function)}

    def call_and_keep(*args: Any) -> Any:
        result = function(*args)
        with contextlib.suppress(Exception):
            keepers[symbol](*args)
        return result

    return call_and_keep


def _record_run(
    recorder: Recorder, built: Built, entry: str | None, inputs: dict[str, Value], read: Callable[[Any], Any]
) -> Steps:
    path, digests = recorder.runs.save_inputs(inputs)
    result, record = yield replace(built.record, entry=entry, inputs=str(path))
    recorder.runs.add_outputs(record, to_numpy(read(result)), digests if built.is_kernels else [])


def _run_kernel(built: Built, entry: str | None, recorder: Recorder, call: Call) -> Steps:
    """A kernel writes into its arguments, so each of them counts as an input and as an output."""
    yield from _record_run(recorder, built, entry, _numbered(call.args), lambda _: call.args)


def _run_function(built: Built, symbol: str, recorder: Recorder, call: Call) -> Steps:
    entry, args = built.saved_calls.get(symbol, (symbol, call.args))
    yield from _record_run(recorder, built, entry, _numbered(args), lambda result: result)


def _invoke(built: Built, machine: Any, recorder: Recorder, call: Call) -> Steps:
    """invoke_return_to_device is given a device and the arguments. The others take those of set_input."""
    entry, waiting = call.args[0], built.waiting_inputs.get(call.args[0], {})
    args = call.args[3:] or tuple(waiting[position] for position in sorted(waiting))
    names = built.input_names(entry) if built.record.executor else []
    inputs = dict(zip(names, map(_to_array, args))) if len(names) == len(args) else _numbered(args)

    def read(result: Any) -> Any:
        if result is not None:
            return result
        if built.record.executor:
            return [machine["get_output"](index) for index in range(machine["get_num_outputs"]())]
        return read_relax()

    def read_relax(*place: int) -> Any:
        count = machine["get_output_arity"](entry, *place)
        return machine["get_output"](entry, *place) if count < 0 else [read_relax(*place, n) for n in range(count)]

    yield from _record_run(recorder, built, entry, inputs, read)


def _run_graph(built: Built, executor: Any, recorder: Recorder, call: Call) -> Steps:
    """Read the inputs back from the executor, because there are many ways to set them."""
    given = dict(zip(call.args[2::2], call.args[3::2]))  # run_from_inputs takes a device, then names and values.
    inputs, main = {}, built.functions.get("main")
    for name, parameter in zip(parameter_names(main), main.params) if main else ():
        if name in given or executor["get_input_index"](name) >= 0:
            inputs[name] = _to_array(given[name] if name in given else executor["get_input"](name))
        elif kind := parameter.type_annotation:  # A weight, or an input that nothing reads.
            inputs[name] = np.zeros([int(size) for size in kind.shape], str(kind.dtype))
    outputs = range(executor["get_num_outputs"]())
    yield from _record_run(recorder, built, "main", inputs, lambda _: [executor["get_output"](n) for n in outputs])


def _numbered(args: tuple[Any, ...]) -> dict[str, Value]:
    return {f"arr_{position}": _to_array(value) for position, value in enumerate(args)}


def _to_array(value: Any) -> Value:
    if isinstance(value, (list, tuple)):
        return list(map(_to_array, value))
    return value if isinstance(value, (np.ndarray, np.generic)) else to_numpy(value)
