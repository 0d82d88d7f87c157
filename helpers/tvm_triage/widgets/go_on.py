"""Goes on with a search that was quick, or was stopped."""

from collections.abc import Callable
from typing import Any

from tvm_triage.diagnosis.state import DiagnosisState
from tvm_triage.views.markup import part
from tvm_triage.widgets.panel import row
from tvm_triage.widgets.running import Running, ending


class GoOn(Running):
    """`go_on` is that of the report. The search changes the report, so `before` and `after` must hide and redraw it."""

    def __init__(
        self, state: DiagnosisState, go_on: Callable[..., object], before: Callable[[], None], after: Callable[[], None]
    ) -> None:
        super().__init__("Go on", self._start)
        self._state, self._go_on, self._before, self._after = state, go_on, before, after
        self.children = [row(self.run, self.stop, self.status), self.alert, self.live]
        self.status.value = part("status", self._what_is_left())

    def _what_is_left(self) -> str:
        if not self._state.diagnosis.finished:
            return "Press Go on to take the steps that are left."
        if not self._state.is_quick:
            return ""
        if self._state.diagnosis.findings:
            return "This search was quick. It has not bisected passes, tried remedies or looked for more failures."
        return "This search was quick. It has not looked for failures that the outputs hide."

    def _start(self) -> None:
        self._before()
        self.begin("going on", self._search_further)

    def _search_further(self, **how: Any) -> str:
        try:
            self._go_on(**how)
        finally:
            self._after()
        if not self._what_is_left():
            self.run.layout.display = self.stop.layout.display = "none"
        return ending(self._state.diagnosis)


def can_go_on(state: DiagnosisState) -> bool:
    return state.diagnosis.verdict != "invalid" and (state.is_quick or not state.diagnosis.finished)
