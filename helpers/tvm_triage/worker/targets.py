"""Targets as users write them, on TVMs old and new."""

from __future__ import annotations

import json
import platform
import shlex
import sys
from typing import Any

import tvm

from .events import OptionError

LIST_OPTIONS = ("keys", "mattr", "libs", "cl-opt")
SAME_ARCHITECTURE = {"arm64": "aarch64", "amd64": "x86_64"}


def make_target(text: str, relay: bool) -> tuple[Any, Any]:
    """The target, and the string or dict that gives it on this TVM."""
    try:
        spelling = _for_relay(text) if relay else _for_relax(text)
        return tvm.target.Target(spelling), spelling
    except Exception as error:
        reason = str(error).strip().splitlines()[-1].strip()
        raise OptionError(f"This TVM does not accept the target {text!r}: {reason[:300]}") from error


def device_for(target: Any) -> Any:
    """None if this machine cannot run the target's code."""
    if target.kind.name != "llvm":
        if target.kind.name == "c":
            return None
        device = tvm.device(target.kind.name)
        return device if device.exist else None
    triple = str(target.attrs.get("mtriple", "") or _machine())
    architecture = triple.split("-")[0]
    foreign_system = "android" in triple or ("linux" in triple and sys.platform != "linux")
    return None if SAME_ARCHITECTURE.get(architecture, architecture) != _machine() or foreign_system else tvm.cpu()


def _machine() -> str:
    machine = platform.machine().lower()
    return SAME_ARCHITECTURE.get(machine, machine)


def _for_relay(text: str) -> str:
    """A vendor's LLVM can default to the vendor's chip: plain llvm is RISC-V in T-Head's fork."""
    if text.split()[0] == "llvm" and "-mtriple" not in text and sys.platform == "linux" and _machine() != "armv7l":
        return f"{text} -mtriple={_machine()}-linux-gnu"
    return text


def _for_relax(text: str) -> Any:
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
