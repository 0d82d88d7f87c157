"""The neighbours of a TIR function: other dtypes, extents, constants, kinds of loops and values."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from tvm_triage.formats.changes import operands
from tvm_triage.formats.changes.change import DYNAMIC, Aspect, Odds, Operand, Sketch, Variant
from tvm_triage.formats.tir import shrink, syntax
from tvm_triage.formats.tir.cut import pinned
from tvm_triage.formats.tir.function import Function
from tvm_triage.formats.tir.graph import symbols_of
from tvm_triage.formats.tir.syntax import called, statements
from tvm_triage.wording import listed
from tvm_triage.worker.arrays import Value

MOST_CONSTANTS, LARGEST_QUOTED = 4, 2**16
NOUNS = {ast.Mult: "factor", ast.FloorDiv: "divisor", ast.Div: "divisor", ast.Mod: "modulus"}


@dataclass(frozen=True)
class Draft:
    function: Function
    inputs: Mapping[str, Value]
    """They are fitted to the function's dtypes and sizes when the draft is built."""


def aspects_of(draft: Draft, sizes: Mapping[str, int]) -> list[Aspect[Draft]]:
    function = draft.function
    found = [*_dtypes(function), *_loops(function), *_extents(function), *_constants(function), *_values(draft)]
    if symbols_of(function):
        variant = Variant[Draft]("with static sizes", lambda old: replace(old, function=pinned(old.function, sizes)))
        found.insert(0, Aspect(DYNAMIC, "with dynamic sizes", [variant], Odds.UNUSUAL))
    return found


def _editing(edit: Callable[[ast.FunctionDef], None]) -> Callable[[Draft], Draft]:
    def apply(draft: Draft) -> Draft:
        function = draft.function.copy()
        edit(function.definition)
        return replace(draft, function=function)

    return apply


def _dtypes(function: Function) -> Iterator[Aspect[Draft]]:
    used = dict.fromkeys(buffer.dtype for buffer in function.buffers.values())
    for old in used:
        variants = [
            Variant(f"for {new}", _editing(partial(_retype, old, new)), operands.shown_by(new))
            for new in operands.other_dtypes(old)
        ]
        name = "the dtype" + f" {old}" * (len(used) > 1)
        yield Aspect(name, f"for {old}", variants, Odds.ORDINARY if old == "float32" else Odds.UNUSUAL, rf"\b{old}\b")


def _retype(old: str, new: str, definition: ast.FunctionDef) -> None:
    """An integer such as T.int64(4) is usually an index, so it keeps its type. TVM's printer leaves out float32."""
    for node in ast.walk(definition):
        is_declaration = isinstance(node, ast.Call) and called(node) in syntax.BUFFER_DECLARATIONS
        if isinstance(node, ast.Call) and is_declaration and old == "float32":
            if syntax.argument(node, 1 + (called(node) == "match_buffer"), "dtype") is None:
                node.keywords.append(ast.keyword("dtype", ast.Constant(new)))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = re.sub(rf"^{old}(?=x\d+$|$)", new, node.value)
        elif isinstance(node, ast.Attribute) and node.attr == old and "float" in old:
            node.attr = new


def _loops(function: Function) -> Iterator[Aspect[Draft]]:
    def serial(kind: str, definition: ast.FunctionDef) -> None:
        syntax.rewrite(definition, lambda s: shrink.serial(s) if called(getattr(s, "iter", None)) == kind else [s])

    used = {called(found.iter) for found in statements(function.definition) if isinstance(found, ast.For)}
    for kind in sorted(used & {"parallel", "vectorized", "unroll"}):
        variant = Variant("with a serial loop in its place", _editing(partial(serial, kind)))
        yield Aspect(f"the T.{kind} loop", f"with a T.{kind} loop", [variant], Odds.UNUSUAL)


def _extents(function: Function) -> Iterator[Aspect[Draft]]:
    def phrase(sizes: list[int]) -> str:
        return f"with the extent{'s' * (len(sizes) > 1)} {listed(map(str, sizes))}"

    if not (old := shrink.extents_in(function)):
        return
    everywhere = [[size + 1 for size in old], [2 * size for size in old], [1 << size.bit_length() for size in old]]
    singly = [[2 * size if size == one else size for size in old] for one in old[:2]]
    variants = {
        phrase(new): Variant(phrase(new), _editing(partial(shrink.resize, dict(zip(old, new, strict=True)))))
        for new in everywhere + singly
    }
    yield Aspect("the extents", phrase(old), list(variants.values()))


def _constants(function: Function) -> Iterator[Aspect[Draft]]:
    def renumber(position: int, new: float, definition: ast.FunctionDef) -> None:
        _numbers(definition)[position][0].value = new

    for position, (number, noun) in enumerate(_numbers(function.definition)[:MOST_CONSTANTS]):
        old = number.value
        assert isinstance(old, int | float)
        if isinstance(old, int) and abs(old) <= LARGEST_QUOTED:
            name = f"the {noun} {old}"
            others = {f"with the {noun} {new}": new for new in (old + 1, old - 1) if new > 0}
        else:  # A bundle hides such a number.
            name, others = f"its {noun}", {f"with another {noun}": 3}
        variants = [Variant(phrase, _editing(partial(renumber, position, new))) for phrase, new in others.items()]
        yield Aspect(name, f"with {name}", variants)


def _numbers(definition: ast.FunctionDef) -> list[tuple[ast.Constant, str]]:
    """Return the numbers that the stores compute with, each with a word for its role."""
    found = []
    for store in filter(syntax.is_store, statements(definition)):
        for node in ast.walk(store):
            sides = [node.left, node.right] if isinstance(node, ast.BinOp) else getattr(node, "comparators", [])
            for side in sides:
                is_cast = isinstance(side, ast.Call) and syntax.SCALAR_TYPE.fullmatch(called(side))
                number = next(iter(getattr(side, "args", ())), side) if is_cast else side
                if isinstance(number, ast.Constant) and type(number.value) in (int, float):
                    noun = NOUNS.get(type(node.op), "constant") if isinstance(node, ast.BinOp) else "bound"
                    found.append((number, noun if side is sides[-1] or noun == "factor" else "constant"))
    return found


def _values(draft: Draft) -> Iterator[Aspect[Draft]]:
    def sketch(inputs: Mapping[str, Value]) -> Sketch:
        numbered = enumerate(inputs.items(), 1)
        return Sketch({name: Operand(f"input {n}", value, False) for n, (name, value) in numbered if value.ndim})

    def apply(change: Callable[[Sketch], Sketch], old: Draft) -> Draft:
        new = {name: operand.value for name, operand in change(sketch(old.inputs)).operands.items()}
        return replace(old, inputs={**old.inputs, **new})

    for aspect in operands.values(sketch(draft.inputs)):
        variants = [
            Variant(variant.phrase, partial(apply, variant.apply), variant.shows) for variant in aspect.variants
        ]
        yield Aspect(aspect.name, aspect.phrase, variants, aspect.odds)
