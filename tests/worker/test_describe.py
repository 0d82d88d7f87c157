import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

from tvm_triage.worker.describe import holds_debug_messages, shown_flags


def package(name):
    return Path(importlib.util.find_spec(name).origin).parent


def test_flags_are_few_and_hold_no_paths():
    built_with = {
        "USE_LLVM": "/opt/llvm/bin/llvm-config --link-static",
        "LLVM_VERSION": "17.0.6",
        "USE_CUDA": "off",
        "CUDA_VERSION": "NOT-FOUND",
        "USE_CUDNN": "C:\\cudnn",
        "USE_VULKAN": "OFF",
        "ROCM_PATH": "/opt/rocm",
        "INDEX_DEFAULT_I64": "0",
    }
    assert shown_flags(built_with) == {
        "USE_LLVM": "ON",
        "LLVM_VERSION": "17.0.6",
        "USE_CUDA": "OFF",
        "INDEX_DEFAULT_I64": "OFF",
        "USE_CUDNN": "ON",
    }


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
@pytest.mark.parametrize("compiled_in", [0, 1])
def test_debug_logging_is_seen_in_code_built_with_the_real_macro(tmp_path, compiled_in):
    source = '#include <tvm/runtime/logging.h>\nvoid run() { VLOG(0) << "Executing module pass"; }'
    includes = [f"-I{package(name) / 'include'}" for name in ("tvm", "tvm_ffi")]
    flags = ["-std=c++17", "-O0", "-shared", "-fPIC", f"-DTVM_LOG_DEBUG={compiled_in}", *includes]
    subprocess.run(["c++", *flags, "-o", tmp_path / "lib.so", "-x", "c++", "-"], input=source, text=True, check=True)
    assert holds_debug_messages(tmp_path / "lib.so") == bool(compiled_in)


def test_a_library_that_is_not_elf_is_searched_whole(tmp_path):
    (tmp_path / "lib.dylib").write_bytes(bytes(99) + b"Executing module pass")
    assert holds_debug_messages(tmp_path / "lib.dylib")
