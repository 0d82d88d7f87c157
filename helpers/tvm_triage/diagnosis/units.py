"""Rules and remedies are found by looking, so that adding one touches no other file."""

import importlib
import pkgutil
from types import ModuleType


def units(package: str) -> list[ModuleType]:
    names = (entry.name for entry in pkgutil.iter_modules(importlib.import_module(package).__path__))
    modules = [importlib.import_module(f"{package}.{name}") for name in names if not name.startswith("_")]
    return sorted(modules, key=lambda module: module.ORDER)
