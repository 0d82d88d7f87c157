"""Other attributes for a graph's nodes, and other values for the operands that configure them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from tvm_triage.formats.changes.change import Aspect, Odds, Sketch, Variant, with_values
from tvm_triage.formats.changes.operands import other_dtypes
from tvm_triage.worker.arrays import Value

CHOICES = (
    ("nearest", "linear", "cubic", "bilinear", "bicubic"),
    ("nearest_neighbor", "linear", "cubic"),
    ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric", "tf_crop_and_resize"),
    ("round_prefer_floor", "floor", "ceil", "round_prefer_ceil", "round"),
    ("constant", "edge", "reflect", "wrap", "replicate", "circular"),
    ("zeros", "border", "reflection"),
    ("SAME_UPPER", "SAME_LOWER", "VALID"),
    ("add", "mul", "max", "min", "update"),
    ("mean", "sum", "none"),
    ("forward", "reverse", "bidirectional"),
    ("DCR", "CRD"),
    ("LEFT", "RIGHT"),
)
"""Words that can take each other's place."""
AXES = ("axis", "axes")
COUNTS_FROM_ONE = ("stride", "dilation", "group", "step", "repeat", "scale")


@dataclass(frozen=True)
class Attribute:
    node: str
    op: str
    name: str
    value: Any
    """A number, a word, or a list of those."""
    rank: int
    """Of the node's first input."""
    default: Any = None
    is_optional: bool = False
    is_given: bool = True
    may_be_quoted: bool = True


def attributes(found: Sequence[Attribute], has_several_nodes: bool) -> Iterator[Aspect[Sketch]]:
    for first, second in combinations(found, 2):
        if (first.op, first.name) == (second.op, second.name) and first.value != second.value:
            variant = Variant("when they are equal", partial(_setting, [second], first.value))
            phrase = f"when two {first.op} nodes differ in {first.name}"
            yield Aspect(f"{first.name} of one {first.op}", phrase, [variant], Odds.UNUSUAL)
    for attribute in found:
        twins = [other for other in found if replace(other, node=attribute.node) == attribute]
        if twins[0] is attribute:
            yield _attribute(twins, f"{attribute.op}'s " * has_several_nodes + attribute.name)


def _attribute(twins: list[Attribute], label: str) -> Aspect[Sketch]:
    attribute = twins[0]
    name, value = attribute.name, attribute.value

    def variant(phrase: str, new: Any, fix: str = "") -> Variant[Sketch]:
        return Variant(phrase, partial(_setting, twins, new), fix=fix)

    def phrase(shown: Any) -> str:
        return f"with {label} = {_text(shown)}" if attribute.may_be_quoted else f"when {label} has another value"

    is_plain = value == attribute.default if attribute.default is not None else _is_plain(name, value)
    others = [new for new in other_values(name, value, attribute.rank) if new != attribute.default or is_plain]
    variants = [variant(phrase(new), new) for new in others[: None if attribute.may_be_quoted else 1]]
    if (positive := _from_the_front(name, value, attribute.rank)) != value:
        variants.insert(0, variant(phrase(positive), positive, f"Count {name} from the first axis"))
    if attribute.is_optional and attribute.is_given and not is_plain:
        has_default = attribute.default is not None
        variants.insert(
            0,
            variant(
                f"with {label} at its default, {_text(attribute.default)}" if has_default else f"without {label}", None
            ),
        )
    is_telling = not is_plain and not isinstance(value, float) and (attribute.is_optional or "size" not in name)
    odds = Odds.UNUSUAL if is_telling and name != "kernel_shape" else Odds.ORDINARY
    if is_plain and not (name in AXES or (isinstance(value, str) and "mode" in name)):
        odds = Odds.REMOTE
    now = phrase(value) if attribute.may_be_quoted else f"with this value of {label}"
    return Aspect(label, now, variants, odds, rf"\b{name.removesuffix('s')}s?\b", is_setting=True)


