"""Checks of the evaluator of TIR. test_evaluator.py runs this file under each toolchain's Python."""

import importlib
import json
import sys
import textwrap
import traceback

import numpy as np
import tvm
import tvm.script
from tvm import te, topi

sys.path.insert(0, sys.argv[1])
evaluator = importlib.import_module("worker.evaluate.tir")
IS_OLD = not hasattr(tvm, "s_tir")
T = importlib.import_module("tvm.script.tir" if IS_OLD else "tvm.script.tirx")
Schedule = (tvm.tir if IS_OLD else tvm.s_tir).Schedule
TARGET = "llvm -mtriple=x86_64-linux-gnu" if IS_OLD else "llvm"
RNG = np.random.default_rng(0)
A8 = np.arange(1, 9, dtype="float32")
EIGHT = 'A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")'


def parsed(body, parameters=EIGHT):
    text = f"@T.prim_func(s_tir=True)\ndef main({parameters}):\n" + textwrap.indent(textwrap.dedent(body), "    ")
    if IS_OLD:
        text = text.replace("(s_tir=True)", "").replace("sblock_alloc", "alloc").replace("sblock", "block")
    return tvm.script.from_source(text, {"T": T})


def result(func, *inputs, shape=(8,), dtype="float32"):
    output = np.zeros(shape, dtype)
    evaluator.run_prim_func(func, [*inputs, output])
    return output


def error_of(func, *inputs, **output):
    try:
        result(func, *(inputs or [A8]), **output)
    except (evaluator.UndefinedResult, evaluator.CannotEvaluate) as error:
        return error
    raise AssertionError("no error")


def built(func, inputs, output):
    tensor = tvm.nd.array if IS_OLD else tvm.runtime.tensor
    tensors = [tensor(array) for array in (*inputs, np.zeros_like(output))]
    (tvm.build if IS_OLD else tvm.compile)(func, target=TARGET)(*tensors)
    return tensors[-1].numpy()


def of_topi(compute, *shapes, dtype="float32"):
    tensors = [te.placeholder(shape, dtype, name=f"x{at}") for at, shape in enumerate(shapes)]
    output = compute(*tensors)
    inputs = [(4 * RNG.normal(size=shape)).astype(dtype) for shape in shapes]
    return (
        te.create_prim_func([*tensors, output]),
        inputs,
        {"shape": [*map(int, output.shape)], "dtype": str(output.dtype)},
    )


def check_topi_against_its_build():
    for compute, shapes, dtype in [
        (lambda x, w: topi.nn.conv2d_nchw(x, w, 2, 1, 1), [(1, 3, 9, 9), (4, 3, 3, 3)], "float32"),
        (topi.nn.softmax, [(5, 7)], "float32"),
        (lambda x: topi.argmax(x, 1), [(5, 7)], "float32"),
        (lambda x: topi.cumsum(x, 1), [(5, 7)], "int32"),
        (lambda x: topi.nn.pool2d(x, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1), "avg"), [(1, 2, 7, 7)], "float32"),
        (lambda x: topi.image.resize2d(x, [0.0] * 4, (7, 5), method="cubic"), [(1, 2, 4, 4)], "float32"),
        (lambda a, b: topi.concatenate([topi.erf(a), topi.sigmoid(b)], 1), [(2, 3), (2, 4)], "float32"),
        (lambda a: topi.floor_mod(a, 3) * topi.divide(a, 2) + topi.right_shift(a, 1), [(20,)], "int8"),
    ]:
        func, inputs, output = of_topi(compute, *shapes, dtype=dtype)
        ours = result(func, *inputs, **output)
        np.testing.assert_allclose(ours, built(func, inputs, ours), rtol=1e-4, atol=1e-4)


