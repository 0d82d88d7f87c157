"""Seeded random TIR functions for honesty.py. Every third is a script that also schedules its function.

A twin has one of two faults of TVM 0.27. In a vectorized loop, a cast of the loop's variable to int8 does not wrap
around. And a block that is computed at a vectorized loop gives one value to all the lanes.
"""

import tempfile
from pathlib import Path

import numpy as np
from random_models import SPLICED, dtype_of

import tvm_triage as tt

BLOCK = """\
    for i0 in range(8):
        for j0 in {loop}(8):
            with T.sblock("{name}"):
                i, j = T.axis.remap("SS", [i0, j0])
                {name}[i, j] = {value}
"""
REDUCTION = """\
    for i0, j0, k0 in T.grid(8, 8, 8):
        with T.sblock("{name}"):
            i, j, k = T.axis.remap("SSR", [i0, j0, k0])
            with T.init():
                {name}[i, j] = N(0)
            {name}[i, j] = {value}
"""
SCRIPT = """\
import contextlib

import numpy as np
import tvm
from tvm.script import tirx as T

{function}
sch = tvm.s_tir.Schedule(main)
{steps}
rng = np.random.default_rng({seed})
arrays = [(rng.normal(size=(8, 8)) * {scale}).astype("{dtype}") for _ in range(3)]
tvm.compile(sch.mod, "llvm")(*map(tvm.runtime.tensor, arrays))
"""
# X and Y stand for earlier buffers, Z for the block's own, and N for a constant of the function's dtype.
FOR_ALL = (
    "X[i, j] + Y[j, i]",
    "X[i, 7 - j] - Y[(i * 3 + 1) % 8, j]",
    "T.max(X[i, j], Y[i // 2, j // 3])",
    "T.if_then_else(0 < j and i < 7, X[i + 1, j - 1], N(1)) + Y[i, j]",
    "T.Select(X[i, j] < Y[i, j], X[j, i], Y[i, j] * N(2))",
    "T.min(X[i, j] * Y[i, j], N(3))",
    "T.abs(X[T.min(i + j, 7), j]) - N(1)",
)
FOR_FLOATS = (
    "T.tanh(X[i, j]) * Y[i, j]",
    "T.sigmoid(X[i, j] - Y[j, i])",
    "T.sqrt(T.abs(X[i, j]) + N(0.1))",
    "T.exp(T.min(X[i, j], N(1))) / (T.abs(Y[i, j]) + N(1))",
    "T.floor(X[i, j] * N(1.3) + Y[i, j] * N(0.7))",
)
FOR_INTEGERS = ("X[i, j] // N(3) + Y[i, j] % N(5)", "T.truncdiv(X[i, j], N(-2))", "T.bitwise_xor(X[i, j], Y[j, i])")
REDUCTIONS = (
    "Z[i, j] + T.max(T.min(X[i, k], N(1)), N(-1)) * Y[k, j]",
    "T.max(Z[i, j], X[k, j] - Y[i, k])",
    "Z[i, j] + T.if_then_else(k <= j, X[i, k], N(0))",
)
WRAPS_AROUND = 'X[i, j] + T.Cast("{}", T.Cast("int32", T.Cast("int8", j * 40)) // 16)'
STEPS = (
    "sch.split(j, [None, 3])",
    "sch.vectorize(sch.split(j, [None, 4])[1])",
    "sch.reorder(j, i)",
    "sch.parallel(sch.split(sch.fuse(i, j), [None, 5])[0])",
    "sch.unroll(j)",
    'sch.compute_at(sch.cache_read(block, 0, "local"), i)',
    'sch.reverse_compute_at(sch.cache_write(block, 0, "local"), i)',
)
REDUCTION_STEPS = (
    "sch.rfactor(sch.split(k[0], [2, 4])[0], 0)",
    "sch.reorder(k[0], j); sch.decompose_reduction(block, k[0])",
)


def random_kernel(seed: int, is_spliced: bool) -> str:
    rng, dtype, is_scheduled = np.random.default_rng(seed), dtype_of(seed), seed % 9 in (0, 4, 8)
    values = FOR_ALL + (FOR_FLOATS if "float" in dtype else FOR_INTEGERS) + REDUCTIONS
    names, blocks, steps = ["a", "b"], list[str](), list[str]()

    def add(name: str, value: str, other: str = "", loop: str = "range") -> None:
        text = (REDUCTION if value in REDUCTIONS else BLOCK).format(name=name, value=value, loop=loop)
        blocks.append(text.replace("X[", f"{names[-1]}[").replace("Y[", f"{other}[").replace("Z[", f"{name}["))
        names.append(name)

    count = int(rng.integers(4, 9))
    place, seen = int(rng.integers(count)), ""
    for position in range(count):
        if is_spliced and position == place and is_scheduled:
            add(SPLICED, "X[i, j] + Y[j, i]", "a")
            add("reader", "X[i, j] * N(2)")
            steps.append(f'j = sch.get_loops("reader")[1]; sch.vectorize(j); sch.compute_at("{SPLICED}", j)')
        elif is_spliced and position == place:
            add(SPLICED, WRAPS_AROUND.format(dtype), loop="T.vectorized")
        seen, value = names[-1] if position == place else seen, str(rng.choice(values))
        add(f"s{position}", value, ["a", "b", *(f"s{n}" for n in range(position))][rng.integers(position + 2)])
        step = rng.choice(REDUCTION_STEPS if value in REDUCTIONS else STEPS)
        steps.append(f'block = sch.get_sblock("s{position}"); i, j, *k = sch.get_loops(block)')
        steps.append(f"with contextlib.suppress(tvm.s_tir.ScheduleError):\n    {step}")
    add("out", "X[i, j] + Y[i, j]", seen)  # Later blocks may hide a fault, so the output also reads it directly.
    buffer = f'((8, 8), "{dtype}")'
    head = f"@T.prim_func(s_tir=True)\ndef main({', '.join(f'{n}: T.Buffer{buffer}' for n in ('a', 'b', 'out'))}):\n"
    scratch = "".join(f"    {name} = T.sblock_alloc_buffer{buffer}\n" for name in names[2:-1])
    function = head + scratch + "".join(blocks).replace("N(", f"T.{dtype}(")
    if not is_scheduled:
        return function
    scale = 1 if "float" in dtype else 4
    return SCRIPT.format(function=function, steps="\n".join(steps), seed=seed, scale=scale, dtype=dtype)


def quick_report(model: object) -> tt.Report:
    """A script is run, and anything else is diagnosed as a model."""
    if not (isinstance(model, str) and model.startswith("import")):
        return tt.diagnose(model, quick=True, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.py").write_text(model)
        return tt.run(Path(folder, "kernel.py"), quick=True, progress=False)
