"""Causes in a TIR function: a fault of its own, or a step of its schedule."""

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.search.schedules import changing, primitive
from tvm_triage.wording import counted, listed
from tvm_triage.worker.kernel_messages import STEP_PREFIX


def flawed_model(evidence: Evidence) -> Explanation | None:
    flaws = evidence.whole.flaws
    text = "\n".join([*flaws, "Fix that first: it may be the whole cause."])
    return Explanation(text, doubts_tvm=True) if flaws else None


def schedule_step(evidence: Evidence) -> Explanation | None:
    schedule = evidence.finding.schedule
    if schedule is None:
        return None
    if (bad := schedule.first_bad) is None:
        return Explanation("The function also fails without the schedule.")
    *earlier, _ = map(primitive, changing(schedule.steps) or [bad])
    place = f" on line {bad.line}" if bad.line else ""
    text = f"Of the schedule's {counted(schedule.total, 'step')}, the failure begins with {primitive(bad)}{place}."
    text += f" It needs {listed(earlier)} before it." if earlier else " It needs no other step."
    if evidence.finding.pass_name == STEP_PREFIX + primitive(bad):
        text += "\nThe step may also be invalid, but then TVM should refuse it with a ScheduleError."
    return Explanation(text)
