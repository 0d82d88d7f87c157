"""Follows each IRModule from the call that made it, and saves the ones that we did not see being made."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import tvm

from .authors import authors_of, saved_stages
from .changes import changes_to_tvm
from .messages import Record, Start
from .recorder import Recorder

FORMATS = {"tvm.relax": "relax", "tvm.relay": "relay", "tvm.tirx": "tir", "tvm.tir": "tir"}
"""The format of a module, by the package of one of its functions' classes."""


def functions_of(mod: Any) -> dict[str, Any]:
    return {str(getattr(key, "name_hint", None) or key.name): function for key, function in mod.functions.items()}


def is_kernel_module(mod: Any) -> bool:
    """`mod` is a module, or its functions by name."""
    functions = mod if isinstance(mod, dict) else functions_of(mod)
    return all(type(function).__name__ == "PrimFunc" for function in functions.values())


def parameter_names(function: Any) -> tuple[str, ...]:
    return tuple(str(getattr(parameter, "name_hint", None) or parameter.name) for parameter in function.params)


def remember_module(recorder: Recorder, mod: Any, record: Record) -> None:
    if record.starts:
        recorder.modules.set(mod, (functions_of(mod), record))


def record_of(recorder: Recorder, mod: Any) -> Record:
    """Return the calls that made the module. If the script has edited it since, start again from the module itself."""
    functions = functions_of(mod)
    known, record = recorder.modules.get(mod) or ({}, None)
    if record is None or known.keys() != functions.keys() or not all(known[n].same_as(functions[n]) for n in known):
        scheduled = (found.record(recorder) for found in recorder.schedules if found.has_made(list(functions.values())))
        record = next(scheduled, None) or with_start(recorder, new_record(recorder), mod)
        remember_module(recorder, mod, record)
    return record


def new_record(recorder: Recorder) -> Record:
    return Record(setup=tuple(changes_to_tvm(recorder.origins)))


def with_start(recorder: Recorder, record: Record, mod: Any, passes_done: int | None = None) -> Record:
    """Save the module as one more model to start from, unless it is the last one already."""
    done = len(record.passes) if passes_done is None else passes_done
    is_scheduled = bool(record.schedule)
    if any(s.is_module and (s.passes_done, s.is_scheduled) == (done, is_scheduled) for s in record.starts):
        return record
    start = saved(recorder, mod, done)
    if start is None:
        return replace(record, gap="Its module holds no Relax, Relay or TIR function.")
    return replace(record, starts=(*record.starts, replace(start, is_scheduled=is_scheduled)))


def saved(recorder: Recorder, mod: Any, passes_done: int) -> Start | None:
    functions = functions_of(mod)
    packages = {".".join(type(function).__module__.split(".")[:2]) for function in functions.values()}
    format_name = next((name for package, name in FORMATS.items() if package in packages), None)
    if format_name is None:
        return None
    path = recorder.new_path(".json")
    path.write_text(tvm.ir.save_json(mod), encoding="utf-8")
    names = parameter_names(functions["main"]) if format_name == "relay" and "main" in functions else ()
    backend = "" if format_name == "tir" else format_name
    start = Start(format_name, str(path), names, passes_done=passes_done, is_module=True, backend=backend)
    kernels = {name: function for name, function in functions.items() if type(function).__name__ == "PrimFunc"}
    start = replace(start, authors=authors_of(kernels), has_kernels=bool(kernels))
    stages = saved_stages(recorder, list(functions.values()))
    return replace(start, may_follow_passes=recorder.has_applied_passes, stages=stages)
