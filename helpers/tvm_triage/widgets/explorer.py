"""A report in tabs that share one selected node."""

import re
from collections.abc import Callable
from functools import cached_property, partial

import ipywidgets as ui

from tvm_triage.diagnosis.findings import Diagnosis, Finding
from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.export.bundle import gather, with_finding_first
from tvm_triage.views import verdict
from tvm_triage.views.graph import centre_of
from tvm_triage.views.logs import instead_of_log, subject_of_log
from tvm_triage.views.markup import part, render
from tvm_triage.views.text import one_line
from tvm_triage.widgets.go_on import GoOn, can_go_on
from tvm_triage.widgets.graph_tab import GraphTab
from tvm_triage.widgets.levels import levels_tab
from tvm_triage.widgets.log import LogView
from tvm_triage.widgets.netron import NetronTab
from tvm_triage.widgets.numerics import NumericsTab
from tvm_triage.widgets.panel import Panel, Selection, html, note, row
from tvm_triage.widgets.passes import PassView
from tvm_triage.widgets.remedies import RemediesTab
from tvm_triage.widgets.repair import RepairPanel
from tvm_triage.widgets.search import SearchBox, matches
from tvm_triage.widgets.source import source_tab
from tvm_triage.widgets.takeaway import Made, Takeaway


