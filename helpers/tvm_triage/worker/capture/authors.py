"""Notes who wrote each PrimFunc: the script itself, or a function of TVM such as one of TOPI's."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable

import tvm

from ..errors import is_own_file
from ..evaluate.te import stages_of
from .messages import Author
from .places import is_tvm_file, is_user_file
from .recorder import Hook, Recorder

BY_ADDRESS: dict[int, tuple[Any, tuple[Author, ...]]] = {}
"""For each stage of TE and each body of a PrimFunc. It holds on to them, so that their addresses stay theirs."""
TENSORS: dict[int, list[Any]] = {}
"""What te.create_prim_func was given, by the address of its result's body."""


def authors_of(kernels: dict[str, Any]) -> tuple[Author, ...]:
    """A function that a pass or a schedule has changed has no known author."""
    return tuple(replace(a, kernel=name) for name, function in kernels.items() for a in _known(function.body))


def saved_stages(recorder: Recorder, functions: list[Any]) -> str:
    """Return a file with the tensors of TE that this module was made of, or "" if it was made in another way."""
    if len(functions) != 1 or type(functions[0]).__name__ != "PrimFunc" or hash(functions[0].body) not in TENSORS:
        return ""
    path = recorder.new_path(".json")
    path.write_text(tvm.ir.save_json(tvm.runtime.convert(TENSORS[hash(functions[0].body)])), encoding="utf-8")
    return str(path)


def note_old_schedule(schedule: Any, mod: Any) -> None:
    """Its lowered function has no blocks. So the author is known only if the script wrote every stage."""
    stages = [op for op in stages_of(schedule.outputs) if op.input_tensors]
    if all(_known(op) == (Author(),) for op in stages):
        for function in mod.functions.values():
            _note(function.body, Author())


def _known(node: Any) -> tuple[Author, ...]:
    return BY_ADDRESS.get(hash(node), (None, ()))[1]


def _note(node: Any, *authors: Author) -> None:
    BY_ADDRESS.setdefault(hash(node), (node, authors))


def _ops(value: Any) -> list[Any]:
    if type(value).__name__ in ("list", "tuple", "Array"):
        return [op for item in value for op in _ops(item)]
    return [value.op] if isinstance(value, tvm.te.Tensor) else []


def _caller() -> Author | None:
    """Return the author of the code that called the hooked function, or called TVMScript's decorator."""
    frame: Any = sys._getframe(1)
    while is_own_file(path := frame.f_code.co_filename) or (is_tvm_file(path) and "script" in Path(path).parts[-4:]):
        frame = frame.f_back
    if is_user_file(path):
        return Author()
    file = Path("python", Path(path).relative_to(Path(tvm.__file__).parents[1]))
    return (
        Author(file=file.as_posix(), function=frame.f_code.co_name, line=frame.f_lineno) if is_tvm_file(path) else None
    )


def _made_stages(result: Any, arguments: list[Any]) -> None:
    given = set(map(hash, _ops(arguments)))
    if author := _caller():
        for op in stages_of(_ops(result), lambda op: hash(op) not in given and not _known(op)):
            _note(op, author)


def _made_one_stage(result: Any, arguments: list[Any]) -> None:
    if author := _caller():
        _note(_ops(result)[0], author)


def _made_of_stages(function: Any, arguments: list[Any]) -> None:
    """TVM numbers the blocks whose stages have one name."""
    counts: Counter[str] = Counter()
    authors = []
    for op in stages_of(_ops(arguments[0])):
        if type(op).__name__ == "ComputeOp":
            name = str(op.name)
            authors += [replace(a, block=f"{name}_{counts[name]}" if counts[name] else name) for a in _known(op)]
            counts[name] += 1
    _note(function.body, *authors)
    TENSORS[hash(function.body)] = list(arguments[0])


def _parsed(result: Any, arguments: list[Any]) -> None:
    functions = result.functions.values() if isinstance(result, tvm.IRModule) else [result]
    if author := _caller():
        for function in (function for function in functions if type(function).__name__ == "PrimFunc"):
            _note(function.body, author)


def _noting(note: Callable[[Any, list[Any]], None]) -> Callable[[Recorder, Any], Any]:
    def wrap(recorder: Recorder, function: Any) -> Any:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if not recorder.is_busy:
                with contextlib.suppress(Exception):  # The script must go on as it would without us.
                    note(result, [*args, *kwargs.values()])
            return result

        return wrapper if callable(function) else function

    return wrap


HOOKS = [
    Hook(r"tvm\.te\.operation", "compute", _noting(_made_one_stage)),
    Hook(r"tvm\.topi\.cpp(\.\w+)?", r"[a-z]\w+", _noting(_made_stages)),
    Hook(r"tvm\.te\.operation", "create_prim_func", _noting(_made_of_stages)),
    Hook(r"tvm\.script\.parser\.core\.entry", "parse", _noting(_parsed)),
]
