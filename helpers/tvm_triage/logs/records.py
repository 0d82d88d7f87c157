"""What a debug build of TVM prints, as a bounded number of records."""

import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TextIO

from tvm_triage.logs.operators import called_operators
from tvm_triage.logs.spec import source_key
from tvm_triage.logs.text import open_text, undecorate
from tvm_triage.wording import counted

MAX_RECORD_CHARACTERS = 20_000
# A failure is at the end of a log, so most of the room goes there.
FIRST_RECORDS, FIRST_CHARACTERS = 500, 200_000
LAST_RECORDS, LAST_CHARACTERS = 4_500, 1_800_000

_BLOCK = 1 << 20
_SHOWN_RECORDS, _SHOWN_CHARACTERS = 20, 600

# A record runs up to the next one, the tracer's next marker, or the report of an error.
_BOUNDARY = re.compile(
    r"\n(?=\[\d\d:\d\d:\d\d\] |\[tvm-triage\] in |Traceback \(most recent|terminate called |Fatal Python error)"
)
_HEADER = re.compile(r"\[\d\d:\d\d:\d\d\] ([^\n]{1,1000}?):(\d{1,9}):(?: |$)", re.MULTILINE)
_MARKER = re.compile(r"\[tvm-triage\] in (?:run (\d{1,9})|no run)$", re.MULTILINE)
_LABELS = re.compile(r"(?:(?:VM )?[\w.]{1,200}:(?: |$)){0,100}", re.MULTILINE)
_EXECUTING = re.compile(r"Executing \w+ pass with")
_PASS_LIKE = re.compile(r"VM \w+|[a-z_]+\.[\w.]+|[A-Z][a-z0-9]*[A-Z][A-Za-z0-9]*|Build|Inline|Legalize")


@dataclass(frozen=True)
class Record:
    file: str
    """As a spec names it, such as "ir/transform.cc"."""
    line: int
    context: tuple[str, ...]
    """The passes and phases that TVM says are open, outermost first."""
    body: str
    run: int | None = None
    """An index into the trace's runs, where the log has the tracer's markers."""
    cut: int = 0
    """How many characters were left off the end of the body."""

    def matches(
        self, text: str | None = None, file: str | None = None, pass_name: str | None = None, run: int | None = None
    ) -> bool:
        return (
            (run is None or run == self.run)
            and (not file or source_key(file) in self.file)
            and (not pass_name or pass_name in self.context or self.body == f"Running pass {pass_name}")
            and (not text or text.casefold() in str(self).casefold())
        )

    def __str__(self) -> str:
        rest = f"\n... {self.cut:,} more characters" if self.cut else ""
        return ": ".join((f"{self.file}:{self.line}", *self.context, self.body)) + rest


@dataclass(frozen=True)
class Log:
    records: tuple[Record, ...] = ()
    """All of a short log; the first and the last of a long one."""
    total: int = 0
    last_lowered: Record | None = None
    """The last function that Relay began to lower, whether or not it is among `records`."""
    last_operators: tuple[str, ...] = ()
    """The operators that this function calls."""

    @property
    def left_out(self) -> int:
        return self.total - len(self.records)

    @property
    def files(self) -> list[str]:
        return sorted({record.file for record in self.records})

    @property
    def passes(self) -> list[str]:
        return sorted({name for record in self.records for name in record.context})

    def filter(
        self, text: str | None = None, *, file: str | None = None, pass_name: str | None = None, run: int | None = None
    ) -> "Log":
        """The records that meet every condition. Those left out stay counted, since any of them might."""
        records = tuple(record for record in self.records if record.matches(text, file, pass_name, run))
        return replace(self, records=records, total=len(records) + self.left_out)

    def summary(self) -> str:
        text = counted(len(self.records), "record")
        if self.left_out:
            text += f"; {self.left_out:,} more from the middle of the log were left out"
        if self.last_operators:
            text += f". Lowered last: {', '.join(self.last_operators)}"
        return text + "."

    def __str__(self) -> str:
        shown = [str(_shortened(record, _SHOWN_CHARACTERS)) for record in self.records[-_SHOWN_RECORDS:]]
        which = f" The last {len(shown)}:" if len(shown) < len(self.records) else ""
        return "\n".join([self.summary() + which, *shown])

    def __repr__(self) -> str:
        return f"<Log: {self.summary()}>"


def read_log(
    path: str | os.PathLike[str],
    text: str | None = None,
    *,
    file: str | None = None,
    pass_name: str | None = None,
    run: int | None = None,
) -> Log:
    """Stream a log of any size, plain or gzipped. Conditions apply while reading, so they reach its middle too."""
    window, last_lowered = _Window(), None
    with open_text(path) as stream:
        for record in _records(stream):
            if record.body.startswith("lowering:") and "te_compiler" in record.file:
                last_lowered = record
            if record.matches(text, file, pass_name, run):
                window.add(record)
    operators = called_operators(last_lowered.body.partition("\nfor target:")[0]) if last_lowered else ()
    return Log((*window.first, *window.last), window.total, last_lowered, operators)


class _Window:
    """The first and the last records, within a count and a size."""

    def __init__(self) -> None:
        self.first: list[Record] = []
        self.last: deque[Record] = deque()
        self.total = self._first_size = self._last_size = 0

    def add(self, record: Record) -> None:
        self.total += 1
        if len(self.first) < FIRST_RECORDS and self._first_size < FIRST_CHARACTERS:
            self.first.append(record)
            self._first_size += _size(record)
            return
        self.last.append(record)
        self._last_size += _size(record)
        while len(self.last) > LAST_RECORDS or self._last_size > LAST_CHARACTERS:
            self._last_size -= _size(self.last.popleft())


def _size(record: Record) -> int:
    return len(record.file) + sum(map(len, record.context)) + len(record.body)


def _shortened(record: Record, limit: int) -> Record:
    return replace(record, body=record.body[:limit], cut=record.cut + max(0, len(record.body) - limit))


def _records(stream: TextIO) -> Iterator[Record]:
    run = None
    for entry, cut in _entries(stream):
        if header := _HEADER.match(entry):
            context, body = _split_context(entry[header.end() :])
            yield Record(source_key(header[1].replace("\\", "/")), int(header[2]), context, body.strip(), run, cut)
        elif marker := _MARKER.match(entry):
            run = int(marker[1]) if marker[1] else None


def _entries(stream: TextIO) -> Iterator[tuple[str, int]]:
    """The start of the text between each two boundaries, and how much more of it there was."""
    kept, length, line_end = "", 0, "\n"
    while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
        # The block's last line end is held back, as it may be the start of a boundary.
        more, *pieces = _BOUNDARY.split(undecorate(line_end + block.removesuffix("\n")))
        line_end = "\n" if block.endswith("\n") else ""
        kept, length = kept + more[: MAX_RECORD_CHARACTERS - len(kept)], length + len(more)
        for piece in pieces:
            yield kept, length - len(kept)
            kept, length = piece[:MAX_RECORD_CHARACTERS], len(piece)
    yield kept, length - len(kept)


def _split_context(message: str) -> tuple[tuple[str, ...], str]:
    """TVM puts only ": " between context and message, so a message's own "Warning: " is told by its looks."""
    labels = _LABELS.match(message)
    names = [name.lstrip() for name in labels[0].split(":")[:-1]] if labels else []
    if not _EXECUTING.match(message, len(": ".join(names)) + 2):
        while names and not _PASS_LIKE.fullmatch(names[-1]):
            names.pop()
    return tuple(names), message[len(": ".join(names)) + 1 :] if names else message
