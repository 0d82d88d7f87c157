import io
import json
from pathlib import Path

from support import DATA
from tvm_triage.cli import main

ERROR = Path(__file__).parents[1] / "logs/errors/ort-inconsistent-inputs.txt"


def run(*arguments):
    return main(["explain", *map(str, arguments)])


def test_the_model_gives_the_nodes(capsys):
    assert run(ERROR, "--model", DATA / "cases/thread-bad-inputs/model.onnx", "--json") == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["schema"], answer["kind"], answer["highlighted"]) == (1, "inconsistent-inputs", ["Where_64"])


def test_standard_input_may_be_utf_16(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(ERROR.read_text().encode("utf-16"))))
    assert run("-") == 0
    assert capsys.readouterr().out.startswith("ONNX Runtime: likely inputs that do not fit together at Where_64")


def test_a_model_in_place_of_the_log_is_not_recognised(capsys):
    assert run(DATA / "cases/thread-bad-inputs/model.onnx") == 1
    assert "not recognised" in capsys.readouterr().out


def test_an_ascii_terminal_gets_escapes(tmp_path, monkeypatch):
    (tmp_path / "log").write_text("TVMError: a → b", encoding="utf-8")
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", terminal)
    assert run(tmp_path / "log") == 0
    assert rb"a \u2192 b" in terminal.buffer.getvalue()


def test_a_folder_is_refused(tmp_path, capsys):
    assert run(tmp_path) == 2
    assert "Cannot read" in capsys.readouterr().err
