"""Relay text in a bundle."""

from tvm_triage.export.formats._program import Text

PACKING = Text("mod, params = relay.fromtext(text), {}")
