"""Seeded calls of every operator that the evaluator knows. This runs under a toolchain's Python."""

import numpy as np
import tvm

IS_OLD = tvm.__version__.startswith("0.1")
FLOATS = ("float32", "float32", "float64", "float16")
INTEGERS = ("int8", "uint8", "int32", "int64")


class Inputs:
    """Makes variables and remembers their values."""

    def __init__(self, seed, variable):
        self.random, self.variable, self.values = np.random.default_rng(seed), variable, {}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def numbers(self, count, low, high):
        return [self.number(low, high) for _ in range(count)]

    def flag(self):
        return self.pick(True, False)

    def of(self, values, dtype=None):
        array = np.asarray(values, dtype)
        variable = self.variable(f"x{len(self.values)}", array.shape, array.dtype.name)
        self.values[variable] = array
        return variable

    def f(self, *shape, dtype="float32", low=-3.0, high=3.0):
        return self.of(self.random.uniform(low, high, shape), dtype)

    def i(self, *shape, dtype="int64", low=-9, high=9):
        return self.of(self.random.integers(max(low, 0) if dtype[0] in "ub" else low, high + 1, shape), dtype)

    def any(self, *shape, dtype):
        return (self.f if "float" in dtype else self.i)(*shape, dtype=dtype)

    def laid_out(self, layout, dtype="float32", **sizes):
        return self.any(*(sizes[axis] for axis in layout), dtype=dtype)


def elementwise(t, op):
    shape = t.numbers(t.number(0, 3), 1, 5)
    ranges = {"log sqrt rsqrt": (0.1, 9), "asin acos atanh tan": (-0.9, 0.9), "acosh": (1.1, 9)}
    ranges["exp sin cos sinh cosh tanh atan asinh erf sigmoid"] = (-3, 3)
    for names, (low, high) in ranges.items():
        for name in names.split():
            yield getattr(op, name)(t.f(*shape, dtype=t.pick("float32", "float64"), low=low, high=high))
    for name in ("floor", "ceil", "trunc", "round", "abs", "negative", "sign"):
        yield getattr(op, name)(t.of([-2.6, -1.0, -0.3, 0.0, 0.49, 1.7, 1000.0], t.pick(*FLOATS)))
    for name in ("isnan", "isinf", "isfinite"):
        yield getattr(op, name)(t.of([np.nan, np.inf, -np.inf, 1.0], "float32"))
    for name in [
        "add",
        "subtract",
        "multiply",
        "maximum",
        "minimum",
        "equal",
        "not_equal",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
    ]:
        dtype = t.pick(*FLOATS, *INTEGERS)
        yield getattr(op, name)(t.any(3, 1, 4, dtype=dtype), t.any(*t.pick((), (4,), (2, 1)), dtype=dtype))
    for name in ("divide", "floor_divide", "mod", "floor_mod", "trunc_divide", "trunc_mod"):
        for dtype in ("float32", t.pick("int8", "int32", "int64")) if hasattr(op, name) else ():
            yield getattr(op, name)(t.any(5, 4, dtype=dtype), t.of([-4, -2, 2, 4], dtype))
    for name in ("and", "or", "xor"):
        dtype = t.pick(*INTEGERS)
        yield getattr(op, f"bitwise_{name}")(t.i(3, 4, dtype=dtype), t.i(4, dtype=dtype))
        yield getattr(op, f"logical_{name}")(t.of([[0], [1]], bool), t.of([0, 1], bool))
    for name in ("left_shift", "right_shift"):
        yield getattr(op, name)(t.i(3, 4, dtype=dtype), t.i(4, dtype=dtype, low=0, high=7))
    yield op.bitwise_not(t.i(5, dtype=dtype))
    yield op.logical_not(t.of([0, 1], bool))
    yield op.power(t.f(3, 4, low=0.1), t.f(4))
    yield op.clip(t.f(9, dtype=t.pick(*FLOATS)), -1.2, t.pick(0.5, 2.0))
    yield op.clip(t.i(9, dtype="int32"), -2, 6)
    yield op.where(t.of([[0], [1]], bool), t.f(3), t.f())
    yield op.nn.relu(t.any(9, dtype=t.pick(*FLOATS, "int32")))
    yield op.nn.prelu(t.f(2, 3, 4), t.f(4), axis=2)


