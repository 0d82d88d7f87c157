"""Where a TVM is, and what it is."""

import os
from dataclasses import dataclass, field
from typing import Literal

# These point at this environment's packages, which another Python may not be able to load.
_OUR_PYTHON_VARIABLES = ("PYTHONPATH", "PYTHONHOME")


@dataclass(frozen=True)
class Toolchain:
    name: str
    python: str
    env: dict[str, str] = field(default_factory=dict)
    """Variables to set on top of the user's own, such as PYTHONPATH and TVM_LIBRARY_PATH for a source build."""
    note: str | None = None
    """Where this TVM comes from."""
    managed: bool = False
    """Whether we made its environment."""

    def environment(self) -> dict[str, str]:
        """All the variables to start this Python with."""
        return (isolated_environment() if self.managed else dict(os.environ)) | self.env


def isolated_environment() -> dict[str, str]:
    """The user's variables, less those that would put their own TVM or packages in place of ours."""
    hidden = (*_OUR_PYTHON_VARIABLES, "TVM_LIBRARY_PATH", "TVM_HOME")
    return {key: value for key, value in os.environ.items() if key not in hidden}


@dataclass(frozen=True)
class ToolchainInfo:
    """What a toolchain says about itself. It holds no path, because it goes into reports."""

    name: str
    dialect: Literal["relax", "relay"]
    version: str
    commit: str | None
    vendor: str | None
    """Whose fork this is. None means no fork that we know, which does not prove it upstream's."""
    python_version: str
    platform: str
    flags: dict[str, str]
    debug_logging: bool
    onnx_version: str | None
    onnx_ir_version: int | None

    def __str__(self) -> str:
        tvm = f"{self.vendor}'s fork of TVM {self.version}, not upstream" if self.vendor else f"TVM {self.version}"
        commit = f", commit {self.commit[:9]}" if self.commit else ""
        return f"{tvm} ({self.dialect.capitalize()}{commit}, Python {self.python_version}, {self.platform})"
