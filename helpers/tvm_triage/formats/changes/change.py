"""What a format proposes, and the form in which the formats with a graph share their proposals."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Generic, Literal, TypeVar

from tvm_triage.wording import listed
from tvm_triage.worker.arrays import Value

DYNAMIC = "the dynamic sizes"

Draft = TypeVar("Draft")
Built = TypeVar("Built", covariant=True)


class Odds(IntEnum):
    """How likely it is that the failure needs what the model has now."""

    UNUSUAL = 0
    """Such as a size of 0. It is changed alone, and first."""
    ORDINARY = 1
    """Such as float32. These are changed together."""
    REMOTE = 2
    """It is changed only if no other neighbour passes."""


@dataclass(frozen=True)
class Variant(Generic[Draft]):
    phrase: str
    """It can follow "Atan works", as "for float32" does. It quotes no name or value that a bundle would hide."""
    apply: Callable[[Draft], Draft]
    """It may be given a draft that has other changes, and raises ValueError or LookupError if it does not fit."""
    shows: Literal["always", "errors", "values"] = "always"
    """The failures that it can tell about. A coarser dtype hides wrong values, and no build sees an input's values."""
    fix: str = ""
    """If it is meant to compute the same for all inputs: its title as a fix."""


@dataclass(frozen=True)
class Aspect(Generic[Draft]):
    """One thing to vary."""

    name: str
    """It can follow "We change", as "the dtype" does."""
    phrase: str
    """What the model has now, such as "for float16"."""
    variants: Sequence[Variant[Draft]]
    """The most ordinary first."""
    odds: Odds = Odds.ORDINARY
    clue: str = "(?!)"
    """If TVM's message has this pattern, the aspect is tried first."""
    is_setting: bool = False
    """Its variants make the nodes compute another function."""


@dataclass(frozen=True)
class Neighbours(Generic[Built]):
    """A model's ability to be varied. Changes are made to a draft, so that several cost no more than one."""

    draft: Any
    aspects: Sequence[Aspect[Any]]
    """The most telling first."""
    build: Callable[[Any], Built]
    """Raises InputError if the draft is not a valid model."""


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor that the nodes read and do not make."""

    role: str
    """What the operator calls it, such as "slope" or "input 2"."""
    value: Value
    is_constant: bool
    symbols: Mapping[int, str] = field(default_factory=dict)
    """The name of each dynamic size, by its axis. The last axis is -1."""
    is_setting: bool = False
    """It is a shape, an axis or the like, and not data."""
    may_be_quoted: bool = False
    may_broadcast: bool = True

    @property
    def dims(self) -> tuple[int | str, ...]:
        return tuple(self.symbols.get(axis, self.value.shape[axis]) for axis in range(-self.value.ndim, 0))


@dataclass(frozen=True)
class Sketch:
    """The draft of a graph."""

    operands: Mapping[str, Operand]
    """By the tensor's name, in the order in which the nodes read them."""
    attributes: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    """The changed ones, by node and name. None leaves one out."""
    left_out: tuple[str, ...] = ()
    """Optional inputs and outputs."""
    added: Mapping[tuple[str, int], "Callable[[Sketch], Value]"] = field(default_factory=dict)
    """Optional inputs, by node and position. Each value follows the other changes, such as that of a dtype."""
    opset: int | None = None

    @property
    def data(self) -> dict[str, Operand]:
        return {name: operand for name, operand in self.operands.items() if not operand.is_setting}


def changing(names: Iterable[str], change: Callable[[Operand], Operand]) -> Callable[[Sketch], Sketch]:
    chosen = list(names)
    return lambda sketch: replace(
        sketch, operands={**sketch.operands, **{n: change(sketch.operands[n]) for n in chosen}}
    )


def with_values(names: Iterable[str], change: Callable[[Value], Value]) -> Callable[[Sketch], Sketch]:
    return changing(names, lambda operand: replace(operand, value=change(operand.value)))


def roles(operands: Iterable[Operand], singular: str = "is", plural: str = "are") -> str:
    """Return a subject with its verb, such as "A and B are"."""
    names = list(dict.fromkeys(operand.role for operand in operands))
    return f"{listed(names, most=4)} {plural if len(names) > 1 else singular}"