def reductions(t, op):
    for name in ("sum", "prod", "max", "min", "mean", "variance", "std"):
        dtype = t.pick("float32", "float64", *(("int32", "int64") if name in "sum prod max min" else ()))
        yield getattr(op, name)(t.any(2, 3, 2, dtype=dtype), axis=t.pick(None, [0], [-1], [0, 2]), keepdims=t.flag())
    for name in ("argmax", "argmin"):  # With ties.
        yield getattr(op, name)(t.i(4, 9, dtype="int32", low=0, high=2), t.pick(None, 0, -1), keepdims=t.flag())
    for name in ("cumsum", "cumprod"):
        yield getattr(op, name)(t.f(3, 4), t.pick(None, 0, -1), t.pick(None, "float64"), t.flag())
    for name in ("sort", "argsort"):
        yield getattr(op, name)(t.i(4, 9, dtype="int32", low=0, high=3), t.pick(0, -1), t.flag())
    yield op.topk(
        t.i(4, 9, dtype="int32"), t.number(1, 4), t.pick(0, -1), t.pick("both", "values", "indices"), t.flag()
    )
    yield op.collapse_sum_to(t.f(2, 3, 4), (3, 1))
    yield op.collapse_sum_like(t.f(2, 3, 4), t.f(1, 4))
    yield op.nn.softmax(t.f(2, 3, 4, low=-200, high=200), t.number(-3, 2))
    yield op.nn.log_softmax(t.f(3, 4), t.number(-1, 1))
    yield op.nn.cross_entropy_with_logits(t.f(3, 4), t.f(3, 4))
    targets = t.of([[0, 1], [2, 3], [1, 1]], "int64")
    yield op.nn.nll_loss(t.f(3, 4, 2), targets, t.f(4, low=0.5), t.pick("none", "sum", "mean"), t.pick(-100, 1))


def movement(t, op):
    dtype = t.pick(*FLOATS, *INTEGERS)
    yield op.zeros((2, 3), dtype)
    yield op.ones((2, 1), dtype)
    yield op.zeros_like(t.any(3, dtype=dtype))
    yield op.ones_like(t.any(3, dtype=dtype))
    yield op.full_like(t.any(3, dtype=dtype), t.any(dtype=dtype))
    yield op.squeeze(t.f(1, 3, 1), t.pick(None, [0], [-1, 0]))
    yield op.broadcast_to(t.f(3, 1), (2, 3, 4))
    yield op.stack([t.f(2, 3), t.f(2, 3)], t.number(-3, 2))
    yield op.repeat(t.f(2, 3), t.number(1, 3), t.number(-2, 1))
    yield op.tile(t.f(2, 3), t.numbers(t.number(1, 3), 1, 3))
    yield op.meshgrid([t.f(2), t.f(3)], t.pick("ij", "xy"))
    yield op.split(t.f(6, 4), t.pick(2, 3, [1, 5]), 0)
    yield op.nn.batch_flatten(t.f(2, 3, 4))
    yield op.einsum([t.f(2, 3, 4), t.f(2, 4, 3)], t.pick("bij,bjk->bik", "bij,bji->b", "...ij,...jk"))
    yield op.take(t.f(3, 4, 2), t.i(2, 2, low=0, high=1), t.number(-3, 2), mode="fast")
    yield op.take(t.f(3, 4), t.i(7), axis=1, mode=t.pick("clip", "wrap"))
    yield op.reverse_sequence(t.f(4, 3, 2), t.i(3, low=0, high=4), 0, 1)
    for reduction in ("update", t.pick("add", "mul", "max", "min")):
        indices = t.of([[0, -1], [2, 1]] if reduction == "update" else [[0, 0], [2, -1]], "int64")
        yield op.scatter_elements(t.f(3, 3), indices, t.f(2, 2), t.number(-1, 1), reduction)
    method, padding = t.pick("bilinear", "nearest"), t.pick("zeros", "border", "reflection")
    yield op.image.grid_sample(t.f(2, 2, 4, 5), t.f(2, 2, 3, 4, low=-2, high=2), method, "NCHW", padding, t.flag())


