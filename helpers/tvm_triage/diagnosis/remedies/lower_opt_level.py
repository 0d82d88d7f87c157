"""The highest opt level that works."""

from collections.abc import Iterator

from tvm_triage.diagnosis.remedies._proposal import Proposal, Situation

ORDER = 30


def propose(situation: Situation) -> Iterator[Proposal]:
    if situation.dialect is None:
        return
    levels = list(reversed(range(situation.whole.build.opt_level)))
    # Each try at a hang costs a whole time-out, and few of Relax's passes heed the level.
    for level in levels[-1:] if situation.finding.symptom == "hang" or situation.dialect == "relax" else levels:
        yield situation.other_build(f"Build at opt level {level}", opt_level=level)
