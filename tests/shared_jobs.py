"""Lets the tests of one run share what TVM answered, as a fixture would, but across files, processes and kernels.

Many tests and notebooks diagnose the same few models. So a job that ended normally is kept, and another test that asks
for the very same job gets a copy of its result. All the code around the job still runs, and nothing outlives the run.

No test gets one result twice: its second identical job is answered by a second real run. So a test that repeats a
probe still compares runs that are independent. In a notebook, each execution of a cell counts as one test.
"""

import hashlib
import os
import pickle
import re
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tvm_triage import scratch
from tvm_triage.runtime import jobs
from tvm_triage.worker import protocol
from tvm_triage.worker.kernel_messages import FitSchedule, ReadKernel
from tvm_triage.worker.protocol import Compile, IsolatePasses, JobFailed, ProgramJob, RunCommand, RunOnnx

FOLDER = "SHARED_JOBS_FOLDER"
"""The environment variable that tells pytest's workers, and their kernels, where the results are."""
SETTINGS = ("TVM", "PATH", "PYTHON", "LD_", "CUDA")
"""How the environment variables begin that can change a result."""
RESULT_FILES = (protocol.EVENTS, protocol.OUTPUTS, protocol.LOG)

_run_in_worker = jobs._run
_lock = threading.Lock()


def begin_test(shares=True):
    store = os.environ.get(FOLDER)
    jobs._run = partial(_run_or_copy, Path(store), Counter()) if store and shares else _run_in_worker


def _run_or_copy(store, times_asked, worker, folder, timeout):
    job = protocol.decode((folder / protocol.JOB).read_bytes())
    source = _source_of(job)
    key = source and _key(worker, job, source, folder)
    if not key:
        return _run_in_worker(worker, folder, timeout)
    with _lock:
        times_asked[key] += 1
        file = store / f"{key}-{times_asked[key]}"
    if file.exists():
        result, old_source, files = pickle.loads(file.read_bytes())
        if result.seconds < timeout:
            return _copied(result, files, folder, {result.folder: folder, old_source: source})
    result = _run_in_worker(worker, folder, timeout)
    if result.ending == "done" and not result.last(JobFailed):
        files = {name: (folder / name).read_bytes() for name in RESULT_FILES if (folder / name).exists()}
        unfinished = file.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(pickle.dumps((replace(result, events=[]), source, files)))
        unfinished.replace(file)
    return result


def _source_of(job):
    """Return the file or the folder that the job reads. Return None if it may read or change anything else."""
    match job:
        case Compile(prepare=None, board=None) | ProgramJob(output_path="") | ReadKernel() | FitSchedule():
            source = Path(job.model.path) if job.model.frontend == "onnx" else Path(job.model.path).parent
        case RunOnnx(path=place) | RunCommand(directory=place) | IsolatePasses(folder=place):
            source = Path(place)
        case _:
            return None
    return source if source.is_relative_to(scratch.root()) else None


def _key(worker, job, source, folder):
    """Return a hash of all that the job depends on. Return None if that names a further temporary file."""
    if isinstance(job, Compile):
        job = replace(job, timeout=0)
    elif isinstance(job, RunCommand):
        job = replace(job, environment=_settings(job.environment))
    request = protocol.encode(job).replace(bytes(source), b"")
    how = repr((type(worker), worker.spec, _settings(os.environ))).encode()
    with suppress(OSError):  # The job will say what is wrong with its files.
        parts = [how, request, (folder / protocol.INPUTS).read_bytes(), *_contents(source)]
        if not any(bytes(scratch.root()) in part for part in parts):
            return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
    return None


def _settings(environment):
    return {name: value for name, value in sorted(environment.items()) if name.startswith(SETTINGS)}


def _contents(source):
    if source.is_dir():
        return [part for file in sorted(source.iterdir()) for part in (file.name.encode(), file.read_bytes())]
    import onnx  # A kernel may never need it.

    return [onnx.load(source).SerializeToString()]  # With its weights, wherever they lie in the external data.


def _copied(result, files, folder, new_paths):
    """Write the files of the earlier job into `folder`, with this job's temporary paths in their texts."""
    renamed = {bytes(old): bytes(new) for old, new in new_paths.items()}
    old_path = re.compile(b"(?:%s)(?![0-9])" % b"|".join(map(re.escape, renamed)))
    for name, content in files.items():
        is_text = name != protocol.OUTPUTS
        (folder / name).write_bytes(old_path.sub(lambda found: renamed[found[0]], content) if is_text else content)
    events = [protocol.decode(line) for line in (folder / protocol.EVENTS).read_bytes().splitlines()]
    return replace(result, events=events, folder=folder)


def load_ipython_extension(shell):
    shell.events.register("pre_run_cell", lambda _: begin_test())
