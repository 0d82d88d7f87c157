"""Seeded random Relax modules for honesty.py, as TVMScript. Every tensor between two steps has the same shape."""

from collections.abc import Callable

import numpy as np
from random_models import SPLICED, dtype_of

SHAPE = (1, 4, 6, 6)
MODULE = """\
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def row_gap(A: T.Buffer({shape}, "{dtype}"), B: T.Buffer({shape}, "{dtype}")):
        for n, c, i, j in T.grid{shape}:
            with T.sblock("gap"):
                vn, vc, vi, vj = T.axis.remap("SSSS", [n, c, i, j])
                B[vn, vc, vi, vj] = A[vn, vc, vi, vj] - A[vn, vc, vi, (vj + 1) % {shape[3]}]

    @R.function(private=True)
    def helper(p: {tensor}, q: {tensor}):
        larger = R.maximum(p, q)
        gap = R.subtract(larger, R.negative(p))
        return gap

    @R.function
    def main(a: {tensor}, b: {tensor}):
{body}
        return {result}
"""


class Writer:
    def __init__(self, dtype: str, rng: np.random.Generator) -> None:
        self.dtype, self.rng = dtype, rng
        self.lines: list[str] = []

    def bind(self, expression: str, name: str = "") -> str:
        name = name or f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def call(self, op: str, *arguments: object, name: str = "", **options: object) -> str:
        """A positional string is an expression, and an option is a value."""
        written = [*map(str, arguments), *(f"{key}={value!r}" for key, value in options.items())]
        return self.bind(f"R.{op}({', '.join(written)})", name)

    def constant(self, value: object, dtype: str = "") -> str:
        return f'R.const({np.round(np.asarray(value), 2).tolist()}, "{dtype or self.dtype}")'

    def weight(self, *shape: int, scale: float = 1.0) -> str:
        is_whole = "int" in self.dtype
        return self.constant(self.rng.integers(-2, 3, shape) if is_whole else self.rng.normal(0, scale, shape))

    def cast(self, value: str, dtype: str = "") -> str:
        return self.call("astype", value, dtype=dtype or self.dtype)


Step = Callable[[Writer, str, str], str]
"""It adds nodes that read one or both of two tensors, and returns their result."""


def unary(op: str, **options: object) -> Step:
    return lambda w, x, y: w.call(op, x, **options)  # type: ignore[arg-type]


def binary(op: str) -> Step:
    return lambda w, x, y: w.call(op, x, y)


def positive(w: Writer, x: str) -> str:
    return w.call("add", w.call("abs", x), w.constant(1))


def halves_swapped(w: Writer, x: str, y: str) -> str:
    parts = w.call("split", x, 2, axis=3)
    return w.call("concat", f"({parts}[1], {parts}[0])", axis=3)


def branches(w: Writer, x: str, y: str) -> str:
    name = f"chosen{len(w.lines)}"
    w.lines += [f"if {w.call('greater', w.call('sum', y), w.constant(0))}:", f"    {name} = R.add({x}, {y})"]
    w.lines += ["else:", f"    {name} = R.negative({x})"]
    return name


def written_twice(w: Writer, x: str, y: str) -> str:
    return w.call("scatter_elements", x, w.constant(w.rng.integers(0, 6, SHAPE), "int64"), y, axis=3)


ANY_DTYPE: list[Step] = [
    *map(unary, ("negative", "abs")),
    *map(binary, ("add", "subtract", "maximum", "minimum")),
    unary("permute_dims", axes=[0, 1, 3, 2]),
    unary("flip", axis=2),
    unary("cumsum", axis=3),
    unary("sort", axis=3),
    halves_swapped,
    branches,
    written_twice,
    lambda w, x, y: w.bind(f"Module.helper({x}, {y})"),
    lambda w, x, y: w.call("call_tir", "Module.row_gap", f"({x},)", f'R.Tensor({SHAPE}, "{w.dtype}")'),
    lambda w, x, y: w.call("multiply", x, w.weight(6, 6)),
    lambda w, x, y: w.call("divide", x, positive(w, y)),
    lambda w, x, y: w.call("matmul", x, w.weight(6, 6, scale=0.5)),
    lambda w, x, y: w.call("where", w.call("greater", x, y), x, w.call("negative", y)),
    lambda w, x, y: w.call("subtract", x, w.call("max", y, axis=[3], keepdims=True)),
    lambda w, x, y: w.call("add", x, w.call("sum", y, axis=[1], keepdims=True)),
    lambda w, x, y: w.call("take", x, w.constant(w.rng.permutation(6), "int64"), axis=2),
    lambda w, x, y: w.call("add", x, w.cast(w.call("argmax", y, axis=3, keepdims=True))),
    lambda w, x, y: w.call("add", x, w.cast(w.call("argsort", y, axis=2))),
    lambda w, x, y: w.call("reshape", w.call("flip", w.call("flatten", x), axis=0), SHAPE),
]
FLOATS: list[Step] = [
    *map(unary, ("nn.relu", "tanh", "sigmoid", "erf", "sin", "nn.leakyrelu", "nn.softmax", "nn.gelu", "floor")),
    unary("nn.max_pool2d", pool_size=3, padding=1),
    unary("nn.avg_pool2d", pool_size=3, padding=1),
    lambda w, x, y: w.call("multiply", x, w.call("sigmoid", y)),
    lambda w, x, y: w.call("sqrt", positive(w, x)),
    lambda w, x, y: w.call("log", positive(w, x)),
    lambda w, x, y: w.call("exp", w.call("negative", w.call("abs", x))),
    lambda w, x, y: w.call("nn.conv2d", x, w.weight(4, 4, 3, 3, scale=0.3), padding=1),
    lambda w, x, y: w.call("nn.layer_norm", x, w.weight(6), w.weight(6), axes=[3]),
    lambda w, x, y: w.call("subtract", x, w.call("mean", x, axis=[2, 3], keepdims=True)),
]


