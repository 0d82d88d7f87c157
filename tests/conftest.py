import platform
import sys

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("relay") and (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the managed Relay toolchain exists for Linux x86_64 only")


@pytest.fixture(autouse=True)
def no_log_debug_from_outside(monkeypatch):
    monkeypatch.delenv("TVM_LOG_DEBUG", raising=False)