def settings(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    rank = next((operand.value.ndim for operand in sketch.data.values()), 0)
    for name, operand in sketch.operands.items():
        if not (operand.is_setting and operand.may_be_quoted and operand.value.size):
            continue
        role, value = operand.role, operand.value.tolist()
        kind = role.split()[-1]
        others = [(new, "") for new in other_values(kind, value, rank)]
        if (positive := _from_the_front(kind, value, rank)) != value:
            others.insert(0, (positive, f"Count {kind} from the first axis" * operand.is_constant))
        variants = [
            Variant(f"with {role} = {_text(new)}", with_values([name], partial(_filled, new)), fix=fix)
            for new, fix in others
        ]
        is_unusual = (operand.value < 0).any() or (operand.value % 1).any()
        odds = Odds.UNUSUAL if is_unusual else Odds.ORDINARY
        yield Aspect(role, f"with {role} = {_text(value)}", variants, odds, rf"\b{kind}\b", is_setting=True)


def counts_axes_from_the_front(sketch: Sketch, found: Sequence[Attribute]) -> bool:
    named = [(attribute.name, attribute.value) for attribute in found]
    named += [(operand.role.split()[-1], operand.value) for operand in sketch.operands.values() if operand.is_setting]
    return any(
        name in AXES and not isinstance(value, str) and np.any(np.greater_equal(value, 0)) for name, value in named
    )


def other_values(name: str, value: Any, rank: int) -> list[Any]:
    """Guess from the kind of a setting, and from its name."""
    others: list[Any] = []
    if isinstance(value, str):
        is_dtype = re.match(r"(u?int|b?float)\d|bool$", value)
        others = (
            list(other_dtypes(value)) if is_dtype else [w for words in CHOICES if value in words for w in words[:3]]
        )
    elif isinstance(value, bool):
        others = [not value]
    elif name in AXES and rank and np.size(value) == 1:
        own = int(np.ravel(value)[0]) % rank
        others = [
            [axis] if isinstance(value, list) else axis for axis in (rank - 1, 0, 1) if axis != own and axis < rank
        ]
    elif isinstance(value, int):
        least = int(name.startswith(COUNTS_FROM_ONE))
        others = [least + 1 if value == least else least] if value in (0, 1) else [least, value + 1, value - 1, 1]
    elif isinstance(value, float):
        others = [0.5, 2.0] if value % 1 or not value else [value + 1]
    elif value and all(isinstance(item, int | float) for item in value):
        least, moved = int(name.startswith(COUNTS_FROM_ONE)), [item not in (-1, 1) or "size" in name for item in value]
        if any(item % 1 for item in value):
            others = [[float(np.ceil(item)) for item in value]]
        elif name in ("perm", "axes"):
            others = [value[::-1], value[:-1] if name == "axes" else value[1:] + value[:1]]
        else:
            plain = [[least] * len(value)] if least or "pad" in name else []
            steps = [
                [item + step * (is_moved or not any(moved)) for item, is_moved in zip(value, moved, strict=True)]
                for step in (1, -1)
            ]
            others = [*plain, *([[abs(item) for item in value]] if min(value) < -1 else []), *steps]
            others = [new for new in others if min(value) < least or min(new) >= least]
    return [new for index, new in enumerate(others) if new != value and new not in others[:index]]


def _is_plain(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return value == "float32" or any(value == words[0] for words in CHOICES if words[0].islower())
    if name.startswith(COUNTS_FROM_ONE):
        return bool(np.all(np.equal(value, 1)))
    return name not in (*AXES, "perm") and not np.any(value)


def _from_the_front(name: str, value: Any, rank: int) -> Any:
    if name not in AXES or not rank or isinstance(value, str):
        return value
    return np.where(np.less(value, 0), np.add(value, rank), value).tolist()


def _setting(chosen: Sequence[Attribute], value: Any, sketch: Sketch) -> Sketch:
    changed = {(attribute.node, attribute.name): value for attribute in chosen}
    return replace(sketch, attributes={**sketch.attributes, **changed})


def _filled(new: Any, old: Value) -> Value:
    try:
        return np.array(new, old.dtype)
    except OverflowError as error:
        raise ValueError(error) from None


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)
