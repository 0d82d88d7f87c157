"""Reads a file of TVMScript, or of JSON from tvm.ir.save_json."""

from __future__ import annotations

import os
import zlib
from pathlib import Path
from typing import Any

import tvm

from ..kernel_messages import UNCHECKED
from .excerpts import relax_script


def symbol_of(function: Any) -> str:
    """Return the name by which a function is called from outside, or "" if it is private."""
    return str(function.attrs["global_symbol"]) if function.attrs and "global_symbol" in function.attrs else ""


def read_file(path: Path, **options: Any) -> Any:
    """Parsing takes longer than building a few nodes, so the first job under each TVM keeps its result."""
    kept = path if path.suffix == ".json" else path.with_name(f"parsed-{zlib.crc32(str(tvm.__file__).encode())}.json")
    if kept.exists():
        return tvm.ir.load_json(kept.read_text(encoding="utf-8"))
    text = relax_script(path.read_text(encoding="utf-8"))
    options = {**options, "check_well_formed": False} if UNCHECKED in text and hasattr(tvm, "compile") else options
    parsed = tvm.script.from_source(text, **options)
    draft = kept.with_suffix(f".{os.getpid()}")
    draft.write_text(tvm.ir.save_json(parsed), encoding="utf-8")
    draft.replace(kept)
    return parsed
