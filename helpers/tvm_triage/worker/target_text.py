"""Targets as users write them, spelled for TVMs old and new."""

from __future__ import annotations

import json
import platform
import shlex
import sys
from typing import Any

LIST_OPTIONS = ("keys", "mattr", "libs", "cl-opt")
SAME_ARCHITECTURE = {"arm64": "aarch64", "amd64": "x86_64"}


def machine() -> str:
    name = platform.machine().lower()
    return SAME_ARCHITECTURE.get(name, name)


def for_relay(text: str) -> str:
    """A vendor's LLVM can default to the vendor's chip: plain llvm is RISC-V in T-Head's fork."""
    if text.split()[0] == "llvm" and "-mtriple" not in text and sys.platform == "linux" and machine() != "armv7l":
        return f"{text} -mtriple={machine()}-linux-gnu"
    return text


def for_relax(text: str) -> Any:
    """Current TVM takes options only as a dict."""
    if text.lstrip().startswith("{"):
        return json.loads(text)
    kind, *options = shlex.split(text)
    if not options:
        return kind
    target: dict[str, Any] = {"kind": kind}
    for option in options:
        key, _, value = option.lstrip("-").partition("=")
        target[key] = value.split(",") if key in LIST_OPTIONS else int(value) if value.isdigit() else value or True
    return target
