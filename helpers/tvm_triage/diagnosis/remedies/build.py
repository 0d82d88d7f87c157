"""Remedies that change the build, or the TVM that runs it."""

from collections.abc import Iterator

from tvm_triage.backends import BACKENDS, backend_of
from tvm_triage.diagnosis.remedies.proposal import Proposal, Situation
from tvm_triage.errors import ToolchainError
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.identity import identify
from tvm_triage.wording import listed

EXECUTOR_TITLES = {"graph": "Use the graph executor", "vm": "Use the VM"}


def without_passes(situation: Situation) -> Iterator[Proposal]:
    if cure := tuple(situation.finding.cured_by_disabling):
        yield Proposal(
            f"Build without {listed(cure)}", {"disabled_passes": situation.whole.build.disabled_passes + cure}
        )


def folding_first(situation: Situation) -> Iterator[Proposal]:
    folded = set(situation.whole.model.graph.constant_nodes) & set(situation.finding.culprits)
    if folded and situation.finding.stage in ("pass", "codegen"):
        yield Proposal("Run FoldConstant before the build", {"passes": (*situation.whole.build.passes, "FoldConstant")})


def other_executor(situation: Situation) -> Iterator[Proposal]:
    backend = situation.whole.backend
    for executor in backend.executors:
        if executor != backend.executor(situation.whole.build):
            yield Proposal(EXECUTOR_TITLES[executor], {"executor": executor})


def lower_opt_level(situation: Situation) -> Iterator[Proposal]:
    """Propose the highest level first. Each try at a hang costs a whole time-out, so there only the lowest is tried."""
    levels = list(reversed(range(situation.whole.build.opt_level)))
    try_each = situation.whole.backend.uses_opt_level and situation.finding.symptom != "hang"
    for level in levels if try_each else levels[-1:]:
        yield Proposal(f"Build at opt level {level}", {"opt_level": level})


def generic_schedules(situation: Situation) -> Iterator[Proposal]:
    if target := situation.whole.backend.generic_target(situation.whole.build.target):
        yield Proposal("Use the generic CPU schedules for this target", {"target": target})


def pinned_shapes(situation: Situation) -> Iterator[Proposal]:
    model, build = situation.whole.model, situation.whole.build
    arrays = {name: value for name, value in model.inputs.items() if hasattr(value, "shape")}
    shapes = {name: list(value.shape) for name, value in arrays.items() if model.flow.is_symbolic(name)}
    if shapes and (keyword := model.format.shape_argument(situation.whole.backend)):
        title = "Pin the input shapes" + (
            " (here to those of the generated inputs)" if model.has_generated_inputs else ""
        )
        yield Proposal(title, {"importer_arguments": build.importer_arguments | {keyword: shapes}})


def other_toolchains(situation: Situation) -> Iterator[Proposal]:
    """A newer TVM is always worth a try. An older back end is tried only if nothing else helps."""
    case = situation.whole
    if case.model.format.backend or case.build.board:  # A board's runtime belongs to one version of TVM.
        return
    current = toolchains.resolve(case.build.toolchain)
    is_helped = case.backend.is_current and any(remedy.verified for remedy in situation.finding.remedies)
    older = {name for name, backend in BACKENDS.items() if not backend.is_current}
    for other in toolchains.installed():
        if (other.python, other.env) == (current.python, current.env) or (is_helped and other.name in older):
            continue
        try:
            info = identify(other.name)
        except ToolchainError:  # `tvm-triage toolchains check` reports that.
            continue
        changes = case.build.changes_for(other.name, same_backend=backend_of(info) is case.backend)
        yield Proposal(f"Use the toolchain {other.name}: {info}", changes, toolchain=info)
