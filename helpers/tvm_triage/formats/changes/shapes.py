"""Other ranks and sizes for a graph's operands. Each keeps all the values, since a wrong result may need one."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tvm_triage.formats.changes.change import DYNAMIC, Aspect, Odds, Operand, Sketch, Variant, changing, with_values
from tvm_triage.formats.graph import UNKNOWN
from tvm_triage.wording import listed
from tvm_triage.worker.arrays import Value

Change = Callable[[Sketch], Sketch]
ABOUT_RANKS = r"\b(?:ndim|rank|dimensions?|\d-?D)\b"


def empty_operands(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    if empty := [operand for operand in sketch.data.values() if not operand.value.size]:
        variants = [Variant(f"when that size is {size}", _resizing(sketch, {0: size})) for size in (2, 1)]
        yield Aspect("the size 0", f"with a size 0, in {_shapes(empty)}", variants, Odds.UNUSUAL)


def dynamic_sizes(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    dynamic = {name: operand for name, operand in sketch.operands.items() if operand.symbols}
    if not dynamic:
        for name, first in list(sketch.data.items())[:1]:
            if first.value.ndim and not first.is_constant:
                freed = changing([name], lambda operand: replace(operand, symbols={-operand.value.ndim: "n"}))
                variant = Variant(f"when the first size of {first.role} is dynamic", freed)
                yield Aspect("the static shape", "with static shapes", [variant], Odds.REMOTE)
        return
    variants = [Variant("with static shapes", changing(dynamic, lambda operand: replace(operand, symbols={})))]
    symbols = dict.fromkeys(symbol for operand in dynamic.values() for symbol in operand.symbols.values())
    for symbol in symbols if len(symbols) > 1 else ():
        variants.append(_shown(sketch, changing(dynamic, partial(_dynamic_only_in, symbol))))
    yield Aspect(DYNAMIC, f"with a dynamic size, in {_shapes([*dynamic.values()])}", variants, Odds.UNUSUAL)


def ranks(sketch: Sketch, counts_from_the_front: bool) -> Iterator[Aspect[Sketch]]:
    """A new axis goes where it does not move the axes that a setting names."""
    if not (data := sketch.data):
        return
    name, highest = next(iter(data)), max(data.values(), key=lambda operand: operand.value.ndim)
    rank = highest.value.ndim
    if rank == 0:
        variants = [Variant(f"for rank {new}", with_values([name], partial(np.full, (2,) * new))) for new in (1, 2)]
        yield Aspect("the rank", "for a scalar, which has rank 0", variants, Odds.UNUSUAL, ABOUT_RANKS)
        return
    for lower, operand in data.items():
        if operand.may_broadcast and operand.value.ndim < rank:
            title = f"Reshape {operand.role} to the rank of {highest.role}" * operand.is_constant
            variant = Variant(f"when both have rank {rank}", with_values([lower], partial(_at_rank, rank)), fix=title)
            variants = [variant]
            if operand.value.ndim == 1 and not operand.symbols:
                variants.append(Variant(f"when {operand.role} is a column", with_values([lower], np.vstack)))
            phrase = f"when {operand.role} has rank {operand.value.ndim} and {highest.role} has rank {rank}"
            yield Aspect(f"the rank of {operand.role}", phrase, variants, Odds.UNUSUAL, ABOUT_RANKS)
    top = [name for name, operand in data.items() if operand.value.ndim == rank]
    whose, words = (f" of {highest.role}", f"when {highest.role} has") if len(top) < len(data) else ("", "for")
    more = Variant(f"{words} rank {rank + 1}", with_values(top, lambda value: value[None]))
    fewer = [Variant(f"{words} rank {rank - 1}", changing(top, _merged))] if rank > 1 else []
    variants = [*fewer, more] if rank > 2 else [more, *fewer]
    variants = [Variant(more.phrase, changing(top, _with_last_axis))] if counts_from_the_front else variants
    yield Aspect(f"the rank{whose}", f"{words} rank {rank}", variants, clue=ABOUT_RANKS)


def broadcasts(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    data = {name: operand for name, operand in sketch.data.items() if operand.may_broadcast}
    shapes = {operand.value.shape for operand in data.values()}
    if len(shapes) > 1 and not any(operand.symbols for operand in data.values()):
        with suppress(ValueError):
            shape = np.broadcast_shapes(*shapes)
            if np.prod(shape) <= 4 * max(64, *(operand.value.size for operand in data.values())):
                spread = with_values(data, lambda value: np.broadcast_to(value, shape).copy())
                variant = Variant(f"when all have the shape {list(shape)}", spread)
                yield Aspect("the broadcast", f"when it broadcasts {_shapes([*data.values()])}", [variant])


def sizes(sketch: Sketch) -> Iterator[Aspect[Sketch]]:
    """Equal sizes change together first, because such axes usually have to match."""
    data = sketch.data
    found = [size for operand in data.values() for size in reversed(operand.value.shape)]
    if not found:
        return
    shape = next(operand.value.shape for operand in data.values() if operand.value.ndim)
    alike = [name for name, operand in data.items() if operand.value.shape == shape]
    now = f"for {_shapes(list(data.values()), as_given=True)}"

    def alone(axis: int, more: int) -> Change:
        return with_values(alike, lambda value: grown(value, {axis: value.shape[axis] + more}))

    axes = range(-len(shape), 0)
    if 1 in found:
        changes = [_resizing(sketch, {1: 2}), *(alone(axis, 1) for axis in axes if shape[axis] == 1)]
        yield Aspect("the sizes of 1", now, _distinct(sketch, changes))
    if larger := list(dict.fromkeys(size for size in found if size > 1)):
        changes = [_resizing(sketch, {size: size + 1 for size in larger})]
        changes += [_resizing(sketch, {size: size + 1}) for size in larger[:2]]
        changes += [alone(axis, 1) for axis in reversed(axes) if shape[axis] > 1]
        changes.insert(2, _resizing(sketch, {size: 2 * size for size in larger[:1]}))
        yield Aspect("the sizes" + " above 1" * (min(found) < 2), now, _distinct(sketch, changes))
    if equal := [axis for axis in axes if shape[axis] > 1 and shape.count(shape[axis]) > 1]:
        yield Aspect("the equal sizes", now, _distinct(sketch, [alone(equal[-1], 2)]), Odds.REMOTE)


def _distinct(sketch: Sketch, changes: list[Change]) -> list[Variant[Sketch]]:
    variants = (Variant(f"for {_shapes(list(c(sketch).data.values()), as_given=True)}", c) for c in changes)
    return list({variant.phrase: variant for variant in variants}.values())


def _shown(sketch: Sketch, change: Change) -> Variant[Sketch]:
    changed = change(sketch).operands
    return Variant(f"for {_shapes([changed[n] for n, old in sketch.operands.items() if old.symbols])}", change)


def _shapes(operands: list[Operand], as_given: bool = False) -> str:
    """A dynamic size has no name here, since the name is the user's."""
    dims = (operand.value.shape if as_given else operand.dims for operand in operands)
    texts = dict.fromkeys(f"[{', '.join(UNKNOWN if isinstance(d, str) else str(d) for d in each)}]" for each in dims)
    return f"the shape{'s' * (len(texts) > 1)} {listed(texts, most=4)}"


