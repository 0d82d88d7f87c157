"""Records the script's own checks of TVM's outputs: the expected values, and the tolerance."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import time
from collections import Counter
from dataclasses import replace
from typing import Any, Callable, Iterable

import numpy as np

from ..arrays import save_values
from .intent import use_of_check
from .messages import Compared
from .places import is_tvm_file, is_user_file
from .recorder import Hook, Recorder
from .run_log import Output

MOST_DIFFERENCES = 3
"""Of one line of the script."""


def _checking(rtol: float, atol: float) -> Callable[[Recorder, Any], Any]:
    """The tolerance is the function's default, unless its signature has one."""

    def wrap(recorder: Recorder, check: Any) -> Any:
        differences: Counter[tuple[str, int]] = Counter()

        @functools.wraps(check)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1)
            file = caller.f_code.co_filename
            if recorder.is_busy or recorder.runs.is_empty or not (is_user_file(file) or is_tvm_file(file)):
                return check(*args, **kwargs)
            agreed = False
            try:
                with recorder.busy():
                    answer = check(*args, **kwargs)
                agreed = answer is None or bool(answer)
                return answer
            finally:
                place = file, caller.f_lineno
                differences[place] += not agreed
                is_new = not agreed and differences[place] <= MOST_DIFFERENCES
                if is_new or (agreed and recorder.runs.has_time()):
                    started = time.perf_counter()
                    with contextlib.suppress(Exception), recorder.busy():  # It may compare things that are no arrays.
                        if use := use_of_check(caller, check.__name__):
                            _report(recorder, _arguments(check, args, kwargs), (rtol, atol), agreed, use == "required")
                    recorder.runs.spent += time.perf_counter() - started

        return wrapper

    return wrap


def _arguments(check: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = inspect.signature(check).bind(*args, **kwargs)
    except ValueError:  # torch.allclose has no signature.
        return {**dict(zip(("actual", "expected", "rtol", "atol"), args)), **kwargs}
    bound.apply_defaults()
    return dict(bound.arguments)


def _report(
    recorder: Recorder, arguments: dict[str, Any], usual: tuple[float, float], agreed: bool, is_required: bool
) -> None:
    log = recorder.runs
    log.write_down_the_latest()
    first, second = (_as_array(value) for value in list(arguments.values())[:2])
    one = _source(log.sources_of(first))
    other = _source(output for output in log.sources_of(second) if output is not one)
    # An argument that a kernel left as it was counts only if it fails a check, and the other side is no output.
    sources = [s for s in (one, other) if s and s.was_written] or [s for s in (one, other) if s and not agreed][:1]
    if not sources:
        return
    actual, expected = (first, second) if sources[0] is one else (second, first)
    is_plain = log.was_input(expected) or (expected.size != 1 and len(np.unique(expected)) == 1) or not expected.ndim
    if len(sources) == 1 and is_plain and not is_required:  # The script asks whether the output has changed, or is 0.
        return
    if agreed and not (_is_independent(sources, actual, expected) and log.note_passed_check(sources[0].record)):
        return
    path, line = recorder.new_path(".npz"), recorder.line()
    save_values(path, {"expected": _like(expected, actual, sources[0].shape, agreed)})
    rtol, atol = (
        usual[i] if arguments.get(name) is None else arguments[name] for i, name in enumerate(("rtol", "atol"))
    )
    if "decimal" in arguments:
        atol = 1.5 * 10.0 ** -arguments["decimal"]
    records = tuple(replace(s.record, lines={**s.record.lines, **({"compare": line} if line else {})}) for s in sources)
    for record in records:
        log.keep_inputs(record)
    recorder.endings.has_failed_check |= not agreed
    recorder.emit(Compared(records, sources[0].index, str(path), float(rtol), float(atol), agreed, is_required, line))


def _is_independent(sources: list[Output], actual: Any, expected: Any) -> bool:
    """Return False if the expected value of a check that passed may be TVM's own result, which may be wrong.

    Equal bytes suggest that. They still count if the script has code of its own that may change the result on purpose.
    """
    record = sources[0].record
    has_own_code = bool(record.setup) or any(step.expression.is_own for step in record.passes)
    return len(sources) == 1 and (has_own_code or actual.tobytes() != expected.tobytes())


def _source(outputs: Iterable[Output]) -> Output | None:
    return max(outputs, key=lambda output: output.was_written, default=None)


def _as_array(value: Any) -> Any:
    value = value.detach() if hasattr(value, "detach") else value
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value)


def _like(expected: Any, actual: Any, shape: tuple[int, ...], agreed: bool) -> Any:
    """Give the expected value the output's dtype and shape, where the script's check does not tell them apart."""
    converted = expected.astype(actual.dtype)
    if actual.dtype.kind not in "biu" or np.array_equal(converted, expected):
        expected = converted
    if agreed or expected.ndim == 0 or expected.shape == actual.shape:
        return np.broadcast_to(expected, actual.shape).reshape(shape)
    return expected


HOOKS = [
    Hook(r"numpy\.testing", r"assert_(allclose|(array_)?(almost_)?equal)", _checking(0, 0)),
    Hook(r"numpy", r"allclose|array_equal", _checking(0, 0)),
    Hook(r"tvm\.testing\.utils", "assert_allclose", _checking(0, 0)),
    Hook(r"torch\.testing", "assert_close", _checking(1.3e-6, 1e-5)),
    Hook(r"torch", "allclose", _checking(1e-5, 1e-8)),
]
