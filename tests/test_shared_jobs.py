"""A test may get another test's result only for the very same job."""

import nbformat
import numpy as np
import pytest

import notebook_runner
import shared_jobs
import tvm_triage as tt
from support import model_of
from tvm_triage import scratch
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.scripts import run_script
from tvm_triage.worker.protocol import JOB, Compile, decode

pytestmark = pytest.mark.tvm

GRAPH = "g (float[2000] x) => (float[2000] y) { y = Add(x, w) }"


def case(weight=1, value=1):
    """The weight is large enough to be kept outside the model's file."""
    return tt.Case(model_of(GRAPH, w=np.full(2000, weight, "float32")), {"x": np.full(2000, value, "float32")})


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv(shared_jobs.FOLDER, str(tmp_path / "store"))
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


def test_only_an_identical_job_of_another_test_is_shared(store, monkeypatch):
    real_jobs, run = [], shared_jobs._run_in_worker

    def counted(worker, folder, timeout):
        real_jobs.append(type(decode((folder / JOB).read_bytes())))
        return run(worker, folder, timeout)

    def result_and_builds(**values):
        return case(**values).probe().outputs["y"][0], real_jobs.count(Compile)

    monkeypatch.setattr(shared_jobs, "_run_in_worker", counted)
    shared_jobs.begin_test()
    assert result_and_builds() == (2, 1)
    shared_jobs.begin_test()
    assert result_and_builds(weight=2) == (3, 2)
    assert result_and_builds(value=3) == (4, 3)
    assert result_and_builds() == (2, 3)
    assert result_and_builds() == (2, 4)
    shared_jobs.begin_test(shares=False)
    assert result_and_builds() == (2, 5)


def test_a_shared_script_writes_its_files_again_and_names_the_new_folder(store):
    def written_by_a_new_test(given):
        shared_jobs.begin_test()
        folder = scratch.new_folder()
        (folder / "in").write_text(given)
        script = f"import os; print({str(folder)!r}); open({str(folder / 'out')!r}, 'w').write(str(os.getpid()))"
        ran = run_script(toolchains.resolve("relax"), {"s.py": script.encode()}, "s.py", timeout=60)
        assert ran.output.split()[-1] == str(folder)
        return (folder / "out").read_text()

    assert written_by_a_new_test("a") == written_by_a_new_test("a") != written_by_a_new_test("b")


def test_a_cell_that_runs_again_gets_the_results_of_its_first_run(store, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model_of(GRAPH, w=np.ones(2000, "float32")).SerializeToString())
    cells = [nbformat.v4.new_code_cell("import tvm_triage as tt\ntt.Case('model.onnx').value('y')")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "one.ipynb")
    notebook_runner.execute(tmp_path / "one.ipynb", tmp_path)
    assert {file.name.rpartition("-")[2] for file in store.iterdir()} == {"1"}
