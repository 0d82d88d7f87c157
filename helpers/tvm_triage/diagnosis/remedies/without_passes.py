"""The build without the guilty passes."""

from collections.abc import Iterator

from tvm_triage.diagnosis.remedies._proposal import Proposal, Situation
from tvm_triage.wording import listed

ORDER = 10


def propose(situation: Situation) -> Iterator[Proposal]:
    passes = situation.finding.passes
    if passes and passes.cure:
        disabled = situation.whole.build.disabled_passes + passes.cure
        yield situation.other_build(f"Build without {listed(passes.cure)}", disabled_passes=disabled)
