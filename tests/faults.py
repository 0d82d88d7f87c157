"""For the tests of faults. The passes here misbehave by the tests' doing: none of these failures is TVM's."""

import contextlib
import os
import time

import psutil

from support import model_of

MARK = "TVM_TRIAGE_TEST_MARK"
PREPARE = """\
import ctypes, os, pathlib, subprocess, sys, tempfile, time, tvm

def begun():
    with open({begun!r}, "a") as file:
        print(os.getpid(), file=file)
    return len(open({begun!r}).readlines())

def hang():
    ctypes.PyDLL(None).sleep(600)  # It holds the GIL, as TVM's C++ does.

@tvm.transform.module_pass(opt_level=0, name="Planted")
def planted(mod, context):
    {action}
    return mod

def prepare(mod, params):
    return tvm.transform.Sequential([planted], name="sequential")(mod)
"""
LITTER_AND_HANG = "tempfile.mkdtemp(); subprocess.Popen(['sleep', '600']); begun(); hang()"


def relu():
    return model_of("g (float[4] x) => (float[4] y) { y = Relu(x) }")


def unsupported():
    """TVM's own failure: Relax's importer has no converter for this operator."""
    return model_of("g (float[2, 2] x) => (float y) { y = Det(x) }")


def planted(folder, action):
    """A prepare file whose pass does `action`. Calling begun() there adds its process id to the file `begun`."""
    file = folder / "prepare.py"
    file.write_text(PREPARE.format(begun=str(folder / "begun"), action=action))
    return file


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def begun(folder):
    """The process in which the planted pass has begun."""
    file = folder / "begun"
    return psutil.Process(int(wait_until(lambda: file.exists() and file.read_text().split())[-1]))


def environment(folder, **more):
    """For a process with a temporary folder of its own, which it hands down to all that it starts, with a mark."""
    (folder / "tmp").mkdir(exist_ok=True)
    return os.environ | {"TMPDIR": str(folder / "tmp"), MARK: str(folder)} | more


def marked(folder):
    """The ids of the living processes that descend from one with that environment, orphans included."""
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder) and process.status() != psutil.STATUS_ZOMBIE:
                found.add(process.pid)
    return found


def litter(folder):
    return sorted(path.name for path in (folder / "tmp").iterdir())
