"""TVM's target, and the device that runs its code."""

from __future__ import annotations

import sys
from typing import Any

import tvm

from .events import OptionError
from .target_text import SAME_ARCHITECTURE, for_relax, for_relay, machine


def make_target(text: str, relay: bool) -> tuple[Any, Any]:
    """The target, and the string or dict that gives it on this TVM."""
    try:
        spelling = for_relay(text) if relay else for_relax(text)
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
    triple = str(target.attrs.get("mtriple", "") or machine())
    architecture = triple.split("-")[0]
    foreign_system = "android" in triple or ("linux" in triple and sys.platform != "linux")
    return None if SAME_ARCHITECTURE.get(architecture, architecture) != machine() or foreign_system else tvm.cpu()
