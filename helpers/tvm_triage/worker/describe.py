"""What this TVM is, in plain data with no paths. It imports nothing of ours, so that it can also run alone."""

from __future__ import annotations

import importlib
import importlib.util
import mmap
import platform
import re
import sys
from pathlib import Path
from typing import Any

_ALWAYS_SHOWN = ("USE_LLVM", "LLVM_VERSION", "USE_CUDA", "INDEX_DEFAULT_I64", "USE_RELAY_DEBUG")
_SHOWN_IF_ON = (
    *("CUDA_VERSION", "USE_CUDNN", "USE_CUBLAS", "USE_CUTLASS", "USE_TENSORRT_CODEGEN", "USE_ROCM", "USE_OPENCL"),
    *("USE_VULKAN", "USE_METAL", "USE_HEXAGON", "USE_ARM_COMPUTE_LIB", "USE_DNNL", "USE_CSINN"),
)
# CMake's words for false, and TVM's own.
_OFF = re.compile(r"|0|OFF|NO|N|FALSE|IGNORE|NONE|.*NOT-?FOUND", re.IGNORECASE)


def describe() -> dict[str, Any]:
    import tvm

    built_with = _build_options(tvm)
    onnx = _optional("onnx")
    return {
        "dialect": "relay" if importlib.util.find_spec("tvm.relay") else "relax",
        "version": str(tvm.__version__),
        "commit": _commit(built_with),
        "vendor": _vendor(tvm, built_with),
        "python_version": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "flags": shown_flags(built_with) or _observed_flags(tvm),
        "debug_logging": _has_debug_logging(tvm, built_with),
        "onnx_version": onnx and onnx.__version__,
        "onnx_ir_version": onnx and int(onnx.IR_VERSION),
    }


def _optional(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def _build_options(tvm: Any) -> dict[str, str]:
    """Asks the library itself. Where it no longer answers, tvm.support.libinfo() makes values up from defaults."""
    native = tvm.get_global_func("support.GetLibInfo", allow_missing=True)
    options = native() if native is not None else None
    return {str(key): str(value) for key, value in options.items()} if options else {}


def shown_flags(built_with: dict[str, str]) -> dict[str, str]:
    names = [name for name in _ALWAYS_SHOWN if name in built_with]
    names += [name for name in _SHOWN_IF_ON if _is_on(built_with.get(name, ""))]
    return {name: _without_path(name, built_with[name]) for name in names}


def _is_on(value: str) -> bool:
    return not _OFF.fullmatch(value.strip())


def _without_path(name: str, value: str) -> str:
    """An option is often switched on by giving a path, as in USE_LLVM=/opt/llvm/bin/llvm-config."""
    if name.endswith("_VERSION") and re.fullmatch(r"[\w.+-]+", value):
        return value
    return "ON" if _is_on(value) else "OFF"


def _observed_flags(tvm: Any) -> dict[str, str]:
    """What can be seen of a build that keeps no record of its options."""
    llvm_version = tvm.get_global_func("target.llvm_version_major", allow_missing=True)
    return {"USE_LLVM": "OFF"} if llvm_version is None else {"USE_LLVM": "ON", "LLVM_VERSION": str(llvm_version())}


def _commit(built_with: dict[str, str]) -> str | None:
    # Newer wheels record it only in this generated module, after the "g" of `git describe`.
    recorded = built_with.get("GIT_COMMIT_HASH") or getattr(sys.modules.get("tvm._version"), "commit_id", None)
    commit = re.fullmatch(r"g?([0-9a-f]{7,40})", recorded or "")
    return commit[1] if commit else None


def _vendor(tvm: Any, built_with: dict[str, str]) -> str | None:
    """T-Head's fork gives upstream's version number, but only it has the CSI-NN back end, wheel or source build."""
    has_csinn = "USE_CSINN" in built_with or tvm.get_global_func("relay.ext.csinn", allow_missing=True) is not None
    return "T-Head" if has_csinn else None


def _has_debug_logging(tvm: Any, built_with: dict[str, str]) -> bool:
    return _is_on(built_with.get("USE_RELAY_DEBUG", ""))
