"""Cutting and reducing modules with functions, branches, kernels and sizes, on real TVM."""

import random

import numpy as np
import pytest

import tvm_triage as tt
from ir_modules import KERNEL_WITHOUT_A_BLOCK, LOST_IN_A_HELPER, MERGED_IN_A_HELPER, RELAX, RELAY, UNCALLED

pytestmark = pytest.mark.tvm

MODULES = [pytest.param(text, id=f"relax-{name}") for name, text in RELAX.items()]
MODULES += [pytest.param(text, id=f"relay-{name}", marks=pytest.mark.relay) for name, text in RELAY.items()]


def options_for(text):
    return {"executor": "vm", "entry": "forward" if "forward" in text else None}


@pytest.mark.parametrize("text", MODULES)
def test_a_cut_computes_the_values_of_the_whole_module(text):
    case, rng = tt.Case(text, **options_for(text)), random.Random(0)
    for name, value in case.probe().outputs.items():
        np.testing.assert_allclose(case.value(name), value, atol=1e-2)
    for _ in range(3):
        cut = case.cut(rng.sample(case.nodes, len(case.nodes) * 2 // 3))
        for name, value in cut.probe().outputs.items():
            np.testing.assert_allclose(value, case.value(name), atol=1e-2, err_msg=f"{name} in {cut.nodes}")


@pytest.mark.parametrize("text", MODULES)
def test_a_failing_node_is_found_wherever_it_is(text):
    report = tt.diagnose(text.replace("sin(", "atan("), quick=True, progress=False, **options_for(text))
    (culprit,) = report.finding.culprits
    assert report.diagnosis.graph.node(culprit).op == "atan"
    assert report.finding.reduced_text.count("def ") == 1


def test_nodes_have_the_names_of_their_variables_and_functions():
    graph = tt.Case(RELAX["helpers"]).graph
    assert graph.enclosing("inner/wave") == ["outer/bent", "pair"]
    assert graph.enclosing("inner#2/wave") == ["again"]
    assert graph.node("pair").outputs == ("pair.0", "pair.1")


def test_a_cut_keeps_only_the_kernels_that_it_calls():
    case = tt.Case(RELAX["kernels"])
    assert "def twice" in case.cut(["big"]).text() and "def twice" not in case.cut(["wave"]).text()


def test_a_tuple_and_a_shape_reach_the_entry_function():
    inputs = {"pair.0": np.array([1, 2], "float16"), "pair.1": np.array([0.5], "float16"), "size": np.array([5, 2])}
    outputs = tt.Case(RELAX["parameters"], inputs).probe().outputs
    np.testing.assert_allclose(outputs["out"], 5 * np.sin([1.5, 2.5]), rtol=1e-2)


def test_a_failure_in_a_function_that_the_entry_never_calls_is_found_there(tmp_path):
    report = tt.diagnose(UNCALLED, quick=True, progress=False)
    assert (report.finding.culprits, report.finding.bisected) == (["v"], True)
    assert any("function decode, which main does not call" in warning for warning in report.warnings)
    assert report.save(tmp_path / "bundle").reproduced


def test_the_node_that_loses_a_shape_in_a_helper_is_kept():
    assert tt.diagnose(LOST_IN_A_HELPER, quick=True, progress=False).finding.culprits == ["pick/r", "p", "q"]


def test_a_dataflow_variable_stays_one_when_it_becomes_the_output():
    finding = tt.diagnose(KERNEL_WITHOUT_A_BLOCK, quick=True, progress=False).finding
    assert (finding.pass_name, finding.culprits) == ("RewriteDataflowReshape", ["two"])


@pytest.mark.relay
def test_a_cut_function_keeps_its_name_for_an_error_that_quotes_it():
    report = tt.diagnose(MERGED_IN_A_HELPER, executor="graph", quick=True, progress=False)
    assert "no such function in module: logs" in report.finding.message
    assert report.finding.culprits == ["%6"]
    assert "%0 = clip(%v" in report.case.cut(report.case.nodes).text()


@pytest.mark.relay
def test_wrong_numbers_are_traced_into_a_helper():
    finding = tt.diagnose(MERGED_IN_A_HELPER, executor="vm", quick=True, progress=False).finding
    assert (finding.symptom, finding.culprits) == ("mismatch", ["logs/%0", "logs/%1"])
