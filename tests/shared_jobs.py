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
from dataclasses import replace
from functools import partial
from itertools import chain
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
WORKERS_CACHE = "parsed-"
"""A worker keeps a parsed copy beside a TVMScript file. It is no input, and appears only after the first job."""
MARK = b"<temporary path %d>"

_run_in_worker = jobs._run
_lock = threading.Lock()


def begin_test(shares=True):
    store = os.environ.get(FOLDER)
    jobs._run = partial(_run_or_copy, Path(store), Counter()) if store and shares else _run_in_worker


def _run_or_copy(store, times_asked, worker, folder, timeout):
    job = protocol.decode((folder / protocol.JOB).read_bytes())
    sources = _sources_of(job)
    key = sources and _key(worker, job, sources, folder)
    if not key:
        return _run_in_worker(worker, folder, timeout)
    with _lock:
        times_asked[key] += 1
        file = store / f"{key}-{times_asked[key]}"
    places = [folder, *sources]
    if file.exists():
        result, written = pickle.loads(file.read_bytes())
        if result.seconds < timeout:
            for path, content in written:
                Path(os.fsdecode(_with_paths(path, places))).write_bytes(_with_paths(content, places))
            events = map(protocol.decode, (folder / protocol.EVENTS).read_bytes().splitlines())
            return replace(result, events=list(events), folder=folder)
    before = _files_in(folder, *sources[1:])
    result = _run_in_worker(worker, folder, timeout)
    if result.ending == "done" and not result.last(JobFailed):
        new_files = _files_in(folder, *sources[1:]) - before
        written = [[_without_paths(part, places) for part in (bytes(new), new.read_bytes())] for new in new_files]
        unfinished = file.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(pickle.dumps((replace(result, events=[]), written)))
        unfinished.replace(file)
    return result


def _sources_of(job):
    """Return the file or folder that the job reads, and then the folders that its script names for results.

    Return nothing if the job may read or change more than those.
    """
    match job:
        case Compile(board=None) | ProgramJob(output_path="") | ReadKernel() | FitSchedule():
            source = Path(job.model.path) if job.model.frontend == "onnx" else Path(job.model.path).parent
        case RunOnnx(path=place) | RunCommand(directory=place) | IsolatePasses(folder=place):
            source = Path(place)
        case _:
            return []
    if not source.is_relative_to(scratch.root()):
        return []
    scripts = sorted(source.glob("*.py")) if isinstance(job, RunCommand) else ()
    named = re.findall(re.escape(bytes(scratch.root())) + rb"/\d+", b"".join(map(Path.read_bytes, scripts)))
    return [source, *(Path(os.fsdecode(name)) for name in dict.fromkeys(named))]


def _key(worker, job, sources, folder):
    """Return a hash of all that the job depends on. Return None if that names a further temporary file."""
    if isinstance(job, Compile):
        job = replace(job, timeout=0)
    elif isinstance(job, RunCommand):
        job = replace(job, environment=_settings(job.environment))
    how = repr((type(worker), worker.spec, _settings(os.environ))).encode()
    parts = [how, protocol.encode(job), (folder / protocol.INPUTS).read_bytes()]
    parts = [_without_paths(part, sources) for part in (*parts, *chain.from_iterable(map(_contents, sources)))]
    if any(bytes(scratch.root()) in part for part in parts):
        return None
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _settings(environment):
    return {name: value for name, value in sorted(environment.items()) if name.startswith(SETTINGS)}


def _contents(source):
    if source.is_dir():
        files = sorted(file for file in _files_in(source) if not file.name.startswith(WORKERS_CACHE))
        return [part for file in files for part in (bytes(file), file.read_bytes())]
    import onnx  # A kernel may never need it.

    return [onnx.load(source).SerializeToString()]  # With its weights, wherever they lie in the external data.


def _files_in(*folders):
    return {path for folder in folders for path in folder.iterdir() if path.is_file()}


def _without_paths(content, places):
    """Put marks in place of the job's temporary paths, which differ between jobs that are the same."""
    for number, place in enumerate(places):
        if bytes(place) in content:
            content = re.sub(re.escape(bytes(place)) + rb"(?!\d)", MARK % number, content)
    return content


def _with_paths(content, places):
    for number, place in enumerate(places):
        content = content.replace(MARK % number, bytes(place))
    return content


def load_ipython_extension(shell):
    shell.events.register("pre_run_cell", lambda _: begin_test())
