"""report-v1.json was written by the first release. Every later one must open it, so it is never regenerated."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tvm_triage as tt
from tvm_triage.export.stored import report_bytes
from tvm_triage.export.writing import zipped

VERSION_1 = Path(__file__).with_name("report-v1.json")


def changed(change):
    stored = json.loads(VERSION_1.read_bytes())
    change(stored)
    return json.dumps(stored).encode()


def test_version_1_opens():
    report = tt.load(VERSION_1)
    assert (report.verdict, report.finding.stage, report.finding.symptom) == ("failed", "numerics", "mismatch")
    assert report.finding.trace.runs
    assert report.finding.numerics.sample.expected_type == "float32[1, 1, 1, 1]"
    assert report.finding.culprits[0] in repr(report)


@pytest.mark.slow
def test_showing_a_report_starts_no_process_and_loads_no_tvm():
    script = (
        "import sys, psutil, tvm_triage as tt; report = tt.load(sys.argv[1]);"
        "assert report.finding.culprits[0] in report._repr_mimebundle_()['text/html'];"
        "assert not psutil.Process().children() and not {'tvm', 'onnxruntime'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, VERSION_1], check=False).returncode == 0


def test_a_file_a_folder_and_a_zip_give_what_was_stored(tmp_path):
    diagnosis = tt.load(VERSION_1).diagnosis
    content = report_bytes(diagnosis, {})
    (tmp_path / "report.json").write_bytes(content)
    (tmp_path / "bug.zip").write_bytes(zipped({"report.json": content}))
    (tmp_path / "windows.json").write_bytes(content.decode().encode("utf-16"))
    for name in (".", "report.json", "bug.zip", "windows.json"):
        assert tt.load(tmp_path / name).diagnosis == diagnosis


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda: b"", "not valid JSON"),
        (lambda: b"\x80\x04junk", "not valid JSON"),
        (lambda: b"[" * 100_000, "not valid JSON"),
        (lambda: VERSION_1.read_bytes()[:-40], "cut off"),
        (lambda: b"[1]", "not a tvm-triage report"),
        (lambda: zipped({"other": b""}), "not a tvm-triage report"),
        (lambda: b'{"schema": 1, "verdict": "failed"}', "--json"),
        (lambda: changed(lambda s: s.update(version=2)), "version 2.*upgrade"),
        (lambda: changed(lambda s: s.update(version="1")), "no version"),
        (lambda: changed(lambda s: s["diagnosis"].update(verdict="fine")), "damaged.*verdict"),
        (lambda: changed(lambda s: s["diagnosis"]["build"].update(opt_level=9)), "damaged.*opt level"),
        (lambda: changed(lambda s: s["diagnosis"]["findings"][0]["trace"].update(snapshots=[])), "damaged"),
        (lambda: changed(lambda s: (n := s["diagnosis"]["graph"]["nodes"][0]).update(parent=n["name"])), "damaged"),
    ],
)
def test_junk_gets_one_sentence(tmp_path, content, words):
    (tmp_path / "report.json").write_bytes(content())
    with pytest.raises(tt.InputError, match=words):
        tt.load(tmp_path)


def test_a_missing_report(tmp_path):
    with pytest.raises(tt.InputError, match=r"has no report\.json"):
        tt.load(tmp_path)
    with pytest.raises(tt.InputError, match="no file"):
        tt.load(tmp_path / "gone")


def test_a_loaded_report_makes_no_bundle(tmp_path):
    with pytest.raises(tt.InputError, match="loaded from a file"):
        tt.load(VERSION_1).save(tmp_path / "again")
    assert list(tmp_path.iterdir()) == []


def places_in(value):
    keys = value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places_in(value[key])]]


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.sampled_from([None, -1, 10**9, "", "other", [], {}, True]))
def test_any_one_changed_value_gives_a_report_that_prints_or_a_sentence(tmp_path, number, value):
    def change(stored):
        places = places_in(stored["diagnosis"])
        holder, key = places[number % len(places)]
        holder[key] = value

    (tmp_path / "report.json").write_bytes(changed(change))
    try:
        report = tt.load(tmp_path)
    except tt.InputError as error:
        assert "is damaged" in str(error)
    else:
        assert "fails" in repr(report)
