"""The workers that are kept warm between diagnoses."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tvm_triage.probe.processes import ForkServer, FreshProcess, Recipe

MOST_WARM_WORKERS = 6

_lock = threading.Lock()
_servers: dict[Recipe, ForkServer] = {}


def can_fork() -> bool:
    return hasattr(os, "fork") and not os.environ.get("TVM_TRIAGE_NO_FORK")


def worker_for(recipe: Recipe) -> ForkServer | FreshProcess:
    """Returns at once; the worker loads while the caller gets on with other things."""
    if not can_fork():
        return FreshProcess(recipe)
    with _lock:
        server = _servers.pop(recipe, None)
        if server and not server.alive:
            server.close()
        # Put back last, so that the first is always the one used longest ago.
        _servers[recipe] = server if server and server.alive else ForkServer(recipe)
        if len(_servers) > MOST_WARM_WORKERS:
            _servers.pop(next(iter(_servers))).close()
        return _servers[recipe]


@atexit.register
def close_workers() -> None:
    """Ends the warm workers. The next probe loads TVM afresh, as it must after TVM was rebuilt."""
    with _lock:
        while _servers:
            _servers.popitem()[1].close()


@contextmanager
def closed_on_interrupt() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        close_workers()
        raise