def _resizing(sketch: Sketch, new: Mapping[int, int]) -> Change:
    return with_values(sketch.data, lambda v: grown(v, {axis: new[s] for axis, s in enumerate(v.shape) if s in new}))


def grown(value: Value, new: Mapping[int, Any]) -> Value:
    for axis, size in new.items():
        if value.size:
            value = np.take(value, range(size), axis, mode="wrap")
        else:
            shape = list(value.shape)
            shape[axis] = size
            value = np.ones(shape, value.dtype)
    return value


def _at_rank(rank: int, value: Value) -> Value:
    return value.reshape((1,) * (rank - value.ndim) + value.shape)


def _with_last_axis(operand: Operand) -> Operand:
    symbols = {axis - 1: name for axis, name in operand.symbols.items()}
    return replace(operand, value=operand.value[..., None], symbols=symbols)


def _merged(operand: Operand) -> Operand:
    """Make one axis of the first two."""
    first, second = operand.dims[:2]
    if isinstance(first, str) or isinstance(second, str):
        raise ValueError("That would also remove a dynamic size.")
    return replace(operand, value=operand.value.reshape(first * second, *operand.value.shape[2:]))


def _dynamic_only_in(symbol: str, operand: Operand) -> Operand:
    return replace(operand, symbols={axis: name for axis, name in operand.symbols.items() if name == symbol})
