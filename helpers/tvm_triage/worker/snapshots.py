"""Keeps the program after each step of a build that changes it."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Any

import tvm

from .events import Events
from .level_messages import FOLDING, RELAY_LOWERING, SEQUENCES, TYPE_CHECKER, BuildStep, kind_of_pass
from .tracer import Tracer, printed

PLANNING = ("CallTIRRewrite", "VMShapeLower")
"""From these passes on, a Relax graph manages its own memory, and we cannot evaluate it."""
PACKING = ("AnnotateDeviceRegions", "SplitHostDevice", "MakePackedAPI", "MakeUnpackedAPI")
"""From these passes on, a kernel no longer takes plain buffers. They count as a part of code generation."""


@dataclass(frozen=True)
class Program:
    step: BuildStep
    graph: Any
    """None if the model is a kernel."""
    kernels: dict[str, Any] | None = None
    """They replace the graph's own kernels. Each is a PrimFunc, or its machine code."""


@dataclass
class _Stage:
    """The changes that we can evaluate, and the names of the passes after them."""

    changes: list[tuple[str, Any]] = field(default_factory=list)
    later: list[str] = field(default_factory=list)

    def add(self, name: str, change: Any, is_too_late: bool) -> None:
        if self.later or is_too_late:
            self.later.append(name)
        else:
            self.changes.append((name, change))

    @property
    def later_passes(self) -> tuple[str, ...]:
        return tuple(name for name in dict.fromkeys(self.later) if name and not name.endswith(".Filter"))


class Snapshots(Tracer):
    def __init__(self, events: Events, entry: str) -> None:
        super().__init__(events, False, (), 0)
        self.entry, self.graphs, self.kernels = entry, _Stage(), _Stage()
        self._functions: dict[str, Any] = {}
        self._first_kernels: dict[str, Any] = {}
        self._is_relay_lowered = False

    def begin(self, mod: Any, name: str) -> None:
        outer = self._open_passes()
        if FOLDING not in outer and not (outer and name == TYPE_CHECKER):  # Those are given parts of the program.
            self.see(mod)
        super().begin(mod, name)

    def end(self, mod: Any, name: str) -> None:
        outer = self._open_passes()[: None if name in SEQUENCES else -1]
        if FOLDING not in outer and not (outer and name == TYPE_CHECKER):
            self.see(mod)
        super().end(mod, name)

    def _open_passes(self) -> list[str]:
        return [name for name in self._open_names() if name not in SEQUENCES]

    def see(self, mod: Any) -> None:
        """Note what has changed since the last call. The innermost open pass has done it."""
        name, functions = ["", *self._open_passes()][-1], functions_of(mod)
        changed = {key: new for key, new in functions.items() if not _is_same(self._functions.get(key), new)}
        self._functions.update(functions)
        if self.entry in functions and not is_kernel(functions[self.entry]):
            if changed and name != RELAY_LOWERING[1]:  # Only the pass around it adds the kernels to the module.
                self._see_graph(mod, name)
        elif all(map(is_kernel, functions.values())):
            self._first_kernels = {**functions, **self._first_kernels}
            if changed and name not in RELAY_LOWERING:
                self.kernels.add(name, changed, name.endswith(PACKING))

    def _see_graph(self, mod: Any, name: str) -> None:
        # Some passes edit the module in place.
        copy = mod.clone() if hasattr(mod, "clone") else tvm.IRModule(dict(mod.functions.items()), mod.type_definitions)
        self.graphs.add(name, copy, name in PLANNING or self._is_relay_lowered)
        self._is_relay_lowered |= name in RELAY_LOWERING
        if not self._is_relay_lowered:  # Any kernels so far were a graph pass's own trials.
            self.kernels, self._first_kernels = _Stage(), {}

    def programs(self, first_step: BuildStep, target: Any) -> list[Program]:
        """Return the graph after each change, and then the last graph with its kernels after each change."""
        found = [Program(_step(name), graph) for name, graph in self.graphs.changes]
        graph, kernels = found[-1].graph if found else None, dict(self._first_kernels)
        if self._is_relay_lowered:  # One pass legalises, schedules and runs the first kernel passes.
            lowering = found.pop().step
            found.append(Program(lowering, graph, _legalised(found[-1].graph, graph, target)))
            found.append(Program(BuildStep("schedule"), graph, kernels))
        elif graph is not None and _has_other_kernels(graph, kernels):
            found.append(Program(BuildStep("graph pass", self.graphs.later_passes), graph, kernels))
        has_kernels = graph is None or any(map(is_kernel, graph.functions.values()))
        for name, changed in self.kernels.changes if has_kernels else ():
            kernels = {**kernels, **changed}
            found.append(Program(_step(name), graph, kernels))
        found[0] = Program(first_step, found[0].graph, found[0].kernels)
        return found


def functions_of(mod: Any) -> dict[str, Any]:
    return {str(getattr(key, "name_hint", None) or key.name): function for key, function in mod.functions.items()}


def is_kernel(function: Any) -> bool:
    return type(function).__name__ == "PrimFunc"


def _step(name: str) -> BuildStep:
    return BuildStep(kind_of_pass(name), (name,) if name else ())


def _is_same(old: Any, new: Any) -> bool:
    """TVM's test of equality takes near numbers for equal, and its printer leaves out large constants."""
    if old is None or old.same_as(new):
        return old is not None
    equal = getattr(tvm.ir, "structural_equal", None) or sys.modules["tvm_ffi"].structural_equal
    return bool(equal(old, new)) and printed(old) == printed(new)


def _has_other_kernels(graph: Any, kernels: dict[str, Any]) -> bool:
    own = {name: function for name, function in functions_of(graph).items() if is_kernel(function)}
    return any(name in kernels and not function.body.same_as(kernels[name].body) for name, function in own.items())


def _legalised(fused: Any, lowered: Any, target: Any) -> dict[str, Any]:
    """Make each kernel of Relay again, without a schedule. A kernel has the hash of its fused function."""
    from tvm import relay

    def hash_of(function: Any) -> str | None:
        return str(function.attrs["hash"]) if function.attrs and "hash" in function.attrs else None

    parts: list[Any] = []
    for function in fused.functions.values():
        relay.analysis.post_order_visit(function, parts.append)
    by_hash = {hash_of(part): part for part in parts if isinstance(part, relay.Function) and hash_of(part)}
    try:
        lower = tvm.get_global_func("relay.backend.LowerToPrimFunc")
        kernels = {name: by_hash[hash_of(f)] for name, f in functions_of(lowered).items() if is_kernel(f)}
        with target:
            return {name: lower(function, target) for name, function in kernels.items()}
    except Exception:  # An old TVM cannot do this, and none can for every operator. The level is then not checked.
        return {}
