"""Other dtypes and values for a graph's operands, and constants in place of inputs."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from tvm_triage.formats.changes.change import Aspect, Odds, Operand, Sketch, Variant, changing, roles, with_values
from tvm_triage.wording import listed
from tvm_triage.worker.arrays import Value

OTHER_DTYPES = {
    "float32": ("float64", "int32", "float16", "int64"),
    "float64": ("float32", "float16"),
    "int64": ("int32", "float32"),
    "int32": ("int64", "float32"),
    "uint8": ("int32", "float32", "int8"),
    "int8": ("int32", "float32", "uint8"),
}
LARGE = 20
CONSTANCY = "which inputs are constants"


class ValueKind(NamedTuple):
    name: str
    finds: Callable[[Value], Value]
    instead: Callable[[Value], Value]
    other: str
    odds: Odds = Odds.UNUSUAL

    @property
    def aspect(self) -> str:
        return f"the {self.name.partition(' such')[0]}"


VALUE_KINDS = (
    ValueKind("NaNs", np.isnan, np.ones_like, "with 1 in place of each NaN"),
    ValueKind("infinities", np.isinf, np.sign, "with finite values"),
    ValueKind(
        "negative values", lambda v: np.isfinite(v) & (v < 0), np.abs, "with their absolute values", Odds.ORDINARY
    ),
    ValueKind("zeros", lambda v: v == 0, np.ones_like, "with 1 in place of each 0", Odds.ORDINARY),
    ValueKind(
        "halves such as 2.5", lambda v: v % 1 == 0.5, lambda v: v + 0.25, "when we add 0.25 to them", Odds.ORDINARY
    ),
    ValueKind(
        f"values beyond ±{LARGE}", lambda v: np.isfinite(v) & (abs(v) > LARGE), lambda v: v % 4 + 1, "with small values"
    ),
)


def other_dtypes(dtype: str) -> tuple[str, ...]:
    if re.search(r"\D[248]($|_)", dtype) and dtype not in OTHER_DTYPES:  # They stand where quantised values do.
        return ("float32", "int8", "uint8") if "float" in dtype else ("int8", "uint8", "int32")
    return OTHER_DTYPES.get(dtype, ("float32", "float64") if "float" in dtype else ("int32", "float32"))


def shown_by(dtype: str) -> Literal["always", "errors"]:
    return "errors" if dtype == "float16" else "always"


def converted(dtype: str, value: Value) -> Value:
    """Raise ValueError if that does more than to round the values."""
    with np.errstate(all="ignore"):
        new = np.asarray(value.astype(dtype))
        if not np.allclose(new.astype(float), value.astype(float), rtol=0.01, atol=1, equal_nan=True):
            raise ValueError(f"The values do not fit into {dtype}.")
    return new


def dtypes(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    data = sketch.data
    used = list(dict.fromkeys(operand.value.dtype.name for operand in data.values()))
    numbers = [dtype for dtype in used if dtype != "bool"]
    if len(numbers) > 1:
        mixed = [name for name, operand in data.items() if operand.value.dtype != bool]
        variants = [
            Variant(f"when all are {new}", with_values(mixed, partial(converted, new)))
            for new in dict.fromkeys((numbers[0], "float32"))
        ]
        yield Aspect("the mix of dtypes", f"with mixed dtypes, {listed(numbers)}", variants, Odds.UNUSUAL, "type")
    for dtype in used:
        chosen = {name: operand for name, operand in data.items() if operand.value.dtype.name == dtype}
        name, words = "the dtype", "for"
        if len(used) > 1:
            name, words = f"the dtype of {next(iter(chosen.values())).role}", f"when {roles(chosen.values())}"
        variants = [
            Variant(f"{words} {new}", with_values(chosen, partial(converted, new)), shown_by(new))
            for new in other_dtypes(dtype)
            if new not in numbers or len(numbers) < 2  # That would also end the mix.
        ]
        is_usual = dtype == "float32" or (dtype != used[0] and dtype in ("int64", "bool"))
        yield Aspect(name, f"{words} {dtype}", variants, Odds.ORDINARY if is_usual else Odds.UNUSUAL, rf"\b{dtype}\b")


def constants(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    """The first operand is never made a constant: TVM would fold the node, and so run none of it."""
    operands = sketch.operands
    fixed = {name: operand for name, operand in sketch.data.items() if operand.is_constant}
    if fixed:
        is_all = all(operand.is_constant for operand in operands.values())
        phrase = (
            "when all its inputs are constants"
            if is_all
            else f"when {roles(fixed.values(), 'is a constant', 'are constants')}"
        )
        variants = [
            Variant(f"when {roles(map(fixed.__getitem__, names))} given at run time", changing(names, _as(False)))
            for names in ([list(fixed), list(fixed)[:1]] if len(fixed) > 1 else [list(fixed)])
        ]
        yield Aspect(CONSTANCY, phrase, variants, Odds.UNUSUAL if is_all else Odds.ORDINARY)
    given = {name: operand for name, operand in operands.items() if not operand.is_constant and not operand.symbols}
    others = [name for name in list(sketch.data)[1:] if name in given]
    settings = [name for name, operand in given.items() if operand.is_setting]
    numbers, tensors = (
        [name for name in others if (given[name].value.size == 1) == wanted] for wanted in (True, False)
    )
    for names, odds in ((settings, Odds.UNUSUAL), (numbers, Odds.ORDINARY), (tensors, Odds.ORDINARY)):
        if names:
            chosen = [operands[name] for name in names]
            variant = Variant(f"when {roles(chosen, 'is a constant', 'are constants')}", changing(names, _as(True)))
            yield Aspect(
                CONSTANCY, f"when {roles(chosen)} given at run time", [variant], odds, "[Cc]onstant|[Dd]ynamic"
            )


def twins(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    """A pass may take two nodes for one, if they differ only in their constants."""
    fixed = [(name, operand) for name, operand in sketch.data.items() if operand.is_constant]
    for (_, first), (name, second) in combinations(fixed, 2):
        if (first.role, first.dims, first.value.dtype) == (second.role, second.dims, second.value.dtype):
            if np.array_equal(first.value, second.value):
                now, variant = "equal", Variant("when they differ", with_values([name], lambda v: np.asarray(v + 1)))
            else:
                now, variant = (
                    "different",
                    Variant("when they are equal", with_values([name], partial(_like, first.value))),
                )
            yield Aspect(
                "the twin constants", f"when two nodes have {now} constants as {first.role}", [variant], Odds.UNUSUAL
            )
            return


def values(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    for kind in VALUE_KINDS:
        for is_float in (False, True):
            data = {n: o for n, o in sketch.data.items() if ("float" in o.value.dtype.name) == is_float}
            holders = {n: o for n, o in data.items() if o.value.dtype != bool and _found(kind, o.value).any()}
            if not holders:
                continue
            # A constant of floats that holds many values is a weight, and no pass looks at those.
            is_read = any(o.is_constant and (not is_float or o.value.size == 1) for o in holders.values())
            variant = Variant(
                kind.other, with_values(holders, partial(_without, kind)), "always" if is_read else "values"
            )
            name = kind.aspect if is_float else f"{kind.aspect} in {next(iter(holders.values())).role}"
            odds = Odds.UNUSUAL if not is_float and kind.name == "negative values" else kind.odds
            yield Aspect(name, f"when {roles(holders.values(), 'holds', 'hold')} {kind.name}", [variant], odds)


def _as(is_constant: bool) -> Callable[[Operand], Operand]:
    return lambda operand: replace(operand, is_constant=is_constant)


def _found(kind: ValueKind, value: Value) -> Value:
    with np.errstate(all="ignore"):
        return kind.finds(value.astype(float))


def _without(kind: ValueKind, value: Value) -> Value:
    with np.errstate(all="ignore"):
        return np.where(_found(kind, value), np.asarray(kind.instead(value.astype(float))).astype(value.dtype), value)


def _like(model: Value, value: Value) -> Value:
    return np.resize(model, value.shape).astype(value.dtype)
