"""Checks of the walk over Relax. They hold for the oldest and the newest TVM."""

import numpy as np
import tvm
import tvm.script
from checks import raises, run_checks
from irs import Relax, differ
from tvm import relax, te, topi
from worker.evaluate.graph import evaluate_module
from worker.evaluate.problems import CannotEvaluate, UndefinedResult
from worker.evaluate.tir import BadAccess
from worker.frontends.relax_types import ShapeType, TensorType, TupleType

ir, op, tir = Relax(), relax.op, getattr(tvm, "tirx", None) or tvm.tir
X = np.arange(6, dtype="float32").reshape(2, 3) - 2


def module_of(body, *types):
    builder, variables = relax.BlockBuilder(), [relax.Var(f"x{i}", kind) for i, kind in enumerate(types)]
    with builder.function("main", variables):
        builder.emit_func_output(body(builder, *variables))
    return builder.get()


def evaluate(body, *arrays, **options):
    types = [TensorType(array.shape, array.dtype.name) for array in arrays]
    return evaluate_module(module_of(lambda _, *xs: body(*xs), *types), "main", arrays, **options)


def check_symbolic_sizes_shapes_and_tuples():
    n, m, k = (tir.Var(name, "int64") for name in "nmk")

    def body(builder, pair, shape):
        rest = builder.match_cast(op.nn.relu(pair[0]), TensorType([n, k], "float32"))
        return [op.reshape(rest, [n * k]), op.zeros([m // 2 + n], "int8"), op.shape_of(pair[1])]

    module = module_of(body, TupleType([TensorType([n, 3], "float32")] * 2), ShapeType([m]))
    result = evaluate_module(module, "main", [(X, X), np.array([5])]).result
    assert not differ(result, (np.maximum(X, 0).ravel(), np.zeros(4, "int8"), np.array([2, 3])))
    with raises(UndefinedResult, "x0[1] has the shape [1, 3], not [2, 3]"):
        evaluate_module(module, "main", [(X, X[:1]), [5]])
    with raises(UndefinedResult, "has the dtype float64, not float32"):
        evaluate_module(module, "main", [(X, X.astype("float64")), [5]])
    with raises(UndefinedResult, "takes 2 arguments, not 1"):
        evaluate_module(module, "main", [(X, X)])


def check_branches_closures_and_recursion():
    module = tvm.script.from_source("""
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((2, 3), "float32"), count: R.Tensor((), "int32")):
        @R.function
        def repeat(y: R.Tensor((2, 3), "float32"), left: R.Tensor((), "int32")) -> R.Tensor((2, 3), "float32"):
            more = R.greater(left, R.const(0, "int32"))
            if more:
                result = repeat(R.add(y, x), R.subtract(left, R.const(1, "int32")))
            else:
                result = y
            return result

        return repeat(x, count)
""")
    for form in (module, relax.transform.LambdaLift()(module)):
        assert not differ(evaluate_module(form, "main", [X, np.int32(1500)]).result, 1501 * X)


def check_the_result_is_the_same_after_each_pass():
    def body(builder, x, w):
        with builder.dataflow():
            y = builder.emit(op.nn.relu(op.add(op.nn.conv2d(x, w, padding=1), relax.const(0.5))))
            result = builder.emit_output(op.nn.softmax(op.reshape(y, [n, 18])))
        return result

    n, random = tir.Var("n", "int64"), np.random.default_rng(0)
    module = module_of(body, TensorType([n, 2, 3, 3], "float32"), TensorType([2, 2, 3, 3], "float32"))
    arrays = [random.normal(size=(2, 2, 3, 3)).astype("float32") for _ in "xw"]
    expected = ir.run(module, arrays)
    module = relax.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]})(module)
    passes = (
        "LegalizeOps AnnotateTIROpPattern FuseOps FuseTIR RewriteDataflowReshape ToNonDataflow RemovePurityChecking"
    )
    passes += " CallTIRRewrite StaticPlanBlockMemory LowerAllocTensor KillAfterLastUse"
    for name in [
        *passes.split(),
        "LowerRuntimeBuiltin" if hasattr(relax.transform, "LowerRuntimeBuiltin") else "VMBuiltinLower",
    ]:
        module = getattr(relax.transform, name)()(module)
        evaluation = evaluate_module(module, "main", arrays)
        assert not differ(evaluation.result, expected) and not evaluation.unchecked, name
        assert not differ(evaluate_module(module, "main", arrays, in_float64=True).result.astype("float32"), expected)


def check_an_unknown_call_takes_the_value_of_tvm():
    def body(x):
        return op.negative(op.mean(op.add(x, x), axis=1))

    integers = X.astype("int64")
    evaluation = evaluate(body, integers)
    assert evaluation.unchecked == ("relax.mean",) and not differ(evaluation.result, np.array([2, -4]))
    assert not differ(evaluate(body, integers, unknown=lambda call, values: values[0][0]).result, -2 * integers[0])
    assert evaluate(op.nn.relu, np.array([np.nan], "float32"), in_float64=True).unchecked == ("relax.nn.relu",)


def check_a_packed_function():
    register = getattr(tvm, "register_global_func", None) or tvm.register_func
    register("doubled", lambda x, out: out.copyfrom(2 * x.numpy()) and None)
    n = tir.Var("n", "int64")
    kind = TensorType([n, 3], "float32")
    found, missing = (module_of(lambda _, x, f=f: op.call_dps_packed(f, x, kind), kind) for f in ("doubled", "absent"))
    evaluation = evaluate_module(found, "main", [X], in_float64=True)
    assert evaluation.unchecked == ("doubled",) and not differ(evaluation.result, 2 * X.astype("float64"))
    with raises(CannotEvaluate, "absent"):
        evaluate_module(missing, "main", [X])


def check_kernels():
    kind = TensorType(X.shape, "float32")
    overrun = module_of(lambda b, x: b.emit_te(lambda a: te.compute(a.shape, lambda i, j: a[i, j + 1]), x), kind)
    with raises(BadAccess, "outside the buffer"):
        evaluate_module(overrun, "main", [X])
    external = module_of(lambda b, x: op.negative(b.emit_te(topi.sort, x, is_ascend=0)), kind)
    evaluation = evaluate_module(external, "main", [X])
    assert evaluation.unchecked == ("sort",) and not differ(evaluation.result, -X[:, ::-1])


def check_undefined_results():
    integers = X.astype("int32")
    with raises(UndefinedResult, "relax.divide: An integer is divided by zero"):
        evaluate(op.divide, integers, integers)
    with raises(UndefinedResult, "The index 3 is outside an axis of size 3"):
        evaluate(lambda x, at: op.take(x, at, 1), X, np.array([0, 3]))
    n, m = tir.Var("n", "int64"), tir.Var("m", "int64")
    added = module_of(lambda _, a, b: op.add(a, b), TensorType([n], "float32"), TensorType([m], "float32"))
    with raises(UndefinedResult, "cannot be broadcast"):
        evaluate_module(added, "main", [X[0], X[:, 0]])


def check_each_node_rounds_to_its_dtype_unless_in_float64():
    big, one = np.array([2048], "float16"), np.array([1], "float16")
    for in_float64, expected in ((False, 0 * one), (True, np.ones(1))):
        result = evaluate(lambda a, b: op.subtract(op.add(a, b), a), big, one, in_float64=in_float64).result
        assert not differ(result, expected)
    cast = evaluate(lambda x: op.astype(x, "float16"), np.array([2049], "float32"), in_float64=True).result
    assert cast.dtype == np.float64 and cast == 2048


run_checks(globals())
