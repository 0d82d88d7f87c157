"""Finds the statements with which a script changes TVM itself, such as by adding a converter to an importer."""

from __future__ import annotations

import ast
import contextlib
import linecache
import math
from typing import Iterator

from .messages import Expression
from .places import user_frames
from .source import changed_part_of_tvm, registers
from .spelling import CannotSpell, Origins, Speller, parsed


def changes_to_tvm(origins: Origins) -> Iterator[Expression]:
    """Yield the registrations and the assignments that have run at the top level of the user's files on the stack."""
    frames = list(user_frames())
    running = {frame.f_code.co_filename: frame.f_lineno for frame in frames if frame.f_code.co_name == "<module>"}
    for filename, scope in {frame.f_code.co_filename: frame.f_globals for frame in reversed(frames)}.items():
        for node in parsed(filename).body:
            if (node.end_lineno or 0) >= running.get(filename, math.inf):
                break
            with contextlib.suppress(CannotSpell):
                if registers(node):
                    yield Speller(origins).definition(node, filename, scope)
                elif changed := changed_part_of_tvm(node, scope):
                    title = ast.get_source_segment("".join(linecache.getlines(filename)), changed)
                    yield Speller(origins).statement(str(title), node, filename, scope)