def large(w: Writer, x: str) -> str:
    return w.call("add", w.call("abs", x), w.constant(100, "float32"))


def masked(w: Writer, x: str) -> str:
    """Make some whole rows minus infinity, as an attention mask does."""
    mask = w.call("log", w.constant(np.resize([0, 0, 1], (6, 1)), "float32"))
    return w.call("add", x, mask)


def bounded(w: Writer, x: str) -> str:
    """Tell an infinity from the largest finite number, and leave only small values."""
    return w.cast(w.call("isinf", x), "float32")


FAULTS: dict[str, Callable[[Writer, str], str]] = {
    # Each takes exp first, which overflows above 88.
    "log_add_exp": lambda w, x: bounded(w, w.call("log_add_exp", large(w, x), x, name=SPLICED)),
    "softplus": lambda w, x: bounded(w, w.call("nn.softplus", large(w, x), name=SPLICED, threshold=1e6)),
    # Each starts from the lowest finite number.
    "max": lambda w, x: bounded(w, w.call("max", masked(w, x), name=SPLICED, axis=[3], keepdims=True)),
    "max_pool2d": lambda w, x: bounded(
        w, w.call("nn.max_pool2d", masked(w, x), name=SPLICED, pool_size=(1, 3), padding=(0, 1))
    ),
    # It gives the index -1 for such a row.
    "argmax": lambda w, x: w.cast(w.call("argmax", masked(w, x), name=SPLICED, axis=3, keepdims=True), "float32"),
    # It scales and shifts although it is told not to.
    "layer_norm": lambda w, x: w.call(
        "nn.layer_norm", x, *[w.constant([2, 3] * 3, "float32")] * 2, name=SPLICED, axes=[3], center=False, scale=False
    ),
}
"""Real faults of TVM 0.27, in every build. Each takes and gives float32."""


def fault_of(seed: int) -> str:
    return list(FAULTS)[np.random.default_rng([seed, 1]).integers(len(FAULTS))]


def spliced_in(w: Writer, fault: str, x: str) -> str:
    wrong = FAULTS[fault](w, w.cast(x, "float32"))
    # The same error in every element would be cancelled by a softmax, and the module would then be right.
    scaled = w.call("multiply", wrong, w.constant(np.resize([4, -2, 1, 3, -4], SHAPE[2:]), "float32"))
    return w.call("add", x, w.cast(scaled))


def random_module(seed: int, is_spliced: bool) -> str:
    """Return a module of 4 to 12 steps. Each reads the one before it, and may read an earlier one."""
    dtype, rng = dtype_of(seed), np.random.default_rng(seed)
    writer, steps = Writer(dtype, rng), ANY_DTYPE if "int" in dtype else ANY_DTYPE + FLOATS
    count = int(rng.integers(4, 13))
    place, tensors = rng.integers(count), ["a", "b"]
    for index in range(count):
        earlier = tensors[rng.integers(len(tensors) - 1)]
        last = spliced_in(writer, fault_of(seed), tensors[-1]) if is_spliced and index == place else tensors[-1]
        tensors.append(steps[rng.integers(len(steps))](writer, last, earlier))
    body = "\n".join(f"        {line}" for line in writer.lines)
    return MODULE.format(
        shape=SHAPE, dtype=dtype, tensor=f'R.Tensor({SHAPE}, "{dtype}")', body=body, result=tensors[-1]
    )
