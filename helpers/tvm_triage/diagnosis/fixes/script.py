"""Writes build.py, which holds the recipe as a function. Runs it as its user would."""

import textwrap
from collections.abc import Mapping
from importlib import resources

from tvm_triage import scratch
from tvm_triage.backends.literals import FLATTEN
from tvm_triage.formats.corrections import definitions
from tvm_triage.formats.graph import UNKNOWN, Tensor
from tvm_triage.formats.shapes import is_size
from tvm_triage.logs.message import key_lines
from tvm_triage.probe.case import Case
from tvm_triage.probe.devices import run_script_of
from tvm_triage.probe.judge import leaves
from tvm_triage.probe.outcome import Outcome
from tvm_triage.runtime.exit_status import describe_status
from tvm_triage.search.fresh_inputs import Dimension, in_dtypes_of
from tvm_triage.worker.arrays import Value, load_values, save_values
from tvm_triage.worker.protocol import Code

SCRIPT, PREPARE = "build.py", "prepare.py"
MOST_ADDED_LINES = 12
HEADING = '''\
"""Builds the repaired model with TVM. steps.md says what was changed, and why.

    run = load()
    outputs = run({"name of an input": array, ...})
"""'''
CHECKED = '''\
def checked(given):
    """Return the inputs in order. Raise an error for any that this build was not made for."""
    if set(given) != set(INPUTS):
        raise ValueError(f"The inputs must be {list(INPUTS)}, not {list(given)}.")
    inputs, sizes = [], {}
    for name, (dtype, shape) in INPUTS.items():
        value = given[name] if dtype is None else np.asarray(given[name])
        if dtype is not None and value.dtype.name != dtype:
            raise ValueError(f"{name} must be {dtype}, not {value.dtype}.")
        if dtype is not None and shape is not None:
            pairs = list(zip(shape, value.shape))
            wanted = [sizes.setdefault(d, n) if isinstance(d, str) else n if d is None else d for d, n in pairs]
            if len(shape) != value.ndim or wanted != list(value.shape):
                known = "".join(f", {dim} = {n}" for dim, n in sizes.items() if dim in shape)
                raise ValueError(f"This build takes {name} of shape {shape}{known}, not {list(value.shape)}.")
        inputs.append(value)
    for (name, axis), (low, high) in LIMITS.items():
        size = np.shape(given[name])[axis]
        if size < low or (high is not None and size > high):
            allowed = f"{low} or more" if high is None else f"{low} to {high}"
            raise ValueError(f"This build takes a size of {allowed} in axis {axis} of {name}, not {size}.")
    return inputs'''
DRIVER = """\
import runpy, sys, traceback
from pathlib import Path
from arrays import load_values, save_values
sys.modules["tvm_triage"] = sys.modules["onnxruntime"] = None
run = runpy.run_path({script!r})["load"]()
for name in {names!r}:
    try:
        save_values(Path(name + ".out"), {{"outputs": run(load_values(Path(name)))}})
    except Exception:
        Path(name + ".error").write_text(traceback.format_exc())
"""


def build_files(case: Case, accepts: Mapping[str, Tensor], dimensions: list[Dimension]) -> dict[str, bytes]:
    """Return build.py and every file that it reads."""
    files, reader = case.model.for_its_user()
    prepare = {} if case.build.prepare is None else {PREPARE: case.build.prepare.encode()}
    for name in files:
        reader = Code(
            reader.imports, tuple(line.replace(f'"{name}"', f'str(HERE / "{name}")') for line in reader.lines)
        )
    return {SCRIPT: _text(case, reader, _input_tables(accepts, dimensions)).encode(), **files, **prepare}


def run_build_script(
    fixed: Case, files: dict[str, bytes], trials: list[Case], timeout: float
) -> list[dict[str, Value] | Outcome]:
    """Run build.py in a new process without tvm-triage. Return the outputs or the failure of each trial.

    If the process dies, the list ends with that trial.
    """
    folder = scratch.new_folder()
    try:
        paths = [folder / str(number) for number in range(len(trials))]
        for path, trial in zip(paths, trials, strict=True):
            save_values(path, in_dtypes_of(fixed.model.inputs, trial.model.inputs))
        driver = DRIVER.format(script=SCRIPT, names=list(map(str, paths))).encode()
        arrays = resources.files("tvm_triage.worker").joinpath("arrays.py").read_bytes()
        ran = run_script_of(fixed, files | {"check.py": driver, "arrays.py": arrays}, "check.py", timeout)
        results: list[dict[str, Value] | Outcome] = []
        for path, trial in zip(paths, trials, strict=True):
            if (error := path.with_suffix(".error")).exists():
                results.append(Outcome("run", "error", key_lines(fixed.model.scrubbed(error.read_text()))))
            elif path.with_suffix(".out").exists():
                results.append(_by_name(trial, load_values(path.with_suffix(".out"))["outputs"]))
            else:
                ending = "It did not finish in time." if ran.status is None else describe_status(ran.status)
                text = key_lines(fixed.model.scrubbed(ran.output)) if ran.status == 1 else ""
                return [*results, Outcome("run", "crash", text or ending)]
        return results
    finally:
        scratch.remove(folder)