def check_stages_of_te_against_their_function():
    evaluate_stages = importlib.import_module("worker.evaluate.te").evaluate_stages
    x, data = te.placeholder((5, 7), name="x"), RNG.normal(size=(5, 7)).astype("float32")
    for y in (topi.nn.softmax(x), topi.argmax(topi.nn.pad(x, (1, 2)), 1)):
        ours = result(te.create_prim_func([x, y]), data, shape=[*map(int, y.shape)], dtype=str(y.dtype))
        saved = tvm.ir.load_json(tvm.ir.save_json(tvm.runtime.convert([x, y])))
        np.testing.assert_allclose(evaluate_stages(list(saved), [data, ours])[0][1], ours, rtol=1e-6)


def check_a_schedule_and_each_kernel_pass():
    func, (a, b), output = of_topi(lambda a, b: topi.nn.relu(topi.matmul(topi.exp(a / 4), b)), (10, 12), (12, 8))
    schedule = Schedule(func)
    first, _, product, last = schedule.get_child_blocks((schedule.get_block if IS_OLD else schedule.get_sblock)("root"))
    schedule.compute_inline(first)
    rows, columns, inner = schedule.get_loops(product)
    outer, rest = schedule.split(rows, [None, 4])
    schedule.reorder(inner, rest, columns)
    schedule.compute_at(schedule.cache_read(product, 1, "local"), inner)
    schedule.reverse_compute_at(last, outer)
    schedule.vectorize(columns)
    schedule.parallel(outer)
    schedule.decompose_reduction(product, inner)
    stages = []

    @tvm.instrument.pass_instrument
    class Keep:
        def run_after_pass(self, mod, info):
            stages.extend((info.name, function) for function in mod.functions.values())

    with tvm.transform.PassContext(instruments=[Keep()]):
        (tvm.build if IS_OLD else tvm.compile)(schedule.mod, target=TARGET)
    end = next(at for at, (name, _) in enumerate(stages) if name.endswith("MakePackedAPI"))
    assert end > 20
    for name, function in [("scheduled", schedule.mod["main"]), *stages[:end]]:
        expected = np.maximum(np.exp(a / 4) @ b, 0)
        np.testing.assert_allclose(result(function, a, b, **output), expected, rtol=1e-4, atol=1e-3, err_msg=name)


def check_loops_whose_iterations_depend_on_each_other():
    scan = parsed("B[0] = A[0]\nfor i in range(1, 8):\n    B[i] = B[i - 1] * T.float32(2) + A[i]")
    assert result(scan, A8).tolist() == [1, 4, 11, 26, 57, 120, 247, 502]
    shift = parsed("for i in range(8):\n    B[i] = A[i]\n    B[(i + 1) % 8] = B[i] + B[(i + 1) % 8] + B[0]")
    assert result(shift, A8).tolist() == [10, 2, 3, 4, 5, 6, 7, 8]
    halving = "for i in range(8):\n    B[i] = A[i]\n    while B[i] > T.float32(2):\n        B[i] = B[i] / T.float32(2)"
    assert result(parsed(halving), A8).tolist() == [1, 2, 1.5, 2, 1.25, 1.5, 1.75, 2]
    triangle = parsed("for i in range(8):\n    for j in range(i):\n        B[i] = B[i] + A[j]")
    assert result(triangle, A8).tolist() == [0, 1, 3, 6, 10, 15, 21, 28]


def check_random_programs_against_python():
    for _ in range(25):
        a, b, c, d, e, f = RNG.integers(0, 4, 6)
        text = f"""
            for i in range(3):
                B[(i * {a} + {b}) % 8] = B[(i + {c}) % 8] + A[i]
                for j in range(i + 2):
                    if B[(j + {d}) % 8] < 9:
                        B[(i * {e} + j * {f}) % 8] = B[(i * {e} + j * {f}) % 8] + A[j] * B[(i * {a} + j * {b}) % 8]
        """
        expected = np.zeros(8, "float32")
        exec(textwrap.dedent(text), {"A": A8, "B": expected})
        assert result(parsed(text), A8).tolist() == expected.tolist(), text


def check_sizes_numbers_and_windows():
    body = """
        n = T.int32()
        A = T.match_buffer(a, (n, 2), "float32")
        B = T.match_buffer(b, (n,), "float32")
        for i in range(n):
            with T.sblock("row"):
                v = T.axis.spatial(n, i)
                row = T.match_buffer(A[v, 0:2], (2,), "float32", offset_factor=1)
                B[v] = row[1] * scale
    """
    func = parsed(body, "a: T.handle, scale: T.float32, b: T.handle")
    assert result(func, A8.reshape(4, 2), 0.5, shape=(4,)).tolist() == [1, 2, 3, 4]