class Explorer(Panel):
    """Shows a diagnosis in tabs. Each tab is built when it is first opened.

    `state` is None for a report that was loaded from a file. `outline` is the ONNX model to give to Netron.
    `go_on` is that of the report.
    """

    def __init__(
        self,
        diagnosis: Diagnosis,
        state: DiagnosisState | None = None,
        outline: bytes | None = None,
        go_on: Callable[..., object] | None = None,
    ) -> None:
        super().__init__()
        self._diagnosis, self._state, self._outline = diagnosis, state, outline
        self._verdict, self._selected = html(), html()
        self.search, self._searched = SearchBox(self, self.find), ""
        self._bundles: dict[int, ui.Widget] = {}
        self._bundle_holder = ui.VBox()
        self.chooser = ui.Dropdown(options=self._choices(), layout={"width": "auto"})
        self.tabs = ui.Tab()
        self._make_tabs()
        tools = row(self.search, self._selected.add_class("tt-grow"))
        self._above, self._below = ui.VBox(), ui.VBox([self._bundle_holder, tools, self.tabs])
        self.go_on = GoOn(state, go_on, self._hide, self._redraw) if state and go_on and can_go_on(state) else None
        self.fill(self._above.add_class("tt-panel"), *filter(None, [self.go_on]), self._below.add_class("tt-panel"))
        self.on_change(self.chooser, "value", self._show_finding)
        self.on_change(self.tabs, "selected_index", self._open_tab)
        self.attempt(self._show_finding)

    @property
    def finding(self) -> Finding | None:
        return self._diagnosis.findings[self.chooser.value or 0] if self._diagnosis.findings else None

    def tab(self, title: str) -> ui.Widget:
        """Open a tab and return its content."""
        self.tabs.selected_index = self.tabs.titles.index(title)
        return self.tabs.children[self.tabs.selected_index].children[0]

    def _choices(self) -> list[tuple[str, int]]:
        findings, build = self._diagnosis.findings, self._diagnosis.build
        labels = (f"{verdict.failure(found, build)} {one_line(', '.join(found.culprits), 50)}" for found in findings)
        return [(f"Finding {index + 1} of {len(findings)}: {label}", index) for index, label in enumerate(labels)]

    def _builders(self) -> dict[str, Callable[[], ui.Widget]]:
        """Return the title of each tab, and the function that builds it."""
        diagnosis, findings = self._diagnosis, self._diagnosis.findings
        return {
            "Graph": lambda: GraphTab(diagnosis, self._state, self.finding, self.selection),
            "Netron": lambda: NetronTab(diagnosis, self._outline, self.finding, self.selection),
            **({"Trigger": self._trigger} if any(finding.trigger for finding in findings) else {}),
            **({"Levels": lambda: levels_tab(self.finding)} if any(finding.levels for finding in findings) else {}),
            "Passes": self._passes,
            "Numerics": self._numerics,
            "Source": lambda: source_tab(self.finding),
            "Log": self._log,
            "Remedies": self._remedies,
        }

    def _make_tabs(self) -> None:
        """A search that goes on can find what a further tab shows."""
        if (titles := tuple(self._builders())) != self.tabs.titles:
            self.tabs.children = [ui.VBox() for _ in titles]
            self.tabs.titles = titles

    def _hide(self) -> None:
        self._above.layout.display = self._below.layout.display = "none"

    def _redraw(self) -> None:
        """Show the report after the search has gone on."""
        self._bundles.clear()
        self._make_tabs()
        if self.repair is None:
            del self.repair
        with self.chooser.hold_trait_notifications():
            self.chooser.options = self._choices()
            self.chooser.index = 0 if self._diagnosis.findings else None
        self._show_finding()
        self._above.layout.display = self._below.layout.display = None

    def _show_finding(self) -> None:
        self._above.children = [row(self.chooser), self._verdict] if len(self.chooser.options) > 1 else [self._verdict]
        named = [*self.finding.culprits[::-1], *centre_of(self.finding)] if self.finding else []
        # A new selection, since the old tabs still listen to the old one.
        self.selection = Selection(node=next((name for name in named if name in self._diagnosis.graph.position), None))
        self.on_change(self.selection, "node", self._show_selected)
        self._verdict.value = render("verdict", diagnosis=self._diagnosis, finding=self.finding)
        self._bundle_holder.children = [self.bundle]
        for holder in self.tabs.children:
            holder.children = []
        self._show_selected()

    def _show_selected(self) -> None:
        name = self.selection.node
        self._selected.value = part("selected", name and self._diagnosis.graph.node(name))
        self._open_tab()

    def _open_tab(self) -> None:
        index = self.tabs.selected_index
        holder = self.tabs.children[index]
        if not holder.children:
            holder.children = [self._builders()[self.tabs.titles[index]]()]
        elif isinstance(tab := holder.children[0], NetronTab):
            tab.follow()

    def find(self, text: str) -> None:
        """Select the best match. The same text again selects the next one."""
        text, graph = text.strip(), self._diagnosis.graph
        is_repeated, self._searched = text == self._searched, text
        if not text:
            return
        if not (found := matches(graph, text)):
            self._selected.value = part("status", f"No node or tensor matches “{one_line(text, 60)}”.")
            return
        names, current = list(found), self.selection.node
        place = (names.index(current) + 1) % len(names) if is_repeated and current in found else 0
        self.selection.node = name = names[place]
        node, remark = graph.node(name), f"match {place + 1:,} of {len(names):,}"
        if tensor := found[name]:
            remark = f"{'makes' if tensor in node.outputs else 'reads'} {one_line(tensor, 60)}, {remark}"
        self._selected.value = part("selected", node, remark)

    @property
    def bundle(self) -> ui.Widget:
        """The bundle of the finding on screen."""
        if (state := self._state) is None:
            return html(part("status", "This report holds no model, so it cannot make a bundle."))
        if self.finding is None:
            return html()
        index, is_alone = self.chooser.value, len(self._diagnosis.findings) == 1
        if index not in self._bundles:
            thing = "the bundle" if is_alone else f"the bundle of finding {index + 1}"
            name = self._zip_name("bug" if is_alone else f"bug-{index + 1}")
            self._bundles[index] = Takeaway(thing, name, partial(_made_bundle, state, index))
        return self._bundles[index]

    def _zip_name(self, kind: str) -> str:
        name = re.sub(r"[^\w-]+", "-", self._diagnosis.model_name.removesuffix(".onnx")).strip("-") or "model"
        return f"{name}-{kind}.zip"

    @cached_property
    def repair(self) -> RepairPanel | None:
        """It is for the whole model, so all findings share it."""
        can_repair = self._diagnosis.verdict == "failed" and not self._diagnosis.build.command
        return RepairPanel(self._state, self._zip_name("repaired")) if self._state and can_repair else None

    def _passes(self) -> ui.Widget:
        if self.finding and self.finding.trace and self.finding.trace.runs:
            subject = verdict.of_reduced_model(self.finding)
            return PassView(self.finding.trace, self.finding.passes, self.selection, subject)
        if self.finding and self.finding.stage in ("model", "import"):
            return note("The failure comes before TVM's build begins, so there are no passes to show.")
        is_to_come = self._state and self.finding and can_go_on(self._state)
        return note("The passes have not been traced yet." if is_to_come else "This report holds no pass trace.")

    def _numerics(self) -> ui.Widget:
        if self.finding and (numerics := self.finding.numerics) and (numerics.errors or numerics.sample):
            return NumericsTab(self._diagnosis.graph, numerics, self.selection, self.finding)
        if self.finding and self.finding.symptom == "mismatch":
            return note("This report holds no measurements of the wrong result.")
        return note("Errors are measured along the graph only when TVM gives a wrong result.")

    def _trigger(self) -> ui.Widget:
        if self.finding and (trigger := self.finding.trigger):
            return html(part("lines", "What the failure needs", trigger.sentences) + part("neighbours", trigger))
        return note("No valid neighbour of this finding's reduced model was compared with the reference.")

    def _log(self) -> ui.Widget:
        if (log := self._diagnosis.log) and log.total:
            return LogView(log, self.selection, subject_of_log(self._diagnosis))
        return html(instead_of_log(self._diagnosis, self.finding))

    def _remedies(self) -> ui.Widget:
        if self.finding is None:
            return note("No failure was found, so there are no remedies.")
        return RemediesTab(self.finding, self._diagnosis.finished, self._state, self._zip_name("remedy"), self.repair)


def _made_bundle(state: DiagnosisState, index: int) -> Made:
    contents = gather(with_finding_first(state, index))
    return Made(contents.files, contents.notes)
