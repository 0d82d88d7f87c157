from dataclasses import replace

import pytest

from tvm_triage import Report
from tvm_triage.backends.build import Build
from tvm_triage.diagnosis.findings import Finding, Remedy
from tvm_triage.views.report import page, to_html
from views.drawn import HOSTILE, Page, diagnosis, hostile_diagnosis


def test_the_verdict_names_stage_pass_node_and_toolchain():
    bundle = Report(diagnosis())._repr_mimebundle_()
    shown = Page(bundle["text/html"])
    for words in ("TVM fails in Lower", "Node n5 (Relu)", "Check failed: a == b", "Acme's fork", "Node 6 of 12"):
        assert words in shown.text
    assert "n5" in bundle["text/plain"]


def test_it_uses_nothing_that_an_untrusted_notebook_drops():
    html = to_html(diagnosis())
    assert {"img", "pre"} <= Page(html).tags <= {"div", "span", "code", "pre", "b", "img", "details", "summary"}
    assert "var(" not in html


def test_it_is_the_same_for_the_same_findings_and_names_no_folder():
    def failing(folder, clock, seconds):
        error = f'File "{folder}/site-packages/tvm/ir.py", line 3\n[{clock}] {folder.split()[0]}/src/ir/a.cc:1: bad'
        return diagnosis(findings=[Finding("import", "error", "bad", error, culprits=["n1"])], seconds=seconds)

    html = to_html(failing("/home/ada/my env", "10:00:00", 1.0))
    assert html == to_html(failing("/opt/x", "11:11:11", 2.0))
    assert 'File "tvm/ir.py", line 3 src/ir/a.cc:1: bad' in Page(html).text


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"checked": "compared"}, "Healthy"),
        ({"checked": "ran"}, "Not all its results were compared"),
        ({"checked": "built"}, "was not run"),
        ({"finished": False}, "No verdict"),
        ({"build": Build(command=("trtexec", "{}"))}, "The check command passes"),
    ],
)
def test_healthy_is_said_only_as_far_as_it_was_checked(changes, said):
    text = Page(to_html(diagnosis(verdict="healthy", findings=[], **changes))).text
    assert said in text
    assert ("Healthy" in text) == (said == "Healthy")


def test_only_a_verified_remedy_is_called_so():
    remedies = [
        Remedy("Use the VM", "build", True, "compared", "matches", "vm.compile()"),
        Remedy("Generic schedule", "build", False, "built", "builds", "generic()"),
        Remedy("Opt level 0", "build", False, None, "same failure", "useless()"),
    ]
    text = Page(to_html(diagnosis(findings=[Finding("codegen", "error", "bad", remedies=remedies)]))).text
    assert "✓ verified Use the VM" in text and "○ built, not run Generic schedule" in text
    assert "Tried without success: 1 ✗ did not help Opt level 0" in text
    assert "vm.compile()" in text and "useless()" not in text


def test_doubts_and_further_findings_are_shown():
    first = replace(diagnosis().findings[0], flaky=True)
    second = Finding("run", "crash", "SIGFPE", culprits=["n9"])
    text = Page(to_html(diagnosis(findings=[first, second], finished=False, warnings=["No reference."]))).text
    for words in ("Flaky", "Unfinished", "Warning: No reference.", "TVM crashes while running the model, at n9"):
        assert words in text


def test_what_where_why_and_what_to_do_each_have_their_own_lines():
    finding = replace(diagnosis().findings[0], explanation="First statement.\nSecond statement.")
    shown = Page(to_html(diagnosis(findings=[finding], not_checked=["Tensors were not shrunk."])))
    lines = ["Where", "Why", "First statement.", "Second statement.", "What to do"]
    lines += ["Not checked", "Tensors were not shrunk."]
    assert [piece for piece in shown.pieces if piece in lines] == lines
    assert "Not checked" not in to_html(diagnosis())


def test_an_invalid_model_is_not_blamed_on_tvm():
    finding = Finding("model", "error", "bad input", culprits=["not in the graph"])
    text = Page(to_html(diagnosis(verdict="invalid", toolchain=None, findings=[finding]))).text
    assert "The model or its inputs are invalid" in text and "TVM was not run" in text and "TVM fails" not in text


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_users_text_stays_text_in_the_page_which_has_every_section():
    shown = Page(page(hostile_diagnosis()))
    shown.assert_inert()
    assert HOSTILE in "".join(shown.pieces)
    for section in ("The reduced model", "Passes of the reduced model", "Numerics", "TVM_LOG_DEBUG"):
        assert section in shown.pieces
