"""test_repro.py: tests for TVM's own suite, of the reduced model and of its failing neighbours.

Each goes on past the failure and compares the results, because a fix that only silences an error must not pass.
It starts from the model and not from the module before the pass, because an earlier pass may be the one to fix.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tvm_triage.backends.literals import FLATTEN, ArrayFile, comment
from tvm_triage.export.script import (
    EXPECTED,
    INPUTS,
    PREPARE,
    WRONG,
    Script,
    assembled,
    heading,
    paragraphs,
    sections_up_to,
    watchdog,
)
from tvm_triage.formats.model import Reader
from tvm_triage.probe.case import Case
from tvm_triage.probe.compare import is_float, least_exact
from tvm_triage.probe.judge import leaves, random_nodes
from tvm_triage.probe.outcome import Outcome
from tvm_triage.probe.prober import furthest_step
from tvm_triage.runtime import toolchains
from tvm_triage.runtime.toolchains import ToolchainInfo
from tvm_triage.search.oracle import Failing
from tvm_triage.wording import counted
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.protocol import Code

TEST = "test_repro.py"
MOST_OPERATORS, LONGEST_NAME = 3, 80
IN_OWN_FOLDER = Code(("import os",), ("monkeypatch.chdir(os.path.dirname(os.path.abspath(__file__)))",))
MAIN = 'if __name__ == "__main__":\n    import tvm.testing\n\n    tvm.testing.main()'
COMPARE = f'''\
def assert_right(actual, expected, rtol=0, atol=0):
    types = f"{{actual.dtype}}{{actual.shape}}, not {{expected.dtype}}{{expected.shape}}"
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), f"{WRONG}: {{types}}"
    if rtol or atol:
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg="{WRONG}")
    else:
        np.testing.assert_array_equal(actual, expected, err_msg="{WRONG}")'''


@dataclass(frozen=True)
class _Test:
    name: str
    body: Code
    files: dict[str, bytes]
    checks: int
    """How many of the body's last lines compare the results."""

    def text(self) -> str:
        body = "\n".join((IN_OWN_FOLDER + self.body if self.files else self.body).lines)
        return f"def {self.name}({'monkeypatch' if self.files else ''}):\n{indented(body)}"


@dataclass(frozen=True)
class Regression:
    script: Script
    files: dict[str, bytes]
    """The files that it reads."""
    tests: tuple[str, ...]
    """The names of its functions. The first is for the reduced model, and the others are for its neighbours."""
    compares: bool
    """False if the first test has no reference, or cannot run the model on this machine."""

    @property
    def extent(self) -> str:
        """Say what it proves when it passes."""
        more = f", and has tests for {counted(len(self.tests) - 1, 'failing neighbour')}" if self.tests[1:] else ""
        if self.compares:
            return f"It compares the results with the reference{more}."
        return f"It compares no result of the reduced model{more}. So a fix that gives wrong numbers may pass it."


def regression(
    failing: Failing, reader: Reader, neighbours: Iterable[tuple[str, Failing]], toolchain: ToolchainInfo
) -> Regression:
    """`reader` is the one with which repro.py has failed."""
    first = _test(_name(failing.case, failing.outcome), failing, reader, "")
    tests = {first.name: first}
    for number, (phrase, neighbour) in enumerate(neighbours, 1):
        name = _identifier(f"{first.name} {phrase}")
        name += f"_{number}" if name in tests else ""
        own = next(neighbour.case.model.bundle_readers(toolchains.resolve(neighbour.case.build.toolchain)))
        tests[name] = _test(name, neighbour, own, f"neighbour{number}_")
    has_checks, has_files = any(test.checks for test in tests.values()), any(test.files for test in tests.values())
    imports = [Code(test.body.imports) for test in tests.values()] + [Code(IN_OWN_FOLDER.imports * has_files)]
    head = assembled(heading(failing.outcome, toolchain), imports).rstrip()
    parts = [head, *([FLATTEN, COMPARE] if has_checks else []), first.text()]
    first_check_line = "\n\n\n".join(parts).count("\n") + 2 - first.checks
    text = "\n\n\n".join([*parts, *(test.text() for test in tests.values() if test is not first), MAIN]) + "\n"
    files = {name: content for test in tests.values() for name, content in test.files.items()}
    script = Script(text, tuple(files), first_check_line if failing.outcome.symptom == "mismatch" else 0, TEST)
    return Regression(script, files, tuple(tests), bool(first.checks))


def runner(test: str) -> str:
    """Return code that runs one test without pytest. os.chdir stands in for monkeypatch.chdir, its only fixture."""
    return f"import os, test_repro; test = test_repro.{test}; test(*[os] * test.__code__.co_argcount)"