def added_lines(before: Case, after: Case) -> str:
    """Return the first lines that a fix adds to the recipe, without the long text of the importer's corrections."""

    def lines(case: Case) -> list[str]:
        recipe, long = case.recipe(), definitions(case.build.corrections).lines
        parts = (recipe.convert, recipe.target, recipe.build, recipe.load, recipe.run)
        return [line.strip() for part in parts for line in part.lines if line not in long]

    old = lines(before)
    return "\n".join([line for line in lines(after) if line not in old][:MOST_ADDED_LINES])


def _by_name(trial: Case, outputs: list[Value]) -> dict[str, Value] | Outcome:
    expected, named = trial.expected or {}, {}
    if expected and len(outputs) != len(leaves(list(expected.values()))):
        return Outcome("numerics", "mismatch", f"{SCRIPT} gives {len(outputs)} outputs, which is not the right number.")
    for name in trial.model.output_names if expected else ():
        count = len(leaves(expected[name]))
        named[name] = outputs[:count] if isinstance(expected[name], list) or not count else outputs[0]
        outputs = outputs[count:]
    return named


def _text(case: Case, reader: Code, tables: list[str]) -> str:
    recipe, corrections = case.recipe(), definitions(case.build.corrections)
    convert = Code(
        recipe.convert.imports, tuple(line for line in recipe.convert.lines if line not in corrections.lines)
    )
    building = reader + convert + recipe.target + recipe.build + recipe.device + recipe.load
    running = Code((), ("inputs = checked(given)",)) + case.model.format.input_check() + recipe.run
    imports = (Code(("import numpy as np", "from pathlib import Path")) + building + running).imports
    # A framework must be imported before TVM. prepare.py is found only once its folder is on the path.
    late = [line for line in imports if line.startswith("from prepare ")]
    early = sorted({*imports, *(["import sys"] if late else [])} - {*late}, key=_import_order)
    late = ["sys.path.insert(0, str(HERE))", *late] if late else []
    run = ["def run(given):", _indented([*running.lines, "return arrays(result)"])]
    summary = '"""Build the model. Return a function from a dict of named arrays to the list of outputs."""'
    load = ["def load():", _indented([summary, *late, *building.lines, "", *run, "", "return run"])]
    constants = "\n".join(["HERE = Path(__file__).resolve().parent", *tables])
    head = "\n\n".join([HEADING, "\n".join(early), constants])
    return "\n\n\n".join([head, "\n".join(load), CHECKED, FLATTEN, *map(str.strip, corrections.lines)]) + "\n"


def _import_order(line: str) -> tuple[bool, bool, str]:
    return "tvm" in line, line.startswith("from "), line


def _indented(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def _is_name(dim: object) -> bool:
    return isinstance(dim, str) and dim != UNKNOWN


def _input_tables(accepts: Mapping[str, Tensor], dimensions: list[Dimension]) -> list[str]:
    """Return the lines that say which inputs build.py takes. TVM itself checks sequences, optionals and strings."""
    lines = ["# The dtype and the shape of each input. Sizes with the same name must be equal, and None is any size."]
    lines.append("INPUTS = {")
    for name, tensor in accepts.items():
        is_array = tensor.dtype == "bool" or str(tensor.dtype).startswith(("int", "uint", "float", "bfloat"))
        shape = tensor.shape and [dim if is_size(dim) or _is_name(dim) else None for dim in tensor.shape]
        lines.append(f"    {name!r}: ({tensor.dtype if is_array else None!r}, {[] if shape == () else shape!r}),")
    limits = {d.axes[0]: (d.low, d.high) for d in dimensions if d.problem and not d.is_pinned}
    about = "# The smallest and the largest size of an input's axis. Outside of these, the build was not right."
    return [*lines, "}", about, f"LIMITS = {limits!r}"]
