"""The levels of a build as a ladder, with the values on each side of the step that breaks."""

from tvm_triage.diagnosis.summary import where_it_begins
from tvm_triage.probe.outcome import Origin
from tvm_triage.search.levels import Ladder
from tvm_triage.views.markup import View, render

BADGES = {
    "right": ("green", "✓ right"),
    "wrong": ("red", "✗ wrong"),
    "invalid": ("red", "✗ invalid"),
    "fails": ("red", "✗ fails"),
    "differs": ("amber", "≠ other values"),
    "not checked": ("grey", "○ not checked"),
}
UNKNOWN = "The failure begins below this line. Its origin was not established."


def show_levels(ladder: Ladder, origin: Origin | None) -> View:
    titles = [title[0].upper() + title[1:] for title in map(ladder.title, range(len(ladder.levels)))]
    where = where_it_begins(origin) or UNKNOWN
    lines = [f"{title}: {level.state}" for title, level in zip(titles, ladder.levels, strict=True)]
    html = render("levels", ladder=ladder, origin=origin, titles=titles, where=where, badges=BADGES)
    return View(html, "\n".join([*lines, where]))
