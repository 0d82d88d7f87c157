"""What a script prints."""

import ipywidgets as ui

from tvm_triage.formats.program.pasted import COLOURS
from tvm_triage.views.markup import part

_KEPT_CHARACTERS = 20_000


class Printed(ui.HTML):  # type: ignore[misc]
    """Keeps the end of the text, where an error would be. A script may print faster than a browser can draw."""

    def __init__(self) -> None:
        super().__init__()
        self.clear()

    def clear(self) -> None:
        self._text, self._length, self.value = "", 0, ""

    def add(self, text: str) -> None:
        self._text, self._length = (self._text + text)[-_KEPT_CHARACTERS:], self._length + len(text)

    def draw(self) -> None:
        # As in a terminal, a progress bar that rewrites its line shows only its last state.
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in COLOURS.sub("", self._text).split("\n")]
        if text := "\n".join(lines).rstrip():
            self.value = part("printed", text, self._length - len(self._text))
