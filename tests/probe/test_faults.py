"""However a probe ends, the answer is right or the error is clear. The pass called Planted is the test's own."""

import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import psutil
import pytest

import tvm_triage as tt
from faults import LITTER_AND_HANG, begun, environment, litter, marked, planted, relu, unsupported, wait_until
from tvm_triage.runtime import jobs

pytestmark = [
    pytest.mark.tvm,
    pytest.mark.own_jobs,
    pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals"),
]

ENDINGS = {
    "exception": ("return 'no module'", "error", "IRModule"),
    "signal": ("ctypes.string_at(0)", "crash", "SIGSEGV"),
    "exit": ("os._exit(7)", "crash", "status 7"),
    "time-out": ("hang()", "hang", "did not finish in 4 s"),
    "memory": ("held = b'x' * (700 << 20); hang()", "crash", "out of memory: stopped at 600 MB"),
    "refused memory": ("import secrets; secrets.token_bytes(1 << 50)", "crash", "out of memory"),
}


def case_with(tmp_path, action, **options):
    return tt.Case(relu(), prepare=planted(tmp_path, action), **options)


@pytest.mark.parametrize(("ending", "no_fork"), [*((ending, "") for ending in ENDINGS), ("signal", "1")])
def test_each_ending_gives_the_stage_the_open_passes_and_their_ir(ending, no_fork, tmp_path, monkeypatch):
    action, symptom, words = ENDINGS[ending]
    monkeypatch.setenv("TVM_TRIAGE_MEMORY_MB", "600")
    monkeypatch.setenv("TVM_TRIAGE_NO_FORK", no_fork)
    outcome = case_with(tmp_path, action, timeout=4 if symptom == "hang" else None).probe(trace=True)
    assert (outcome.stage, outcome.symptom, outcome.open_passes) == ("pass", symptom, ("sequential", "Planted"))
    assert words in outcome.message
    run = outcome.trace.runs[-1]
    assert (run.name, run.after) == ("Planted", None)
    assert "relu" in outcome.trace.snapshots[run.before]


def test_a_bad_memory_limit_is_refused(monkeypatch):
    monkeypatch.setenv("TVM_TRIAGE_MEMORY_MB", "2 GB")
    with pytest.raises(tt.InputError, match="TVM_TRIAGE_MEMORY_MB"):
        tt.Case(relu()).probe()


def test_a_check_commands_memory_counts_too(monkeypatch):
    monkeypatch.setenv("TVM_TRIAGE_MEMORY_MB", "200")
    check = [sys.executable, "-c", "import time; held = b'x' * (250 << 20); time.sleep(600)", "{}"]
    assert "out of memory" in tt.Case(relu(), check=check).probe().message


@pytest.mark.parametrize(("victim", "number"), [("job", "SIGKILL"), ("job", "SIGTERM"), ("server", "SIGKILL")])
def test_a_worker_killed_in_mid_probe_changes_no_answer(victim, number, tmp_path):
    case = case_with(tmp_path, "subprocess.Popen(['sleep', '600']); begun() == 1 and hang()")
    with ThreadPoolExecutor() as threads:
        outcome = threads.submit(case.probe)
        job = begun(tmp_path)
        family = [job, *job.children()]
        (job if victim == "job" else job.parent()).send_signal(getattr(signal, number))
        assert repr(outcome.result()) == "passes: builds, runs and matches the reference"
    assert len(family) == 2
    wait_until(lambda: all(map(has_ended, family)), 20)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_job_that_is_always_terminated_is_not_tvms_crash(tmp_path):
    with pytest.raises(tt.TriageError, match="killed twice from outside"):
        case_with(tmp_path, "os.kill(os.getpid(), 15); hang()").probe()


def test_what_a_job_writes_goes_with_it(tmp_path):
    made = "tempfile.mkdtemp(), os.path.abspath(open('here', 'w').name)"
    case = case_with(tmp_path, f"pathlib.Path({str(tmp_path / 'made')!r}).write_text('\\n'.join([{made}]))")
    assert not case.probe().failed
    assert [Path(path).exists() for path in (tmp_path / "made").read_text().splitlines()] == [False, False]


