import shutil

import pytest

from tvm_triage import InputError
from tvm_triage.cli import main
from tvm_triage.export.writing import remove_if_untouched, writable_path, write_folder, write_model

FILES = {"a.txt": b"a", "b.txt": b"b"}
NEWER = {"b.txt": b"newer", "c.txt": b"c"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TVM_TRIAGE_HOME", str(cache))
    return cache


def held_by(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("place", [".", "new", "deep/er/né w"])
def test_a_new_or_empty_folder_is_filled_and_saving_again_replaces_it(tmp_path, place, capsys):
    assert held_by(write_folder(tmp_path / place, "bundle", FILES)) == FILES
    assert write_folder(tmp_path / place, "bundle", NEWER) == tmp_path / place
    assert held_by(tmp_path / place) == NEWER
    assert capsys.readouterr().err == ""


def test_a_note_beside_our_files_stays_and_is_named(tmp_path, capsys):
    (write_folder(tmp_path / "bug", "bundle", FILES) / "note.md").write_bytes(b"mine")
    assert held_by(write_folder(tmp_path / "bug", "bundle", NEWER)) == NEWER | {"note.md": b"mine"}
    assert "note.md" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["a.txt", "b.txt", "c.txt"], ids=["dropped", "written again", "new"])
def test_a_file_that_the_user_wrote_sends_every_later_save_to_one_folder_beside(tmp_path, name, capsys):
    (write_folder(tmp_path / "bug.v1", "bundle", FILES) / name).write_bytes(b"mine")
    for _ in range(2):
        assert write_folder(tmp_path / "bug.v1", "bundle", NEWER) == tmp_path / "bug.v1-2"
        assert f"Saved as {tmp_path / 'bug.v1-2'}" in capsys.readouterr().err
    assert held_by(tmp_path / "bug.v1") == FILES | {name: b"mine"}
    assert held_by(tmp_path / "bug.v1-2") == NEWER


def test_what_we_cannot_prove_to_be_ours_is_left_alone(tmp_path, own_cache):
    shutil.copytree(write_folder(tmp_path / "bug", "bundle", FILES), tmp_path / "copy")
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to("nowhere")
    for name in ("copy", "file", "link"):
        assert write_folder(tmp_path / name, "bundle", NEWER) == tmp_path / f"{name}-2"
    assert write_folder(tmp_path / "bug", "remedy", NEWER) == tmp_path / "bug-2"
    shutil.rmtree(own_cache)
    assert write_folder(tmp_path / "bug", "bundle", NEWER) == tmp_path / "bug-3"
    assert held_by(tmp_path / "bug") == held_by(tmp_path / "copy") == FILES
    assert (tmp_path / "file").read_text() == "mine"


def test_the_current_folder_gets_a_folder_inside_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").touch()
    assert write_folder(".", "bundle", FILES).resolve() == tmp_path / "bundle"


def test_a_model_replaces_only_our_unchanged_one(tmp_path):
    def saved(content):
        return write_model(tmp_path / "new/m.onnx", lambda path: path.write_bytes(content)).name

    assert saved(b"first") == saved(b"second") == "m.onnx"
    assert held_by(tmp_path / "new") == {"m.onnx": b"second"}
    (tmp_path / "new/m.onnx").write_bytes(b"mine")
    assert saved(b"third") == "m-2.onnx"
    assert held_by(tmp_path / "new") == {"m.onnx": b"mine", "m-2.onnx": b"third"}


@pytest.mark.parametrize("touched", [None, "a.txt", "note.md"])
def test_only_an_untouched_folder_is_removed(tmp_path, touched):
    folder = write_folder(tmp_path / "bug", "bundle", FILES)
    if touched:
        (folder / touched).write_bytes(b"mine")
    remove_if_untouched(folder, "bundle")
    assert held_by(folder) == FILES | {touched: b"mine"} if touched else not folder.exists()


@pytest.mark.parametrize("place", [".", "new"])
def test_a_failed_write_leaves_what_was_there(tmp_path, place):
    with pytest.raises(InputError, match="cannot be written"):
        write_folder(tmp_path / place, "bundle", FILES | {"x" * 300: b""})
    assert list(tmp_path.iterdir()) == []
    write_folder(tmp_path / place, "bundle", FILES)
    with pytest.raises(InputError, match="cannot be written"):
        write_folder(tmp_path / place, "bundle", NEWER | {"x" * 300: b""})
    assert held_by(tmp_path / place) == FILES


@pytest.mark.parametrize("name", ["", "a\0b", "x" * 300])
def test_a_name_that_no_folder_can_have(name):
    with pytest.raises(InputError):
        writable_path(name)


def test_a_folder_that_cannot_be_made_is_refused_before_the_model_is_read(tmp_path, capsys):
    (tmp_path / "mine").touch()
    assert main(["diagnose", "no-such-model.onnx", "--out", str(tmp_path / "mine/bug")]) == 2
    assert "mine is a file" in capsys.readouterr().err


def test_neutral_names_need_a_bundle(capsys):
    assert main(["diagnose", "no-such-model.onnx", "--neutral-names"]) == 2
    assert "--out" in capsys.readouterr().err
