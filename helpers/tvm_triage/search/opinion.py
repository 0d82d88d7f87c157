"""Asks the second reference about a reduced case, before TVM is blamed for its result."""

from dataclasses import dataclass
from typing import Literal, get_args

from tvm_triage.formats.model import SecondReference
from tvm_triage.probe.compare import Difference, compare
from tvm_triage.search.oracle import Failing
from tvm_triage.search.rounding import is_about_as_near
from tvm_triage.worker.arrays import Value

Side = Literal["reference", "TVM", "neither", "no result"]
"""The evaluator runs in the model's dtype and in float64. If the answers differ, the earlier one here counts."""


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
    """Say whom the second reference agrees with. One output is enough to confirm the first reference."""
    if not all(d.tensor in opinion and not isinstance(opinion[d.tensor], list) for d in wrong):
        return "no result"
    if all(_between(d, opinion[d.tensor], d.actual).kind is None for d in wrong):
        return "TVM"
    return "reference" if any(_between(d, opinion[d.tensor], d.expected).kind is None for d in wrong) else "neither"


def _differs_by_rounding(difference: Difference, plain: dict[str, Value], exact: dict[str, Value]) -> bool:
    """Return True if TVM is about as near to the float64 result as the evaluator is in the model's own dtype."""
    right, rounded = exact[difference.tensor], plain[difference.tensor]
    return difference.kind == "values" and is_about_as_near(_between(difference, right, difference.actual), rounded)


def _between(like: Difference, expected: Value, actual: Value) -> Difference:
    return compare(like.tensor, expected, actual, like.rtol, like.atol)