def windows(t, op):
    for rank, space in enumerate(("W", "HW", "DHW"), 1):
        sizes = dict(zip(space, t.numbers(rank, 6, 8)), N=t.number(1, 2), C=4)
        kernel = dict(zip(space, t.numbers(rank, 2, 3)))
        layout = t.pick(f"NC{space}", f"N{space}C")
        how = {"strides": t.numbers(rank, 1, 2), "padding": t.numbers(2 * rank, 0, 1)}
        groups = t.pick(1, 2, 4) if layout[1] == "C" and rank == 2 else 1
        weights = kernel, {"O": 4, "I": 4 // groups}
        kernel_layout = f"OI{space}" if layout[1] == "C" else f"{space}IO"
        dtype, out_dtype = t.pick(("float32", "float32"), ("float32", "float32"), ("int8", "int32"))
        yield getattr(op.nn, f"conv{rank}d")(
            t.laid_out(layout, dtype, **sizes),
            t.laid_out(kernel_layout, dtype, **weights[0], **weights[1]),
            dilation=t.numbers(rank, 1, 2),
            groups=groups,
            data_layout=layout,
            kernel_layout=kernel_layout,
            out_dtype=out_dtype,
            **how,
        )
        yield getattr(op.nn, f"conv{rank}d_transpose")(
            t.laid_out(f"NC{space}", **sizes),
            t.laid_out(f"IO{space}", **kernel, I=4, O=2),
            output_padding=[t.number(0, stride - 1) for stride in how["strides"]],
            dilation=t.numbers(rank, 1, 1 if IS_OLD else 2),
            groups=1 if IS_OLD else t.pick(1, 2),
            kernel_layout=f"IO{space}",
            **how,
        )
        how.update(pool_size=[3] * rank, layout=layout, dilation=t.numbers(rank, 1, 2))
        yield getattr(op.nn, f"max_pool{rank}d")(t.laid_out(layout, dtype, **sizes), ceil_mode=t.flag(), **how)
        average = getattr(op.nn, f"avg_pool{rank}d")
        yield average(t.laid_out(layout, **sizes), ceil_mode=t.flag(), count_include_pad=t.flag(), **how)
        for name in (f"adaptive_avg_pool{rank}d", f"adaptive_max_pool{rank}d"):
            if hasattr(op.nn, name):
                yield getattr(op.nn, name)(t.laid_out(layout, **sizes), t.numbers(rank, 1, 5), layout)
        for method in ("nearest_neighbor", "linear", "cubic")[: 4 - max(rank - 1, 1)]:
            if hasattr(op.image, f"resize{rank}d"):
                yield getattr(op.image, f"resize{rank}d")(
                    t.laid_out(layout, **sizes),
                    tuple(t.pick(4, 16) if method[0] == "n" else t.number(2, 11) for _ in space),
                    layout=layout,
                    method=method,
                    coordinate_transformation_mode=t.pick("half_pixel", "asymmetric", "pytorch_half_pixel")
                    if method[0] == "n"
                    else t.pick("half_pixel", "asymmetric", "align_corners"),
                    rounding_method=t.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
                    cubic_alpha=t.pick(-0.5, -0.75),
                    cubic_exclude=t.number(0, 1),
                )


def relax_only(t, op):
    from tvm import relax

    for name in ("silu", "gelu", "gelu_tanh", "selu"):
        yield getattr(op.nn, name)(t.f(9))
    yield op.square(t.any(5, dtype=t.pick(*FLOATS)))
    yield op.round(t.of([-1.5, -0.5, 0.5, 1.5, 2.5], "float32"))
    yield op.nn.leakyrelu(t.f(9), 0.2)
    yield op.nn.softplus(t.f(9, high=9), 2.0, 5.0)
    yield op.atan2(t.f(9), t.f(9))
    yield op.log_add_exp(t.f(9), t.f(9))
    yield op.astype(t.f(9, low=0), t.pick(*FLOATS, *INTEGERS, "bool"))
    yield op.quantize(t.f(3, 4), t.f(4, low=0.01, high=0.1), t.i(4, dtype="int8"), -1, t.pick("int8", "uint8"))
    yield op.dequantize(t.i(3, 4, dtype="int8"), t.f(3, low=0.1), t.i(3, dtype="int8"), 0)
    yield op.median(t.f(3, 4), *t.pick((None, False), (0, False), (1, True)))
    yield op.bucketize(t.i(9), t.of([-3, 0, 1, 5], "int64"), t.flag(), t.flag())
    yield op.nn.layer_norm(t.f(2, 3, 4), t.f(3, 4), t.f(3, 4), [-2, -1])
    yield op.nn.rms_norm(t.f(2, 3, 4), t.f(4), -1, 0.01)
    yield op.nn.group_norm(t.f(2, 6, 3, 2), t.f(6), t.f(6), t.pick(1, 2, 3), 1, [2, 3])
    yield op.nn.instance_norm(t.f(2, 3, 4, 2), t.f(3), t.f(3), 1, [2, 3])
    for training in (True, False):
        statistics = t.f(3), t.f(3), t.f(3), t.f(3, low=0.1)
        yield op.nn.batch_norm(t.f(2, 3, 4), *statistics, 1, center=t.flag(), scale=t.flag(), training=training)
    yield op.nn.dropout(t.f(4))
    yield op.shape_to_tensor(op.shape_of(t.f(2, 3)))
    yield op.tensor_to_shape(t.of([2, 3], "int64"))
    yield op.size(t.f(2, 3))
    yield op.full((2, 3), t.f(), t.pick(None, "float64"))
    yield op.eye(3, 4, t.number(-1, 2))
    yield op.eye_like(t.f(3, 4), t.number(-1, 2))
    yield op.arange(*t.pick((0, 7, 2), (5, -2, -3), (0.5, 2.0, 0.25)))
    yield op.reshape(t.f(2, 6), (3, -1))
    yield op.flatten(t.f(2, 3))
    yield op.expand_dims(t.f(2, 3), t.pick([0], [-1, 1]))
    yield op.permute_dims(t.f(2, 3, 4), t.pick(None, [1, -1, 0]))
    yield op.concat([t.f(2, 3), t.f(2, 1)], -1)
    yield op.split(t.f(7), 3)
    yield op.flip(t.f(2, 3), t.number(-2, 1))
    yield op.tril(t.f(2, 3, 4), t.number(-1, 2))
    yield op.triu(t.f(2, 3, 4), t.number(-1, 2))
    begin, end, strides = t.pick(([1, -9], [9, -1], [2, 1]), ([9, -2], [-9, 0], [-1, -2]))
    yield op.strided_slice(t.f(4, 5), [0, -1], begin, end, strides)
    yield op.dynamic_strided_slice(t.f(4, 5), *(t.of(part, "int64") for part in (begin, end, strides)))
    yield op.slice_scatter(t.f(3, 6), t.f(3, 2), 1, 5, 2, 1)
    yield op.nn.pad(t.f(3, 4), t.numbers(4, 0, 2), t.pick("constant", "reflect", "replicate", "circular"), 1.5)
    yield op.layout_transform(t.f(2, 8), lambda n, c: (c // 4, n, c % 4))
    yield op.layout_transform(t.f(2, 6), lambda n, c: (n, c // 4, c % 4), pad_value=2.0)
    for left, right in t.pick([((4,), (2, 4, 3)), ((2, 1, 3, 4), (5, 4, 2))], [((3, 4), (4,)), ((4,), (4,))]):
        yield op.matmul(t.f(*left), t.f(*right))
    yield op.matmul(t.i(3, 4, dtype="int8", high=99), t.i(4, 2, dtype="int8", high=99), "int32")
    yield op.outer(t.f(3), t.f(2))
    for bias in (None, t.f(2, 2, 3, 5)):
        parts = t.f(2, 3, 2, 4), t.f(2, 5, 2, 4), t.f(2, 5, 2, 3)
        yield op.nn.attention(*parts, bias, causal_mask=t.pick(None, "TopLeft", "BottomRight"))
    yield op.gather_elements(t.f(3, 4), t.i(2, 3, low=0, high=2), t.number(0, 1))
    yield op.gather_nd(t.f(2, 3, 4), t.i(2, 5, 2, low=0, high=1), t.number(0, 1))
    yield op.index_tensor(t.f(3, 4, 2), [t.i(2, 1, low=0, high=2), t.i(3, low=0, high=3)])
    yield op.index_put(t.f(3, 4), (t.of([0, 2]), t.of([1, 3])), t.f(2), t.flag())
    yield op.scatter_nd(t.f(3, 4, 2), t.of([[0, 1], [2, 3]]), t.f(2, 2), t.pick("update", "add", "mul", "max", "min"))
    yield op.one_hot(t.i(2, 3, low=-1, high=4), relax.prim_value(2.0), relax.prim_value(-1.0), 4, t.number(-1, 2))
    yield op.nonzero(t.i(3, 4, low=0, high=1))
    yield op.unique(t.i(9, low=0, high=4), t.flag(), True, True, True)


def relay_only(t, op):
    from tvm import relay

    yield op.log2(t.f(5, low=0.1))
    yield op.log10(t.f(5, low=0.1))
    yield op.round(t.of([-1.5, -0.5, 0.5, 1.5, 2.5], "float32"))
    yield op.nn.leaky_relu(t.f(9), 0.2)
    yield op.nn.bias_add(t.f(2, 3, 4), t.f(3), t.pick(1, -2))
    yield op.cast(t.f(9, low=0), t.pick("float64", *INTEGERS, "bool"))
    yield op.cast_like(t.f(9), t.i(1))
    yield relay.qnn.op.quantize(t.f(3, 4), relay.const(0.02), relay.const(3), out_dtype=t.pick("int8", "uint8"))
    yield relay.qnn.op.dequantize(t.i(3, 4, dtype="int8"), relay.const(0.02), relay.const(3))
    for name in ("all", "any"):
        yield getattr(op, name)(t.i(4, 2, 2, dtype="bool", high=1), [0], t.flag(), t.flag())
    yield op.variance(t.f(3, 4), [0], t.flag(), t.flag(), unbiased=True)
    yield op.argmax(t.i(3, 4, 2, low=0, high=2), [0, 2], select_last_index=t.flag())
    yield op.searchsorted(t.of([-3, 0, 1, 5], "int64"), t.i(9), t.flag())
    yield op.nn.layer_norm(t.f(2, 3, 4), t.f(3), t.f(3), 1, center=t.flag(), scale=t.flag())
    yield op.nn.group_norm(t.f(2, 6, 3, 2), t.f(6), t.f(6), t.pick(1, 2, 3))
    yield op.nn.instance_norm(t.f(2, 3, 4, 2), t.f(3), t.f(3))
    yield op.nn.batch_norm(t.f(2, 3, 4), t.f(3), t.f(3), t.f(3), t.f(3, low=0.1), center=t.flag(), scale=t.flag())[0]
    yield op.nn.l2_normalize(t.f(2, 3, 2, 2), 0.01, [1])
    yield op.nn.lrn(t.f(1, 5, 2, 2), 3, 1, 2.0, 0.5, 0.75)
    yield op.nn.dropout(t.f(4))
    yield op.copy(t.f(2))
    yield op.annotation.stop_fusion(t.f(2))
    yield op.annotation.on_device(t.f(2), tvm.cpu())
    yield op.shape_of(t.f(2, 3))
    yield op.ndarray_size(t.f(2, 3))
    yield op.full(t.f(), (2, 3), t.pick("float32", "float64"))
    yield op.arange(*map(relay.const, t.pick((0.0, 7.0, 2.0), (5.0, -2.0, -3.0))), dtype="float32")
    yield op.reshape(t.f(2, 3, 4), t.pick((0, -1), (-3, -2), (-4, 1, -1, 0, 0), (4, 0, 2)))
    yield op.reverse_reshape(t.f(2, 3, 4), (-1, 0))
    yield op.reshape_like(t.f(2, 3, 4), t.f(5, 6, 2), lhs_begin=1, rhs_begin=1)
    yield op.expand_dims(t.f(2, 3), t.number(-3, 2), 2)
    yield op.transpose(t.f(2, 3, 4), t.pick(None, [1, -1, 0]))
    yield op.broadcast_to_like(t.f(3, 1), t.f(2, 3, 4))
    yield op.concatenate([t.f(2, 3), t.f(2, 1)], -1)
    yield op.reverse(t.f(2, 3), t.number(-2, 1))
    yield op.trilu(t.f(2, 3, 4), t.number(-1, 2), t.flag())
    yield op.strided_slice(t.f(4, 5), *t.pick(([1, -9], [9, -1], [2, 1]), ([9, -2], [-9, 0], [-1, -2])))
    yield op.strided_slice(t.f(4, 5), [1], [t.pick(-1, 2)], [1], axes=[1], slice_mode="size")
    yield op.slice_like(t.f(4, 5), t.f(2, 3), t.pick(None, [-1]))
    widths = [t.numbers(2, 0, 2), t.numbers(2, 0, 2)]
    yield op.nn.pad(t.f(3, 4), widths, 1.5, t.pick("constant", "reflect", "edge"))
    yield op.nn.pad(t.f(3, 4), [(-1, 2), (1, -2)])
    yield op.nn.mirror_pad(t.f(3, 4), widths, t.pick("SYMMETRIC", "REFLECT"))
    yield op.layout_transform(t.f(1, 2, 2, 3, 4), "NCHW4c", t.pick("NHWC", "NCHW2c"))
    yield op.nn.depth_to_space(t.f(1, 8, 2, 8), 2, t.pick("NCHW", "NHWC"), t.pick("DCR", "CRD"))
    yield op.nn.space_to_depth(t.f(1, 2, 4, 6), 2, t.pick("NCHW", "NHWC"))
    yield op.nn.dense(t.f(3, 4), t.f(2, 4))
    yield op.nn.contrib_dense_pack(t.f(3, 4), t.f(2, 4, 8), "NC8n")
    yield op.nn.matmul(t.f(3, 3), t.f(3, 3), transpose_a=t.flag(), transpose_b=t.flag())
    yield op.nn.batch_matmul(t.f(2, 3, 3), t.f(2, 3, 3), transpose_a=t.flag(), transpose_b=t.flag())
    yield op.nn.conv2d(t.f(1, 3, 5, 5), t.f(3, 2, 3, 3), groups=3, channels=6, kernel_size=(3, 3))
    blocked = {"kernel_size": (3, 3), "channels": 8, "data_layout": "NCHW4c", "out_layout": "NCHW4c"}
    yield op.nn.contrib_conv2d_nchwc(t.f(1, 1, 5, 5, 4), t.f(2, 1, 3, 3, 4, 4), kernel_layout="OIHW4i4o", **blocked)
    parts = t.f(1, 2, 5, 5, 4), t.f(2, 1, 3, 3, 1, 4)
    yield op.nn.contrib_depthwise_conv2d_nchwc(*parts, groups=8, kernel_layout="OIHW1i4o", **blocked)
    yield op.nn.global_avg_pool2d(t.f(1, 2, 3, 4), t.pick("NCHW", "NHWC"))
    yield op.nn.global_max_pool2d(t.f(1, 2, 3, 4), t.pick("NCHW", "NHWC"))
    yield op.nn.upsampling(t.f(1, 2, 3, 4), 2, 3, method=t.pick("nearest_neighbor", "bilinear"))
    yield op.take(t.f(2, 3, 4), t.i(2, 5, low=0, high=2), t.number(1, 2), batch_dims=1)
    yield op.gather(t.f(3, 4), 1, t.i(3, 2, low=0, high=3))
    yield op.gather_nd(t.f(2, 3, 4), t.i(2, 2, 5, low=0, high=1), t.number(0, 1))
    yield op.adv_index([t.f(3, 4, 2), t.i(2, 1, low=0, high=2), t.i(3, low=0, high=3)])
    yield op.scatter_nd(t.f(3, 4, 2), t.of([[0, 2], [1, 3]]), t.f(2, 2), t.pick("update", "add", "mul", "max", "min"))
    yield op.one_hot(t.i(2, 3, low=-1, high=4), t.f(), t.f(), 4, t.number(-1, 2), "float32")
    yield op.argwhere(t.i(3, 4, dtype="int32", low=0, high=1))

    # Each of these becomes a dyn. operator, because a size is a tensor.
    yield op.full(t.f(), t.of([2, 3]), "float32")
    yield op.zeros(t.of([2, 3]), "int32")
    yield op.ones(t.of([2, 3]), "int32")
    yield op.reshape(t.f(2, 3, 4), t.of([0, -1]))
    yield op.squeeze(t.f(1, 3, 1), t.of([2]))
    yield op.expand_dims(t.f(2, 3), t.of(1))
    yield op.broadcast_to(t.f(3, 1), t.of([2, 3, 4]))
    yield op.tile(t.f(2, 3), t.of([2, 1]))
    yield op.strided_slice(t.f(4, 5), t.of([1, 0]), t.of([4, 5]), t.of([2, 1]))
    yield op.nn.pad(t.f(2, 3), t.of([[1, 0], [2, 1]]), t.f())
    yield op.topk(t.f(2, 5), t.of([2]))
    yield op.one_hot(t.i(3, low=0, high=3), t.f(), t.f(), t.of(4), -1, "float32")
    yield op.image.resize2d(t.f(1, 1, 3, 4), t.of([5, 6]))


def relax_stated(t, op):
    """Calls that a plain build of TVM cannot run, each with its right value."""
    x = np.array([1, -2], "float32")
    for function in (op.builtin.stop_lift_params, op.grad.no_grad, op.grad.start_checkpoint, op.grad.end_checkpoint):
        yield function(t.of(x)), x
    yield op.memory.ensure_zero_offset(t.of(x)), x
    yield op.hint_on_device(t.of(x), tvm.cpu()), x
    yield op.to_vdevice(t.of(x), tvm.relax.VDevice("llvm")), x
    yield op.ewise_fma(t.of(x), t.of(3 * x), t.of(x)), np.array([4, 10], "float32")
    shuffled = np.array([[[[0, 2, 1, 3], [4, 6, 5, 7]], [[8, 10, 9, 11], [12, 14, 13, 15]]]], "float32")
    yield op.nn.pixel_shuffle(t.of(np.arange(16).reshape(1, 8, 1, 2), "float32"), 2), shuffled


def relax_faults(t, op):
    """Calls that TVM 0.27 gets wrong, each with its right value."""
    yield op.log_add_exp(t.of([100], "float32"), t.of([100], "float32")), np.array([100.693147], "float32")
    yield op.max(t.of([[-np.inf, -np.inf]], "float32"), 1), np.array([-np.inf], "float32")
    yield op.argmax(t.of([[-np.inf, -np.inf]], "float32"), 1), np.array([0], "int64")
    yield op.median(t.of([[3, 1], [2, 4]], "float32"), keepdims=True), np.array([[2]], "float32")
    x, gamma, beta = (t.of(values, "float32") for values in ([[0, 2]], [1, 1], [5, 5]))
    yield op.nn.layer_norm(x, gamma, beta, -1, center=False), np.array([[-1, 1]], "float32")


def relay_stated(t, op):
    x = np.array([1, -2], "float32")
    yield op.annotation.checkpoint(t.of(x)), x
    yield op.annotation.compiler_end(op.annotation.compiler_begin(t.of(x), "other"), "other"), x
    yield op.device_copy(t.of(x), tvm.cpu(), tvm.cpu()), x


def relay_faults(t, op):
    yield op.max(t.of([[-np.inf, -np.inf]], "float32"), 1), np.array([-np.inf], "float32")


SHARED = (elementwise, reductions, movement, windows)
