"""The TVM beside tvm-triage, if there is one. It is found without importing it."""

import importlib.util
import os
import sys
from pathlib import Path

from tvm_triage.runtime.toolchains.toolchain import Toolchain
from tvm_triage.worker.describe import dialect_in


def dialect() -> str | None:
    package = _package()
    return None if package is None else dialect_in(package)


def holds(backend: str) -> bool:
    """Return True if it has this back end. TVM 0.16 to 0.19 have both."""
    package = _package()
    return package is not None and (package / backend / "frontend" / "__init__.py").is_file()


def toolchain(name: str) -> Toolchain:
    """A worker starts in another folder, and does not see what a notebook added to sys.path."""
    package = _package()
    if package is None or package.parent.name in ("site-packages", "dist-packages"):
        return Toolchain(name, sys.executable)
    path = os.pathsep.join(filter(None, (str(package.parent), os.environ.get("PYTHONPATH"))))
    return Toolchain(name, sys.executable, {"PYTHONPATH": path})


def _package() -> Path | None:
    """A folder called tvm with no __init__.py, such as a checkout, is not TVM. Nor is a script called tvm.py."""
    spec = importlib.util.find_spec("tvm")
    return Path(spec.origin).absolute().parent if spec and spec.origin and spec.submodule_search_locations else None
