import json

import numpy as np
import pytest

from support import DATA
from tvm_triage.cli import main

CASE = DATA / "cases" / "relax-pow-int-exponent"
MODEL = str(CASE / "model.onnx")


@pytest.mark.tvm
def test_the_json_keeps_its_contract(capsys):
    assert main(["diagnose", MODEL, "--quick", "--json", "--config", "tirx.disable_vectorize=true"]) == 1
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert report.keys() >= {"schema", "verdict", "checked", "finished", "warnings", "probes", "seconds", "findings"}
    expected = {"stage": "import", "symptom": "error", "flaky": False, "pass": None, "cured_by_disabling": []}
    expected |= {"culprits": ["Pow_51"], "at_fault": "Pow_51", "minimal_nodes": 1, "remedies": []}
    assert report["findings"][0].items() >= expected.items()
    assert report["findings"][0].keys() >= {"message", "error_text", "explanation"}
    assert "bisecting operators" in printed.err


@pytest.mark.tvm
def test_inputs_that_the_reference_rejects_give_status_2_and_the_node(capsys):
    case = DATA / "cases" / "thread-bad-inputs"
    assert main(["diagnose", str(case / "model.onnx"), "--inputs", str(case / "inputs.npz")]) == 2
    assert "max_src_len = " in " ".join(capsys.readouterr().out.split())


def one_sentence(arguments, capsys):
    assert main(["diagnose", *map(str, arguments)]) == 2
    printed = capsys.readouterr()
    assert (printed.out, len(printed.err.splitlines())) == ("", 1)
    return printed.err


@pytest.mark.parametrize(
    "content", [None, b"", b"not a model", (CASE / "model.onnx").read_bytes()[:5000]], ids=range(4)
)
def test_a_file_that_is_no_model_gets_one_sentence(content, tmp_path, capsys):
    if content is not None:
        (tmp_path / "mine.onnx").write_bytes(content)
    assert "mine.onnx" in one_sentence([tmp_path / "mine.onnx"], capsys)


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [("wrong", (1, 3, 8, 8), "float32"), ("input_0", (3, 8), "float32"), ("input_0", (1, 3, 8, 8), "int8")],
)
def test_a_wrong_input_gets_one_sentence(name, shape, dtype, tmp_path, capsys):
    np.savez(tmp_path / "inputs.npz", **{name: np.zeros(shape, dtype)})
    assert "input_0" in one_sentence([MODEL, "--inputs", tmp_path / "inputs.npz"], capsys)


def test_a_config_without_a_value_gets_one_sentence(capsys):
    assert "KEY=VALUE" in one_sentence([MODEL, "--config", "oops"], capsys)
