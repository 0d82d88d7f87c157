"""Writes repro.py: the recipe that the probe ran, up to the step that fails, with its model and its inputs."""

import math
from dataclasses import dataclass

from tvm_triage.backends.literals import FLATTEN, ArrayFile, comment
from tvm_triage.formats.model import Reader
from tvm_triage.probe.case import Case
from tvm_triage.probe.judge import leaves
from tvm_triage.probe.outcome import Outcome
from tvm_triage.runtime.toolchains import ToolchainInfo
from tvm_triage.worker.protocol import Code, Step

SCRIPT, PREPARE, INPUTS, EXPECTED = "repro.py", "prepare.py", "inputs.npz", "expected.npz"
WRONG = "TVM's result is wrong"
LONGEST_COMMENT = 116


@dataclass(frozen=True)
class Script:
    text: str
    needs: tuple[str, ...]
    """The other files of the bundle that it reads."""
    first_check_line: int = 0
    """The failure counts only from this line on, such as where the script checks TVM's output."""
    name: str = SCRIPT


def data_files(case: Case, failure: Outcome) -> dict[str, bytes]:
    """Return the reduced model and its data as files, even if the script holds them as text."""
    inputs, expected = ArrayFile(INPUTS), ArrayFile(EXPECTED)
    for name, value in case.model.inputs.items():
        inputs.expression(name, value)
    if failure.symptom == "mismatch":
        for name, value in _expected(case).items():
            expected.expression(name, value)
    prepare = {} if case.build.prepare is None else {PREPARE: case.build.prepare.encode()}
    return case.model.bundle_files() | inputs.files() | expected.files() | prepare


def write_script(case: Case, failure: Outcome, toolchain: ToolchainInfo, reader: Reader) -> Script:
    inputs, expected = ArrayFile(INPUTS), ArrayFile(EXPECTED)
    sections = [watchdog(failure), *sections_up_to(failure.last_step, case, reader, inputs)]
    text = assembled(heading(failure, toolchain), sections)
    checks = "\n" + "\n".join(_assertions(case, failure, expected)) + "\n" if failure.symptom == "mismatch" else ""
    needs = [*reader.files, *(file.name for file in (inputs, expected) if file.is_read)]
    if case.build.prepare is not None and failure.last_step != "import":
        needs.append(PREPARE)
    return Script(text + checks, tuple(needs), text.count("\n") + 1 if checks else 0)


def sections_up_to(last_step: Step, case: Case, reader: Reader, inputs: ArrayFile) -> list[Code]:
    recipe = case.recipe()
    sections = [reader.code + recipe.convert]
    if last_step != "import":
        sections.append(recipe.target + recipe.build)
    if last_step in ("load", "run"):
        sections[-1] += recipe.device + recipe.load
    if last_step == "run":
        sections.append(inputs_code(case, inputs) + recipe.run)
    return sections


def assembled(comments: list[str], sections: list[Code]) -> str:
    # A framework must be imported before TVM, and its import comes first in the sections.
    imports = sorted(sum(sections, Code()).imports, key=lambda line: ("tvm" in line, line.startswith("from ")))
    head = "\n".join([*comments, *imports])
    return "\n\n".join([head, *paragraphs(sections)]) + "\n"


def paragraphs(sections: list[Code]) -> list[str]:
    return ["\n".join(section.lines) for section in sections if section.lines]


def heading(failure: Outcome, toolchain: ToolchainInfo) -> list[str]:
    message = next(iter(failure.message.splitlines()), "")
    # Python looks for an encoding in the first two lines' comments, so the user's text comes third.
    lines = [f"Seen on {toolchain}.", f"It fails at the {failure.stage} stage:", message[:LONGEST_COMMENT]]
    return [comment(line) for line in lines]


def watchdog(failure: Outcome) -> Code:
    lines = {
        "hang": f"faulthandler.dump_traceback_later({math.ceil(failure.seconds)}, exit=True)  # Shows where it hangs.",
        "crash": "faulthandler.enable()  # Shows where it crashes.",
    }
    return Code(("import faulthandler",), (lines[failure.symptom],)) if failure.symptom in lines else Code()


def inputs_code(case: Case, file: ArrayFile) -> Code:
    expressions = [file.expression(name, case.model.inputs[name]) for name in case.model.source().inputs]
    if len(expressions) < 2:
        return Code(("import numpy as np",), (f"inputs = [{''.join(expressions)}]",))
    return Code(("import numpy as np",), ("inputs = [", *(f"    {expression}," for expression in expressions), "]"))


def _expected(case: Case) -> dict[str, object]:
    return case.expected or case.model.reference().outputs or {}


def _assertions(case: Case, failure: Outcome, file: ArrayFile) -> list[str]:
    """Check only the first wrong output, because the others may be random or differ by rounding."""
    lines = [FLATTEN, ""]
    wrong, expected = failure.judgement.wrong[0], _expected(case)
    given = {name: leaves((failure.outputs or {}).get(name)) for name in case.model.output_names}
    if wrong.tensor not in expected:  # A sequence of another length.
        count = sum(len(leaves(expected[name]) if name in expected else given[name]) for name in given)
        return [*lines, f'assert len(arrays(result)) == {count}, "{WRONG}: another number of tensors"']
    right = leaves(expected[wrong.tensor])
    item = next(index for index, leaf in enumerate(right) if leaf.tobytes() == wrong.expected.tobytes())
    before = sum(len(given[name]) for name in list(given)[: list(given).index(wrong.tensor)])
    key = f"{wrong.tensor}.{item}" if isinstance(expected[wrong.tensor], list) else wrong.tensor
    source = "the expected outputs" if case.expected else case.model.reference_name
    is_exact = not (wrong.rtol or wrong.atol)
    check = "array_equal(actual, expected" if is_exact else f"allclose(actual, expected, {wrong.rtol}, {wrong.atol}"
    return [
        *lines,
        f"actual = arrays(result)[{before + item}]",
        f"expected = {file.expression(key, right[item])}  {comment(f'From {source}.')}",
        "assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (",
        f'    f"{WRONG}: {{actual.dtype}}{{actual.shape}}, not {{expected.dtype}}{{expected.shape}}"',
        ")",
        f'np.testing.assert_{check}, err_msg="{WRONG}")',
    ]
