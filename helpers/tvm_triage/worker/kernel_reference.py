"""Runs a TIR model, or a cut of one, in our evaluator."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tvm

from .arrays import Value, load_values, save_values
from .evaluate.kernel.nodes import least_stores
from .evaluate.problems import CannotEvaluate, UndefinedResult
from .evaluate.te import evaluate_stages
from .evaluate.tir import BadAccess, UnknownValues, evaluate
from .evaluate.values import dtype_named
from .events import Events
from .frontends import InvalidCut
from .frontends.tir import load
from .kernel_messages import EvaluateKernel
from .protocol import INPUTS, OUTPUTS, ModelSource, NoResult

MOST_TRIALS, LEAST_TRIALS, STORES_OF_ALL_TRIALS = 16, 3, 20_000_000


def run(job: EvaluateKernel, events: Events) -> None:
    entry, inputs = job.model.entry or "main", load_values(events.folder / INPUTS)
    try:
        func = load(job.model, events).variables["mod"][entry]
        with np.errstate(all="ignore"):
            values = _of_stages(job, inputs) if job.stages else dict(zip(job.model.outputs, _wanted(job, func, inputs)))
    except (CannotEvaluate, UndefinedResult, InvalidCut) as error:
        fault = replace(error.fault, kernel=entry) if isinstance(error, BadAccess) else None
        events.emit(NoResult(str(error), isinstance(error, UndefinedResult), fault, isinstance(error, UnknownValues)))
    else:
        save_values(events.folder / OUTPUTS, values)


def _of_stages(job: EvaluateKernel, inputs: dict[str, Value]) -> dict[str, Value]:
    tensors = list(tvm.ir.load_json(Path(job.stages).read_text(encoding="utf-8")))
    values, by_name = evaluate_stages(tensors, _arguments(job.model, inputs))
    outputs = (value for value, argument in zip(values, job.model.arguments) if argument.is_output)
    return {**by_name, **dict(zip(job.model.outputs, outputs))}


def _wanted(job: EvaluateKernel, func: Any, inputs: dict[str, Value]) -> list[Value]:
    arguments = _arguments(job.model, inputs)
    positions = [position for position, argument in enumerate(job.model.arguments) if argument.is_output]

    def outputs(**how: Any) -> list[Value]:
        found = evaluate(func, arguments, **how)
        return [found.get(at, (arguments[at], np.zeros(arguments[at].shape, bool))) for at in positions]

    if job.wanted == "outputs":
        return outputs()
    exact = [values.astype(arguments[at].dtype) for (values, _), at in zip(outputs(is_wide=True), positions)]
    if job.wanted == "float64":
        return exact
    plain = [values.astype("float64") for values, _ in outputs()]
    moves = [np.fmax(0, abs(wide.astype("float64") - own)) for wide, own in zip(exact, plain)]
    rng = np.random.default_rng(0)
    for _ in range(min(MOST_TRIALS, max(LEAST_TRIALS, STORES_OF_ALL_TRIALS // max(least_stores(func.body), 1)))):
        trial = outputs(noise=rng)
        moves = [np.fmax(move, abs(new.astype("float64") - own)) for move, (new, _), own in zip(moves, trial, plain)]
    return moves


def _arguments(source: ModelSource, inputs: dict[str, Value]) -> list[Value]:
    """An output that is no input starts as zeros, as it does in the recipe."""
    given = [inputs[name] for name in source.inputs]
    return [
        np.zeros(a.tensor.shape, dtype_named(str(a.tensor.dtype))) if a.input is None else given[a.input]
        for a in source.arguments
    ]
