"""Relay's other executor."""

from collections.abc import Iterator
from dataclasses import replace

from tvm_triage.diagnosis.remedies._proposal import Proposal, Situation

ORDER = 20

RUN_ON_VM = "\nresult = tvm.runtime.vm.VirtualMachine(built, tvm.device(target.kind.name)).run(**inputs)"


def propose(situation: Situation) -> Iterator[Proposal]:
    if situation.dialect != "relay":
        return
    if situation.whole.build.executor == "vm":
        yield situation.other_build("Use the graph executor", executor="graph")
    else:
        proposal = situation.other_build("Use the VM", executor="vm")
        yield replace(proposal, code=proposal.code + RUN_ON_VM)
