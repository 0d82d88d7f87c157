"""diagnose(), repair() and show with the objects that a notebook holds."""

import numpy as np
import pytest

import tvm_triage as tt
from live.kernels import old_spec, own_spec, started
from tvm_triage.formats.graph import Tensor
from tvm_triage.formats.inputs import read_values

START = """
import numpy as np
import tvm
import tvm_triage as tt
from tvm import relax
from tvm.relax.frontend import nn
from tvm.script import ir as I, relax as R, tirx as T

@I.ir_module
class Angle:
    @R.function
    def main(x: R.Tensor((4,), "float16"), y: R.Tensor((4,), "float16")):
        with R.dataflow():
            total = R.add(x, y)
            angle = R.atan(total)
            R.output(angle)
        return angle

@T.prim_func(s_tir=True)
def double(a: T.Buffer((8,), "float32"), b: T.Buffer((8,), "float32")):
    for i in range(8):
        with T.sblock("b"):
            v = T.axis.spatial(8, i)
            b[v] = a[v] * T.float32(2)

x, y = np.arange(4, dtype="float16"), tvm.runtime.tensor(np.ones(4, "float16"))
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with started(own_spec(), tmp_path_factory.mktemp("notebook")) as running:
        running.passes(START)
        yield running


def test_a_list_holds_the_inputs_unless_it_is_the_rows_or_the_sequence_of_the_only_one():
    row, matrix = np.ones(3, "float32"), {"x": Tensor("float32", (1, 3))}
    for given in ([row], [row[None]], (row[None],), [[1, 1, 1]]):
        assert read_values(given, matrix)["x"].shape == (1, 3)
    assert len(read_values([row, row], {"x": Tensor("sequence<float32>")})["x"]) == 2
    two = {"a": Tensor("float32", (3,)), "b": Tensor("float32", (3,))}
    assert read_values([row, 2 * row], two)["b"][0] == 2
    for given, wanted in (([row], two), ([row[None], row[None]], matrix)):
        with pytest.raises(tt.InputError, match="but it is given"):
            read_values(given, wanted)


@pytest.mark.tvm
def test_a_module_with_a_list_of_tensors_a_target_and_pass_objects(kernel):
    kernel.passes("""
@tvm.transform.module_pass(opt_level=0, name="Mine")
def mine(module, context):
    return module  # A secret.
fuse = relax.transform.FuseOps(fuse_opt_level=1)
report = tt.diagnose(
    Angle, [x, y], target=tvm.target.Target("llvm"), passes=[relax.transform.FoldConstant(), fuse, mine], quick=True
)
build = report.diagnosis.build
""")
    assert kernel.value("[report.finding.culprits, build.target]") == [["angle"], "llvm"]
    texts = ["relax.transform.FoldConstant()", "relax.transform.FuseOps(fuse_opt_level=1)", "mine"]
    assert kernel.value("[step.expression.text for step in build.script_passes]") == texts
    assert kernel.value("report.case.value('y').tolist()") == [1, 1, 1, 1]
    assert kernel.value("[name for name, data in report.bundle_contents().files.items() if b'secret' in data]") == []


@pytest.mark.tvm
def test_a_pass_whose_arguments_cannot_be_known_is_refused_and_not_guessed(kernel):
    kernel.passes("import random\nfuse = relax.transform.FuseOps(random.choice([1]))")
    assert "`fuse`" in kernel.fails("tt.Case(Angle, passes=[fuse])") and kernel.error == "InputError"
    assert "all by their names" in kernel.fails("tt.Case(Angle, passes=[fuse, 'FoldConstant'])")


@pytest.mark.tvm
def test_a_primfunc_and_a_schedule_with_its_steps(kernel):
    kernel.passes("""
a = np.arange(8, dtype="float32")
plain = tt.Case(double, [tvm.runtime.tensor(a)], expected=[2 * a])
schedule = tvm.s_tir.Schedule(double)
(loop,) = schedule.get_loops(schedule.get_sblock("b"))
outer, inner = schedule.split(loop, [None, 4])
schedule.vectorize(inner)
scheduled = tt.Case(schedule, {"a": a})
""")
    assert (
        kernel.value("[[o.failed, o.checked] for o in (plain.probe(), scheduled.probe())]") == [[False, "compared"]] * 2
    )
    steps = kernel.value("[step.text for step in scheduled._case.build.schedule]")
    assert len(steps) == 4 and "vectorize" in steps[-1]


@pytest.mark.tvm
def test_an_nn_module_is_repaired_and_drawn_and_stays_as_it_was(kernel):
    kernel.passes("""
class Net(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(4, 2)
    def forward(self, data):
        return nn.op.relu(self.layer(data))
net, data = Net(), np.ones((1, 4), "float32")
net.layer.weight.data, net.layer.bias.data = np.ones((2, 4), "float32"), np.array([1, -9], "float32")
weight = net.layer.weight._expr
repair = tt.repair(net, [data], expected=[np.array([[5, 0]], "float32")], target=tvm.target.Target("llvm"))
""")
    assert kernel.value("[repair.repaired, repair.steps, net.layer.weight._expr is weight]") == [True, [], True]
    for call, node in (
        ("tt.show.graph(net, inputs=[data])", "4 of 4 nodes"),
        ("tt.show.graph(Angle['main'], 'angle')", "angle"),
    ):
        kernel.passes(call)
        assert "<img" in kernel.html and node in kernel.html
    assert "Give example inputs" in kernel.fails("tt.diagnose(net)")
    kernel.passes("tt.show.images(tvm.runtime.tensor(data), data)")


TORCH = """
import torch
import tvm
from tvm.relax.frontend.torch import from_exported_program

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(4)
    def forward(self, x):
        return torch.lgamma(self.norm(x).abs()).relu()

net, x = Net().eval(), torch.rand(2, 4, requires_grad=True)
"""


@pytest.mark.frameworks
def test_an_error_of_pytorchs_importer_and_a_torch_module_with_its_inputs(pytestconfig, tmp_path):
    """The toolchains that have PyTorch are Python 3.10, so the module becomes a graph there, and is diagnosed here."""
    with started(old_spec("relax-torch", pytestconfig.cache.mkdir("old-kernel")), tmp_path) as old:
        old.passes(TORCH)
        old.fails("mod = from_exported_program(torch.export.export(net, (x,)), keep_params_as_input=True)")
        old.passes("%load_ext tvm_triage")
        (finding,) = old.triage()["findings"]
        assert finding["stage"] == "import" and "lgamma" in finding["operators"][0]
        old.passes("""
from tvm_triage.worker.live.objects import as_numpy, torch_graph
torch.export.save(torch_graph(net, {"x": x}, for_relay=False), "net.pt2")
traced = torch_graph(net.train(), [tvm.runtime.tensor(as_numpy(x))], for_relay=True)
""")
        assert old.value("[net.norm.num_batches_tracked.item(), 'lgamma' in str(traced.graph)]") == [0, True]
    report = tt.diagnose(tmp_path / "net.pt2", [np.ones((2, 4), "float32")], quick=True, progress=False)
    assert "lgamma" in report.to_json()["findings"][0]["operators"][0]
