"""Relax TVMScript as the model."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tvm
from tvm import relax

from ..events import Events
from ..protocol import ModelSource
from . import InvalidCut, Loaded, choose_entry
from .relax_cut import cut
from .relax_table import RelaxTable
from .relax_types import name_of
from .tvmscript import read_file, symbol_of


def _whole(source: ModelSource) -> tuple[Any, str]:
    """Return the module and the name of its entry function."""
    mod = read_file(Path(source.path))
    if not isinstance(mod, tvm.IRModule):
        mod = tvm.IRModule({symbol_of(mod) or "main": mod})
    functions = {name_of(name): found for name, found in mod.functions.items() if isinstance(found, relax.Function)}
    private = [name for name, function in functions.items() if not symbol_of(function)]
    entry = choose_entry(list(functions), source.entry, private)
    if entry in private:  # The build removes a private function that nothing calls.
        mod[entry] = functions[entry].with_attr("global_symbol", entry)
    return mod, entry


def read(source: ModelSource) -> RelaxTable:
    return RelaxTable(*_whole(source))


def _module(source: ModelSource) -> Any:
    if not source.cut:
        return _whole(source)[0]
    table = read(source)
    try:
        with tvm.transform.PassContext():  # The tracer does not see this context.
            return cut(table, source)
    except (RuntimeError, ValueError, TypeError) as error:
        raise InvalidCut("These nodes do not type-check on their own.") from error


def load(source: ModelSource, events: Events) -> Loaded:
    return Loaded({"mod": _module(source)})
