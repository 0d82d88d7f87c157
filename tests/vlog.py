"""A tiny library that logs with TVM's real VLOG macro, since both wheels have theirs compiled out."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

FILE = "triage/speaker.cc"
"""The library's source file, as a spec names it."""
PASS = "SpeakUp"

_SOURCE = """\
#include <tvm/runtime/logging.h>

extern "C" void speak() {
  VLOG_CONTEXT << "SpeakUp";
  VLOG(1) << "said at level one:" << std::endl << "on a second line";
  VLOG(2) << "said at level two";
}

extern "C" int accepts(const char* spec) {
  try {
    tvm::runtime::detail::TvmLogDebugSettings::ParseSpec(spec);
  } catch (const std::exception&) {
    return 0;
  }
  return 1;
}
"""

_PREPARE = """\
import ctypes

import tvm


def prepare(mod, params):
    library = ctypes.CDLL({library!r})

    @tvm.transform.module_pass(opt_level=0, name={name!r})
    def speak(module, context):
        library.speak()
        return module

    return speak(mod)
"""


def vlog_library(folder: Path) -> Path:
    """Compile the library, once per folder, with the logging source that the Relax wheel ships."""
    library = folder / "libspeaker.so"
    if library.exists():
        return library
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    tvm, ffi = (Path(importlib.util.find_spec(name).origin).parent for name in ("tvm", "tvm_ffi"))
    source = folder / "src" / FILE
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(_SOURCE)
    # -Bsymbolic keeps the library on its own copy of the logging code, not that of the TVM beside it.
    flags = ["-std=c++17", "-shared", "-fPIC", "-DTVM_LOG_DEBUG=1", "-Wl,-Bsymbolic"]
    paths = [f"-I{tvm}/include", f"-I{ffi}/include", f"-L{ffi}/lib", f"-Wl,-rpath,{ffi}/lib"]
    subprocess.run(
        ["g++", *flags, *paths, source, tvm / "src/runtime/logging.cc", "-ltvm_ffi", "-o", library], check=True
    )
    return library


def vlog_prepare_file(folder: Path) -> Path:
    """A file for `prepare=` whose one pass, PASS, logs from FILE at levels 1 and 2."""
    path = folder / "prepare.py"
    path.write_text(_PREPARE.format(library=str(vlog_library(folder)), name=PASS))
    return path
