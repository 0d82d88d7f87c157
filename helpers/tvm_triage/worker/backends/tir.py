"""Watches the build of TIR functions. Each step of their schedule is traced as if it were a pass."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, Mapping

import tvm

from ..events import Events
from ..frontends.tir import SCHEDULING
from ..kernel_messages import STEP_PREFIX
from ..protocol import Compile, Tensor
from ..recipe import RECIPE_FILE
from ..tracer import Tracer

PASSES = (getattr(tvm, "tirx", None) or tvm.tir).transform
STORES_TYPES = False


def tensor_types(expressions: Mapping[str, Any]) -> dict[str, Tensor]:
    return {}


def module_with_weights(variables: dict[str, Any]) -> Any:
    return variables["mod"]


def log_operators(log: object) -> None:
    """TIR has no operators to lower, so the log holds only the passes."""


def watch_functions(job: Compile, events: Events, tracer: Tracer) -> None:
    def traced(name: str, primitive: Any) -> Any:
        @functools.wraps(primitive)
        def step(schedule: Any, *args: Any, **kwargs: Any) -> Any:
            if sys._getframe(1).f_code.co_filename != RECIPE_FILE:
                return primitive(schedule, *args, **kwargs)
            tracer.begin(schedule.mod, STEP_PREFIX + name)
            result = primitive(schedule, *args, **kwargs)
            tracer.end(schedule.mod, STEP_PREFIX + name)
            return result

        return step

    for name, method in list(vars(SCHEDULING.Schedule).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(SCHEDULING.Schedule, name, traced(name, method))
