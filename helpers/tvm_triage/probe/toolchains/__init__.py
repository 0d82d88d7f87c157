"""Toolchains: the Pythons that hold a TVM, and how they are found, made and described."""

from tvm_triage.probe.toolchains.inspection import inspect
from tvm_triage.probe.toolchains.registry import add_python, add_requirements, installed, names, remove, resolve
from tvm_triage.probe.toolchains.toolchain import Toolchain, ToolchainInfo

__all__ = [
    "Toolchain",
    "ToolchainInfo",
    "add_python",
    "add_requirements",
    "inspect",
    "installed",
    "names",
    "remove",
    "resolve",
]
