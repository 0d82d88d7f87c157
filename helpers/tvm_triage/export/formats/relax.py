"""Relax TVMScript in a bundle."""

from tvm_triage.export.formats._program import Text

PACKING = Text("mod = tvm.script.from_source(text)")
