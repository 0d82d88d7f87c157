"""The evaluator of TIR, on the oldest and the newest TVM. The checks are in evaluated.py, and share one process."""

import functools
import json
import re
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from tvm_triage.runtime.toolchains.registry import resolve

CHECKS = Path(__file__).with_name("evaluated.py")


@functools.cache
def failures(toolchain):
    command = [*resolve(toolchain).command, CHECKS, ROOT / "helpers" / "tvm_triage"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


@pytest.mark.tvm
@pytest.mark.parametrize("check", re.findall(r"^def (check_\w+)", CHECKS.read_text(), re.MULTILINE))
@pytest.mark.parametrize("toolchain", ["relax", pytest.param("relay", marks=pytest.mark.relay)])
def test_the_evaluator(toolchain, check):
    assert (failure := failures(toolchain)[check]) is None, failure
