"""Passes by the names that users give."""

from __future__ import annotations

import difflib
from types import ModuleType
from typing import Any

from .events import OptionError

FUSING_PASSES = ("LegalizeOps", "AnnotateTIROpPattern", "FoldConstant", "FuseOps", "FuseTIR")


def construct_pass(name: str, namespace: ModuleType) -> Any:
    known = [entry for entry in dir(namespace) if entry[0].isupper()]
    if name not in known:
        close = difflib.get_close_matches(name, known, n=3)
        advice = f" Did you mean {' or '.join(close)}?" if close else ""
        raise OptionError(f"{namespace.__name__} has no pass {name!r}.{advice}")
    try:
        made = getattr(namespace, name)()
    except TypeError as error:
        raise OptionError(f"The pass {name} needs arguments, so run it from a prepare file.") from error
    if not hasattr(made, "info"):
        raise OptionError(f"{namespace.__name__}.{name} is not a pass.")
    return made
