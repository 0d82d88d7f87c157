"""Widgets that start from nothing."""

from tvm_triage.api.diagnose import diagnose
from tvm_triage.api.examples import examples
from tvm_triage.api.texts import graph_of
from tvm_triage.probe import toolchains
from tvm_triage.views import paste
from tvm_triage.views import workbench as bench


def workbench() -> bench.Workbench:
    """Pick a model, diagnose it and explore the report, all by clicking."""
    # One that needs no other toolchain installed goes first, and is preset.
    ordered = sorted(examples().items(), key=lambda item: item[1].options["toolchain"] != toolchains.names()[0])
    return bench.workbench(diagnose, dict(ordered), toolchains.names())


def paste_box(text: str = "", model: str = "") -> paste.PasteBox:
    """Paste an error, and read what it shows."""
    return paste.paste_box(text, model, read_graph=graph_of)
