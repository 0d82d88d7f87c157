"""Finds a hang in a call of TVM that was not written down. The owner of the process times those that were."""

from __future__ import annotations

import _thread
import os
import sys
import time
from types import FrameType

from . import runs
from .messages import CallBegan, Stuck
from .places import is_tvm_file, line_in
from .recorder import Call, Recorder

SECONDS_BETWEEN_LOOKS = 0.5


def start(recorder: Recorder) -> None:
    """`threading` does not list this kind of thread, so a script that joins all threads does not wait for it."""
    _thread.start_new_thread(_watch, (recorder,))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _thread.start_new_thread(_watch, (recorder,)))


def _watch(recorder: Recorder) -> None:
    since: dict[tuple[FrameType, int], float] = {}
    while True:
        time.sleep(SECONDS_BETWEEN_LOOKS)
        now, frames = time.monotonic(), sys._current_frames()
        in_tvm = (frame for thread, frame in frames.items() if thread not in recorder.open_calls and _is_in_tvm(frame))
        since = {place: since.get(place, now) for place in ((frame, frame.f_lasti) for frame in in_tvm)}
        del frames  # Or the variables of the script's functions would live longer than they should.
        for (frame, _), started in since.items():
            if now - started > recorder.job.timeout and (line := line_in(recorder.job, frame)):
                recorder.emit(Stuck(line, _run_in(recorder, frame, line)))
                return


def _is_in_tvm(frame: FrameType) -> bool:
    return is_tvm_file(frame.f_code.co_filename) or _is_run(frame)


def _is_run(frame: FrameType) -> bool:
    return (frame.f_code.co_filename, frame.f_code.co_name) == (runs.__file__, "run")


def _run_in(recorder: Recorder, frame: FrameType | None, line: int) -> CallBegan | None:
    """Write down the run that the frame belongs to, if it belongs to one."""
    while frame and not _is_run(frame):
        frame = frame.f_back
    if frame is None:
        return None
    call = Call(None, frame.f_locals["args"], {}, line)
    with recorder.busy():
        return recorder.begin("run", frame.f_locals["handler"](recorder, call), call)
