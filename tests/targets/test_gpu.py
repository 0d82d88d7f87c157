"""These need a CUDA device."""

import shutil

import pytest

import tvm_triage as tt
from support import model_of

pytestmark = [
    pytest.mark.tvm,
    pytest.mark.own_jobs,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs a CUDA device"),
]


def test_a_healthy_model_is_run_and_compared():
    model = model_of("g (float[4,8] x, float[8,8] w) => (float[4,8] y) { a = MatMul(x, w) y = Relu(a) }")
    report = tt.diagnose(model, target="cuda", progress=False)
    assert (report.verdict, report.diagnosis.checked) == ("healthy", "compared")


def test_a_wrong_result_is_bisected_and_tried_on_the_cpu():
    finding = tt.diagnose(**tt.example("relax-maxpool-same-lower") | {"target": "cuda"}, progress=False).finding
    assert (finding.symptom, finding.culprits) == ("mismatch", ["MaxPool_13"])
    assert ("for cuda", "for llvm") in [row.fails for row in finding.trigger.does_not_matter]
