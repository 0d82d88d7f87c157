"""Proposes simpler versions of a function. Whether one is valid and still fails is decided elsewhere."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from tvm_triage.formats.tir import syntax
from tvm_triage.formats.tir.function import IDENTITY, Function
from tvm_triage.formats.tir.syntax import called, statements

SMALL_SIZES = (1, 2, 4, 8, 16)
DIVISORS = (64, 16, 8, 4, 2)


@dataclass(frozen=True)
class Edit:
    key: tuple[object, ...]
    """The same for the same edit of a simpler function, so that an edit that failed is not tried again."""
    apply: Callable[[ast.FunctionDef], None]
    moves_accesses: bool = False


def edits(function: Function) -> Iterator[Edit]:
    yield from _of_sizes(function)
    for group in (syntax.REGIONS, *((name,) for name in syntax.ANNOTATIONS)):
        yield Edit(("remove", group), partial(_remove_calls, group))
    yield Edit(("loop annotations",), _remove_loop_annotations)
    for statement in statements(function.definition):
        yield from _of_statement(function, statement)


def _of_statement(function: Function, statement: ast.stmt) -> Iterator[Edit]:
    identity = getattr(statement, IDENTITY, None)

    def replacing(what: str, change: Callable[[ast.stmt], list[ast.stmt]], moves_accesses: bool = True) -> Edit:
        def apply(definition: ast.FunctionDef) -> None:
            syntax.rewrite(definition, lambda s: change(s) if getattr(s, IDENTITY, -1) == identity else [s])

        return Edit((identity, what), apply, moves_accesses)

    has_siblings = any(statement in part.actions and len(part.actions) > 1 for part in function.parts.values())
    if has_siblings or isinstance(statement, ast.Assert) or called(statement) == "where":
        yield replacing("remove", lambda found: [])
    if isinstance(statement, ast.If):
        yield replacing("unconditional", syntax.children)
    if isinstance(statement, ast.For) and called(statement.iter) in syntax.LOOP_KINDS[2:]:
        yield replacing("serial", serial, moves_accesses=False)
    if isinstance(statement, ast.Assign) and syntax.is_store(statement):
        for outer, inner in _simplifications(statement.value):
            is_guard = outer.startswith(("T.if_then_else", "T.Select"))
            yield replacing(f"{outer} -> {inner}", partial(_simplified, outer, inner), is_guard)


def _simplifications(value: ast.expr) -> Iterator[tuple[str, str]]:
    """Yield each operation with each of its operands that could stand for it, the outermost first."""
    operands = [value.left, value.right] if isinstance(value, ast.BinOp) else []
    if isinstance(value, ast.Call):
        operands = value.args[1:] if called(value) in ("if_then_else", "Select") else value.args
    operands = [operand for operand in operands if set(syntax.names_in(operand)) - {"T"}]
    yield from ((ast.unparse(value), ast.unparse(operand)) for operand in operands)
    for operand in operands:
        yield from _simplifications(operand)


def _simplified(outer: str, inner: str, store: ast.stmt) -> list[ast.stmt]:
    assert isinstance(store, ast.Assign)
    value = ast.Expr(store.value)
    syntax.substitute(value, lambda node: syntax.expression(inner) if ast.unparse(node) == outer else None)
    store.value = value.value
    return [store]


def serial(loop: ast.stmt) -> list[ast.stmt]:
    assert isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call)
    loop.iter = ast.Call(ast.Name("range", ast.Load()), loop.iter.args, [])
    return [loop]


def _remove_calls(names: tuple[str, ...], definition: ast.FunctionDef) -> None:
    syntax.rewrite(definition, lambda found: syntax.children(found) if called(found) in names else [found])


def _remove_loop_annotations(definition: ast.FunctionDef) -> None:
    for loop in statements(definition):
        if isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call):
            loop.iter.keywords = [entry for entry in loop.iter.keywords if entry.arg != "annotations"]


def extents_in(function: Function) -> list[int]:
    """Return the sizes of its loops and buffers that are above 1, the largest first."""
    loops = [found.iter for found in statements(function.definition) if isinstance(found, ast.For)]
    extents = [size for loop in loops for size in getattr(loop, "args", ())]
    extents += [size for buffer in function.buffers.values() for size in buffer.shape]
    return sorted({size for extent in extents for size in _numbers(extent).values()} - {0, 1}, reverse=True)


def _of_sizes(function: Function) -> Iterator[Edit]:
    """Equal numbers change together, because a loop usually runs over a buffer's axis."""
    sizes = extents_in(function)
    changes = [{size: min(size, most) for size in sizes} for most in SMALL_SIZES]
    changes += [{size: size // by if size % by == 0 else size for size in sizes} for by in DIVISORS]
    # A padded axis stays as much longer than the plain one as it was.
    changes += [{size: size - least + 2 if size >= least else size for size in sizes} for least in reversed(sizes)]
    changes += [{size: min(size, smaller)} for size in sizes for smaller in (*SMALL_SIZES, size // 2)]
    for change in changes:
        if moved := {size: new for size, new in change.items() if new != size}:
            yield Edit(("sizes", *moved.items()), partial(resize, moved), moves_accesses=True)


def _numbers(node: ast.AST) -> dict[ast.Constant, int]:
    return {n: n.value for n in ast.walk(node) if isinstance(n, ast.Constant) and type(n.value) is int}


def resize(sizes: Mapping[int, int], definition: ast.FunctionDef) -> None:
    """In an index or a condition, the last position of an axis moves with its size. A vector keeps its lanes."""
    last_positions = {size - 1: new - 1 for size, new in sizes.items() if size > 2}
    changed: dict[ast.Constant, int] = {}
    for node in ast.walk(definition):
        is_extent = called(node) in (*syntax.LOOP_KINDS, *syntax.BUFFER_DECLARATIONS, "grid")
        if isinstance(node, ast.Call) and (is_extent or ast.unparse(node.func).startswith("T.axis.")):
            extents = node.args if is_extent else node.args[:1]
            changed |= {n: sizes[size] for extent in extents for n, size in _numbers(extent).items() if size in sizes}
        elif isinstance(node, ast.Subscript | ast.Compare) and not _has_lanes(node):
            moved = {**last_positions, **sizes}
            changed |= {number: moved[size] for number, size in _numbers(node).items() if size in moved}
    for number, value in changed.items():
        number.value = value


def _has_lanes(node: ast.AST) -> bool:
    return any(isinstance(found, ast.Slice) or called(found) in ("Ramp", "Broadcast") for found in ast.walk(node))
