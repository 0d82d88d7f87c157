"""The job that watches which of TVM's own lines run during a build, and its events."""

from __future__ import annotations

from dataclasses import dataclass

from .protocol import Compile, Job


@dataclass(frozen=True)
class WatchLines(Job):
    handler = "lines.run"
    build: Compile
    folders: tuple[str, ...]
    """The parts of TVM's Python package to watch, such as "topi/"."""


@dataclass(frozen=True)
class Installed:
    package: str
    """The folder of TVM's Python package."""
    native_files: tuple[str, ...]
    """The C++ files that TVM's libraries name, from the root of its repository."""


@dataclass(frozen=True)
class LineRan:
    """A line of a function ran for the first time."""

    file: str
    """From the folder of TVM's Python package."""
    line: int


@dataclass(frozen=True)
class ReturnedItsCall(LineRan):
    """At this line a function returned its parameter `call`. That is how a legalisation gives up."""


@dataclass(frozen=True)
class Crashed:
    stack: str
    """The C++ frames, the innermost first."""
