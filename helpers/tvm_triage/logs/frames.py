"""Reads the frames of a traceback, as Python, IPython, pytest and TVM's C++ print them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

MAX_FRAMES = 2_000
_MAX_SOURCE_LINES = 40

_PYTHON = re.compile(r'File "(?P<file>[^"]*)"(?:, line (?P<line>\d{1,9}))?(?:,? in (?P<function>.*))?$')
_PYTEST = re.compile(r"(?P<file>\S+\.(?:py|pxi)):(?P<line>\d{1,9}):(?: in (?P<function>.*)| \w*Error)?$")
_IPYTHON = (
    re.compile(r"(?P<file>(?:Cell|Input) In ?\[\d*\]),(?: line (?P<line>\d{1,9})|)(?:,? in (?P<function>.*))?$"),
    re.compile(r'File (?P<file>[^"\s].{0,500}?):(?P<line>\d{1,9})(?:, in (?P<function>.*))?$'),
    re.compile(r"(?P<file>\S+\.(?:pyc?|pxi)|<ipython-input-[\w-]+>) in (?P<function>\S.*)$"),
)
_NUMBERED = re.compile(r"(?P<arrow>-+> *)?(?P<line>\d{1,9})(?: +(?P<code>.*))?$|\(\.\.\.\)|$")
_NO_SOURCE = "'Could not get source"
_NATIVE = re.compile(r"\[bt\] \(\d|#?\d+:? +(?:0x|_Z|tvm::|std::|TVM\w|operator\(|void |bool |non-virtual )")
_ANY_NATIVE = re.compile(r"\d{1,4}: \S")
_NATIVE_FILE = re.compile(r"at (\S+):(\d{1,9})$")
_CARETS = re.compile(r"[\^~]+$|\.\.\.<\d+ lines?>\.\.\.$")
INNERMOST_FIRST = re.compile(r"Stack trace(?::| returned)|Current thread 0x\w+ \(most recent call first")

TVM_FILE = re.compile(
    r"tvm_ffi|python/(?:tvm|topi|nnvm)/"
    r"|tvm/(?:rela[xy]|ir|tirx?|s_tir|te|topi|_?ffi|runtime|driver|contrib|target|auto\w+|meta_schedule|script|rpc"
    r"|src|include|__init__|build_module|dlight|testing|libinfo|base|support|exec|micro)\b"
)
_LIBRARY_FILE = re.compile(r"(?:site|dist)-packages/|/lib(?:64)?/python\d|/Lib/|\.egg/")
_USERS_FILE = re.compile(r"\.py$|^(?:Cell|Input) In|^<(?:stdin|ipython-input)")


@dataclass(frozen=True)
class Frame:
    file: str = ""
    line: int | None = None
    function: str = ""
    source: str = ""
    """The statement that was running, on one line."""

    @property
    def is_users(self) -> bool:
        return bool(_USERS_FILE.search(self.file)) and not (self.is_tvms or _LIBRARY_FILE.search(self.file))

    @property
    def is_tvms(self) -> bool:
        return bool(TVM_FILE.search(self.file))

    @property
    def file_name(self) -> str:
        return self.file.rpartition("/")[2]

    @property
    def name(self) -> str:
        """The name of a Python function, without the class and the arguments that IPython adds."""
        return self.function.partition("(")[0].rpartition(".")[2]

    def __str__(self) -> str:
        return f"{self.file}, in {self.function}"


def starts_frame(line: str) -> bool:
    return bool(_header(line) or _NATIVE.match(line) or _NATIVE_FILE.match(line) or INNERMOST_FIRST.match(line))


def starts_traceback(line: str) -> bool:
    return "Traceback (most recent call last)" in line


def frames_at(lines: list[str], index: int, is_other: Callable[[str], bool]) -> tuple[list[Frame], int]:
    """Return the frames that start at this line, outermost first, and how many lines they cover.

    Lines have lost their indentation, so `is_other` tells a message from the source line of a frame.
    """
    line = lines[index]
    if INNERMOST_FIRST.match(line):
        frames, length = listed_frames(lines, index + 1)
        return frames[::-1], length + 1
    if header := _header(line):
        if header.re in _IPYTHON:
            return _with_numbered_source(_frame_of(header), lines, index)
        source, length = _source_after(lines, index, is_other)
        return [replace(_frame_of(header), source=source)], length + 1
    return listed_frames(lines, index, native_only=True) if starts_frame(line) else ([], 0)


def listed_frames(lines: list[str], index: int, native_only: bool = False) -> tuple[list[Frame], int]:
    """Read frames that follow each other without source lines, in the order of the text."""
    frames: list[Frame] = []
    length = 0
    for line in following(lines, index - 1, MAX_FRAMES):
        if place := _NATIVE_FILE.match(line):
            frames[-1:] = [Frame(place[1].replace("\\", "/"), int(place[2]), frames[-1].function if frames else "")]
        elif _NATIVE.match(line) or _ANY_NATIVE.match(line):
            frames.append(Frame(function=line))
        elif not native_only and (header := _PYTHON.match(line)):
            frames.append(_frame_of(header))
        else:
            break
        length += 1
    return frames, length


def following(lines: list[str], index: int, limit: int) -> Iterator[str]:
    return (lines[i] for i in range(index + 1, min(len(lines), index + 1 + limit)))


def _header(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(line) for pattern in (_PYTHON, _PYTEST, *_IPYTHON))), None)


def _frame_of(header: re.Match[str]) -> Frame:
    line = header.groupdict().get("line")
    return Frame(header["file"].replace("\\", "/"), int(line) if line else None, header["function"] or "")


def _source_after(lines: list[str], index: int, is_other: Callable[[str], bool]) -> tuple[str, int]:
    """Python 3.13 prints every line of a statement, and older ones only the first."""
    source, length = "", 0
    is_double_spaced = index > 0 and not lines[index - 1]
    for line in following(lines, index, _MAX_SOURCE_LINES):
        if not line and not length and is_double_spaced:
            length = 1
            continue
        is_code = not _CARETS.match(line)
        is_complete = bool(source) and not _is_open(source)
        if not line or starts_frame(line) or starts_traceback(line) or is_other(line) or (is_code and is_complete):
            break
        source, length = f"{source} {line}".strip() if is_code else source, length + 1
    return source, length


def _with_numbered_source(frame: Frame, lines: list[str], index: int) -> tuple[list[Frame], int]:
    """IPython numbers the lines around the one that was running, and marks that one with an arrow."""
    shown = [match for match in takewhile(bool, map(_NUMBERED.match, following(lines, index, 99))) if match]
    for match in shown:
        code = "" if _NO_SOURCE in match[0] else match["code"] or ""
        if match["arrow"]:
            frame = replace(frame, line=int(match["line"]), source=code)
        elif code and _is_open(frame.source):
            frame = replace(frame, source=f"{frame.source} {code}")
    return [frame], len(shown) + 1


def _is_open(source: str) -> bool:
    return source.count("(") + source.count("[") > source.count(")") + source.count("]")


def frames_in(text: str) -> list[Frame]:
    """Return the frames of an error's last traceback, outermost first."""
    lines, frames, index = [line.strip() for line in text.splitlines()], list[Frame](), 0
    while index < len(lines):
        if lines[index] == "Traceback (most recent call last):":  # Relay's C++ frames follow the error's name.
            frames = []
        found, length = frames_at(lines, index, lambda line: False)
        frames, index = frames + found, index + max(length, 1)
    return frames
