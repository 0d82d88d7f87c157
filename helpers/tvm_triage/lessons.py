"""An IPython extension for the lessons. If a cell fails after one was skipped or interrupted, it says which to run.

The lessons' own kernel loads it at its start, so it also works before any cell has run.
"""

import contextlib
import json
import signal
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

INTERRUPTED = "This cell was interrupted. Run it again to get its result."
LONGEST_QUOTE = 70


def load_ipython_extension(shell: Any) -> None:
    guide = _Guide()
    shell.events.register("pre_run_cell", guide.cell_begins)
    shell.events.register("post_run_cell", guide.cell_ends)
    shell.set_custom_exc(
        (Exception, KeyboardInterrupt), lambda shell, *error, **where: guide.show(shell, *error, **where)
    )


class _Guide:
    def __init__(self) -> None:
        self._ended: set[str] = set()
        """The texts and the ids of the cells that ran to their end. A cell keeps its id when the reader edits it."""
        self._text = ""
        self._was_interrupted = self._came_too_early = False

    def cell_begins(self, cell: Any) -> None:
        self._text = cell.raw_cell
        self._was_interrupted = self._came_too_early = False
        # A diagnosis catches the interrupt, and returns what it has. Only the signal shows that it was cut short.
        with contextlib.suppress(ValueError):  # A subshell runs its cells in another thread.
            signal.signal(signal.SIGINT, self._interrupt)

    def cell_ends(self, result: Any) -> None:
        marks = {result.info.raw_cell, result.info.cell_id} - {None}
        self._ended = self._ended - marks if self._was_interrupted or self._came_too_early else self._ended | marks

    def show(self, shell: Any, kind: type, error: Any, frames: TracebackType, tb_offset: int | None = None) -> None:
        """Show the error as usual, unless it follows from the order of the cells."""
        if self._was_interrupted:
            error._render_traceback_ = lambda: [INTERRUPTED]
        elif skipped := self._first_skipped_cell():
            self._came_too_early = True
            words = _quoted(f"{kind.__name__}: {error}")
            line = f"First run the cells above, from the one that begins with `{_quoted(skipped)}`. ({words})"
            error._render_traceback_ = lambda: [line]
        shell.showtraceback((kind, error, frames), tb_offset=tb_offset)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._was_interrupted = True
        raise KeyboardInterrupt

    def _first_skipped_cell(self) -> str | None:
        """Return its text. Return None also if the reader wrote the current cell, or we cannot tell its notebook."""
        answers = set()
        for cells in _notebooks_here():
            texts = [text for text, _ in cells]
            if self._text in texts:
                above = cells[: texts.index(self._text)]
                answers.add(next((text for text, id in above if self._ended.isdisjoint((text, id))), None))
        return answers.pop() if len(answers) == 1 else None


def _notebooks_here() -> Iterator[list[tuple[str, str | None]]]:
    """Yield the text and the id of each code cell, for each notebook in the current folder."""
    for path in Path().glob("*.ipynb"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            cells = json.loads(path.read_bytes())["cells"]
            yield [("".join(cell["source"]), cell.get("id")) for cell in cells if cell["cell_type"] == "code"]


def _quoted(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= LONGEST_QUOTE else f"{line[:LONGEST_QUOTE]}…"
