"""run(): from a failing script to its report."""

import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tvm_triage.api.options import (
    BuildOptions,
    Options,
    build_fields,
    refuse_unknown,
    start_workers,
    stop_condition,
    with_defaults,
)
from tvm_triage.api.progress import preparing, watching
from tvm_triage.backends.build import Build
from tvm_triage.errors import InputError
from tvm_triage.formats.script import Script, read_module, read_script, script_at
from tvm_triage.runtime import pool

if TYPE_CHECKING:
    from tvm_triage.api.report import Report
    from tvm_triage.diagnosis.progress import Watcher


def run(
    script: str | os.PathLike[str],
    arguments: Sequence[object] = (),
    *,
    cwd: str | os.PathLike[str] | None = None,
    module: bool = False,
    inputs: Any = None,
    quick: bool = False,
    timeout: float | None = None,
    budget: float | None = None,
    progress: "bool | Watcher" = True,
    stop: threading.Event | None = None,
    **options: Unpack[Options],
) -> "Report":
    """Run a Python script that uses TVM, and find where, why and at which nodes it fails.

    The script runs once, unchanged, with your rights, in its own folder or in `cwd`. What it prints goes to
    standard error. With `module`, `script` names a module, as after `python -m`, and it runs in the current folder.
    The other arguments are those of diagnose(). The script's own choices are their defaults.
    """
    if isinstance(arguments, str):
        raise InputError(f"The script's arguments are a list, such as {arguments.split()!r}.")
    search: dict[str, Any] = {"quick": quick, "timeout": timeout, "budget": budget, "progress": progress, "stop": stop}
    found = read_module(os.fspath(script), arguments, cwd) if module else read_script(script, arguments, cwd)
    return diagnose_script(found, inputs=inputs, **search, **options)


def run_text(text: str, name: str, folder: Path, arguments: Sequence[str] = (), **options: Any) -> "Report":
    """Diagnose a script that has no file, such as a pasted one. It runs in `folder`."""
    from dataclasses import replace

    from tvm_triage import scratch

    if not text.strip():
        raise InputError("The script is empty.")
    home = scratch.new_folder()
    try:
        with scratch.writing():
            (home / "script.py").write_text(text, encoding="utf-8", errors="replace")
        return diagnose_script(replace(script_at(home / "script.py", arguments, folder, folder), name=name), **options)
    finally:
        scratch.remove(home)


def diagnose_script(
    script: Script,
    *,
    inputs: Any = None,
    quick: bool = False,
    timeout: float | None = None,
    budget: float | None = None,
    progress: "bool | Watcher" = True,
    stop: threading.Event | None = None,
    **options: Any,
) -> "Report":
    started, should_stop = time.monotonic(), stop_condition(budget, stop)
    refuse_unknown(options, Options)
    fields = build_fields(with_defaults({k: v for k, v in options.items() if k in BuildOptions.__optional_keys__}))
    if fields.get("command") or fields.get("fail_regex"):
        raise InputError("A check command tests a model's file, so it cannot be used with a script.")
    fields["toolchain"] = script.toolchain_for(fields.get("toolchain"))
    with pool.closed_on_interrupt():
        with preparing(progress, stop):
            start_workers(Build(**fields), script.framework)

        from tvm_triage.api.report import Report
        from tvm_triage.diagnosis.investigate_script import investigate_script
        from tvm_triage.probe.compare import Tolerance
        from tvm_triage.probe.script_cases import CaseMaker

        tolerance = Tolerance(options.get("rtol"), options.get("atol"))
        maker = CaseMaker(script, fields, inputs, options.get("shapes"), options.get("expected"), tolerance)
        with watching(progress) as watcher:
            diagnosis, state = investigate_script(
                maker, quick, timeout, should_stop, watcher, is_limited=budget is None
            )
    diagnosis.seconds = round(time.monotonic() - started, 2)
    return Report(diagnosis, state)
