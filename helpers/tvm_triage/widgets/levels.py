"""At which step of the build the failure begins."""

import ipywidgets as ui

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.diagnosis.summary import where_it_begins
from tvm_triage.views.levels import show_levels
from tvm_triage.widgets.panel import html, note


def levels_tab(finding: Finding | None) -> ui.Widget:
    if finding and finding.levels:
        return html(show_levels(finding.levels, finding.origin))
    if finding is None:
        return note("No failure was found, so no levels were compared.")
    if finding.stage in ("model", "import"):
        why = "The failure comes before TVM's build begins, so there are no levels to compare."
    elif finding.stage in ("pass", "codegen") and finding.symptom != "error":
        why = "The build crashes or hangs, so its levels were not compared."
    else:
        why = "The levels were not compared. That needs a reduced model, and a full diagnosis that runs to its end."
    return note(f"{where_it_begins(finding.origin)} {why}".strip())
