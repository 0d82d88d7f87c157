"""What the walks over Relax and over Relay share."""

from __future__ import annotations

from typing import Any, Callable, Generator, MutableMapping, NamedTuple, Sequence

import numpy as np

from .meanings import apply
from .problems import CannotEvaluate, UndefinedResult, UnknownCall, defined
from .values import arrays_in, dtype_named, dtype_of, narrowed, widened

Scope = MutableMapping[Any, Any]
Steps = Generator[Any, Any, Any]
"""Yields the steps whose values it needs, and is sent each value. So a deep graph needs no deep Python stack."""
Unknown = Callable[[Any, Sequence[Any]], Any]
DEEPEST = 1_000_000
PARTLY_WRITTEN = ("unique", "vision.all_class_non_max_suppression", "relax.vision.all_class_non_max_suppression")
"""These allocate the largest result that is possible, write its start, and also return how much they wrote."""


class Closure(NamedTuple):
    function: Any
    scope: Scope
    captured: Sequence[Any] = ()
    """The last arguments, for a local function that a pass has lifted."""


class Walk:
    def __init__(self, module: Any, unknown: Unknown | None, in_float64: bool) -> None:
        self.module, self.unknown, self.in_float64 = module, unknown, in_float64
        self.unchecked: dict[str, None] = {}
        self._partly_written: list[tuple[str, Any]] = []

    def start(self, entry: str, arguments: Sequence[Any]) -> Steps:
        raise NotImplementedError

    def type_of(self, expr: Any) -> Any:
        raise NotImplementedError

    def in_tvm(self, call: Any, arguments: Sequence[Any], scope: Scope) -> Any:
        """Build and run this one call."""
        raise NotImplementedError

    def size(self, expr: Any, scope: Scope) -> Any:
        """Return the value of a symbolic size in an attribute."""
        return expr

    def run(self, entry: str, arguments: Sequence[Any]) -> Any:
        stack, value = [self.start(entry, arguments)], None
        while stack:
            try:
                stack.append(stack[-1].send(value))
                value = None
            except StopIteration as finished:
                stack.pop()
                value = finished.value
            if len(stack) > DEEPEST:
                raise CannotEvaluate("A function calls itself too often.")
        for name, part in self._partly_written:
            if any(part is array for array in arrays_in(value)):
                raise CannotEvaluate(f"{name} writes only a part of its result, and the rest may hold anything.")
        return value

    def operator(self, call: Any, arguments: Sequence[Any], scope: Scope) -> Any:
        attributes = self.attributes(call, scope)
        try:
            if not self.in_float64:
                return apply(call.op.name, arguments, attributes)
            if "float" in attributes.get("out_dtype", ""):
                attributes["out_dtype"] = "float64"
            return apply(call.op.name, widened(tuple(arguments)), attributes)
        except UnknownCall:
            value = self.take_from_tvm(call.op.name, call, arguments, scope)
        if call.op.name in PARTLY_WRITTEN:
            self._partly_written += [(call.op.name, part) for part in arrays_in(value) if part.size > 1]
        return value

    def as_declared(self, call: Any, arguments: Sequence[Any]) -> list[Any]:
        if not self.in_float64:
            return list(arguments)
        return [narrowed(value, self.type_of(expr)) for value, expr in zip(arguments, call.args)]

    def take_from_tvm(self, name: str, call: Any, arguments: Sequence[Any], scope: Scope) -> Any:
        self.unchecked[name] = None
        arguments = self.as_declared(call, arguments)
        if self.unknown:
            return self.unknown(call, arguments)
        try:
            return self.in_tvm(call, arguments, scope)
        except (CannotEvaluate, UndefinedResult, MemoryError):
            raise
        except Exception as error:  # TVM raises errors of many classes.
            raise CannotEvaluate(f"We do not know this call of {name}, and TVM cannot run it alone.") from error

    def attributes(self, call: Any, scope: Scope) -> dict[str, Any]:
        """Return the attributes that are set, as plain Python values."""
        names = [name for name in dir(call.attrs) if name[0] != "_" and name not in ("id_", "handle")]
        found = {name: getattr(call.attrs, name) for name in names}
        plain = {name: self._plain(value, scope) for name, value in found.items() if not _is_method(value)}
        return {name: value for name, value in plain.items() if value is not None}

    def _plain(self, value: Any, scope: Scope) -> Any:
        kind = type(value).__name__
        if isinstance(value, str) or kind in ("DataType", "dtype"):
            return None if str(value) in ("", "void") else "".join(str(value))
        if kind in ("Array", "list", "tuple"):
            return tuple(self._plain(item, scope) for item in value)
        if kind in ("IntImm", "FloatImm", "StringImm"):
            return value.value
        return value if value is None or isinstance(value, (int, float)) else self.size(value, scope)


def _is_method(value: Any) -> bool:
    return callable(value) and hasattr(value, "__name__")


def each(visit: Callable[[Any, Scope], Steps], exprs: Any, scope: Scope) -> Steps:
    values = []
    for expr in exprs:
        values.append((yield visit(expr, scope)))
    return tuple(values)


def check_count(entry: str, parameters: Any, arguments: Sequence[Any]) -> None:
    defined(len(parameters) == len(arguments), f"{entry} takes {len(parameters)} arguments, not {len(arguments)}.")


def check_tensor(name: str, value: Any, kind: Any, sizes: Sequence[int | None] | None) -> None:
    """Check a tensor against its type. None stands for a size, or a rank, that is not declared."""
    defined(isinstance(value, np.ndarray), f"{name} must be a tensor.")
    dtype = dtype_of(kind)
    defined(not dtype or value.dtype == dtype_named(dtype), f"{name} has the dtype {value.dtype}, not {dtype}.")
    check_sizes(name, value.shape, sizes)


def check_sizes(name: str, shape: Sequence[int], sizes: Sequence[int | None] | None) -> None:
    if sizes is not None:
        fits = len(sizes) == len(shape) and all(size in (None, real) for size, real in zip(sizes, shape))
        declared = ", ".join("?" if size is None else str(size) for size in sizes)
        defined(fits, f"{name} has the shape {list(shape)}, not [{declared}].")
