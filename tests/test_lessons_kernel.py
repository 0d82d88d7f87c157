"""The lessons' own kernel, which is installed with the package."""

import shutil

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

from notebook_runner import KERNEL, all_notebooks, read
from tvm_triage.lessons import INTERRUPTED

pytestmark = pytest.mark.slow

INTERRUPT = "import signal; signal.raise_signal(signal.SIGINT)"
CELLS = [
    "first = 1",
    "second = first + 1",
    "assert second == 2",
    "1 / 0",
    f"try:\n    {INTERRUPT}\nexcept KeyboardInterrupt:\n    best_so_far = 0",
    "assert best_so_far",
]


@pytest.fixture
def run(tmp_path):
    """Runs a cell, and returns the lines of its error."""

    def run_cell(source):
        messages = []
        client.execute_interactive(source, output_hook=messages.append, timeout=120)
        return [line for m in messages if m["msg_type"] == "error" for line in m["content"]["traceback"]]

    manager, client = start_new_kernel(startup_timeout=120, kernel_name=KERNEL["name"], cwd=tmp_path)
    yield run_cell
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_one_line_says_which_cell_was_skipped_or_interrupted_and_other_errors_stay(run, tmp_path):
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS))), tmp_path / "a.ipynb")
    (tmp_path / "damaged.ipynb").write_text("{")

    def cell_to_run(source):
        (line,) = run(source)
        return line.split("`")[1]

    assert cell_to_run(CELLS[1]) == cell_to_run(CELLS[2]) == CELLS[0]
    assert len(run("my_own_mistake")) > 1
    assert run(CELLS[0]) == []
    assert cell_to_run(CELLS[2]) == CELLS[1]
    assert run(CELLS[1]) == run(CELLS[2]) == []
    assert len(run(CELLS[3])) > 1
    assert run(CELLS[4]) == []
    assert cell_to_run(CELLS[5]) == "try:"
    assert run(INTERRUPT) == [INTERRUPTED]


def test_in_a_new_kernel_each_later_cell_of_each_lesson_asks_for_the_first(run, tmp_path):
    for path in all_notebooks():
        shutil.copy(path, tmp_path / "lesson.ipynb")
        first, *later = (cell.source for cell in read(path).cells if cell.cell_type == "code")
        for source in later:
            lines = run(source)
            assert lines == [] or (len(lines) == 1 and first.splitlines()[0] in lines[0]), (path.name, source)
        run("%reset -f")
