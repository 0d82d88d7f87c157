"""Runs a Relax or Relay module, or a cut of one, in our evaluator."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from .arrays import Value
from .evaluate.graph import Evaluation, evaluate_module
from .evaluate.problems import CannotEvaluate, UndefinedResult
from .events import Events
from .protocol import Parameter, ProgramJob, Unchecked
from .recipe import execute


class ModuleEvaluator:
    def __init__(self, mod: Any, job: ProgramJob, events: Events) -> None:
        self._mod, self._job, self._events = mod, job, events
        with suppress(Exception):  # Then only a call of one of its functions has no value.
            execute(job.setup, {})

    def __call__(self, inputs: dict[str, Value]) -> Value:
        result, unchecked = self._evaluate(inputs)
        if self._job.in_float64:
            return _in_dtypes_of(result, self._evaluate(inputs, in_float64=True).result)
        if unchecked and not self._job.perturb:
            names = tuple(name[len("relax.") :] if name.startswith("relax.") else name for name in unchecked)
            external = tuple(name for name in unchecked if name in names and self._job.model.frontend == "relax")
            is_random = external and not _are_equal(result, self._evaluate(inputs).result)
            self._events.emit(Unchecked(names, external if is_random else ()))
        return result

    def _evaluate(self, inputs: dict[str, Value], in_float64: bool = False) -> Evaluation:
        source = self._job.model
        values = (inputs[name] for name in source.inputs)

        def argument(parameter: Parameter) -> Value:
            return tuple(map(argument, parameter.fields)) if parameter.kind == "tuple" else next(values)

        arguments = list(map(argument, source.parameters) if source.parameters else values)
        entry = "main" if source.frontend == "relay" else source.entry or "main"
        try:
            return evaluate_module(self._mod, entry, arguments, in_float64=in_float64)
        except (CannotEvaluate, UndefinedResult, MemoryError):
            raise
        except Exception as error:  # TVM's errors can still be searched without a reference.
            raise CannotEvaluate(f"The evaluator has a fault of its own: {error!r}") from error


def _in_dtypes_of(like: Value, value: Value) -> Value:
    with np.errstate(all="ignore"):
        return tuple(map(_in_dtypes_of, like, value)) if isinstance(like, tuple) else value.astype(like.dtype)


def _are_equal(one: Value, other: Value) -> bool:
    return all(map(_are_equal, one, other)) if isinstance(one, tuple) else bool(one.tobytes() == other.tobytes())
