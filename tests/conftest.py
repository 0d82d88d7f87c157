import os
import platform
import sys
import tempfile
from pathlib import Path

import pytest

import shared_jobs

QUICK_PYTHON = str(Path(__file__).with_name("quick_python"))


def pytest_addoption(parser):
    parser.addoption("--own-jobs", action="store_true", help="share no result of TVM between tests")


def pytest_configure(config):
    os.environ.pop("TVM_LOG_DEBUG", None)
    if not hasattr(config, "workerinput"):  # The workers of xdist inherit the variables.
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), QUICK_PYTHON)))
        folder = tempfile.TemporaryDirectory(prefix="shared-jobs-")
        config.add_cleanup(folder.cleanup)
        os.environ[shared_jobs.FOLDER] = "" if config.getoption("own_jobs") else folder.name


def pytest_collection_modifyitems(items):
    """Start with the notebooks. They are the longest tests, and one that came last would leave a core idle."""
    items.sort(key=lambda item: item.path.name != "test_notebooks.py")


def pytest_runtest_setup(item):
    if item.get_closest_marker("relay") and (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the managed Relay toolchain exists for Linux x86_64 only")
    # A patch can change what a job does, without changing the job.
    shared_jobs.begin_test(shares=not item.get_closest_marker("own_jobs") and "monkeypatch" not in item.fixturenames)