def _test(name: str, failing: Failing, reader: Reader, prefix: str) -> _Test:
    """`prefix` keeps the files of one test apart from those of the others."""
    case, last_step = failing.case, furthest_step(failing.case)
    inputs, expected = ArrayFile(prefix + INPUTS), ArrayFile(prefix + EXPECTED)
    model_files = case.model.bundle_files() if reader.files else {}
    files = {prefix + file: model_files[file] for file in reader.files}
    lines = reader.code.lines
    for file in reader.files:
        lines = tuple(re.sub(rf"""(?<=["']){re.escape(file)}(?=["'])""", prefix + file, line) for line in lines)
    reader = replace(reader, code=replace(reader.code, lines=lines))
    sections = [watchdog(failing.outcome), *sections_up_to(last_step, case, reader, inputs)]
    if failing.outcome.symptom == "hang":
        sections.append(Code((), ("faulthandler.cancel_dump_traceback_later()",)))
    checks = list(_checks(case, failing.outcome, expected)) if last_step == "run" else []
    sections.append(Code((), ("actual = arrays(result)", *checks) if checks else ("# No result is compared here.",)))
    for arrays in (inputs, expected):
        files |= arrays.files() if arrays.is_read else {}
    files |= {} if case.build.prepare is None else {PREPARE: case.build.prepare.encode()}
    text = "\n\n".join(paragraphs(sections))
    return _Test(name, Code(sum(sections, Code()).imports, (text,)), files, len(checks) + bool(checks))


def _checks(case: Case, failure: Outcome, file: ArrayFile) -> Iterator[str]:
    """Compare each output that has one right value. The user's expected outputs are shared only for a wrong result."""
    is_given = bool(case.expected) and failure.symptom == "mismatch"
    expected, graph = (case.expected if is_given else case.model.reference().outputs) or {}, case.model.graph
    unsure = {tensor for name in graph.descendants(random_nodes(case)) for tensor in graph.node(name).outputs}
    unsure -= {difference.tensor for difference in failure.judgement.wrong}
    unsure |= {difference.tensor for difference in failure.judgement.rounding}
    values = {name: expected.get(name, (failure.outputs or {}).get(name)) for name in case.model.output_names}
    flat = [(name, item, leaf) for name, value in values.items() for item, leaf in enumerate(leaves(value))]
    compared = [
        (index, name, item, leaf) for index, (name, item, leaf) in enumerate(flat) if name in expected.keys() - unsure
    ]
    if not compared and not failure.judgement.wrong:
        return
    yield f'assert len(actual) == {len(flat)}, "{WRONG}: another number of tensors"'
    yield comment(f"From {'the expected outputs' if is_given else case.model.reference_name}.")
    for index, name, item, leaf in compared:
        right = file.expression(f"{name}.{item}" if isinstance(values[name], list) else name, leaf)
        rtol, atol = _tolerance(case, failure, name, leaf)
        yield f"assert_right(actual[{index}], {right}{f', {rtol}, {atol}' if rtol or atol else ''})"


def _tolerance(case: Case, failure: Outcome, name: str, expected: Value) -> tuple[float, float]:
    """Take the diagnosis's own tolerance. Without one, allow for the least exact float type in the model."""
    if wrong := next((d for d in failure.judgement.wrong if d.tensor == name and d.kind == "values"), None):
        return wrong.rtol, wrong.atol
    dtype = least_exact(tensor.dtype for tensor in case.model.graph.tensors.values()) if is_float(expected) else ""
    return case.tolerance.for_values(expected, dtype)


def indented(code: str) -> str:
    """Indent all lines but those inside a string, which that would change."""
    strings = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant | ast.JoinedStr))
    inside = {number for node in strings for number in range(node.lineno, node.end_lineno or 0)}
    return "\n".join(line if n in inside or not line else f"    {line}" for n, line in enumerate(code.split("\n")))


def _name(case: Case, failure: Outcome) -> str:
    operators = list(dict.fromkeys(node.op.rpartition(".")[2] for node in case.model.graph.nodes))[:MOST_OPERATORS]
    return _identifier(" ".join(["test", *operators, failure.pass_name or failure.stage or ""]))


def _identifier(words: str) -> str:
    words = re.sub(r"(?<![\w)])-(?=\d)", "minus ", re.sub("(?<=[a-z])(?=[A-Z])", " ", words))
    return "_".join(re.findall("[a-z0-9]+", words.lower()))[:LONGEST_NAME]
