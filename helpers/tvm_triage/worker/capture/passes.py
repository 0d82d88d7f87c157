"""Records the passes that the script applies, with their arguments and their PassContext."""

from __future__ import annotations

import functools
import re
from dataclasses import replace
from typing import Any, Iterator

import tvm

from ..describe import dialect
from .importers import spelled
from .messages import Context, ScriptPass
from .modules import record_of, remember_module, with_start
from .recorder import Call, Hook, Recorder, Steps, recorded, remembered
from .spelling import Speller

PATTERNS = r"[A-Z]\w+Pattern.__init__"


def current_context(recorder: Recorder) -> Context:
    context = tvm.transform.PassContext.current()
    origin = recorder.origins.of(context)
    config = dict(origin.arguments.get("config") or {}) if origin else {}
    required, disabled = (tuple(map(str, names or ())) for names in (context.required_pass, context.disabled_pass))
    return Context(int(context.opt_level), required, disabled, spelled(recorder, config))


def current_target(recorder: Recorder) -> str | None:
    target = tvm.target.Target.current(allow_none=True)
    return None if target is None else recorder.origins.target_text(target)


def _apply(recorder: Recorder, call: Call) -> Steps:
    applied, mod = call.arguments().values()
    before, context, target = record_of(recorder, mod), current_context(recorder), current_target(recorder)
    recorder.has_applied_passes = True
    members = list(_members(recorder, applied))
    sequence = None if len(members) == 1 and members[0] is applied else recorder.number()
    passes, holds_arrays = [], False
    for member in members:
        speller, origin = Speller(recorder.origins), recorder.origins.of(member)
        expression = speller.expression(member)
        lines = call.line, origin.line if origin else None
        passes.append(ScriptPass(str(member.info.name), expression, *lines, sequence, context, target is not None))
        holds_arrays |= speller.holds_arrays
    call.after_error = lambda record: with_start(recorder, record, mod, len(before.passes))
    result, record = yield replace(
        before, passes=(*before.passes, *passes), context=context, target=target or before.target
    )
    # Printing a module is slow, and of TVM's own passes only these lower the precision.
    may_lower = any(step.expression.is_own or "Precision" in step.expression.text for step in passes)
    if may_lower and (types := _coarse_floats(result)):
        record = replace(record, lowered_to=min(types - _coarse_floats(mod), default=record.lowered_to))
    if not holds_arrays:  # Weights belong in the model, so after BindParams its result is the model.
        remember_module(recorder, result, record)


def _coarse_floats(mod: Any) -> set[str]:
    return set(re.findall(r"\bb?float16\b", str(mod)))


def _members(recorder: Recorder, applied: Any) -> Iterator[Any]:
    """Open a plain Sequential, so that each of its passes can be left out."""
    origin = recorder.origins.of(applied)
    if (
        origin is None
        or origin.function is not tvm.transform.Sequential
        or origin.arguments.get("opt_level")
        or origin.arguments.get("required")
    ):
        yield applied
    else:
        for member in origin.arguments.get("passes") or ():
            yield from _members(recorder, member)


def _watch_pass_classes(recorder: Recorder, apply: Any) -> Any:
    """A pass that is written in Python is a subclass of Pass, and gets its arguments in __init__."""

    def watch(kind: Any, /, **_: Any) -> None:
        if "__init__" in vars(kind):
            kind.__init__ = remembered(recorder, kind.__init__)

    waiting = [tvm.transform.Pass]
    for kind in waiting:
        waiting += kind.__subclasses__()
    for kind in waiting[1:]:
        watch(kind)
    tvm.transform.Pass.__init_subclass__ = classmethod(watch)
    return recorded("pass", _apply)(recorder, apply)


def _with_this_machine(recorder: Recorder, construct: Any) -> Any:
    """In a vendor's fork, plain llvm can mean the vendor's chip. Here it means what it does in our own builds."""
    plain_llvm = str(recorder.job.plain_llvm[dialect()])

    @functools.wraps(construct)
    def construct_target(self: Any, target: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(target, str) and target.split()[:1] == ["llvm"] and "-mtriple" not in target:
            target = target.replace("llvm", plain_llvm, 1)
        construct(self, target, *args, **kwargs)

    return remembered(recorder, construct_target)


HOOKS = [
    Hook(r"tvm\.ir\.transform", "Pass.__call__", _watch_pass_classes),
    Hook(r"tvm\.ir\.transform", "PassContext.__init__", remembered),
    Hook(r"tvm\.(relax\.dpl\.pattern|relax\.transform\.transform|relay\.dataflow_pattern)", PATTERNS, remembered),
    Hook(r"tvm\.target\.target", "Target.__init__", _with_this_machine),
    Hook(r"tvm\.(?!.*\.op\.).*\b(transform|pipeline)\b.*", r"[A-Z]\w+|\w*pipeline|\w+_pass", remembered),
]
