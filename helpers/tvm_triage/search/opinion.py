"""Asks the second reference about a reduced case, before TVM is blamed for its result."""

from dataclasses import dataclass
from typing import Literal, get_args

from tvm_triage.formats.model import SecondReference
from tvm_triage.probe.compare import Difference, compare
from tvm_triage.search.oracle import Failing
from tvm_triage.search.rounding import is_about_as_near
from tvm_triage.worker.arrays import Value

Side = Literal["reference", "TVM", "neither", "no result"]
"""If the evaluator's two precisions take different sides, the first of these counts."""


@dataclass(frozen=True)
class SecondOpinion:
    name: str
    agrees_with: Side
    is_certain: bool = False
    """It agrees with the reference both in the model's own precision and in float64."""


def ask_second_reference(failing: Failing, second: SecondReference) -> SecondOpinion:
    model, wrong = failing.case.model, failing.outcome.judgement.wrong
    if model.reference().is_fallback:  # It is the only reference that can run this case.
        return SecondOpinion(second.name, "no result")
    plain, exact = second.outputs(False), second.outputs(True)
    sides = {_side(opinion, wrong) for opinion in (plain, exact) if opinion}
    if sides == {"neither"} and plain and exact and all(_differs_by_rounding(d, plain, exact) for d in wrong):
        sides = {"TVM"}
    side: Side = next(filter(sides.__contains__, get_args(Side)), "no result")
    return SecondOpinion(second.name, side, is_certain=sides == {"reference"})


def _side(opinion: dict[str, Value], wrong: list[Difference]) -> Side:
    """It is enough that the reference is confirmed on one output."""
    if not all(d.tensor in opinion and not isinstance(opinion[d.tensor], list) for d in wrong):
        return "no result"
    if all(_between(d, opinion[d.tensor], d.actual).kind is None for d in wrong):
        return "TVM"
    return "reference" if any(_between(d, opinion[d.tensor], d.expected).kind is None for d in wrong) else "neither"


def _differs_by_rounding(difference: Difference, plain: dict[str, Value], exact: dict[str, Value]) -> bool:
    """The gap between the evaluator's two precisions is rounding alone. TVM is right if it is no further off."""
    right, rounded = exact[difference.tensor], plain[difference.tensor]
    return difference.kind == "values" and is_about_as_near(_between(difference, right, difference.actual), rounded)


def _between(like: Difference, expected: Value, actual: Value) -> Difference:
    return compare(like.tensor, expected, actual, like.rtol, like.atol)
