"""Writes the script's values as Python text: literals, TVM's passes, and the script's own functions and classes."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import json
import linecache
import math
import sys
import textwrap
from dataclasses import dataclass
from types import FrameType, ModuleType
from typing import Any, Iterator, Mapping

import numpy as np
import tvm

from ..protocol import Code
from .messages import Expression
from .places import is_user_file, user_frames
from .source import DEFINITIONS, first_line, global_names

RECIPE_NAMES = {"mod", "params", "model", "program", "built", "inputs", "result", "device", "machine", "module"}
LARGEST_ARRAY = 4096


class CannotSpell(Exception):
    """The value has no Python text. The message names it."""


@dataclass(frozen=True)
class Origin:
    """The call that made an object."""

    value: Any
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    line: int | None

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of a constructor, by name."""
        names = list(inspect.signature(self.function.__init__).parameters)[1:]
        return {**dict(zip(names, self.args)), **self.kwargs}


class Origins:
    """Remembers how the script made TVM's objects, because they cannot print themselves as Python."""

    def __init__(self) -> None:
        self._by_id: dict[int, Origin] = {}
        self.pattern_names: dict[int, str] = {}
        self.frames: dict[FrameType, None] = {}
        """A function of the script may define a pass and return it. Its frame still has the definition's names."""

    def add(self, origin: Origin) -> None:
        self._by_id[id(origin.value)] = origin
        self.frames.update(dict.fromkeys(user_frames()))

    def of(self, value: Any) -> Origin | None:
        if id(value) in self._by_id or not isinstance(value, (tvm.target.Target, tvm.transform.PassContext)):
            return self._by_id.get(id(value))
        same_type = (origin for origin in self._by_id.values() if type(origin.value) is type(value))
        return next((origin for origin in same_type if origin.value.same_as(value)), None)

    def target_text(self, target: Any) -> str:
        """Return the target as the script wrote it, without all the defaults that TVM fills in."""
        origin = self.of(target)
        given = [value for value in origin.arguments.values() if value is not None] if origin else []
        if len(given) == 1:
            return self.target_text(given[0])
        return json.dumps(target) if isinstance(target, dict) else str(target)


