"""Relay, Relax and a check command: the text of their recipes, their defaults, and what each calls things."""

from tvm_triage.backends.backend import Backend
from tvm_triage.backends.relax import RELAX
from tvm_triage.backends.relay import RELAY
from tvm_triage.runtime.toolchains import ToolchainInfo

BACKENDS = {backend.name: backend for backend in (RELAX, RELAY)}


def backend_of(toolchain: ToolchainInfo) -> Backend:
    return BACKENDS[toolchain.dialect]
