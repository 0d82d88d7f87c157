import json
import os

import numpy as np
import onnx
import pytest

from support import model_of
from tvm_triage.errors import InputError
from tvm_triage.sweeps.entries import Entry, grouped
from tvm_triage.sweeps.folder import find_models
from tvm_triage.sweeps.store import open_results


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_each_model_gets_the_inputs_that_are_surely_its_own(tmp_path):
    make(tmp_path, "zoo/m.onnx", "zoo/test_data_set_10/input_0.pb", "zoo/test_data_set_2/input_0.pb")
    make(tmp_path, "case/m.ONNX", "case/inputs.npz", "two/a.onnx", "two/a.npz", "two/b.onnx", "two/inputs.npz")
    make(tmp_path, ".git/m.onnx", "zoo/._m.onnx", "results/sweep.json", "results/groups/g/model.onnx")
    inputs = {m.name: m.inputs and m.inputs.relative_to(tmp_path).as_posix() for m in find_models(tmp_path)}
    assert inputs == {
        "case/m.ONNX": "case/inputs.npz",
        "two/a.onnx": "two/a.npz",
        "two/b.onnx": None,
        "zoo/m.onnx": "zoo/test_data_set_2",
    }


@pytest.mark.parametrize("changed", ["m.onnx", "m.onnx.data", "test_data_set_0/output_0.pb"])
def test_the_stamp_follows_a_models_files(changed, tmp_path):
    make(tmp_path, "m.onnx", "m.onnx.data", "test_data_set_0/output_0.pb")
    before = find_models(tmp_path)[0].stamp
    (tmp_path / changed).write_text("other")
    assert find_models(tmp_path)[0].stamp != before


@pytest.mark.parametrize("location", ["weights.bin", "parts/w"])
def test_the_stamp_follows_external_weights_of_any_name(location, tmp_path):
    make(tmp_path, "parts/other")
    model = model_of("g (float[4] x) => (float[4] y) { y = Add(x, w) }", w=np.ones(4, np.float32))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location=location, size_threshold=0)
    stamps = [find_models(tmp_path)[0].stamp]
    (tmp_path / "parts/other").write_text("not this model's")
    assert find_models(tmp_path)[0].stamp == stamps[0]
    (tmp_path / location).write_bytes(bytes(16))
    os.utime(tmp_path / location, (1, 1))  # The clock of a file system can be too coarse to show the write.
    stamps.append(find_models(tmp_path)[0].stamp)
    (tmp_path / location).unlink()
    assert len({*stamps, find_models(tmp_path)[0].stamp}) == 3


@pytest.mark.parametrize(("name", "words"), [(".", "no model"), ("file", "not a folder"), ("gone", "no folder")])
def test_a_folder_without_models_is_refused(name, words, tmp_path):
    make(tmp_path, "file")
    with pytest.raises(InputError, match=words):
        find_models(tmp_path / name)


def test_groups_do_not_depend_on_the_order_of_finishing():
    entries = [Entry(m, "", "failed", culprits=("n",) * n, group=g) for m, n, g in zip("abcd", (3, 1, 1, 2), "yyyx")]  # noqa: B905
    assert grouped(entries) == grouped(reversed(entries))
    assert [[entry.model for entry in group.entries] for group in grouped(entries)] == [["b", "c", "a"], ["d"]]


def test_a_journal_cut_anywhere_keeps_its_whole_lines_and_can_be_added_to(tmp_path):
    first, second, third = (Entry(name, "stamp", "healthy", "ran") for name in ("é\n\u2028", "b", "c"))
    with open_results(tmp_path, {}) as results:
        results.add(first), results.add(second)
        whole = (tmp_path / "models.jsonl").read_bytes()
        for end in range(whole.index(b"\n"), len(whole) - 1, 7):
            (tmp_path / "models.jsonl").write_bytes(whole[:end])
            results.add(third)
            assert list(results.read().values()) == [first, third]


def test_a_folder_of_other_files_or_of_another_format_is_left_alone(tmp_path):
    make(tmp_path, "mine/notes.txt", "newer/models.jsonl")
    (tmp_path / "newer/sweep.json").write_text(json.dumps({"format": 2}))
    for name, words in (
        ("mine", "not from a sweep"),
        ("newer", "format 2, not 1"),
        ("mine/notes.txt", "cannot be written"),
    ):
        with pytest.raises(InputError, match=words), open_results(tmp_path / name, {}):
            pass
    assert [file.name for file in (tmp_path / "mine").iterdir()] == ["notes.txt"]
