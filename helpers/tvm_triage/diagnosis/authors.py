"""Says whose fault it is that a kernel reads or writes where it must not."""

from contextlib import suppress
from dataclasses import replace

from tvm_triage.diagnosis.findings import Finding
from tvm_triage.diagnosis.script_probes import ScriptProbes
from tvm_triage.errors import InputError
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Symptom
from tvm_triage.probe.recording import Recording, ScriptFailure
from tvm_triage.worker.capture.messages import Author
from tvm_triage.worker.protocol import AccessFault

MOST_EARLIER_BUILDS = 4
ANY_BUILD = "This is in the TIR itself, before any pass. So any build may crash, or give other numbers each time."
NOT_RECORDED = (
    "It is not known who wrote this function: a pass, a tuner or a schedule may have changed it, or it was loaded. "
    "If your own code has this access, fix it there. If not, the step that made the function is at fault."
)
NO_SCRIPT = "If TOPI or a pass wrote this function, give the script that made it to `tvm-triage run`."


def bad_access_finding(case: Case, symptom: Symptom | None = None, stages: str = "") -> Finding | None:
    """Return None unless a kernel of this case has a bad access, and the inputs are not to blame for it.

    The stage is "model" for the user's own kernel. The origin is None if its author is not known.
    `stages` is the file with the stages of TE that the function was made of.
    """
    fault = case.model.reference().bad_access
    if fault is None:
        return None
    author, model = _author_of(fault, case), case.model
    is_own = author is not None and not author.file
    if (model.has_generated_inputs and (fault.depends_on_data or model.has_free_sizes)) or (
        fault.depends_on_data and not is_own
    ):
        return None
    place = f"The block {fault.block} of {fault.kernel}" if fault.block else f"The function {fault.kernel}"
    finding = Finding("run" if symptom == "crash" else "numerics", symptom or "mismatch", fault.text, bisected=False)
    if author is None:
        lines = [f"{place} has this access.", ANY_BUILD, NOT_RECORDED]
    elif stages and model.kernel and model.kernel.values_of_stages(stages):
        finding.origin = "legalisation"
        lines = ["The stages of TE make no such access. It comes from te.create_prim_func, which simplifies them."]
    elif is_own:
        finding.stage, finding.symptom, finding.origin = "model", symptom or "error", "user code"
        lines = [
            f"{place} is your own code.",
            ANY_BUILD,
            "So its result says nothing about TVM. Fix the function first.",
        ]
        lines += ["The access depends on the data, so check the inputs too."] if fault.depends_on_data else []
        lines += [NO_SCRIPT] if case.authors is None else []
    else:
        finding.origin = "legalisation"
        lines = [f"TVM wrote this statement, in {author.function} ({author.file}, line {author.line}).", ANY_BUILD]
        lines.append("Either that function is wrong, or it should refuse the shapes and arguments that it was given.")
    finding.explanation = "\n".join(lines)
    return finding


def bad_access_behind(failure: ScriptFailure, recording: Recording, probes: ScriptProbes) -> Finding | None:
    """Look for a bad access in the runs that a wrong result came from. A crash may come long after the bad write."""
    records = failure.records if failure.comparison else ()
    if failure.symptom == "crash":
        records = (*failure.records, *(runs[-1] for runs in recording.finished[-MOST_EARLIER_BUILDS:]))
    findings = []
    for record in records:
        if record.inputs and record.starts and record.starts[0].has_kernels:
            with suppress(InputError):
                case = probes.maker.case(record, record.starts[0])
                findings.append(bad_access_finding(case, failure.symptom, record.starts[0].stages))
    found = max(filter(None, findings), key=lambda finding: finding.origin is not None, default=None)
    return found and replace(found, script_line=failure.line)


def _author_of(fault: AccessFault, case: Case) -> Author | None:
    """A model that the user gives directly is their own."""
    if case.authors is None:
        return Author()
    return next((a for a in case.authors if a.kernel == fault.kernel and a.block in ("", fault.block)), None)
