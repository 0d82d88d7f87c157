"""The real search and the real cuts, with a plain predicate in TVM's place."""

import math
import random

import numpy as np
import onnx
import pytest

from support import model_of
from tvm_triage.formats.onnx.loading import load_onnx
from tvm_triage.probe.case import Case
from tvm_triage.probe.outcome import Outcome
from tvm_triage.search.operators import bisect_operators
from tvm_triage.search.oracle import Failing, Oracle

pytestmark = pytest.mark.slow


def random_model(size, rng):
    make, tensors, nodes = onnx.helper.make_node, ["x"], []
    for index in range(size):
        a, b = rng.choice(tensors[-6:]), rng.choice(tensors)
        if rng.random() < 0.1:
            branches = {
                side: onnx.helper.make_graph(
                    [make("Neg", [source], [f"{side}{index}"], f"{side}{index}")], side, [], [typed(f"{side}{index}")]
                )
                for side, source in (("then_branch", a), ("else_branch", b))
            }
            nodes.append(make("If", ["flag"], [f"t{index}"], f"n{index}", **branches))
        else:
            op, inputs = rng.choice([("Tanh", [a]), ("Max", [a, b]), ("Mul", [a, "w"]), ("Min", [a, b])])
            nodes.append(make(op, inputs, [f"t{index}"], f"n{index}"))
        tensors.append(f"t{index}")
    weights = [onnx.numpy_helper.from_array(np.float32([0.5, 1, -1]), "w")]
    flag = onnx.helper.make_tensor_value_info("flag", onnx.TensorProto.BOOL, [])
    graph = onnx.helper.make_graph(nodes, "random", [typed("x"), flag], [typed(tensors[-1])], weights)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])


def typed(name):
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 3])


@pytest.mark.parametrize(
    ("size", "planted_count", "seed"), [(8, 1, 0), (20, 3, 1), (20, 2, 2), (60, 2, 3), (600, 1, 4)]
)
def test_the_search_returns_the_planted_nodes_and_every_cut_is_valid(size, planted_count, seed):
    rng = random.Random(seed)
    whole = Case(load_onnx(random_model(size, rng), None, None))
    planted = set(rng.sample(whole.nodes, planted_count))
    failure = Outcome("codegen", "error", signature="planted")

    def probe(case, **_):
        onnx.checker.check_model(case.model.proto, full_check=True)
        assert case.model.reference().outputs
        return failure if planted <= set(case.nodes) else Outcome()

    oracle = Oracle(probe, whole, Failing(whole.nodes, whole, failure))
    assert set(bisect_operators(oracle).nodes) == planted
    assert len(oracle.steps) <= 2 * planted_count * (math.log2(len(whole.nodes)) + 1)


def test_a_node_that_only_adds_an_output_is_not_blamed():
    nodes = "[other] a = MatMul(x, x) [needed] b = Neg(y) [join] z = Add(a, b)"
    whole = Case(load_onnx(model_of(f"g (float[2, 2] x, float[2, 2] y) => (float[2, 2] z) {{ {nodes} }}"), None, None))
    failure = Outcome("pass", "error", signature="planted")

    def probe(case, **_):
        is_only_output = list(case.model.graph.outputs) == ["b"]
        return failure if "needed" in case.nodes and not is_only_output else Outcome()

    found = bisect_operators(Oracle(probe, whole, Failing(whole.nodes, whole, failure)), hints=[["other", "needed"]])
    assert (found.nodes, found.bypassed) == (["needed"], ("other",))
    assert list(found.case.model.reference().outputs) == ["x", "b"]
