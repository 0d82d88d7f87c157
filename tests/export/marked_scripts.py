"""Scripts with a mark in every place that can hold one. Each FLOAT and INTEGER becomes a new marked number."""

import re

TORCH_MODEL = """
import torch

class zqname_Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.zqname_scale = torch.nn.Parameter(torch.full((4,), FLOAT))

    def forward(self, zqname_x):
        return torch.dist(zqname_x, self.zqname_scale, FLOAT)  # zqtext

class zqname_Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.zqname_head = zqname_Head()

    def forward(self, zqname_input):
        zqname_hidden = torch.relu(zqname_input)
        return self.zqname_head(zqname_hidden)

model, example = zqname_Net().eval(), torch.full((4,), FLOAT)
"""
SCRIPTS = {
    "torch_export": f"""{TORCH_MODEL.replace("dist(", "nextafter(").replace(", FLOAT)  #", ")  #")}
from tvm.relax.frontend.torch import from_exported_program
from_exported_program(torch.export.export(model, (example,)))
""",
    "torchscript": f"""{TORCH_MODEL}
from tvm import relay
relay.frontend.from_pytorch(torch.jit.trace(model, example), [("zqname_input", (4,))])
""",
    "mxnet": """
import mxnet as mx
from tvm import relay

x, weight = mx.sym.var("zqname_x"), mx.sym.var("zqname_weight")
symbol = mx.sym.broadcast_hypot(x, weight, name="zqname_node", attr={"__zqtext__": "zqtext"})
relay.frontend.from_mxnet(symbol, {"zqname_x": (4,)}, arg_params={"zqname_weight": mx.nd.full(4, FLOAT)})
""",
    "relax_module": """
import numpy as np
import tvm
from tvm.script import ir as I, relax as R, tirx as T

zqname_weights = np.full(4, FLOAT, "float32")

@I.ir_module
class zqname_Net:
    I.module_attrs({"zqtext_owner": "zqtext"})

    @T.prim_func(private=True, s_tir=True)
    def zqname_kernel(zqname_a: T.Buffer((4,), "float32"), zqname_b: T.Buffer((4,), "float16")):
        T.func_attr({"zqtext_kernel": "zqtext"})
        T.attr(0, "zqtext_statement", "zqtext")
        for zqname_i in T.serial(4, annotations={"zqtext_loop": "zqtext"}):
            with T.sblock("zqname_block"):
                zqname_v = T.axis.spatial(4, zqname_i)
                T.sblock_attr({"zqtext_block": INTEGER})
                zqname_b[zqname_v] = T.atan(
                    T.Cast("float16", zqname_a[T.int64(INTEGER) % (zqname_v + 1)] * T.float32(FLOAT))
                )

    @R.function
    def main(zqname_x: R.Tensor(("zqname_rows", 4), "float32")):
        R.func_attr({"zqtext_customer": "zqtext"})
        zqname_y = R.call_tir(zqname_Net.zqname_kernel, (R.const(zqname_weights),), R.Tensor((4,), "float16"))
        zqname_z = R.nn.leakyrelu(zqname_x, FLOAT)
        return (zqname_y, zqname_z)

tvm.compile(zqname_Net, "llvm")
""",
    "own_pass": """
import os, sys
import tvm
from tvm import relax

zqname_settings = {"op": "atan", "token": os.getenv("TOKEN", "zqtext"), "who": sys.argv[1], "id": INTEGER, "k": FLOAT}
zqname_table = [FLOAT] * 12

@relax.expr_functor.mutator
class zqname_Swap(relax.PyExprMutator):
    '''zqtext docstring'''

    def zqname_helper(self, zqname_operand, zqname_note="zqtext default"):
        self.zqname_last = zqname_table  # zqtext comment
        return getattr(relax.op, zqname_settings["op"])(zqname_operand)

    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        return self.zqname_helper(call.args[0], zqname_note=b"zqtext") if call.op.name == "relax.tanh" else call

@tvm.transform.module_pass(opt_level=0)
def zqname_pass(mod, ctx):
    return tvm.IRModule({"main": zqname_Swap(mod).visit_expr(mod["main"])})

x, builder = relax.Var("zqname_x", relax.TensorType((2,), "float16")), relax.BlockBuilder()
with builder.function("main", [x]):
    builder.emit_func_output(builder.emit(relax.op.tanh(x), "zqname_y"))
tvm.compile(zqname_pass(builder.get()), "llvm")
""",
    "scheduled_kernel": """
import numpy as np
import tvm
from tvm import s_tir, te

x = te.placeholder((32,), name="zqname_x")
first = te.compute((32,), lambda zqname_i: te.sqrt(x[zqname_i] * FLOAT), name="zqname_first")
second = te.compute((32,), lambda zqname_j: first[zqname_j] + FLOAT, name="zqname_second")
function = te.create_prim_func([x, second]).with_attr({"global_symbol": "zqname_entry", "zqtext_key": "zqtext"})
sch = s_tir.Schedule(tvm.IRModule({"zqname_entry": function}))
sch.work_on("zqname_entry")
block = sch.get_sblock("zqname_second")
sch.annotate(block, "zqtext_note", "zqtext")
tiles, lanes = sch.split(sch.get_loops(block)[0], [None, 8])
sch.vectorize(lanes)
sch.compute_at(sch.get_sblock("zqname_first"), lanes)
arrays = [tvm.runtime.tensor(np.linspace(FLOAT, 999, 32, dtype="f4")) for _ in "ab"]
tvm.compile(sch.mod, "llvm")["zqname_entry"](*arrays)
""",
    "relay_module": """
import numpy as np
import tvm
from tvm import relay

a = relay.var("zqname_a", shape=(4,))
body = relay.nn.leaky_relu(a * relay.const(np.full(4, FLOAT, "float32")), FLOAT)
body = relay.atan(relay.cast(relay.clip(body, 0, INTEGER), "float16"))
body = relay.frontend.common.set_span(body, "/home/zqtext/net.py")
helper = relay.Function(relay.analysis.free_vars(body), body).with_attr("zqtext_owner", "zqtext")
mod, name = tvm.IRModule({"zqname_helper": helper}), "zqname_helper"
mod = relay.transform.InferType()(mod)
x = relay.var("zqname_x", shape=(4,))
mod["main"] = relay.Function([x], mod.get_global_var(name)(x + relay.const(FLOAT))).with_attr("zqtext_main", "zqtext")
relay.vm.compile(mod.with_attr("zqtext_module", tvm.runtime.String("zqtext")), "llvm")
""",
}


def with_marked_numbers(text, marks):
    draw = {"FLOAT": marks.floats, "INTEGER": marks.integers}
    return re.sub("FLOAT|INTEGER", lambda found: str(draw[found[0]]()[()]), text)


def marked_script(name, marks, folder):
    path = folder / marks.text() / "zqname_script.py"
    path.parent.mkdir()
    path.write_text(with_marked_numbers(SCRIPTS[name], marks))
    return path