def python_whose_tvm(tmp_path, source):
    (tmp_path / "tvm.py").write_text(source)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nprintf hello\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    return python


@pytest.mark.parametrize("no_fork", ["", "1"])
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("raise OSError('libtvm.so: undefined symbol')", "does not start: OSError: libtvm.so: undefined symbol"),
        ("import os; os.abort()", "does not start"),
        ("import time; time.sleep(600)", "still loading after"),
    ],
)
def test_a_broken_toolchain_is_no_failure_of_the_model(source, words, no_fork, tmp_path, monkeypatch):
    case = tt.Case(relu())
    assert case.value("y") is not None and not case.probe().failed
    monkeypatch.setenv("TVM_TRIAGE_NO_FORK", no_fork)
    if "sleep" in source:
        monkeypatch.setattr(jobs, "LOADING_SECONDS", 0.3)
    with pytest.raises(tt.ToolchainError, match=words):
        case.with_build(toolchain=python_whose_tvm(tmp_path, source)).probe()


def test_a_forked_copy_of_the_kernel_gets_workers_of_its_own():
    case = tt.Case(relu(), check=["true", "{}"])
    copy = multiprocessing.get_context("fork").Process(target=lambda: tt.Case(relu(), check=["true", "{}"]).probe())
    copy.start()
    copy.join(120)
    copy.kill()
    assert copy.exitcode == 0
    assert not case.probe().failed


def command(tmp_path, model, *options):
    onnx.save(model, tmp_path / "model.onnx")
    main = "import sys; from tvm_triage.cli import main; sys.exit(main())"
    return [sys.executable, "-c", main, "diagnose", str(tmp_path / "model.onnx"), "--quick", *map(str, options)]


def test_without_fork_a_killed_owner_leaves_nothing(tmp_path):
    arguments = command(tmp_path, relu(), "--prepare", planted(tmp_path, LITTER_AND_HANG))
    with subprocess.Popen(arguments, env=environment(tmp_path, TVM_TRIAGE_NO_FORK="1")) as owner:
        try:
            assert begun(tmp_path).ppid() == owner.pid
        finally:
            owner.kill()
    wait_until(lambda: not marked(tmp_path), 20)
    assert litter(tmp_path) == []


def run_with_mount(tmp_path, mount, arguments):
    """In a mount namespace of its own. Its last line of output lists what is left in its temporary folder."""
    if subprocess.run(["sh", "-c", f'unshare -rm mount -t tmpfs none "{tmp_path}"'], capture_output=True).returncode:
        pytest.skip("this system lets no test mount a folder of its own")
    script = f'{mount} && "$@"; status=$?; echo left: $(ls -A "$TMPDIR"); exit $status'
    options = {"env": environment(tmp_path), "cwd": tmp_path, "capture_output": True, "text": True}
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script, "sh", *arguments], **options)
    assert done.stdout.splitlines()[-1] == "left:"
    assert "Traceback" not in done.stderr
    wait_until(lambda: not marked(tmp_path), 20)
    return done


@pytest.mark.parametrize("filled_by", ["weights", "a pass"])
def test_a_full_disk_is_named_and_tvm_is_not_blamed(filled_by, tmp_path):
    model = relu()
    if filled_by == "weights":
        model.graph.initializer.append(onnx.helper.make_tensor("w", 2, [2 << 20], bytes(2 << 20), raw=True))
    prepare = planted(tmp_path, "subprocess.run('cat /dev/zero > filler', shell=True)")
    arguments = command(tmp_path, model, "--prepare", prepare)
    done = run_with_mount(tmp_path, 'mount -t tmpfs -o size=1m none "$TMPDIR"', arguments)
    assert done.returncode == 3
    assert f"cannot be written in {tmp_path / 'tmp'} (No space left on device)" in done.stderr


def test_a_model_in_a_read_only_folder_is_diagnosed(tmp_path):
    folder = tmp_path / "locked"
    folder.mkdir()
    arguments = command(folder, unsupported())
    done = run_with_mount(
        tmp_path, "mount --bind locked locked && mount -o remount,bind,ro locked && cd locked", arguments
    )
    assert "not supported for frontend ONNX: Det" in done.stdout
    assert done.returncode == 1
