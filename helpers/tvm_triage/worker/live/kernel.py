"""%triage for a kernel that lacks our dependencies, such as Relay's old Python. Our own Python makes the report."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..protocol import encode
from .hand_over import hand_over_cell, hand_over_error, keep_last_error, last_error
from .messages import ANSWER, QUESTION, CannotHandOver, Question

ASK = "import pathlib, sys; from tvm_triage.cli.connect import answer; answer(pathlib.Path(sys.argv[1]))"
PROGRESS = re.compile(r"\(probes: [^()]*\)$")
"""Such a line gives way to the next one."""
ONLY_THE_KERNELS = ("PYTHONPATH", "PYTHONHOME", "MPLBACKEND")
ONLY_A_PICTURE = (
    "In this kernel's Python, a report is only a picture. Run %triage again: with --out DIR to save a bug report, "
    "with --repair DIR to get the model running, or without --quick to take all steps."
)


class Report:
    """The report as a picture and as data. For a bundle or a repair, give %triage --out DIR or --repair DIR."""

    def __init__(self, shown: dict[str, str], data: dict[str, Any]) -> None:
        self._shown, self._data = shown, data
        self.verdict, self.warnings = data["verdict"], data["warnings"]

    def to_json(self) -> dict[str, Any]:
        return self._data

    def save(self, *_: Any, **__: Any) -> None:
        """The picture names these methods. A UsageError leaves TVM's error as the last one."""
        raise sys.modules["IPython.core.error"].UsageError(ONLY_A_PICTURE)

    save_remedy = repair = go_on = save

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return self._shown

    def __repr__(self) -> str:
        return self._shown["text/plain"]


def register(shell: Any, own_python: str) -> None:
    def triage(line: str, cell: str | None = None) -> Report:
        """%triage [NAME] [OPTIONS] diagnoses the last error, and %%triage this cell. See `tvm-triage run --help`."""
        try:
            answer = ask(own_python, line, cell, shell.user_ns)
        except CannotHandOver as error:
            raise sys.modules["IPython.core.error"].UsageError(str(error)) from None
        report = Report(answer["shown"], answer["json"])
        if answer["name"]:
            shell.user_ns[answer["name"]] = report
        return report

    keep_last_error(shell)
    shell.register_magic_function(sys.modules["IPython.core.magic"].no_var_expand(triage), "line_cell")


def ask(own_python: str, line: str, cell: str | None, namespace: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="triage-kernel-") as name:
        folder = Path(name)
        error = hand_over_error(last_error(), folder) if cell is None else None
        written = None if cell is None else hand_over_cell(cell, namespace, folder)
        tvm = importlib.util.find_spec("tvm")
        question = Question(line, error, written, sys.executable, _variables(tvm), bool(tvm and tvm.origin))
        (folder / QUESTION).write_bytes(encode(question))
        _run([own_python, "-I", "-u", "-c", ASK, name])
        if not (folder / ANSWER).exists():
            raise CannotHandOver("tvm-triage ended without a report.")
        answer: dict[str, Any] = json.loads((folder / ANSWER).read_text(encoding="utf-8"))
    if "problem" in answer:
        raise CannotHandOver(answer["problem"])
    return answer


def _variables(tvm: Any) -> dict[str, str]:
    """Return the variables with which another process of this Python finds the same TVM."""
    variables = {name: os.environ[name] for name in ("PYTHONPATH", "PYTHONHOME") if name in os.environ}
    home = Path(tvm.origin).absolute().parents[1] if tvm and tvm.origin else None
    if home and not home.name.endswith("-packages"):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, (str(home), variables.get("PYTHONPATH"))))
    return variables


def _run(command: list[str]) -> None:
    """Pass on what it prints. An interrupt asks it for the best result so far."""
    variables = {name: value for name, value in os.environ.items() if name not in ONLY_THE_KERNELS}
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        process = subprocess.Popen(command, env=variables, errors="replace", start_new_session=True, **pipes)
    except OSError as error:
        raise CannotHandOver(
            f"{command[0]} cannot be started: {error.strerror}. Run `tvm-triage connect` again."
        ) from None
    width = 0
    with process:
        while True:
            with contextlib.suppress(KeyboardInterrupt):
                for text in process.stdout or ():
                    is_progress = bool(PROGRESS.search(text))
                    print(f"\r{' ' * width}\r" * bool(width), end="")
                    print(text.rstrip() if is_progress else text, end="", flush=True)
                    width = len(text) * is_progress
                print(f"\r{' ' * width}\r" * bool(width), end="")
                return
            process.send_signal(signal.SIGINT)
