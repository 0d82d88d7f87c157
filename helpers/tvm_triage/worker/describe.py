"""Describes this TVM in plain data, with no paths. It imports nothing of ours, so that it can also run alone."""

from __future__ import annotations

import ctypes
import importlib
import mmap
import os
import platform
import re
import struct
import sys
from pathlib import Path
from typing import Any

DIALECT = "TVM_TRIAGE_DIALECT"
"""This variable chooses between Relay and Relax in a TVM that holds both."""
_ALWAYS_SHOWN = ("USE_LLVM", "LLVM_VERSION", "USE_CUDA", "INDEX_DEFAULT_I64", "USE_RELAY_DEBUG")
_SHOWN_IF_ON = (
    *("CUDA_VERSION", "USE_CUDNN", "USE_CUBLAS", "USE_CUTLASS", "USE_TENSORRT_CODEGEN", "USE_ROCM", "USE_OPENCL"),
    *("USE_VULKAN", "USE_METAL", "USE_HEXAGON", "USE_ARM_COMPUTE_LIB", "USE_DNNL", "USE_CSINN"),
)
# A VLOG in src/ir/transform.cc from 0.13 to 0.27, which the compiler drops unless logging is compiled in.
_DEBUG_MESSAGE = b"Executing module pass"
# CMake's words for false, and TVM's own.
_OFF = re.compile(r"|0|OFF|NO|N|FALSE|IGNORE|NONE|.*NOT-?FOUND", re.IGNORECASE)


def describe() -> dict[str, Any]:
    import tvm

    built_with = _build_options(tvm)
    onnx = _optional("onnx")
    return {
        "dialect": dialect(),
        "version": str(tvm.__version__),
        "commit": _commit(built_with),
        "vendor": _vendor(built_with),
        "python_version": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "flags": shown_flags(built_with) or _observed_flags(tvm),
        "debug_logging": _has_debug_logging(built_with),
        "onnx_version": onnx and onnx.__version__,
        "onnx_ir_version": onnx and int(onnx.IR_VERSION),
    }


def dialect() -> str:
    import tvm

    return os.environ.get(DIALECT) or dialect_in(Path(tvm.__file__).parent)


def dialect_in(package: Path) -> str:
    """TVM 0.16 to 0.19 hold both, and people stay on them for Relay. A later checkout may keep an empty folder."""
    return "relay" if (package / "relay" / "frontend" / "__init__.py").is_file() else "relax"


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
    """Find what we can about a build that keeps no record of its options."""
    llvm_version = tvm.get_global_func("target.llvm_version_major", allow_missing=True)
    return {"USE_LLVM": "OFF"} if llvm_version is None else {"USE_LLVM": "ON", "LLVM_VERSION": str(llvm_version())}


def _commit(built_with: dict[str, str]) -> str | None:
    # Newer wheels record it only in this generated module, after the "g" of `git describe`.
    recorded = built_with.get("GIT_COMMIT_HASH") or getattr(sys.modules.get("tvm._version"), "commit_id", None)
    commit = re.fullmatch(r"g?([0-9a-f]{7,40})", recorded or "")
    return commit[1] if commit else None


def _vendor(built_with: dict[str, str]) -> str | None:
    """T-Head's fork gives upstream's version number, but only it has this option, as a wheel or a source build."""
    return "T-Head" if "USE_CSINN" in built_with else None


def _has_debug_logging(built_with: dict[str, str]) -> bool:
    """Since 0.20 it is a bare compiler flag that nothing records, so we search the library for its messages."""
    return _is_on(built_with.get("USE_RELAY_DEBUG", "")) or any(map(holds_debug_messages, loaded_libraries()))


def loaded_libraries() -> list[Path]:
    """TVM keeps its handles in private names, alone or in a dict, in a module that has moved between versions."""
    modules = [sys.modules[name] for name in ("tvm._ffi.base", "tvm.base") if name in sys.modules]
    values = [value for module in modules for name, value in vars(module).items() if "LIB" in name]
    values += [inner for value in values if isinstance(value, dict) for inner in value.values()]
    paths = {Path(value._name) for value in values if isinstance(value, ctypes.CDLL) and value._name}
    return sorted(path for path in paths if path.is_file())


def holds_debug_messages(library: Path) -> bool:
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(_DEBUG_MESSAGE, *constants_range(data)) >= 0


def constants_range(data: mmap.mmap) -> tuple[int, int]:
    """An ELF file's .rodata, which is a fraction of it; else the whole file."""
    if data[:6] == b"\x7fELF\x02\x01":  # 64 bits, little-endian.
        table, entry_size, count, names = struct.unpack_from("<Q10xHHH", data, 0x28)
        sections = [struct.unpack_from("<I20xQQ", data, table + index * entry_size) for index in range(count)]
        for name, offset, size in sections:
            start = sections[names][1] + name
            if data[start : start + 8] == b".rodata\0":
                return offset, offset + size
    return 0, len(data)
