"""Keeps the inputs and the outputs of the script's runs, within a share of its time and a limit on the disk."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
from collections import Counter, OrderedDict
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, Callable, Iterator

import numpy as np

from ..arrays import Value, save_values
from ..events import Events
from .messages import Record, RunsLeftOut

ALWAYS_WRITTEN = 3
"""Of the calls from one place in the script."""
FRAMES_OF_A_PLACE = 4
FREE_SECONDS, SHARE_OF_TIME = 0.3, 0.2
MOST_BYTES = 512 << 20
FIRST_FILES_KEPT = LAST_FILES_KEPT = 4


@dataclass(frozen=True, eq=False)
class Output:
    record: Record
    index: int
    shape: tuple[int, ...]
    was_written: bool
    """False for an argument of a kernel that the run did not change."""


class RunLog:
    def __init__(self, events: Events) -> None:
        self._events, self._started = events, perf_counter()
        self.spent = 0.0
        """The seconds that went into writing runs and comparisons down."""
        self.unwritten: dict[int, tuple[Any, ...]] = {}
        """For each build whose latest run was not written down: a function that does so, and its arguments."""
        self._calls: Counter[int] = Counter()
        self._files: OrderedDict[Path, int] = OrderedDict()
        self._outputs: dict[bytes, list[Output]] = {}
        self._inputs: set[bytes] = set()
        self._passed_checks: Counter[tuple[int | None, str | None]] = Counter()
        self._has_left_out = False

    def has_time(self) -> bool:
        """Return True if the caller's call should be written down. This has to be quick."""
        frame: Any = sys._getframe(2)
        place = 0
        for _ in range(FRAMES_OF_A_PLACE):
            place = place * 31 + frame.f_lasti
            frame = frame.f_back or frame
        calls = self._calls[place] = self._calls[place] + 1
        if calls <= ALWAYS_WRITTEN or self.spent < FREE_SECONDS + SHARE_OF_TIME * (perf_counter() - self._started):
            return True
        if not self._has_left_out:
            self._has_left_out = True
            self._events.emit(RunsLeftOut())
        return False

    def write_down_the_latest(self) -> None:
        while self.unwritten:
            write_down: Callable[..., None]
            write_down, *arguments = self.unwritten.popitem()[1]
            write_down(*arguments)

    def save_inputs(self, inputs: dict[str, Value]) -> tuple[Path, list[bytes]]:
        """Return the file, which is the same for equal inputs, and a digest of each array."""
        arrays = leaves(list(inputs.values()))
        digests = list(map(digest, arrays))
        self._inputs.update(digests)
        name = hashlib.sha1(repr((list(inputs), [array.shape for array in arrays], digests)).encode()).hexdigest()
        path = self._events.folder / f"{os.getpid()}-{name}.npz"
        if not path.exists():
            save_values(path, inputs)
            self._files[path] = path.stat().st_size
            self._make_room()
        return path, digests

    def keep_inputs(self, record: Record) -> None:
        self._files.pop(Path(record.inputs or ""), None)

    def add_outputs(self, record: Record, outputs: Value, unchanged: list[bytes]) -> None:
        for index, array in enumerate(leaves(outputs)):
            key = digest(array)
            output = Output(record, index, array.shape, unchanged[index : index + 1] != [key])
            self._outputs.setdefault(key, []).append(output)

    def sources_of(self, array: Any) -> Iterator[Output]:
        """Yield the outputs that hold these bytes, the latest first. Scripts copy and reshape outputs."""
        found = reversed(self._outputs.get(digest(array), ()))
        return (output for output in found if Path(output.record.inputs or "").exists())

    def note_passed_check(self, record: Record) -> bool:
        """Return True for the first check that a built function passes. One is enough to give its tolerance."""
        function = record.build_number, record.entry
        self._passed_checks[function] += 1
        return self._passed_checks[function] == 1

    def was_input(self, array: Any) -> bool:
        return digest(array) in self._inputs

    @property
    def is_empty(self) -> bool:
        return not self._outputs and not self.unwritten

    def _make_room(self) -> None:
        while len(self._files) > FIRST_FILES_KEPT + LAST_FILES_KEPT and sum(self._files.values()) > MOST_BYTES:
            path = list(self._files)[FIRST_FILES_KEPT]
            del self._files[path]
            with contextlib.suppress(OSError):  # A forked process may have removed it.
                path.unlink()


def leaves(value: Value) -> list[Any]:
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [np.asarray(value)]


def digest(array: Any) -> bytes:
    return hashlib.sha1(array.tobytes()).digest() + str(array.dtype.name).encode()
