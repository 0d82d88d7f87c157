"""Every Python that the tests start loads this, because conftest.py puts this folder on PYTHONPATH.

A script that only imports TVM spends half of its time in the garbage collector, most of that as it exits.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