class Speller:
    """Use one for each expression: it collects what that expression needs."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._imports: dict[str, None] = {}
        self._lines: list[str] = []
        self._defined: set[str] = set()
        self.holds_arrays = self._holds_own_code = False

    def expression(self, value: Any) -> Expression:
        return self._with_needs(self._text(value))

    def definition(self, node: Any, filename: str, scope: Mapping[str, Any]) -> Expression:
        return self._with_needs(self._define(node, filename, scope))

    def statement(self, title: str, node: ast.stmt, filename: str, scope: Mapping[str, Any]) -> Expression:
        """The statement is among the needs, and `title` is what a report calls it."""
        self._add_source(node, filename, scope)
        return self._with_needs(title)

    def _with_needs(self, text: str) -> Expression:
        return Expression(text, Code(tuple(self._imports), tuple(self._lines)), self._holds_own_code)

    def _text(self, value: Any) -> str:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or kind in (bool, int, float, str, bytes):
            return repr(value)
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self._text(key)}: {self._text(item)}" for key, item in value.items()) + "}"
        if kind in (list, set, tuple) or kind.__name__ == "Size":
            items = ", ".join(map(self._text, value))
            return f"[{items}]" if kind is list else f"set([{items}])" if kind is set else f"({items}{items and ','})"
        if isinstance(value, (np.ndarray, np.generic)) or kind.__name__ in ("NDArray", "Tensor"):
            return self._array(value)
        if isinstance(value, tvm.target.Target):
            text = self._origins.target_text(value)
            return f"tvm.target.Target({json.loads(text) if text.startswith('{') else text!r})"
        if isinstance(value, tvm.ir.Op):
            return f"tvm.ir.Op.get({str(value.name)!r})"
        if kind.__name__.endswith("Pattern") and self._origins.of(value):
            return self._pattern(value)
        return self._own_definition(value) or self._importable(value) or self._constructed(value)

    def _pattern(self, value: Any) -> str:
        """A pattern gets a variable, because one that is used twice must match the same expression."""
        name = self._origins.pattern_names.setdefault(id(value), f"pattern{len(self._origins.pattern_names)}")
        if name not in self._defined:
            self._defined.add(name)
            self._lines.append(f"{name} = {self._constructed(value)}")
        return name

    def _array(self, value: Any) -> str:
        array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
        if array.size > LARGEST_ARRAY or array.dtype.kind not in "biuf" or "torch" in type(value).__module__:
            raise CannotSpell(f"an array of {array.size} elements")
        self._imports["import numpy as np"] = None
        if isinstance(value, np.generic):
            return f"np.{array.dtype.type.__name__}({self._text(value.item())})"
        self.holds_arrays = True
        text = f"np.array({self._text(array.tolist())}, {array.dtype.name!r})"
        to_tvm = "tvm.runtime.tensor" if hasattr(tvm.runtime, "tensor") else "tvm.nd.array"
        return text if isinstance(value, np.ndarray) else f"{to_tvm}({text})"

    def _constructed(self, value: Any) -> str:
        origin = self._origins.of(value)
        if origin:
            keywords = (f"{name}={self._text(item)}" for name, item in origin.kwargs.items())
            return f"{self._text(origin.function)}({', '.join([*map(self._text, origin.args), *keywords])})"
        with contextlib.suppress(Exception):  # DLight's rules are such objects.
            if not isinstance(value, tvm.runtime.Object) and not callable(value) and vars(type(value)()) == vars(value):
                return f"{self._text(type(value))}()"
        raise CannotSpell(f"a value of the type {type(value).__name__}")

    def _importable(self, value: Any) -> str | None:
        """Return the shortest dotted name of a package's function or class."""
        if not (inspect.isclass(value) or inspect.isroutine(value)):
            return None
        parts, name = str(value.__module__).split("."), value.__name__
        for module in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
            found = vars(sys.modules[module]).get(name) if module in sys.modules else None
            if found is value or getattr(found, "__wrapped__", None) is value:
                is_short = module.split(".")[:2] in (["tvm", "relax"], ["tvm", "relay"]) and module.count(".") < 3
                self._imports[f"from tvm import {parts[1]}" if is_short else f"import {module}"] = None
                return f"{module[len('tvm.') :] if is_short else module}.{name}"
        return None

    def _own_definition(self, value: Any) -> str | None:
        if inspect.isfunction(value) and is_user_file(value.__code__.co_filename):
            return self._own_function(value)
        for filename, scope in self._scopes():
            names = [name for name, item in scope.items() if item is value]
            nodes = [n for n in ast.walk(parsed(filename)) if isinstance(n, DEFINITIONS) and n.name in names]
            if nodes:
                return self._define(nodes[-1], filename, scope)
        if inspect.isclass(value) and value.__module__ == "__main__":
            raise CannotSpell(f"the class {value.__name__}")
        return None

    def _scopes(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        for frame in {**dict.fromkeys(user_frames()), **self._origins.frames}:
            yield frame.f_code.co_filename, {**frame.f_globals, **frame.f_locals}
        for module in list(sys.modules.values()):
            if type(module) is ModuleType and is_user_file(vars(module).get("__file__") or ""):
                yield str(module.__file__), vars(module)

    def _own_function(self, function: Any) -> str:
        code = function.__code__
        closure = {name: cell.cell_contents for name, cell in zip(code.co_freevars, function.__closure__ or ())}
        scope = {**function.__globals__, **closure}
        nodes = [
            node
            for node in ast.walk(parsed(code.co_filename))
            if isinstance(node, (ast.FunctionDef, ast.Lambda)) and first_line(node) == code.co_firstlineno
            if getattr(node, "name", "<lambda>") == code.co_name
        ]
        if len(nodes) != 1:
            raise CannotSpell(f"the function {code.co_name} on line {code.co_firstlineno}")
        if isinstance(nodes[0], ast.FunctionDef):
            return self._define(nodes[0], code.co_filename, scope)
        source = f"({ast.get_source_segment(''.join(linecache.getlines(code.co_filename)), nodes[0])})"
        self._bind_names_in(source, scope)
        self._holds_own_code = True
        return source

    def _define(self, node: Any, filename: str, scope: Mapping[str, Any]) -> str:
        if node.name not in self._defined:
            self._defined.add(node.name)
            self._add_source(node, filename, scope)
        return str(node.name)

    def _add_source(self, node: Any, filename: str, scope: Mapping[str, Any]) -> None:
        source = textwrap.dedent("".join(linecache.getlines(filename)[first_line(node) - 1 : node.end_lineno]))
        self._bind_names_in(source, scope)
        self._lines.append(source.rstrip())
        self._holds_own_code = True

    def _bind_names_in(self, source: str, scope: Mapping[str, Any]) -> None:
        for name in global_names(source):
            if name in self._defined or name not in scope:
                continue
            if name in RECIPE_NAMES:
                raise CannotSpell(f"the script's variable {name}")
            value = scope[name]
            if isinstance(value, ModuleType):
                self._import_module(name, value)
            elif inspect.isroutine(value) and (alias := _alias(name, scope)):
                self._add_source(alias, scope["__file__"], scope)
            elif (text := self._text(value)) != name:
                self._lines.append(f"{name} = {text}")
            self._defined.add(name)

    def _import_module(self, name: str, module: ModuleType) -> None:
        if is_user_file(getattr(module, "__file__", None) or ""):
            raise CannotSpell(f"the module {module.__name__}, which only this folder has")
        package, _, last = module.__name__.rpartition(".")
        line = f"from {package} import {last}" if package else f"import {last}"
        self._imports[line if name == last else f"{line} as {name}"] = None


def _alias(name: str, scope: Mapping[str, Any]) -> ast.Assign | None:
    """Find `name = module.function`. A script keeps TVM's own function in this way before it replaces it."""
    assignments = [
        node
        for node in parsed(scope.get("__file__") or "").body
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == name
    ]
    return assignments[0] if len(assignments) == 1 and isinstance(assignments[0].value, ast.Attribute) else None


@functools.lru_cache(maxsize=None)
def parsed(filename: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(filename)))
