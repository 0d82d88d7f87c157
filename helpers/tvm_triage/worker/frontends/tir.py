"""A PrimFunc, or a module of them, as the model. The reduction itself edits TVMScript, outside the worker."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import tvm
import tvm.script  # Relay-era TVM does not import it itself.

from ..events import Events, OptionError
from ..kernel_messages import UNCHECKED, FitSchedule, KernelRead, ReadKernel, StepRefused, refusal_in
from ..options import last_line
from ..protocol import Code, ModelSource
from ..recipe import execute
from . import InvalidCut, Loaded
from .tvmscript import read_file, symbol_of

SCHEDULING = getattr(tvm, "s_tir", None) or tvm.tir
"""The package with Schedule and the checks of blocks. Its name depends on the version."""
PARSER_OPTIONS: dict[str, Any] = (
    {"check_well_formed": False}
    if hasattr(tvm, "compile")
    else {"extra_vars": {"tvm": tvm, "I": tvm.script.ir, "T": tvm.script.tir}}
)
"""Relay-era TVM does not check as it parses. Without these names, its first parse takes many seconds."""


def _module(source: ModelSource) -> Any:
    """Each public function gets its name in the module as its symbol, so that a recipe can call it by that name."""
    path = Path(source.path)
    mod = read_file(path, **PARSER_OPTIONS)
    if not isinstance(mod, tvm.IRModule):
        mod = tvm.IRModule({symbol_of(mod) or "main": mod})
    for name, function in _functions(mod).items():
        if symbol_of(function) != name and (symbol_of(function) or len(mod.functions) == 1 or name == source.entry):
            mod[name] = function.with_attr("global_symbol", name)
    if source.cut and UNCHECKED not in path.read_text(encoding="utf-8") and (problem := _ill_formed(mod)):
        raise ValueError(problem)
    return mod


def _functions(mod: Any) -> dict[str, Any]:
    return {str(getattr(key, "name_hint", None) or key.name): function for key, function in mod.functions.items()}


def _ill_formed(mod: Any) -> str:
    try:
        for function in _functions(mod).values():
            SCHEDULING.analysis.verify_well_formed(function)
    except Exception as error:
        return last_line(error)
    return ""


def load(source: ModelSource, events: Events) -> Loaded:
    try:
        return Loaded({"mod": _module(source)})
    except Exception as error:
        raise InvalidCut("These statements are not a valid function on their own.") from error


def read(job: ReadKernel, events: Events) -> None:
    try:
        mod = _module(job.model)
    except OptionError:
        raise
    except Exception as error:
        said = str(error).strip().partition("\n")[0][:400]
        raise OptionError(f"This TVM cannot read the TIR function: {said}") from error
    functions, text, can_be_parsed = _functions(mod), str(mod.script(show_meta=True)), False
    entries = sorted(
        (name for name in functions if symbol_of(functions[name])), key=lambda name: (name != "main", name)
    )
    if job.model.entry and job.model.entry not in functions:
        choices = ", ".join(sorted(functions))
        raise OptionError(f"The module has no function called {job.model.entry}. Set the entry option to: {choices}.")
    if not entries:
        raise OptionError(f"The module has no public function. Set the entry option to: {', '.join(functions)}.")
    with contextlib.suppress(Exception):
        can_be_parsed = tvm.script.from_source(text, **PARSER_OPTIONS) is not None
    asked = (job.model.entry,) if job.model.entry else tuple(entries)
    events.emit(KernelRead(text, asked, _ill_formed(mod), can_be_parsed))


def fit_schedule(job: FitSchedule, events: Events) -> None:
    """Report the steps that do not apply to this function. Any other error may be the one that we look for."""
    try:
        variables = load(job.model, events).variables
        execute(job.start, variables)
    except Exception:  # The probe reports it.
        return
    for position, step in enumerate(job.steps):
        try:
            execute(step.needs + Code((), (step.text,)), variables)
        except Exception as error:
            # A name is missing if an earlier step was refused. Another count of loops cannot be unpacked.
            text = f"{type(error).__name__}: {error}"
            if not (refusal_in(text) or isinstance(error, NameError) or "to unpack" in text):
                return
            events.emit(StepRefused(position))
