"""Replaces functions, in the modules that are loaded and in those that the script loads later."""

from __future__ import annotations

import importlib.machinery
import sys
from types import ModuleType
from typing import Any, Callable

from .places import is_user_file

WATCHED_PACKAGES = ("tvm", "numpy", "torch", "_pytest")


class Imports:
    """Calls its listeners before and after each module of the watched packages is loaded."""

    def __init__(self) -> None:
        self.before: list[Callable[[ModuleType], None]] = []
        self.after: list[Callable[[ModuleType], None]] = []
        sys.meta_path.insert(0, self)

    def for_each_module(self, patch: Callable[[ModuleType], None]) -> None:
        """Call `patch` on each watched module, now or as soon as it is loaded."""
        for name, module in _loaded_modules():
            if name.partition(".")[0] in WATCHED_PACKAGES:
                patch(module)
        self.after.append(patch)

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name.partition(".")[0] not in WATCHED_PACKAGES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            execute = spec.loader.exec_module

            def execute_with_listeners(module: ModuleType) -> None:
                for listener in (*self.before, execute):
                    listener(module)
                for listener in tuple(self.after):
                    listener(module)

            spec.loader.exec_module = execute_with_listeners  # type: ignore[method-assign]
        return spec


def replace_everywhere(replacements: dict[int, Any]) -> None:
    """Also patch each module that has already imported a function. `replacements` is by the id of the original."""
    for name, module in _loaded_modules():
        namespace = vars(module)
        if name.partition(".")[0] == "tvm" or is_user_file(namespace.get("__file__") or ""):
            namespace.update({key: replacements[id(old)] for key, old in namespace.items() if id(old) in replacements})


def _loaded_modules() -> list[tuple[str, ModuleType]]:
    return [(name, module) for name, module in list(sys.modules.items()) if type(module) is ModuleType]
