"""Reads the output of TVM_LOG_DEBUG, and our own log, into a limited number of records."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import msgspec

from tvm_triage.logs.operators import called_operators
from tvm_triage.logs.spec import source_key
from tvm_triage.logs.text import BLOCK_SIZE, read_blocks, undecorate
from tvm_triage.wording import counted
from tvm_triage.worker.protocol import LOG_MARK, Logged

TVM, OURS = "TVM", "tvm-triage"

MAX_RECORD_CHARACTERS = 20_000
# A failure is at the end of a log, so most of the room goes there.
FIRST_RECORDS, FIRST_CHARACTERS = 500, 200_000
LAST_RECORDS, LAST_CHARACTERS = 4_500, 1_800_000

_SHOWN_RECORDS, _SHOWN_CHARACTERS = 20, 600

# A record runs up to the next one, the tracer's next marker, or the report of an error.
_BOUNDARY = re.compile(
    r"\n(?=\[\d\d:\d\d:\d\d\] |\[tvm-triage\] |Traceback \(most recent|terminate called |Fatal Python error)"
)
_HEADER = re.compile(r"\[\d\d:\d\d:\d\d\] ([^\n]{1,1000}?):(\d{1,9}):(?: |$)", re.MULTILINE)
_MARKER = re.compile(r"\[tvm-triage\] in (?:run (\d{1,9})|no run)$", re.MULTILINE)
_LABELS = re.compile(r"(?:(?:VM )?[\w.]{1,200}:(?: |$)){0,100}", re.MULTILINE)
_EXECUTING = re.compile(r"Executing \w+ pass with")
_PASS_LIKE = re.compile(r"VM \w+|[a-z_]+\.[\w.]+|[A-Z][a-z0-9]*[A-Z][A-Za-z0-9]*|Build|Inline|Legalize")


@dataclass(frozen=True)
class Record:
    file: str
    """The path below src/, such as "ir/transform.cc"."""
    line: int
    context: tuple[str, ...]
    """The passes and phases that TVM says are open, outermost first."""
    body: str
    run: int | None = None
    """An index into the trace's runs, where the log has the tracer's markers."""
    cut: int = 0
    """How many characters were left off the end of the body."""
    own: bool = False
    """tvm-triage wrote it, not TVM. `file` is then the part of TVM that it is about, and `line` is 0."""

    @property
    def source(self) -> str:
        return OURS if self.own else TVM

    @property
    def place(self) -> str:
        return f"[{OURS}] {self.file}" if self.own else f"{self.file}:{self.line}"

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
        return ": ".join((self.place, *self.context, self.body)) + rest


@dataclass(frozen=True)
class Log:
    records: tuple[Record, ...] = ()
    """All of a short log; the first and the last of a long one."""
    total: int = 0
    last_lowered: Record | None = None
    """The record of `last_operators`, whether or not it is among `records`."""
    last_operators: tuple[str, ...] = ()
    """In our log, those that TVM began and never finished. Else those of the last function in TVM's own log."""
    of_reduced_model: bool = False
    """It is from a build of the first finding's reduced model, and not of the user's."""

    @property
    def left_out(self) -> int:
        return self.total - len(self.records)

    @property
    def sources(self) -> list[str]:
        return sorted({record.source for record in self.records})

    @property
    def files(self) -> list[str]:
        return sorted({record.file for record in self.records})

    @property
    def passes(self) -> list[str]:
        return sorted({name for record in self.records for name in record.context})

    def filter(
        self,
        text: str | None = None,
        *,
        file: str | None = None,
        pass_name: str | None = None,
        run: int | None = None,
        own: bool | None = None,
    ) -> "Log":
        """Keep the records that meet every condition. Records that were left out still count, since they may match."""
        chosen = (record for record in self.records if own in (None, record.own))
        records = tuple(record for record in chosen if record.matches(text, file, pass_name, run))
        return replace(self, records=records, total=len(records) + self.left_out)

    def summary(self) -> str:
        text = counted(len(self.records), "record") + " of the reduced model" * self.of_reduced_model
        if own := sum(record.own for record in self.records):
            text += f", {'all' if own == len(self.records) else f'{own:,}'} written by {OURS} and not by TVM"
        if self.left_out:
            text += f"; {self.left_out:,} more from the middle of the log were left out"
        if self.last_operators:
            label = "Never finished" if self.last_lowered and self.last_lowered.own else "Lowered last"
            text += f". {label}: {', '.join(self.last_operators)}"
        return text + "."

    def last(self, count: int) -> tuple[Record, ...]:
        return self.records[max(0, len(self.records) - count) :]

    def text(self, limit: int = _SHOWN_RECORDS) -> str:
        shown = [str(_shortened(record, _SHOWN_CHARACTERS)) for record in self.last(limit)]
        which = f" The last {len(shown)}:" if len(shown) < len(self.records) else ""
        return "\n".join([self.summary() + which, *shown])

    def __str__(self) -> str:
        return self.text()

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
    """Read a log of any size, plain or gzipped. The conditions apply while reading, so they cover the whole log."""
    window, unfinished, last_lowered = _Window(), _Unfinished(), None
    for record in _records(read_blocks(path), unfinished):
        if not record.own and record.body.startswith("lowering:") and "te_compiler" in record.file:
            last_lowered = record
        if record.matches(text, file, pass_name, run):
            window.add(record)
    if unfinished.operators:
        return Log((*window.first, *window.last), window.total, unfinished.record, unfinished.operators)
    operators = called_operators(last_lowered.body.partition("\nfor target:")[0]) if last_lowered else ()
    return Log((*window.first, *window.last), window.total, last_lowered, operators)


