"""What a script wants of a comparison, as read from its source."""

import contextlib
import runpy
import sys
import textwrap

import pytest

from tvm_triage.worker.capture.intent import expects_an_error, use_of_check


def answers(tmp_path, text):
    found = []

    def allclose():
        found.append(use_of_check(sys._getframe(1), "allclose"))
        return False

    def build():
        found.append(expects_an_error())
        raise ValueError

    (tmp_path / "script.py").write_text("import pytest, sys\n" + textwrap.dedent(text))
    with contextlib.suppress(AssertionError, SystemExit, ValueError):
        runpy.run_path(str(tmp_path / "script.py"), {"allclose": allclose, "build": build})
    return found[0]


@pytest.mark.parametrize(
    ("text", "use"),
    [
        ("assert allclose()", "required"),
        ("assert (\n  allclose()\n), 'wrong'", "required"),
        ("assert all(allclose() for _ in 'ab')", "required"),
        ("if not allclose():\n  raise ValueError", "required"),
        ("if allclose():\n  print('ok')\nelse:\n  sys.exit(1)", "required"),
        ("same = allclose()\nprint(same)\nassert same", "required"),
        ("def same():\n  return allclose()\nassert same()", "required"),
        ("close = allclose\nassert close()", "required"),
        ("print(allclose())", "looked at"),
        ("if not allclose():\n  print('wrong')", "looked at"),
        ("if not allclose():\n  sys.exit(0)", "looked at"),
        ("for _ in 'ab':\n  if not allclose():\n    break", "looked at"),
        ("assert not allclose()", ""),
        ("print('it has changed:', not allclose())", ""),
        ("assert allclose() == False", ""),
        ("assert any(allclose() for _ in 'ab')", ""),
        ("if allclose():\n  raise ValueError", ""),
        ("for _ in 'ab':\n  if allclose():\n    break", ""),
        ("for _ in 'ab':\n  done = allclose()\n  if done:\n    break", ""),
        ("while not allclose():\n  break", ""),
        ("same = lambda: allclose()\nassert not same()", ""),
    ],
)
def test_a_comparison_counts_as_the_script_uses_it(tmp_path, text, use):
    assert answers(tmp_path, text) == use


@pytest.mark.parametrize(
    ("text", "is_expected"),
    [
        ("with pytest.raises(ValueError):\n  build()", True),
        ("def f():\n  build()\npytest.raises(ValueError, f)", True),
        ("try:\n  build()\n  assert False\nexcept ValueError:\n  pass", True),
        ("try:\n  build()\nexcept ValueError:\n  pass\nelse:\n  pytest.fail('no error')", True),
        ("try:\n  build()\nexcept ValueError as error:\n  print(error)", False),
        ("try:\n  build()\nexcept ValueError:\n  raise", False),
        ("try:\n  status = build()\n  sys.exit(status)\nexcept KeyboardInterrupt:\n  pass", False),
        ("try:\n  build()\n  raise SystemExit(0)\nexcept ValueError:\n  pass", False),
        ("build()", False),
    ],
)
def test_an_error_is_expected_only_if_the_script_fails_without_it(tmp_path, text, is_expected):
    assert answers(tmp_path, text) is is_expected
