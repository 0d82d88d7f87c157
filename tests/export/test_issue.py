from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tvm_triage as tt
from tvm_triage.diagnosis.findings import Remedy
from tvm_triage.diagnosis.summary import as_json, summary
from tvm_triage.export.issue import issue_text
from tvm_triage.export.reproduction import Reproduction
from tvm_triage.export.script import Script
from tvm_triage.probe.compare import compare
from tvm_triage.search.source import Place
from tvm_triage.search.trigger import Condition, Trigger
from tvm_triage.views.report import to_html

REPRODUCED = Reproduction(Script("import tvm\n", ()), True, "It reproduced.")


@pytest.fixture
def diagnosis():
    loaded = tt.load(Path(__file__).with_name("report-v1.json")).diagnosis
    loaded.findings[0].remedies.clear()
    return loaded


def first_line(diagnosis, reproduction=REPRODUCED):
    return issue_text(diagnosis, reproduction, [], "").splitlines()[0]


def test_it_has_the_headings_of_the_template_and_the_environment(diagnosis):
    text = issue_text(diagnosis, REPRODUCED, [], "")
    headings = [line[4:] for line in text.splitlines() if line.startswith("### ")]
    assert headings == ["Expected behavior", "Actual behavior", "Environment", "Steps to reproduce", "Triage"]
    for fact in (diagnosis.toolchain.version, diagnosis.toolchain.commit, "USE_LLVM=ON", "`llvm`", "import tvm"):
        assert fact in text
    assert text.startswith("# [Bug][Relax]")


@pytest.mark.parametrize(("version", "words"), [("0.100.0", "A newer installed"), ("0.9.0", "Another installed")])
def test_a_tvm_without_the_failure_comes_first(diagnosis, version, words):
    other = replace(diagnosis.toolchain, version=version)
    diagnosis.toolchain = replace(diagnosis.toolchain, vendor="T-Head")
    diagnosis.findings[0].remedies.append(
        Remedy(f"Use the toolchain x: {other}", "toolchain", True, "compared", "", toolchain=other)
    )
    assert words in first_line(diagnosis)


def test_a_tvm_that_fails_too_is_no_caution(diagnosis):
    diagnosis.findings[0].remedies.append(Remedy("Use the toolchain x: TVM 9.0", "toolchain", False, None, ""))
    assert first_line(diagnosis).startswith("# ")


def test_what_stands_against_filing_comes_first(diagnosis):
    assert "fork" in first_line(replace(diagnosis, toolchain=replace(diagnosis.toolchain, vendor="T-Head")))
    assert "stopped early" in first_line(replace(diagnosis, finished=False))
    assert "did not" in first_line(diagnosis, replace(REPRODUCED, reproduced=False, result="It did not."))


def test_it_has_the_trigger_the_values_the_neighbours_and_the_places(diagnosis):
    finding, url = diagnosis.findings[0], "https://github.com/apache/tvm/blob/abc1234/python/tvm/a.py#L7"
    finding.trigger = Trigger((Condition("the mode", "", ("with mode=a|b",), ("with mode=c", "with no mode")),))
    finding.source = [
        Place("python/tvm/a.py", "A.b", 7, "It converts it.", "likely", url),
        Place(None, "<b>", None, "*Why*", url="javascript:alert(1)"),
    ]
    text = issue_text(diagnosis, REPRODUCED, [], "", compare("y", np.array([1, 3]), np.array([2, 4]), 0, 0))
    assert text.splitlines()[0].endswith(r"MaxPool: wrong result with mode=a\|b")
    assert text.index("[1, 3]") < text.index("### Actual behavior") < text.index("[2, 4]")
    assert r"| the mode | with mode=a\|b | with mode=c; with no mode |" in text
    assert f"1. `A.b` in [`python/tvm/a.py:7`]({url}) (likely). It converts it." in text
    assert r"2. `<b>` (possible). \*Why\*" in text
    html = to_html(diagnosis)
    assert f'href="{url}"' in html and "javascript:" not in html and "&lt;b&gt;" in html


@pytest.mark.parametrize(
    ("other", "checked", "told"),
    [
        ({"version": "0.100.0"}, "compared", "Fixed in TVM 0.100.0"),
        ({"version": "0.9.0"}, "compared", "New in TVM 0.27"),
        ({"version": "0.100.0"}, "ran", None),  # The failure is a wrong result.
        ({"version": "0.100.0", "vendor": "T-Head"}, "compared", None),
        ({"version": "0.9.0", "dialect": "relay"}, "compared", None),
        ({}, "compared", None),
    ],
)
def test_only_another_version_of_the_same_tvm_tells_the_age_of_a_failure(diagnosis, other, checked, told):
    remedy = Remedy("Use x", "toolchain", False, checked, "", toolchain=replace(diagnosis.toolchain, **other))
    diagnosis.findings[0].remedies.append(remedy)
    for text in (first_line(diagnosis), summary(diagnosis), to_html(diagnosis)):
        assert told in text if told else "Fixed in" not in text and "New in" not in text
    found = as_json(diagnosis)["findings"][0]
    assert [key for key in ("fixed_in", "new_in") if found[key]] == ([f"{told.split()[0].lower()}_in"] if told else [])
