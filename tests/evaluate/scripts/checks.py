"""Runs a file's checks in one process, since a toolchain has no pytest."""

import json
import traceback
from contextlib import contextmanager


@contextmanager
def raises(kind, words):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"No {kind.__name__} was raised.")


def run_checks(names):
    failures = {name: None for name in names if name.startswith("check_")}
    for name in failures:
        try:
            names[name]()
        except Exception:
            failures[name] = traceback.format_exc()
    print(json.dumps(failures))
