"""Places in TVM's source: reading a function of the installed TVM, and linking to it."""

import ast
import base64
import difflib
import hashlib
import re
import tokenize
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from tvm_triage.errors import InputError
from tvm_triage.runtime.toolchains import ToolchainInfo
from tvm_triage.wording import counted

UPSTREAM = "https://github.com/apache/tvm/blob/"
PACKAGE = "python/tvm/"
LINK = re.compile(rf"{re.escape(UPSTREAM)}[0-9a-f]+(?:/\w[\w.%-]*)+(?:#L\d+)?")
RELEASE = re.compile(r"\d+\.\d+\.\d+(?:rc\d+)?(?:\.post\d+)?")


@dataclass(frozen=True)
class Listing:
    """A function as it is installed."""

    first_line: int
    text: str
    ran: tuple[int, ...]
    """The lines that ran for the reduced model."""

    @property
    def lines(self) -> list[tuple[int, bool, str]]:
        """Each line's number, whether it ran, and its text."""
        return [
            (number, number in self.ran, text) for number, text in enumerate(self.text.split("\n"), self.first_line)
        ]

    def __repr__(self) -> str:
        return "\n".join(f"{number:5} {'▶' if has_run else ' '} {text}" for number, has_run, text in self.lines)


@dataclass(frozen=True, repr=False)
class Patch:
    """A changed copy of one of TVM's functions. It prints as a diff."""

    file: str
    first_line: int
    before: str
    after: str

    def __repr__(self) -> str:
        above = [""] * (self.first_line - 1)
        old, new = ([*above, *text.split("\n")] for text in (self.before, self.after))
        return "\n".join(difflib.unified_diff(old, new, f"a/{self.file}", f"b/{self.file}", n=0, lineterm="")) + "\n"


@dataclass(frozen=True, repr=False)
class Place:
    """A place in TVM where the fix may belong. What is not known is None."""

    file: str | None
    """From the root of TVM's repository."""
    function: str | None
    line: int | None
    why: str
    confidence: Literal["likely", "possible"] = "possible"
    """Likely means that the origin was established, and that nothing else of that step is suspected as much."""
    url: str | None = None
    listing: Listing | None = None

    @property
    def position(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file or ""

    @property
    def link(self) -> str | None:
        """The url, if it leads to TVM's repository. A stored report may hold any text."""
        return self.url if self.url and LINK.fullmatch(self.url) else None

    def patched(self, old: str, new: str) -> Patch:
        """Return a copy of this function with `old` replaced by `new`. `old` must be in it exactly once."""
        if self.listing is None or self.file is None:
            raise InputError(f"The report holds no source of {self}. It has that only for Python, and not once saved.")
        if not (isinstance(old, str) and isinstance(new, str) and old):
            raise InputError("A patch needs two texts: the one to replace, which cannot be empty, and the new one.")
        before = self.listing.text
        if (count := before.count(old)) != 1:
            raise InputError(f"{old!r} must be in {self} exactly once, but it is there {counted(count, 'time')}.")
        after = before.replace(old, new)
        try:
            ast.parse(f"if True:\n{after}" if after[:1].isspace() else after)
        except (SyntaxError, ValueError) as error:
            raise InputError(f"With this change the function is not valid Python: {error.args[0]}.") from None
        return Patch(self.file, self.listing.first_line, before, after)

    def __repr__(self) -> str:
        return ", ".join(filter(None, (self.function, self.position)))


@dataclass(frozen=True)
class Definition:
    """A function or a method with all that is nested in it, or a statement that holds a lambda."""

    file: str
    """From the folder of TVM's Python package."""
    name: str | None
    line: int
    lines: range
    """They begin with its decorators."""
    text: str
    mentions: int
    """How often its file calls it."""


def definition_at(package: Path, file: str, line: int) -> Definition | None:
    path = package / file
    try:
        return next((found for found in _definitions(path, file, path.stat().st_mtime_ns) if line in found.lines), None)
    except (OSError, SyntaxError, ValueError):  # The source is gone, or is for a newer Python than ours.
        return None


@lru_cache(maxsize=64)
def _definitions(path: Path, file: str, _changed_at: int) -> list[Definition]:
    with tokenize.open(path) as opened:
        source = opened.read()
    lines, found = source.split("\n"), []
    waiting = [("", node) for node in ast.parse(source).body]
    calls = re.findall(r"(\w+)\(", source)
    for prefix, node in waiting:
        if isinstance(node, ast.ClassDef):
            waiting += [(f"{prefix}{node.name}.", inner) for inner in node.body]
            continue
        name = node.name if isinstance(node, ast.FunctionDef) else None
        first, last = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))), node.end_lineno or 0
        text, whole = "\n".join(lines[first - 1 : last]), f"{prefix}{name or ''}".rstrip(".") or None
        mentions = 0 if name is None else calls.count(name) - source.count(f"def {name}(")
        found.append(Definition(file, whole, node.lineno, range(first, last + 1), text, mentions))
    return found


def url_of(place: Place, toolchain: ToolchainInfo, package: Path) -> str | None:
    """Link only for an unchanged file of an Apache release. Any other build's commit may exist nowhere else."""
    records = list(package.parent.glob("apache_tvm-*.dist-info"))
    is_release = RELEASE.fullmatch(toolchain.version) and not toolchain.vendor and len(records) == 1
    if not (place.file and toolchain.commit and is_release):
        return None
    if place.file.startswith(PACKAGE) and not _is_as_released(records[0], place.file.removeprefix("python/")):
        return None
    return f"{UPSTREAM}{toolchain.commit}/{quote(place.file)}" + (f"#L{place.line}" if place.line else "")


def _is_as_released(record: Path, file: str) -> bool:
    listed = PathDistribution(record).read_text("RECORD") or ""
    digest = base64.urlsafe_b64encode(hashlib.sha256((record.parent / file).read_bytes()).digest())
    return f"{file},sha256={digest.decode().rstrip('=')}," in listed
