import pytest

import tvm_triage as tt
from support import model_of

pytestmark = pytest.mark.tvm


def test_the_trace_is_nested_and_keeps_the_ir_that_went_into_the_open_pass():
    outcome = tt.Case(**tt.example("relax-div-zero-constant")).cut(["Div_76"]).probe(trace=True)
    run = outcome.trace.runs[outcome.trace.find("LegalizeOps", 1)]
    assert (outcome.pass_name, run.seconds, run.depth) == ("LegalizeOps", None, 2)
    assert "R.divide" in outcome.trace.snapshots[run.before]


def test_the_fusing_pipeline_runs_by_name_and_its_function_maps_back_to_the_nodes():
    graph = "g (float16[4] x) => (float16[4] y) { [neg] a = Neg(x)  [atan] y = Atan(a) }"
    outcome = tt.Case(model_of(graph), passes="fuse").probe(trace=True)
    assert "FuseTIR" in [run.name for run in outcome.trace.runs if run.changed]
    function = tt.diagnose(model_of(graph), progress=False).finding.function
    assert (function.nodes, "T.atan" in function.text) == (("atan",), True)


@pytest.mark.relay
def test_pass_bisection_tells_the_guilty_pass_from_those_that_a_build_needs():
    case = tt.Case(**tt.example("relay-cse-clip")).cut(["clip_eps10", "clip_eps20", "log_a"])
    found = case.bisect_passes()
    assert (found.first_bad, found.cure) == (("EliminateCommonSubexpr", 1), ("EliminateCommonSubexpr",))
    assert "FuseOps" in found.needed
    assert not case.with_build(disabled_passes=found.cure).probe().failed


@pytest.mark.relay
def test_toolchains_are_compared_and_named_truthfully():
    table = repr(tt.Case(**tt.example("relax-pow-int-exponent")).cut(["Pow_51"]).compare_toolchains(["relax", "relay"]))
    relax, relay = (next(line for line in table.splitlines() if line.startswith(name)) for name in ("relax", "relay"))
    assert "error at import" in relax
    assert "T-Head's fork" in relay
    assert "matches the reference" in relay


def test_bad_cuts_and_healthy_cases_are_refused_clearly():
    case = tt.Case(model_of("g (float[4] x) => (float[4] y) { [negate] y = Neg(x) }"))
    with pytest.raises(tt.InputError, match="did you mean 'negate'"):
        case.cut(["negat"])
    with pytest.raises(tt.InputError, match="no failure here"):
        case.bisect_operators()
