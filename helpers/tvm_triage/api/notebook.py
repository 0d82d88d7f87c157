"""From a notebook's error, or from one of its cells, to a report."""

import contextlib
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tvm_triage.api.objects import handing_over
from tvm_triage.api.run import diagnose_script
from tvm_triage.errors import InputError
from tvm_triage.formats.script import from_notebook
from tvm_triage.runtime import toolchains
from tvm_triage.worker.live import hand_over
from tvm_triage.worker.live.messages import LiveError, Written

if TYPE_CHECKING:
    from tvm_triage.api.report import Report

WHAT_TO_PASS = (
    "To search a model for the node, give it yourself, as in tt.diagnose(mod, [x], target=target, passes=[...]). "
    "Or run the code that makes it under %%triage."
)


def diagnose_error(error: BaseException | None, **options: Any) -> "Report":
    """Without an error, take the last one that ended a cell."""
    with handing_over() as folder:
        return report_on_error(hand_over.hand_over_error(error or hand_over.last_error(), folder), **options)


def diagnose_cell(cell: str, namespace: Mapping[str, Any], **options: Any) -> "Report":
    with handing_over() as folder:
        return report_on_cell(hand_over.hand_over_cell(cell, namespace, folder), **options)


def report_on_error(error: LiveError, python: str = sys.executable, **options: Any) -> "Report":
    """`python` is the kernel's."""
    from tvm_triage.api.report import Report
    from tvm_triage.diagnosis.notebook import NotRepeated, from_the_text

    toolchain = options.pop("toolchain", None) or (toolchains.default() if python == sys.executable else python)
    for written in error.scripts:
        with contextlib.suppress(NotRepeated):
            report = diagnose_script(from_notebook(written, error), toolchain=toolchain, **options)
            break
    else:
        report = Report(from_the_text(error, toolchain))
    if report.verdict == "failed" and report.case is None:
        report.finding.explanation += f"\n{WHAT_TO_PASS}"
    if error.old_cell:
        report.warnings.append(f"This is the error of an earlier cell, which begins with `{error.old_cell}`.")
    return report


def report_on_cell(written: Written, **options: Any) -> "Report":
    if not written.cell.strip():
        raise InputError("The cell is empty. To diagnose the last error, write %triage with one percent sign.")
    return diagnose_script(from_notebook(written), **options)
