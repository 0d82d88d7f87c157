from argparse import Namespace

from hypothesis import given, settings
from hypothesis import strategies as st

from tvm_triage.api.options import build_fields
from tvm_triage.cli.options import options_in

seeded = settings(derandomize=True, deadline=None)
NAMES = st.from_regex(r"[a-z]{2}\.[A-Za-z_]{1,9}", fullmatch=True)


@seeded
@given(NAMES, st.booleans() | st.integers() | st.floats(-1e9, 1e9) | NAMES, st.sampled_from(["=", " = "]))
def test_a_config_value_keeps_its_type(key, value, equals):
    (read,) = options_in(Namespace(config=[f"{key}{equals}{value}"]))["config"].items()
    assert (read, type(read[1])) == ((key, value), type(value))


@seeded
@given(st.lists(NAMES), st.sampled_from([",", ", ", " ", ",\n"]))
def test_passes_are_read_back_however_they_are_separated(names, separator):
    assert build_fields({"passes": separator.join(names)}) == {"passes": tuple(names)}
