"""The same machine, without the schedules that Relay keeps for its kind of processor."""

import re
from collections.abc import Iterator

from tvm_triage.diagnosis.remedies._proposal import Proposal, Situation

ORDER = 40

SCHEDULE_CHOICE = re.compile(r"\s-(?:device|keys)=\S+")
ARM = re.compile(r"-mtriple=(?:arm|aarch64)")


def propose(situation: Situation) -> Iterator[Proposal]:
    target = situation.reduced.outcome.target
    if (
        situation.dialect == "relay"
        and target.startswith("llvm")
        and (SCHEDULE_CHOICE.search(target) or ARM.search(target))
    ):
        generic = SCHEDULE_CHOICE.sub("", target) + " -keys=cpu"
        yield situation.other_build("Use the generic CPU schedules for this target", generic, target=generic)
