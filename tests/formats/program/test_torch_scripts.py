"""Scripts that give TVM a PyTorch model, with the real PyTorch."""

import zipfile

import pytest

import tvm_triage as tt

pytestmark = [pytest.mark.frameworks, pytest.mark.relay]

IMPORTS = """\
import torch, tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program, from_fx
torch.manual_seed(0)
"""
THROUGH_FX = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.secret_embed, self.secret_norm = nn.Linear(4, 6), nn.LayerNorm(3)
        self.secret_shift = nn.Parameter(torch.rand(3))
        self.secret_pool = nn.AdaptiveMaxPool1d(2)
        self.secret_pool.note = "secret words"

    def forward(self, secret_input):
        left, right = self.secret_embed(secret_input).chunk(2, -1)
        mixed = self.secret_norm(left * right + self.secret_shift)
        return self.secret_pool(mixed.view(mixed.size(0), -1, 3)[:, 1:]).relu()

from_fx(torch.fx.symbolic_trace(Net()), [((2, 5, 4), torch.float32)])
"""
DERIVED_SIZES = """
class Net(nn.Module):
    def forward(self, x, y):
        return torch.lgamma(x[1:].relu() + y.repeat(2, 1))

n = torch.export.Dim("n", min=2, max=30)
sizes = {0: 2 * n + 1}, {0: n}
from_exported_program(torch.export.export(Net(), (torch.rand(7, 2), torch.rand(3, 2)), dynamic_shapes=sizes))
"""
OTHER_DTYPE = """
class Net(nn.Module):
    def forward(self, x, scale):
        return (x.abs() * scale).neg()

inputs = torch.rand(3, 4), torch.tensor(2, dtype=torch.float64)
mod = from_exported_program(torch.export.export(Net(), inputs))
machine = tvm.relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())
result = machine["main"](*(tvm.runtime.tensor(value.numpy()) for value in inputs))[0]
torch.testing.assert_close(torch.from_numpy(result.numpy()), Net()(*inputs))
"""


@pytest.fixture
def run(tmp_path):
    def run_script(text):
        (tmp_path / "script.py").write_text(IMPORTS + text)
        return tt.run(tmp_path / "script.py", toolchain="relax-torch", quick=True, progress=False)

    return run_script


def test_a_layer_that_from_fx_lacks_is_found_and_its_bundle_holds_no_name(run, tmp_path):
    report = run(THROUGH_FX)
    assert (report.finding.stage, report.finding.culprits) == ("import", ["secret_pool"])
    assert report.diagnosis.graph.node("secret_pool").op == "AdaptiveMaxPool1d"
    bundle = report.save(tmp_path / "bundle", neutral_names=True)
    assert bundle.reproduced
    with zipfile.ZipFile(bundle.folder / "model.pt") as saved:
        held = [*map(saved.read, saved.namelist()), *(file.read_bytes() for file in bundle.folder.iterdir())]
    assert not any(b"secret" in content for content in held)


def test_derived_sizes_last_through_our_copy_and_its_cuts(run, tmp_path):
    report = run(DERIVED_SIZES)
    assert (report.finding.stage, report.finding.culprits) == ("import", ["lgamma"])
    assert report.save(tmp_path / "bundle").reproduced


def test_a_result_of_another_dtype_than_pytorchs_is_wrong(run):
    finding = run(OTHER_DTYPE).finding
    assert (finding.symptom, finding.culprits) == ("mismatch", ["mul"]) and "float64" in finding.message
