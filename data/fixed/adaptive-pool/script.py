import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

rng = np.random.default_rng(7)


@I.ir_module
class Net:
    @R.function
    def main(x: R.Tensor((1, 2, 3, 4), "float32")):
        with R.dataflow():
            a = R.tanh(x)
            b = R.nn.adaptive_avg_pool2d(a, output_size=(2, 2))
            c = R.negative(b)
            R.output(c)
        return c


x = rng.normal(size=(1, 2, 3, 4)).astype("float32")
windows = [[np.tanh(x)[:, :, i : i + 2, j : j + 2].mean((2, 3)) for j in (0, 2)] for i in (0, 1)]
want = -np.array(windows).transpose(2, 3, 0, 1)

vm = relax.VirtualMachine(tvm.compile(Net, target="llvm"), tvm.cpu())
got = vm["main"](tvm.runtime.tensor(x)).numpy()
np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
