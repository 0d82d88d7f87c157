"""Runs each cell twice, and writes the notebook back without what differs between runs or needs a kernel to show.

python tests/notebook_runner.py [PATH...]
"""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

from tvm_triage.cli.notebooks import OUTPUT

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
WIDGET = "application/vnd.jupyter.widget-view+json"
RUN_THE_CELL = "This is interactive: run the cell to use it."
REPEAT = "repeat"
KERNEL = {"name": "tvm-triage-lessons", "display_name": "Python 3 (tvm-triage lessons)", "language": "python"}
RUNS_A_SCRIPT = ("tt.run(", "%triage")
# The notebook's own imports must not find this folder.
SHARE_JOBS = f"""import sys
sys.path.append({str(Path(__file__).parent)!r})
get_ipython().extension_manager.load_extension("shared_jobs")
sys.path.pop()
del sys"""
# A first use of the Relay toolchain installs it.
CELL_TIMEOUT = 1800


def all_notebooks(folder=NOTEBOOKS):
    skipped = {".ipynb_checkpoints", OUTPUT}
    return sorted(path for path in folder.rglob("*.ipynb") if skipped.isdisjoint(path.relative_to(folder).parts))


def read(path):
    return nbformat.read(path, as_version=4)


def is_meant_to_fail(cell):
    """Jupyter goes on after a cell with this tag. It stands for the reader's own TVM code."""
    return "raises-exception" in cell.metadata.get("tags", ())


def without_results(notebook):
    """Clear the committed outputs and counts, so that a cell that is not run cannot pass for one that was."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return notebook


def with_each_cell_twice(notebook):
    """Follow each code cell with a copy of it, as a reader who runs it again does."""
    cells = []
    for cell in notebook.cells:
        cells.append(cell)
        if cell.cell_type == "code":
            cells.append(nbformat.v4.new_code_cell(cell.source, metadata={**cell.metadata, REPEAT: True}))
    notebook.cells = cells
    return notebook


def without_repeats(notebook):
    notebook.cells = [cell for cell in notebook.cells if REPEAT not in cell.metadata]
    executed = [cell for cell in notebook.cells if cell.get("execution_count")]
    for count, cell in enumerate(executed, 1):
        for counted in (cell, *(output for output in cell.outputs if "execution_count" in output)):
            counted.execution_count = count
    return notebook


def working_folder(path, home):
    """Make an empty folder in `home` that stands to the data as the notebook's own does."""
    folder = home / "notebooks" / (path.parent.relative_to(NOTEBOOKS) if path.is_relative_to(NOTEBOOKS) else "")
    folder.mkdir(parents=True)
    (home / "data").symlink_to(NOTEBOOKS.with_name("data"))
    return folder


def execute(path, folder):
    """Run each cell twice in `folder`, and return the notebook with the first results. The file is left as it is."""
    with tempfile.TemporaryDirectory() as sockets:
        # Over TCP, kernels that start together can pick the same port.
        config = Config(KernelManager={"transport": "ipc", "ip": str(Path(sockets, "kernel"))})
        notebook = NotebookClient(
            with_each_cell_twice(without_results(read(path))),
            config=config,
            kernel_name=KERNEL["name"],
            extra_arguments=[f"--IPKernelApp.exec_lines={SHARE_JOBS}"],
            timeout=CELL_TIMEOUT,
            record_timing=False,
            store_widget_state=False,
            resources={"metadata": {"path": str(folder)}},
        ).execute()
    for cell in notebook.cells:
        if is_meant_to_fail(cell) and not any(output.output_type == "error" for output in cell.outputs):
            raise RuntimeError(f"A cell of {path.name} is meant to fail, and does not:\n{cell.source}")
        if any(call in cell.source for call in RUNS_A_SCRIPT):  # The script's own traceback is passed on.
            continue
        # One raised in a thread, or in some displays, does not fail its cell, and tidying would hide it.
        for output in cell.get("outputs", ()):
            if output.get("name") == "stderr" and "Traceback (most recent" in output.text:
                raise RuntimeError(f"A cell of {path.name} prints an exception:\n{cell.source}\n{output.text}")
    return tidy(without_repeats(notebook))


def tidy(notebook):
    notebook.metadata.pop("widgets", None)
    notebook.metadata.kernelspec = KERNEL
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = [_portable(output) for output in cell.outputs if _is_kept(output)]
    return notebook


def _is_kept(output):
    """A line of progress leaves an output without data."""
    return output.get("name") != "stderr" and output.get("data") != {}


def _portable(output):
    """A traceback holds the paths of this machine, and a widget needs a kernel."""
    if output.output_type == "error":
        output.traceback = [f"{output.ename}: {output.evalue}"]
    if WIDGET in output.get("data", {}):
        return nbformat.v4.new_output("display_data", {"text/plain": RUN_THE_CELL})
    return output


def main(arguments):
    given = [Path(argument).resolve() for argument in arguments] or [NOTEBOOKS]
    for place in given:
        for path in all_notebooks(place) if place.is_dir() else [place]:
            print(f"Executing {path.name}", flush=True)
            with tempfile.TemporaryDirectory() as home:
                nbformat.write(execute(path, working_folder(path, Path(home))), path)


if __name__ == "__main__":
    main(sys.argv[1:])