def check_bad_accesses_are_named():
    error = error_of(parsed("for i in range(8):\n    B[i] = A[i + 2]"))
    assert str(error) == "`B[i] = A[i + 2]` reads A[8], which is outside the buffer's shape (8,).", error
    scratch = 't = T.sblock_alloc_buffer((2, 4), "float32")\n'
    error = error_of(parsed(scratch + "for i in range(8):\n    t[0, i] = A[i]"))
    assert (type(error), error.is_write, error.shape, error.index) == (evaluator.OutsideBuffer, True, (2, 4), (0, 4))
    error = error_of(parsed(scratch + "t[0, 0] = A[0]\nfor i in range(8):\n    B[i] = t[i // 4, i % 4]"))
    assert (type(error), error.buffer, error.index) == (evaluator.NeverWritten, "t", (0, 1))
    error = error_of(parsed(scratch + "for i in range(8):\n    t[1, 1] = t[1, 1] + A[i]\nB[0] = t[1, 1]"))
    assert (type(error), error.index) == (evaluator.NeverWritten, (1, 1))
    assert not error.depends_on_data
    error = error_of(parsed('for i in range(8):\n    B[i] = A[T.Cast("int32", A[i])]'))
    assert (error.index, error.depends_on_data) == ((8,), True)
    assert error_of(parsed('B[0] = T.call_pure_extern("float32", "mine", A[9])')).index == (9,)
    assert "by zero" in str(error_of(parsed('B[0] = T.Cast("float32", 1 // T.Cast("int32", A[0] - T.float32(1)))')))


def check_reads_that_reach_no_output_are_no_fault():
    shifted = [*A8[1:], 0]
    for choice in ("if_then_else", "Select"):
        func = parsed(f"for i in range(8):\n    B[i] = T.{choice}(i < 7, A[i + 1], T.float32(0))")
        assert result(func, A8).tolist() == shifted
    func = parsed("for i in range(8):\n    if i < 7 and A[i + 1] > T.float32(0):\n        B[i] = A[i + 1]")
    assert result(func, A8).tolist() == shifted
    padded = 't = T.sblock_alloc_buffer((9,), "float32")\nfor i in range(9):\n    t[i] = A[i] + T.float32(1)\n'
    assert result(parsed(padded + "for i in range(8):\n    B[i] = t[i]"), A8).tolist() == (A8 + 1).tolist()


def check_nothing_is_guessed():
    for body, words in [
        ('B[0] = T.call_extern("float32", "mine", A[0])', "call_extern"),
        ('B[0] = T.call_pure_extern("float32", "mine", A[0])', "call_pure_extern"),
        ('B[0] = T.Cast("float32", T.Cast("int8", A[7] * T.float32(100)))', "does not define"),
        ("for i in T.parallel(7):\n    B[i + 1] = B[i] + A[i]", "depend on each other"),
        ("for i in T.vectorized(8):\n    B[0] = B[0] + A[i]", "depend on each other"),
        ("for i, j in T.grid(100000, 100000):\n    B[0] = A[0]", "too large"),
    ]:
        error = error_of(parsed(body))
        assert isinstance(error, evaluator.CannotEvaluate) and words in str(error), (body, error)


def check_a_large_product_takes_little_work():
    func, (a, b), _ = of_topi(topi.matmul, (64, 128), (128, 64))
    ours, _ = evaluator.evaluate(func, [a, b, np.zeros((64, 64), "float32")], most_work=100 * 64 * 64 * 128)[2]
    np.testing.assert_allclose(ours, a @ b, rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    failures = {}
    for name, check in [item for item in globals().items() if item[0].startswith("check_")]:
        try:
            failures[name] = check()
        except Exception:
            failures[name] = traceback.format_exc()
    print(json.dumps(failures))
