"""Runs the text of a recipe, one part at a time."""

from __future__ import annotations

import importlib
import linecache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .arrays import Value
from .events import Events
from .frontends import Loaded
from .protocol import Code, ModelSource, Recipe

RECIPE_FILE = str(Path(__file__).with_name("<recipe>"))
"""It is in the worker's folder, so that the recipe's frames count as our own."""


def frontend_named(name: str) -> ModuleType:
    return importlib.import_module(".frontends." + name, __package__)


def backend_named(name: str) -> ModuleType:
    return importlib.import_module(".backends." + name, __package__)


def execute(code: Code, variables: dict[str, Any]) -> None:
    text = str(code)
    linecache.cache[RECIPE_FILE] = (len(text), None, text.splitlines(keepends=True), RECIPE_FILE)  # For TVMScript.
    exec(compile(text, RECIPE_FILE, "exec"), variables)


class RecipeRun:
    def __init__(self, source: ModelSource, recipe: Recipe) -> None:
        self.source, self.recipe = source, recipe
        self.variables: dict[str, Any] = {}

    def execute(self, code: Code) -> None:
        execute(code, self.variables)

    def load_model(self, events: Events) -> Loaded:
        loaded: Loaded = frontend_named(self.source.frontend).load(self.source, events)
        self.variables.update(loaded.variables)
        return loaded

    def run(self, inputs: dict[str, Value]) -> Value:
        self.variables["inputs"] = [inputs[name] for name in self.source.inputs]
        self.execute(self.recipe.run)
        return to_numpy(self.variables["result"])


def to_numpy(result: Any) -> Value:
    if hasattr(result, "numpy"):
        return result.numpy()
    if type(result).__name__ in ("Shape", "ShapeTuple"):
        return np.array(list(result), np.int64)
    if result is None or isinstance(result, (bool, int, float, str, np.ndarray)):
        return result
    return [to_numpy(item) for item in result]
