"""The result that repair() returns."""

import os
from pathlib import Path
from typing import Any

from tvm_triage.api.report import Report
from tvm_triage.diagnosis.fixes.repair import RepairState
from tvm_triage.diagnosis.fixes.result import RepairStep
from tvm_triage.diagnosis.fixes.summary import as_json, summary
from tvm_triage.export.writing import free_folder, write_folder
from tvm_triage.runtime import pool


class Repair:
    """The steps that get a model running, and the build that they lead to. It shows itself in a notebook."""

    def __init__(self, state: RepairState) -> None:
        self.result, self._state = state.result, state

    @property
    def repaired(self) -> bool:
        return self.result.repaired

    @property
    def keeps_dynamic_shapes(self) -> bool:
        """Whether there is a repair, and it gave up no dynamic dimension."""
        return self.result.keeps_dynamic_shapes

    @property
    def steps(self) -> list[RepairStep]:
        return self.result.steps

    @property
    def remaining(self) -> Report | None:
        """If there is no repair: the report on the failure that is left after the steps."""
        return Report(self.result.remaining, self._state.remaining) if self.result.remaining else None

    def to_json(self) -> dict[str, Any]:
        """Return what `tvm-triage repair --json` prints."""
        return as_json(self.result)

    def files(self) -> dict[str, bytes]:
        """Return the files of save(), by name."""
        from tvm_triage.export.repair import repair_files

        with pool.closed_on_interrupt():
            return repair_files(self._state)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write build.py, the repaired model and steps.md into a new folder, and return it."""
        path = free_folder(folder)
        write_folder(path, self.files())
        return path

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from tvm_triage.views.repair import repair_view

        return {"text/html": repair_view(self.result)._repr_html_(), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return summary(self.result)
