"""The evaluator of Relax and Relay. Each file in scripts/ runs once under a toolchain's Python."""

import functools
import json
import re
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from tvm_triage.runtime.toolchains.registry import resolve

pytestmark = pytest.mark.tvm
SCRIPTS = Path(__file__).with_name("scripts")
BOTH = ["relax", pytest.param("relay", marks=pytest.mark.relay)]
START = """import runpy, sys
sys.path += sys.argv[1:3]
del sys.argv[:3]
runpy.run_path(sys.argv[0], run_name="__main__")"""


@functools.cache
def printed(toolchain, script, *arguments):
    folders = SCRIPTS, ROOT / "helpers" / "tvm_triage"
    command = [*resolve(toolchain).command, "-c", START, *folders, SCRIPTS / script, *arguments]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


def checks_in(script):
    return re.findall(r"^def (check_\w+)", (SCRIPTS / script).read_text(), re.MULTILINE)


@pytest.mark.parametrize("ir", BOTH)
def test_each_operator_has_a_case_and_agrees_with_a_second_opinion(ir):
    report = printed(ir, "against_tvm.py", ir, "0")
    assert report["differ"] == []
    assert report["unchecked"] == []
    assert report["without_a_case"] == []
    assert report["faults_not_seen"] == []
    assert report["operators"] >= 120


@pytest.mark.parametrize("check", checks_in("relax_walks.py"))
@pytest.mark.parametrize("toolchain", BOTH)  # The Relay toolchain also holds the oldest Relax.
def test_relax(toolchain, check):
    assert (failure := printed(toolchain, "relax_walks.py")[check]) is None, failure


@pytest.mark.relay
@pytest.mark.parametrize("check", checks_in("relay_walks.py"))
def test_relay(check):
    assert (failure := printed("relay", "relay_walks.py")[check]) is None, failure
