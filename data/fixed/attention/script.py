import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

rng = np.random.default_rng(7)


@I.ir_module
class Net:
    @R.function
    def main(x: R.Tensor(("n", 5, 2, 4), "float32")):
        with R.dataflow():
            a = R.tanh(x)
            b = R.nn.attention(a, a, x)
            c = R.negative(b)
            R.output(c)
        return c


x = rng.normal(size=(3, 5, 2, 4)).astype("float32")
scores = np.exp(np.einsum("nqhd,nkhd->nhqk", np.tanh(x), np.tanh(x)) / 2)
want = -np.einsum("nhqk,nkhd->nqhd", scores / scores.sum(-1, keepdims=True), x)

vm = relax.VirtualMachine(tvm.compile(Net, target="llvm"), tvm.cpu())
got = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
