"""repro_pass.py: the reduced module just before the failing pass, and that one call."""

import re
from collections.abc import Iterator

from tvm_triage import scratch
from tvm_triage.backends.literals import comment
from tvm_triage.backends.script_passes import block
from tvm_triage.export.script import SCRIPT, Script, watchdog
from tvm_triage.export.stored import with_each_text
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.jobs import run_job
from tvm_triage.runtime.processes import WorkerSpec
from tvm_triage.worker.level_messages import SEQUENCES
from tvm_triage.worker.protocol import BeforePass, Code, IsolatePasses

LOCAL, MODULE = "repro_pass.py", "before_pass.json"
MOST_CALLS, MOST_INLINE_CHARACTERS, DEFAULT_OPT_LEVEL = 2, 200_000, 2
SOURCE_NAME = re.compile(r"""(SourceName\\?",\s*\\?"(?:data|repr_str)\\?":\s*\\?")[^"]*[^"\\]""")
"""In saved IR, the file of a span. It may be one of TVM's own, in the user's folders."""
FROM_JSON = Code((), (f'Module = tvm.ir.load_json(open("{MODULE}", encoding="utf-8").read())',))


def local_scripts(
    case: Case, failure: Outcome, files: dict[str, bytes], timeout: float
) -> Iterator[tuple[Script, dict[str, bytes]]]:
    """Yield scripts to try, each with the files that it reads. `files` are repro.py and those that it reads.

    The innermost pass comes first. TVMScript comes before JSON, but TVM cannot parse all that it prints.
    """
    begun = _passes_begun(case, failure, files, timeout)
    calls = [(before, call) for before in begun for call in before.calls]
    for before, call in calls[:MOST_CALLS]:
        before = with_each_text(before, lambda text: SOURCE_NAME.sub(r"\1source", text))
        if before.module and len(str(before.module)) <= MOST_INLINE_CHARACTERS:
            yield _script(case, failure, before, before.module, call, ()), {}
        yield _script(case, failure, before, FROM_JSON, call, (MODULE,)), {MODULE: before.saved.encode()}


def _passes_begun(case: Case, failure: Outcome, files: dict[str, bytes], timeout: float) -> list[BeforePass]:
    passes = tuple(dict.fromkeys(name for name in reversed(failure.open_passes) if name not in SEQUENCES))
    if not passes or failure.symptom not in ("error", "crash"):
        return []
    worker = WorkerSpec.for_tvm(toolchains.resolve(case.build.toolchain), None, case.model.format.framework)
    folder = scratch.new_folder()
    try:
        with scratch.writing():
            for name, content in files.items():
                (folder / name).write_bytes(content)
        with run_job(worker, IsolatePasses(str(folder), SCRIPT, passes), timeout=timeout) as result:
            last = {before.name: before for before in result.every(BeforePass)}
    finally:
        scratch.remove(folder)
    return [last[name] for name in passes if name in last]


def _script(
    case: Case, failure: Outcome, before: BeforePass, module: Code, call: Code, needs: tuple[str, ...]
) -> Script:
    target = case.recipe().target if before.has_target else Code()
    contexts = ["target"] if before.has_target else []
    if before.opt_level != DEFAULT_OPT_LEVEL or case.build.config:
        config = f", config={case.build.config!r}" if case.build.config else ""
        contexts.append(f"tvm.transform.PassContext(opt_level={before.opt_level}{config})")
    line = f"{call.lines[0]}(Module)"
    running = target + Code(call.imports, tuple(block(f"with {', '.join(contexts)}:", [line]) if contexts else [line]))
    sections = [Code(("import tvm",)), watchdog(failure), module, running]
    head = [comment(f"The module just before {before.name}, and that pass alone."), *sum(sections, Code()).imports]
    text = "\n\n".join("\n".join(lines) for lines in (head, *(section.lines for section in sections)) if lines) + "\n"
    return Script(text, needs, text.count("\n"), LOCAL)
