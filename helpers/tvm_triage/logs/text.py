"""Logs as people have them: any common encoding, gzip, colours, CI stamps and Markdown."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TextIO

from tvm_triage.errors import InputError
from tvm_triage.files import as_path
from tvm_triage.limits import MAX_ERROR_TEXT_CHARACTERS

_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\(B|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))")
_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_CI_STAMP = re.compile(rf"\n(?:{_TIME}|\[{_TIME}\])(?: \d\d[OE]\+?)?(?: |(?=\n)|\Z)")
# A Markdown quote, pytest's "E   ", Docker's "#12 3.4 ", a bare clock, and the job and step of `gh run view`.
_MARGIN = re.compile(
    r"^(?: {0,3}>(?!>> ) ?|E(?:   |$)|#\d+ \d+\.\d+ |\d\d:\d\d:\d\d(?:\.\d+)? "
    rf"|(?:[^\t\n]{{1,99}}+\t){{2}}(?={_TIME})){{1,20}}",
    re.MULTILINE,
)
# Colour codes whose escape character did not survive the paste.
_MANGLED_COLOURS = re.compile(r"(?:\^\[|␛|\ufffd|\\x1b|\\033|\\u001b)?\[\d{1,2}(?:;\d{1,3}){0,9}m")
_FENCE = re.compile(r"^ {0,8}(?:```+|~~~(?=[a-z]|$))[\w+-]{0,20} *$\n?", re.MULTILINE)
_TYPOGRAPHY = {"\xa0": " ", "‘": "'", "’": "'", "“": '"', "”": '"', "\ufeff": "", "\u200b": "", "\0": ""}


@contextmanager
def open_text(source: str | os.PathLike[str] | IO[bytes]) -> Iterator[TextIO]:
    """Decode a file or a byte stream as it is read. Line ends become \\n."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the input"
    try:
        if isinstance(source, str | os.PathLike):
            with as_path(source).open("rb") as file:
                yield _decoded(file)
        else:
            yield _decoded(source)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"Cannot read {name}: the gzip data is cut short or damaged.") from error
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error


def read_text(source: str | os.PathLike[str] | IO[bytes]) -> str:
    with open_text(source) as stream:
        return within_limit(stream.read(MAX_ERROR_TEXT_CHARACTERS + 1))


def within_limit(text: str) -> str:
    if len(text) > MAX_ERROR_TEXT_CHARACTERS:
        raise InputError(f"The text is over the limit of {MAX_ERROR_TEXT_CHARACTERS:,} characters: give only its end.")
    return text


def undecorate(text: str) -> str:
    """Whole lines without what terminals and CI systems add."""
    return _CI_STAMP.sub("\n", "\n" + _ESCAPES.sub("", text))[1:]


def clean(text: str) -> str:
    """Pasted text as the program printed it."""
    text = within_limit(text).replace("\r\n", "\n").replace("\r", "\n")
    for typed, plain in _TYPOGRAPHY.items():
        text = text.replace(typed, plain)
    # Twice, since a quote may stand before a stamp or behind it.
    text = _MARGIN.sub("", undecorate(_MARGIN.sub("", _MANGLED_COLOURS.sub("", undecorate(text)))))
    return "\n".join(line.rstrip() for line in _FENCE.sub("", text).split("\n")).strip("\n")


def _decoded(raw: Any) -> TextIO:
    stream: Any = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream)
    return io.TextIOWrapper(stream, encoding=_encoding(stream.peek(200)[:200]), errors="replace")


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # Without a BOM, UTF-16 shows as a zero in every other byte.
    even, odd = start[::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"
