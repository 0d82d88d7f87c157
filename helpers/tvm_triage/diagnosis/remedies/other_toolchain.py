"""Each other TVM that is installed."""

from collections.abc import Iterator

from tvm_triage.diagnosis.remedies._proposal import Proposal, Situation
from tvm_triage.errors import ToolchainError
from tvm_triage.probe import toolchains
from tvm_triage.probe.prober import identify

ORDER = 200


def propose(situation: Situation) -> Iterator[Proposal]:
    if situation.toolchain is None or situation.whole.model.source()["format"] != "onnx":
        return
    current = toolchains.resolve(situation.whole.build.toolchain)
    for other in toolchains.installed():
        if (other.python, other.env) == (current.python, current.env):
            continue
        try:
            info = identify(other.name)
        except ToolchainError:  # `tvm-triage toolchains check` is the place to hear of that.
            continue
        changes = situation.whole.build.moved_to(other.name, same_dialect=info.dialect == situation.toolchain.dialect)
        yield Proposal(f"Use the toolchain {other.name}: {info}", "toolchain", build=changes)
