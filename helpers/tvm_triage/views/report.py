"""A diagnosis as static HTML: a fragment for a notebook, or a whole page."""

from markupsafe import Markup

from tvm_triage.diagnosis.findings import Diagnosis, Finding
from tvm_triage.views.figures import plot_errors, plot_sample, plot_timeline
from tvm_triage.views.graph import centre_of, show_errors, show_finding
from tvm_triage.views.levels import show_levels
from tvm_triage.views.logs import show_log
from tvm_triage.views.markup import View, part, render
from tvm_triage.views.passes import run_to_inspect, show_diff, show_trace

_DRAWN_FINDINGS = 6


def to_html(diagnosis: Diagnosis, running: bool = False) -> str:
    """Render the report. It holds no timing, probe count or local folder, so equal findings give equal HTML."""
    pictures = [_picture(diagnosis, finding) for finding in diagnosis.findings[:_DRAWN_FINDINGS]]
    return str(part("root", render("report", diagnosis=diagnosis, pictures=pictures, running=running)))


def page(diagnosis: Diagnosis) -> str:
    """Render the report and its evidence as one HTML file that works offline."""
    sections = _evidence(diagnosis, diagnosis.findings[0]) if diagnosis.findings else {}
    if diagnosis.log and diagnosis.log.total:
        sections["TVM_LOG_DEBUG"] = [show_log(diagnosis.log)]
    return str(render("page", diagnosis=diagnosis, report=Markup(to_html(diagnosis)), sections=sections))


def _picture(diagnosis: Diagnosis, finding: Finding) -> View | None:
    located = any(name in diagnosis.graph.position for name in centre_of(finding))
    return show_finding(diagnosis.graph, finding) if located else None


def _evidence(diagnosis: Diagnosis, finding: Finding) -> dict[str, list[View]]:
    sections: dict[str, list[View]] = {}
    if finding.reduced_text:
        sections["The reduced model"] = [View(part("pre", finding.reduced_text), finding.reduced_text)]
    if finding.levels:
        sections["Levels"] = [show_levels(finding.levels, finding.origin)]
    if (trace := finding.trace) and trace.runs:
        run = run_to_inspect(trace, finding.passes)
        diff = [] if run is None else [show_diff(trace, run)]
        sections["Passes of the reduced model"] = [plot_timeline(trace, run), *diff, show_trace(trace, run)]
    if numerics := finding.numerics:
        errors = [plot_errors(numerics), show_errors(diagnosis.graph, numerics)] if numerics.errors else []
        sections["Numerics"] = ([plot_sample(numerics.sample)] if numerics.sample else []) + errors
    return sections
