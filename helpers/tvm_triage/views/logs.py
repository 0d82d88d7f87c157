"""The records of TVM's debug log and of our own, and what we show if there are none."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby

from markupsafe import Markup

from tvm_triage.diagnosis.findings import Diagnosis, Finding
from tvm_triage.diagnosis.summary import suggested_log_spec
from tvm_triage.logs.records import FIRST_RECORDS, LAST_RECORDS, OURS, Log, Record
from tvm_triage.views.markup import View, render
from tvm_triage.views.passes import run_to_inspect, show_trace
from tvm_triage.views.text import portable
from tvm_triage.views.verdict import of_reduced_model

_LINES_AROUND, _MOST_MATCHES = 2, 8
_portable = lru_cache(FIRST_RECORDS + LAST_RECORDS)(portable)  # A filter reads every record at each key.


@dataclass
class _Row:
    """A record as it is shown. The filter reads the same texts as the template."""

    record: Record
    times: int
    is_last_lowered: bool

    @property
    def source(self) -> str:
        return OURS * self.record.own

    @property
    def heading(self) -> str:
        record = self.record
        parts = [record.file if record.own else record.place, " › ".join(record.context)]
        parts += ["" if record.run is None else f"run {record.run}", f"{self.times} times" * (self.times > 1)]
        return " · ".join(filter(None, parts))

    @property
    def flag(self) -> str:
        return ("never finished" if self.record.own else "lowered last") * self.is_last_lowered

    @cached_property
    def body(self) -> str:
        return _portable(self.record.body)


def show_log(log: Log, limit: int = 20, wanted: str = "") -> View:
    """Show the last `limit` records, since a failure is at the end. The text `wanted` is marked and unfolded."""
    records, pattern = log.last(limit), _pattern(wanted)
    helpers = {"marked": lambda text: _marked(text, pattern), "excerpt": lambda text: _excerpt(text, pattern)}
    return View(render("log", log=log, rows=_rows(log, records), shown=len(records), **helpers), log.text(limit))


def showing(log: Log, wanted: str) -> Log:
    """Keep the records in which show_log() shows this text."""
    if (pattern := _pattern(wanted)) is None:
        return log
    rows = [r for r in _rows(log, log.records) if pattern.search(f"{r.source} {r.heading} {r.flag} {r.body}")]
    records = tuple(row.record for row in rows for _ in range(row.times))
    return replace(log, records=records, total=len(records) + log.left_out)


def _rows(log: Log, records: tuple[Record, ...]) -> list[_Row]:
    return [_Row(record, len(list(same)), record == log.last_lowered) for record, same in groupby(records)]


def _pattern(wanted: str) -> re.Pattern[str] | None:
    """A space stands for any gap. At either end it also stands for the end of the text."""
    if not wanted.strip():
        return None
    before, after = r"(?<!\S)" * wanted[0].isspace(), r"(?!\S)" * wanted[-1].isspace()
    words = r"\s+".join(map(re.escape, wanted.split()))
    return re.compile(f"({before}{words}{after})", re.IGNORECASE)


def _marked(text: str, pattern: re.Pattern[str] | None) -> Markup:
    pieces = pattern.split(text) if pattern else [text]
    return Markup().join(Markup("<mark>{}</mark>").format(p) if index % 2 else p for index, p in enumerate(pieces))


def _excerpt(text: str, pattern: re.Pattern[str] | None) -> str:
    """Return the lines around the first matches, or "" if there is none."""
    matches, lines, kept = list(pattern.finditer(text)) if pattern else [], text.split("\n"), set[int]()
    for match in matches[:_MOST_MATCHES]:
        first, last = (text.count("\n", 0, place) for place in match.span())
        kept.update(range(first - _LINES_AROUND, last + _LINES_AROUND + 1))
    runs = groupby(enumerate(lines), key=lambda item: item[0] in kept) if matches else []
    return "\n".join("\n".join(line for _, line in run) if is_kept else "…" for is_kept, run in runs)


def subject_of_log(diagnosis: Diagnosis) -> str:
    """Say which model the log is of, if that is not the user's own."""
    if not (diagnosis.log and diagnosis.log.of_reduced_model and diagnosis.findings):
        return ""
    return of_reduced_model(diagnosis.findings[0]) + " Only finding 1 has a log." * (len(diagnosis.findings) > 1)


def instead_of_log(diagnosis: Diagnosis, finding: Finding | None) -> Markup:
    """Show why there are no records, which spec to try, and our own pass trace."""
    toolchain, trace = diagnosis.toolchain, finding and finding.trace
    return render(
        "no_log",
        reason=_why_no_log(diagnosis),
        spec=toolchain and suggested_log_spec(toolchain, finding),
        trace=show_trace(trace, run_to_inspect(trace, finding.passes)) if finding and trace and trace.runs else None,
        function=finding and finding.function,
    )


def _why_no_log(diagnosis: Diagnosis) -> str:
    if diagnosis.toolchain is None:
        return "TVM was not run, so there is no log."
    reason = "There is no log, as no TVM_LOG_DEBUG spec was given."
    if diagnosis.log is not None:
        reason = "The build logged nothing under this spec."
    if diagnosis.toolchain.debug_logging:
        return reason
    return f"{reason} This TVM has its debug logging compiled out, but tvm-triage's own log works on any TVM."
