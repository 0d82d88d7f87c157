"""Decides whether TVM's outputs are wrong, or only differ in a way that is not a compiler bug."""

from dataclasses import dataclass, field

import numpy as np

from tvm_triage.formats.model import has_no_finite_value
from tvm_triage.probe.cancellation import error_from_cancellation
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import Difference, compare, is_float, least_exact
from tvm_triage.worker.arrays import Value

NOISE_MARGIN = 4
FAR_OFF, USUAL_SHARE_FAR_OFF = 0.05, 0.01
"""Where large terms cancel, rounding leaves up to 1% of the small elements more than 5% off."""


@dataclass
class Judgement:
    wrong: list[Difference] = field(default_factory=list)
    rounding: list[Difference] = field(default_factory=list)
    """Outside the tolerance, but the reference moves as far when its inputs are rounded differently."""
    random: list[str] = field(default_factory=list)
    """Outputs that depend on a random operator. Their own values were not compared."""
    replaced: list[str] = field(default_factory=list)
    """Random nodes that a second probe replaced with fixed values. If there are any, `wrong` is from that probe."""
    blank: list[str] = field(default_factory=list)
    """Outputs without any finite value. They verify nothing."""
    may_hide_a_fault: bool = False
    """Some output has wrong small values beside large ones, or NaN, or only whole numbers, or only one value."""

    @property
    def is_doubtful(self) -> bool:
        """Return True if a node could be wrong although no output is."""
        return self.may_hide_a_fault or self.has_caveats

    @property
    def has_caveats(self) -> bool:
        return bool(self.rounding or self.random or self.blank)


def judge(case: Case, expected: dict[str, Value], actual: dict[str, Value]) -> Judgement:
    found = [d for name in expected for d in differences(case, name, expected[name], actual[name])]
    judgement = Judgement(
        blank=[d.tensor for d in found if has_no_finite_value(d.expected)],
        may_hide_a_fault=any(_tells_little(d.expected) or _has_wrong_small_values(case, d) for d in found),
    )
    suspicious = [difference for difference in found if difference.kind]
    if not suspicious:
        return judgement
    graph = case.model.graph
    random = {tensor for name in graph.descendants(random_nodes(case)) for tensor in graph.node(name).outputs}
    spread: dict[str, Value] | None = None
    for difference in suspicious:
        tensor, is_in_values = difference.tensor, difference.kind == "values"
        if tensor in random and (is_in_values or tensor in case.model.flow.dynamic):
            judgement.random.append(tensor)
        elif not is_in_values or _has_one_right_result(case, tensor):
            judgement.wrong.append(difference)
        else:
            spread = case.model.spread() if spread is None else spread
            (judgement.rounding if _is_within(difference, spread.get(tensor)) else judgement.wrong).append(difference)
    return judgement


def random_nodes(case: Case) -> list[str]:
    return [node.name for node in case.model.graph.nodes if case.model.is_random(node)]


def differences(case: Case, tensor: str, expected: Value, actual: Value, alone: bool = False) -> list[Difference]:
    """Compare a tensor, or each tensor of a sequence. `alone` means that its node was given exact inputs."""
    right, given = leaves(expected), leaves(actual)
    if len(right) != len(given):
        return [compare(f"the length of {tensor}", len(right), len(given), 0, 0)]
    return [_difference(case, tensor, e, a, alone) for e, a in zip(right, given, strict=True)]


def leaves(value: Value) -> list[Value]:
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [np.asarray(value)]


def _difference(case: Case, tensor: str, expected: Value, actual: Value, alone: bool) -> Difference:
    """Compare at the scale of the expected values. If that fails, allow for how the model computes them."""
    graph, tolerance = case.model.graph, case.tolerance
    difference = compare(tensor, expected, actual, *tolerance.for_values(expected))
    if difference.kind == "values" and (undefined := _undefined(case, tensor, expected)) is not None:
        actual = np.where(undefined, expected, actual)
        difference = compare(tensor, expected, actual, *tolerance.for_values(expected))
    if difference.kind != "values" or not is_float(expected) or tensor not in graph.producer:
        return difference
    upstream = list(graph.ancestors([graph.producer[tensor].name]))
    # A float32 that was cast up from a float16 is no more exact than that was.
    used = {graph.tensor(output).dtype for name in upstream for output in graph.node(name).outputs}
    dtype = least_exact([expected.dtype.name, *used]) or expected.dtype.name
    (rtol, atol), (_, widest) = tolerance.for_values(expected, dtype), tolerance.for_dtype(dtype)
    difference = compare(tensor, expected, actual, rtol, atol)
    if not difference.kind or compare(tensor, expected, actual, rtol, widest).kind:
        return difference
    cancelled = error_from_cancellation(case.model, tensor, upstream[:1] if alone else upstream, dtype)
    return compare(tensor, expected, actual, rtol, min(max(atol, cancelled), widest))


def _undefined(case: Case, tensor: str, expected: Value) -> Value:
    """Return the mask of the elements that may have any value. The user's own expected values have none."""
    is_given = case.expected is not None and expected is case.expected.get(tensor)
    return None if is_given or not case.model.kernel else case.model.reference().undefined.get(tensor)


def _has_one_right_result(case: Case, tensor: str) -> bool:
    """Return True for a step or a choice, such as Round or ArgMax, that reads only the model's inputs."""
    graph, operators = case.model.graph, case.model.format.operators
    node = graph.producer.get(tensor)
    if node is None or graph.predecessors(node.name):
        return False
    return operators.is_stepped(node) or operators.is_choosing(node)


def _has_wrong_small_values(case: Case, difference: Difference) -> bool:
    if difference.kind or case.tolerance.atol is not None or not is_float(difference.expected):
        return False
    small = abs(difference.expected) < difference.atol / FAR_OFF
    right, given = difference.expected[small].astype(float), difference.actual[small].astype(float)
    far_off = np.count_nonzero(abs(given - right) > FAR_OFF * abs(right))
    return bool(far_off > USUAL_SHARE_FAR_OFF * np.count_nonzero(right))


def _tells_little(value: Value) -> bool:
    if value.dtype.kind in "iub" or (is_float(value) and not (np.isfinite(value).all() and (value % 1).any())):
        return True
    return bool(value.size == 0 or (value.size > 1 and (value == value.flat[0]).all()))


def _is_within(difference: Difference, spread: Value) -> bool:
    if spread is None or spread.shape != difference.errors.shape:
        return False
    wrong = difference.errors > 1
    with np.errstate(all="ignore"):
        gap = np.abs(difference.actual[wrong].astype(float) - difference.expected[wrong].astype(float))
    return bool((gap <= NOISE_MARGIN * spread[wrong]).all())
