"""Checks of the walk over Relay."""

import numpy as np
import tvm
from checks import raises, run_checks
from irs import Relay, differ
from tvm import relay
from worker.evaluate.graph import evaluate_module
from worker.evaluate.problems import CannotEvaluate, UndefinedResult

ir = Relay()
X = np.arange(6, dtype="float32").reshape(2, 3) - 2


def evaluate(text, *arguments, **options):
    return evaluate_module(relay.fromtext(f'#[version = "0.0.5"]\n{text}'), "main", arguments, **options)


def check_a_long_loop_with_a_closure():
    text = """def @main(%x: Tensor[(?, 3), float32], %n: int32) {
        let %loop = fn (%i: int32, %sum: Tensor[(?, 3), float32]) -> Tensor[(?, 3), float32] {
            if (less(%i, %n)) { %loop(add(%i, 1), add(%sum, %x)) } else { %sum }
        };
        %loop(0, %x)
    }"""
    assert not differ(evaluate(text, X, np.int32(1500)).result, 1501 * X)
    with raises(UndefinedResult, "x has the shape [3, 2], not [?, 3]"):
        evaluate(text, X.T, np.int32(1))


def check_only_the_chosen_branch_is_computed():
    text = "def @main(%a: int32, %b: int32) { if (equal(%b, 0)) { %a } else { divide(%a, %b) } }"
    assert [evaluate(text, np.int32(-7), np.int32(b)).result for b in (0, 2)] == [-7, -3]


def check_a_deep_graph_with_shared_nodes():
    x = y = relay.var("x", shape=X.shape)
    for _ in range(1500):
        y = relay.maximum(y, y)
    assert not differ(evaluate_module(tvm.IRModule.from_expr(relay.Function([x], y)), "main", [X]).result, X)


def check_lists_references_and_tuples():
    text = """type List { Cons(float32, List[]), Nil }
    def @total(%list: List[]) -> float32 {
        match (%list) { Cons(%head, %rest) => add(%head, @total(%rest)), Nil => 0f }
    }
    def @main(%pair: (float32, float32)) {
        let %cell = ref(%pair.0);
        let %before = ref_read(%cell);
        let %nothing = ref_write(%cell, %pair.1);
        (@total(Cons(%before, Cons(ref_read(%cell), Nil))), %before)
    }"""
    assert evaluate(text, (np.float32(1), np.float32(5))).result == (6, 1)


def check_the_result_is_the_same_after_each_pass():
    random = np.random.default_rng(0)
    x, array = relay.var("x", shape=(1, 8, 5, 5)), random.normal(size=(1, 8, 5, 5)).astype("float32")
    weight, *statistics = (relay.const(random.uniform(size=s).astype("float32")) for s in [(8, 8, 3, 3), 8, 8, 8, 8])
    y = relay.nn.batch_norm(relay.nn.conv2d(x, weight, channels=8, kernel_size=(3, 3)), *statistics)[0]
    module = tvm.IRModule.from_expr(relay.nn.softmax(relay.nn.batch_flatten(relay.nn.max_pool2d(y, (2, 2))), 1))
    expected = evaluate_module(module, "main", [array]).result
    assert not differ(expected, ir.run(module, [array]))
    target = tvm.target.Target("llvm -mtriple=x86_64-linux-gnu")
    for name in ("SimplifyInference", "FoldConstant", "FoldScaleAxis", "AlterOpLayout", "FuseOps", "ToANormalForm"):
        with tvm.transform.PassContext(opt_level=3), target:
            module = getattr(relay.transform, name)()(relay.transform.InferType()(module))
        evaluation = evaluate_module(module, "main", [array])
        assert not differ(evaluation.result, expected) and not evaluation.unchecked, name
    assert "NCHWc" in str(module)


def check_an_unknown_call_takes_the_value_of_tvm():
    x = relay.var("x", shape=X.shape)
    module = tvm.IRModule.from_expr(relay.negative(relay.nn.dilate(x + x, strides=[1, 2])))
    evaluation = evaluate_module(module, "main", [X], in_float64=True)
    assert evaluation.unchecked == ("nn.dilate",) and not differ(evaluation.result[:, ::2], -2 * X.astype("float64"))


def check_what_was_never_written_is_no_reference():
    x, array = relay.var("x", shape=(4,), dtype="int32"), np.array([3, 1, 3, 1], "int32")
    values, _, _, count = relay.unique(x)
    with raises(CannotEvaluate, "unique writes only a part"):
        evaluate_module(ir.module([x], [values]), "main", [array])
    written = relay.strided_slice(values, relay.const([0]), count, relay.const([1]))
    assert evaluate_module(ir.module([x], [written]), "main", [array]).result[0].tolist() == [1, 3]


run_checks(globals())
