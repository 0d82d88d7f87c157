"""Puts the recorder between the script and TVM."""

from __future__ import annotations

import inspect
import re
from types import ModuleType
from typing import Any

from . import authors, builds, comparisons, importers, libraries, passes, schedules
from .patching import Imports, replace_everywhere
from .recorder import Hook, Recorder

HOOKS: list[Hook] = [*importers.HOOKS, *passes.HOOKS, *builds.HOOKS, *libraries.HOOKS, *comparisons.HOOKS]
HOOKS += [*schedules.HOOKS, *authors.HOOKS]
"""The first hook that matches a function gets it."""


def install(recorder: Recorder, imports: Imports) -> None:
    replacements: dict[int, Any] = {}
    patched: list[Any] = []  # The originals stay alive, so that their ids are not used again.
    any_module = re.compile("|".join(f"(?:{hook.modules})" for hook in HOOKS))

    def patch(module: ModuleType) -> None:
        if not any_module.fullmatch(module.__name__):
            return
        for hook in (hook for hook in HOOKS if re.fullmatch(hook.modules, module.__name__)):
            for owner, name in _matches(module, hook.functions):
                original = getattr(owner, name)
                if id(original) not in replacements:
                    wrapper = hook.wrap(recorder, original)
                    replacements[id(original)] = replacements[id(wrapper)] = wrapper
                    patched.append(original)
                wrapper = replacements[id(original)]
                is_static = isinstance(vars(owner).get(name), staticmethod)
                setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)

    imports.for_each_module(patch)
    replace_everywhere(replacements)


def _matches(module: ModuleType, functions: str) -> list[tuple[Any, str]]:
    class_name, dot, method = functions.partition(".")
    if dot:
        owners = [owner for name, owner in vars(module).items() if re.fullmatch(class_name, name)]
        return [(owner, method) for owner in owners if inspect.isfunction(getattr(owner, method, None))]
    names = [
        name for name, value in vars(module).items() if re.fullmatch(functions, name) and not inspect.isclass(value)
    ]
    if not module.__name__.startswith("tvm") or ".cpp" in module.__name__:  # Those are not Python functions.
        return [(module, name) for name in names]
    is_defined_here = (inspect.isfunction(vars(module)[name]) and vars(module)[name].__module__ for name in names)
    return [(module, name) for name, home in zip(names, is_defined_here) if home == module.__name__]
