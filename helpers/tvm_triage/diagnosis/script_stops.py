"""Says why a script gets no verdict: it stops with an error of its own, or it gives nothing to test."""

import os
import re
import shlex
from pathlib import Path

from tvm_triage.diagnosis.script_probes import Replayed
from tvm_triage.formats.script import Script
from tvm_triage.probe.recording import Recording
from tvm_triage.worker.capture.messages import ScriptStopped

WORD = re.compile(r"'([^']+)'|\"([^\"]+)\"|([^\s=]+)")


def about_stop(script: Script, stop: ScriptStopped, recording: Recording, passed: Replayed | None, python: str) -> str:
    """`passed` is one of the script's runs, if all of them were compared and none is wrong."""
    place, has_run = script.place(stop.line), any(runs[0].inputs for runs in recording.finished) or recording.gaps
    if stop.how == "crash":
        lines = [f"{place} stopped outside the calls of TVM that we can see. {stop.message}"]
    elif stop.advice:
        lines = [f"{place} has a mistake: {stop.message}", stop.advice]
    elif stop.how == "mistake" and (passed or not has_run):
        lines = [f"{place} has an error that is not TVM's failure: {stop.message}"]
    else:
        lines = [f"{place} stops the script, and TVM raised no error that we saw: {stop.message}"]
    if passed and not stop.advice:
        lines.append(f"The results of its runs match {passed.case.model.reference_name}.")
    elif has_run and not stop.advice:
        lines.append("The results of its runs could not all be checked, so a wrong one may be the cause.")
    if stop.how == "assertion" and has_run:
        lines.append("If this line checks an output of TVM, compare it with np.testing.assert_allclose.")
    if script.module and f"No module named {script.module.partition('.')[0]}" in stop.message:
        lines = [f"The toolchain's Python has no module {script.module}. For a package, install it:"]
        lines.append(f"  {shlex.join([python, '-m', 'pip', 'install', script.module.partition('.')[0]])}")
    return "\n".join([*lines, *files_elsewhere(script, stop.message)])


def about_nothing_tested(script: Script, recording: Recording, warnings: list[str]) -> str:
    if script.defines_tests and not script.module:
        command = shlex.join(["tvm-triage", "run", "-m", "pytest", os.path.relpath(script.path)])
        return f"{script.name} only defines tests, and does not run them. Run them with:\n  {command}"
    reasons = list(dict.fromkeys([*recording.gaps, *warnings])) or [
        "It does not import, transform or build a module with TVM."
    ]
    if script.imports & {"multiprocessing", "concurrent.futures", "subprocess"}:
        reasons.append("Its child processes are recorded only if they are forked.")
    return " ".join([f"{script.name} ended without an error, but nothing in it could be tested.", *reasons])


def files_elsewhere(script: Script, message: str) -> list[str]:
    """Return a hint if an argument or the error names a file that lies where the user is, and not where it ran."""
    words = ["".join(groups) for groups in WORD.findall(message)]
    words += [word.rpartition("=")[2] for word in script.arguments]
    here = [word for word in words if os.path.exists(word) and not os.path.exists(script.folder / word)]  # noqa: PTH110
    hint = f"The script ran in {script.folder}, but {{}} is in {Path.cwd()}. To run it there, give `--cwd .`."
    return [hint.replace("{}", word) for word in here[:1]]
