import pytest

from tvm_triage import InputError
from tvm_triage.cli import main
from tvm_triage.export.writing import free_folder, write_folder

FILES = {"a.txt": b"a", "b.txt": b"b"}


@pytest.mark.parametrize("place", [".", "new", "deep/er/né w"])
def test_a_new_or_empty_folder_is_filled(tmp_path, place):
    write_folder(tmp_path / place, FILES)
    assert {path.name: path.read_bytes() for path in (tmp_path / place).iterdir()} == FILES


@pytest.mark.parametrize(
    ("place", "words"), [(".", "exists"), ("mine", "exists"), ("link", "exists"), ("mine/x", "is a file")]
)
def test_nothing_is_overwritten(tmp_path, place, words):
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "link").symlink_to("nowhere")
    with pytest.raises(InputError, match=words):
        write_folder(tmp_path / place, {"mine": b"theirs"})
    assert (tmp_path / "mine").read_text() == "mine"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "mine"]


@pytest.mark.parametrize("place", [".", "new"])
def test_a_failed_write_leaves_nothing(tmp_path, place):
    with pytest.raises(InputError, match="cannot be written"):
        write_folder(tmp_path / place, FILES | {"x" * 300: b""})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["", "a\0b", "x" * 300])
def test_a_name_that_no_folder_can_have(name):
    with pytest.raises(InputError):
        free_folder(name)


def test_a_taken_folder_is_refused_before_the_model_is_read(tmp_path, capsys):
    (tmp_path / "mine").touch()
    assert main(["diagnose", "no-such-model.onnx", "--out", str(tmp_path)]) == 2
    assert "exists already" in capsys.readouterr().err


def test_neutral_names_need_a_bundle(capsys):
    assert main(["diagnose", "no-such-model.onnx", "--neutral-names"]) == 2
    assert "--out" in capsys.readouterr().err