@dataclass
class _Unfinished:
    """The operators that TVM is working on, by our own log so far, and the last record that began one."""

    operators: tuple[str, ...] = ()
    record: Record | None = None


class _Window:
    """Keeps the first and the last records, up to a count and a size."""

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


def _records(blocks: Iterable[str], unfinished: _Unfinished) -> Iterator[Record]:
    run = None
    for entry, cut in _entries(blocks):
        if header := _HEADER.match(entry):
            context, body = _split_context(entry[header.end() :])
            yield Record(source_key(header[1].replace("\\", "/")), int(header[2]), context, body.strip(), run, cut)
        elif marker := _MARKER.match(entry):
            run = int(marker[1]) if marker[1] else None
        elif logged := _own_entry(entry):
            record = Record(logged.file, 0, logged.passes, logged.body, run, own=True)
            unfinished.operators = logged.unfinished
            if logged.begins_operator:
                unfinished.record = record
            if logged.file:
                yield record


def _own_entry(entry: str) -> Logged | None:
    mark, _, line = entry.partition("\n")[0].partition(" ")
    try:
        return msgspec.json.decode(line, type=Logged) if mark == LOG_MARK else None
    except (msgspec.DecodeError, RecursionError):  # A crash cut the line short.
        return None


def _entries(blocks: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Yield the start of the text between two boundaries, and the number of characters that were cut off."""
    kept, length = "", 0
    for text in _at_line_ends(blocks):
        more, *pieces = _BOUNDARY.split(undecorate(text))
        kept, length = kept + more[: MAX_RECORD_CHARACTERS - len(kept)], length + len(more)
        for piece in pieces:
            yield kept, length - len(kept)
            kept, length = piece[:MAX_RECORD_CHARACTERS], len(piece)
    yield kept, length - len(kept)


def _at_line_ends(blocks: Iterable[str]) -> Iterator[str]:
    """Cut the text just before line ends, so that no boundary is cut in two. Only a huge line is cut inside."""
    rest = "\n"
    for block in blocks:
        text = rest + block
        end = text.rfind("\n", -BLOCK_SIZE)
        text, rest = (text, "") if end < 0 else (text[:end], text[end:])
        yield text
    yield rest.removesuffix("\n")


def _split_context(message: str) -> tuple[tuple[str, ...], str]:
    """Split the context from the message. Both use ": ", so a label is context only if it looks like a pass name."""
    labels = _LABELS.match(message)
    names = [name.lstrip() for name in labels[0].split(":")[:-1]] if labels else []
    if not _EXECUTING.match(message, len(": ".join(names)) + 2):
        while names and not _PASS_LIKE.fullmatch(names[-1]):
            names.pop()
    return tuple(names), message[len(": ".join(names)) + 1 :] if names else message
