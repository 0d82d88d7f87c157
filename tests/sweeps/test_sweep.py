"""Sweeps on real TVM. The pass that hangs or counts is the tests' own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

import tvm_triage as tt
from faults import begun, environment, litter, marked, planted, relu, unsupported, wait_until
from support import model_of
from tvm_triage.cli import main

pytestmark = pytest.mark.tvm

MODELS = {
    "a/det-in-a-chain.onnx": model_of("g (float[2, 2] x) => (float y) { r = Relu(x)  y = Det(r) }"),
    "b <i>é.ONNX": unsupported(),
    "norm.onnx": model_of("g (float[2, 2] x) => (float[2, 2] y) { y = LpNormalization(x) }"),
    "relu.onnx": relu(),
}


def zoo(folder, models):
    for name, model in models.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(model.SerializeToString())
    return folder


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = zoo(tmp_path_factory.mktemp("zoo"), MODELS)
    (folder / "empty.onnx").touch()
    return folder, tt.sweep(folder, folder / "results", progress=False)


def source_of(result, group):
    return json.loads((result.bundle(group) / "source.json").read_text())["model"]


def test_failures_are_grouped_and_each_group_keeps_its_smallest_reproduction(swept):
    _, result = swept
    assert result.finished
    assert result.counts == {"healthy": 1, "failed": 3, "invalid": 1, "error": 0}
    det, norm = result.groups
    assert [entry.model for entry in det.entries] == ["b <i>é.ONNX", "a/det-in-a-chain.onnx"]
    assert (det.operators, norm.operators) == (["Det"], ["LpNormalization"])
    assert source_of(result, det) == "b <i>é.ONNX"
    assert (result.bundle(det) / "repro.py").is_file()
    assert "Det" in tt.load(result.bundle(det) / "report.json").finding.message


def test_it_shows_a_chart_and_tables_in_which_names_stay_text(swept):
    folder, result = swept
    html = result._repr_html_()
    assert "data:image/png" in html and "1 healthy; 3 failed, in 2 groups; 1 invalid" in html
    assert "empty.onnx is empty" in repr(result) and str(folder) not in html
    assert "b &lt;i&gt;é.ONNX" in result.table("failed")._repr_html_()
    assert "relu.onnx" not in repr(result.table("failed"))


def test_resuming_does_only_what_is_missing_or_changed(swept, tmp_path):
    folder = shutil.copytree(swept[0], tmp_path / "zoo")
    (folder / "b <i>é.ONNX").unlink()
    zoo(folder, {"norm.onnx": relu()})
    with (folder / "results" / "models.jsonl").open("a") as file:
        file.write('{"model": "cut sho')
    done = []
    result = tt.sweep(folder, folder / "results", progress=done.append)
    assert sorted(entry.model for entry in done) == ["a/det-in-a-chain.onnx", "norm.onnx"]
    assert [source_of(result, group) for group in result.groups] == ["a/det-in-a-chain.onnx"]
    assert tt.sweep(folder, folder / "results", bundles=False, progress=pytest.fail).entries == result.entries


def test_sweeping_again_removes_only_what_the_user_has_not_touched(tmp_path):
    def sweep():
        return tt.sweep(folder, tmp_path / "results", progress=False)

    folder = zoo(tmp_path / "zoo", {"det.onnx": unsupported(), "norm.onnx": MODELS["norm.onnx"]})
    result = sweep()
    det, norm = (result.bundle(group) for group in sorted(result.groups, key=lambda group: group.operators))
    (det / "note.md").write_text("mine")
    (det / "issue.md").write_text("my words")
    os.utime(folder / "det.onnx", (1, 1))
    (folder / "norm.onnx").unlink()
    result = sweep()
    assert [(det / name).read_text() for name in ("note.md", "issue.md")] == ["mine", "my words"]
    assert result.bundle(result.groups[0]).name == f"{det.name}-2" and not norm.exists()


def test_the_command_prints_json_and_says_that_tvm_fails(swept, capsys):
    folder, result = swept
    assert main(["sweep", str(folder), "--out", str(result.out), "--json"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert (printed["format"], printed["counts"], len(printed["models"])) == (1, result.counts, 5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"opt_level": 0}, "made with opt_level 3, not 0"),
        ({"passes": "NoSuchPass"}, "NoSuchPass"),
        ({"jobs": 0}, "above 0"),
        ({"target": "llvm -mtriple=arch64-linux-gnu"}, "a model of one Relu"),
        ({"shapes": {}}, "no option 'shapes'"),
    ],
)
def test_other_settings_and_bad_options_are_refused_before_any_model(swept, options, words):
    folder, result = swept
    with pytest.raises(tt.InputError, match=words):
        tt.sweep(folder, result.out, progress=pytest.fail, **options)


def test_a_zoos_expected_outputs_are_used(tmp_path):
    data = zoo(tmp_path, {"zoo/relu/model.onnx": relu()}) / "zoo/relu/test_data_set_0"
    data.mkdir()
    for name, value in (("input", 1), ("output", 5)):
        onnx.save_tensor(onnx.numpy_helper.from_array(np.full(4, value, np.float32)), data / f"{name}_0.pb")
    (entry,) = tt.sweep(tmp_path / "zoo", tmp_path / "out", progress=False).entries
    assert (entry.verdict, entry.symptom) == ("invalid", "mismatch")


def test_an_interrupted_sweep_leaves_nothing_running_and_resumes(tmp_path):
    zoo(tmp_path / "zoo", {"1.onnx": relu(), "2.onnx": relu()})
    options = {"jobs": 1, "prepare": planted(tmp_path, "begun() == 2 and hang()")}
    code = "import sys; from tvm_triage.cli import main; sys.exit(main())"
    arguments = [sys.executable, "-c", code, "sweep", "zoo", *(f"--{name}={value}" for name, value in options.items())]
    how = {"cwd": tmp_path, "env": environment(tmp_path), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **how) as owner:
        try:
            begun(tmp_path)
            wait_until(lambda: len((tmp_path / "begun").read_text().split()) == 2)
            with pytest.raises(tt.InputError, match="Another sweep"):
                tt.sweep(tmp_path / "zoo", tmp_path / "zoo-sweep", **options)
        finally:
            owner.send_signal(signal.SIGINT)
        assert "Unfinished, after 1 of 2 models" in owner.communicate(timeout=60)[0]
    assert owner.returncode == 130
    wait_until(lambda: not marked(tmp_path), 5)
    assert litter(tmp_path) == []
    done = []
    assert tt.sweep(tmp_path / "zoo", tmp_path / "zoo-sweep", progress=done.append, **options).counts["healthy"] == 2
    assert [entry.model for entry in done] == ["2.onnx"]


def test_a_cluster_finishes_although_a_worker_is_killed(tmp_path):
    from distributed import LocalCluster

    zoo(tmp_path / "zoo", {"1.onnx": relu(), "2.onnx": unsupported(), "3.onnx": relu()})
    prepare, killed = planted(tmp_path, "begun() == 1 and hang()"), []

    def kill_the_busy_worker():
        worker = begun(tmp_path).parent().parent()
        assert worker.pid != os.getpid()
        worker.kill()
        killed.append(worker)

    setup = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path / "dask")}
    setup["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    variables = {name: value for name, value in environment(tmp_path).items() if os.environ.get(name) != value}
    with LocalCluster(n_workers=2, threads_per_worker=1, env=variables, **setup) as cluster:
        killer = threading.Thread(target=kill_the_busy_worker)
        killer.start()
        options = {"scheduler": cluster.scheduler_address, "prepare": prepare, "progress": False}
        result = tt.sweep(tmp_path / "zoo", tmp_path / "out", **options)
        killer.join()
    assert killed
    assert result.counts == {"healthy": 2, "failed": 1, "invalid": 0, "error": 0}
    assert (result.bundle(result.groups[0]) / "repro.py").is_file()
    wait_until(lambda: not marked(tmp_path), 30)
    assert [name for name in litter(tmp_path) if name.startswith("tvm-triage")] == []
