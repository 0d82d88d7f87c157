"""What the searches need to know about a format's operators."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tvm_triage.formats.graph import Node


@dataclass(frozen=True)
class Operators:
    """Each pattern matches the start of an operator's name. The default matches nothing."""

    random: str = "(?!)"
    stepped: str = "(?i)round|floor|ceil|sign|cast|equal|less|greater|mod|resize|shrink|thresholded"
    """A tiny change of an input can change their result by a whole step. Exact inputs have one right result."""
    quantising: str = "(?!)"
    """They compute in floats and round to integers, so a few results may land on the neighbouring step."""
    choosing: str = "(?!)"
    """They pick an index, which a tiny change of an input can move. Exact inputs have one right result."""
    adding: str = "(?i).*(add|sub|sum|mean|average|avg)"
    """Their terms can cancel, which leaves a small result with the rounding error of the large terms."""
    summing: str = "(?!)"
    """They add up many terms, so their rounding error depends on the order."""
    approximated: str = "(?i).*(sigmoid|silu|swish|tanh|erf|(?<!r)elu|softplus|mish|log|sin|cos)"
    """Runtimes compute them from formulas whose error does not get smaller near zero."""
    comparing: str = "(?!)"
    """They compare values, and the format does not say what they do with NaN."""
    shape_readers: tuple[str, ...] = ()
    shaped_by_data: tuple[str, ...] = ()
    shape_operands: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The positions of the inputs whose values decide the shape of the result."""

    def is_random(self, node: Node) -> bool:
        return bool(re.match(self.random, node.op))

    def is_stepped(self, node: Node) -> bool:
        return bool(re.match(self.stepped, node.op))

    def is_quantising(self, node: Node) -> bool:
        return bool(re.match(self.quantising, node.op))

    def is_choosing(self, node: Node) -> bool:
        return bool(re.match(self.choosing, node.op))

    def is_adding(self, node: Node) -> bool:
        return bool(re.match(self.adding, node.op))

    def is_summing(self, node: Node) -> bool:
        return bool(re.match(self.summing, node.op))

    def is_approximated(self, node: Node) -> bool:
        return bool(re.match(self.approximated, node.op))

    def is_comparing(self, node: Node) -> bool:
        return bool(re.match(self.comparing, node.op))

    def shape_arguments(self, node: Node) -> list[str]:
        return [node.inputs[i] for i in self._shape_positions(node) if i < len(node.inputs) and node.inputs[i]]

    def _shape_positions(self, node: Node) -> tuple[int, ...]:
        return self.shape_operands.get(node.op, ())
