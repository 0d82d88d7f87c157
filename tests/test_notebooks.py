"""Every cell of every notebook runs twice, and each is committed in a state that reads well with no kernel.

A notebook that needs more than Relax says so in its metadata: "tvm_triage": {"needs": "relay" | "frameworks"}.
"""

import ast
import json
import re
from collections import Counter

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from nbclient.exceptions import CellExecutionError

from notebook_runner import (
    NOTEBOOKS,
    OUTPUT,
    RUN_THE_CELL,
    WIDGET,
    all_notebooks,
    execute,
    is_meant_to_fail,
    read,
    tidy,
    working_folder,
)

MAX_CELL_LINES = 10
MACHINE_PATH = re.compile(r"(?<![\w./~-])(/(home|Users|root|work|tmp|private|var/folders)/|[A-Z]:\\+Users)")
MARKS = {
    None: [pytest.mark.tvm],
    "relay": [pytest.mark.tvm, pytest.mark.relay],
    "frameworks": [pytest.mark.tvm, pytest.mark.relay, pytest.mark.frameworks],
}


def name_of(path):
    return path.relative_to(NOTEBOOKS).with_suffix("").as_posix()


def marks_of(path):
    return MARKS[read(path).metadata.get("tvm_triage", {}).get("needs")]


def cells_of(path, kind):
    return [cell for cell in read(path).cells if cell.cell_type == kind]


def prose_of(path):
    return "\n".join(cell.source for cell in cells_of(path, "markdown"))


def links_in(text):
    return re.findall(r"\]\((?!https?:)([^)#]+)", text)


def files_linked_from(path, text):
    return {(path.parent / link).resolve() for link in links_in(text)}


def syntax_of(path, keeps=lambda cell: True):
    """The body of a cell magic is the reader's script, and becomes a string here."""
    sources = [TransformerManager().transform_cell(cell.source) for cell in cells_of(path, "code") if keeps(cell)]
    return [node for source in sources for node in ast.walk(ast.parse(source))]


def names_set_by(cell):
    """The variables of loops are left out."""
    nodes = ast.walk(ast.parse(TransformerManager().transform_cell(cell.source)))
    targets = [target for node in nodes if isinstance(node, ast.Assign) for target in node.targets]
    found = (node for target in targets for node in ast.walk(target))
    return {node.id for node in found if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def readable_text(output):
    data = {kind: value for kind, value in output.get("data", {}).items() if not kind.startswith("image/")}
    return re.sub(
        r"base64,[\w+/=]+", "", json.dumps([data, output.get("text"), output.get("traceback")]).replace("\\n", " ")
    )


every_notebook = pytest.mark.parametrize("path", all_notebooks(), ids=name_of)
every_lesson = pytest.mark.parametrize(
    "path", [path for path in all_notebooks() if not name_of(path).startswith(("00", "answers/"))], ids=name_of
)


@pytest.mark.parametrize("path", [pytest.param(p, marks=marks_of(p), id=name_of(p)) for p in all_notebooks()])
def test_each_cell_runs_twice_and_its_files_stay_where_the_links_say(path, tmp_path):
    folder = working_folder(path, tmp_path)
    cells = [cell for cell in execute(path, folder).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    assert any(cell.outputs for cell in cells)
    written = [link for link in links_in(prose_of(path)) if link.startswith(f"{OUTPUT}/")]
    assert [link for link in written if not (folder / link).exists()] == []
    assert [file.name for file in folder.iterdir()] == ([OUTPUT] if written else [])


@every_notebook
def test_links_lead_to_files_that_ship_with_it(path):
    links = [link for link in links_in(prose_of(path)) if not link.startswith(f"{OUTPUT}/")]
    assert [link for link in links if not (path.parent / link).is_file()] == []


def test_the_first_lesson_links_to_all_others():
    first = NOTEBOOKS / "01-find-the-node.ipynb"
    others = {path for path in all_notebooks() if path != first and path.parent.name != "answers"}
    assert others - files_linked_from(first, prose_of(first)) == set()


@every_notebook
def test_is_committed_executed_from_top_to_bottom(path):
    nbformat.validate(read(path))
    cells = cells_of(path, "code")
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any(cell.outputs for cell in cells)


@every_notebook
def test_holds_no_error_widget_or_path_of_a_machine(path):
    assert read(path) == tidy(read(path)), "Run `make notebooks`."
    for cell in read(path).cells:
        assert not MACHINE_PATH.search(cell.source)
        for output in cell.get("outputs", ()):
            assert output.output_type != "error" or is_meant_to_fail(cell)
            assert not MACHINE_PATH.search(readable_text(output)), cell.source


@every_notebook
def test_cells_are_short_and_define_nothing(path):
    assert [cell.source for cell in cells_of(path, "code") if len(cell.source.splitlines()) > MAX_CELL_LINES] == []
    assert not any(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) for node in syntax_of(path))


@every_notebook
def test_deletes_nothing(path):
    called = {node.attr for node in syntax_of(path) if isinstance(node, ast.Attribute)}
    assert called.isdisjoint({"rmtree", "unlink", "rmdir", "remove"})


@every_notebook
def test_no_name_is_set_in_two_cells(path):
    """Otherwise a cell that runs out of order would use the wrong value, with no error."""
    names = Counter(name for cell in cells_of(path, "code") for name in names_set_by(cell))
    assert [name for name, count in names.items() if count > 1] == []


@every_notebook
def test_uses_only_the_public_package(path):
    nodes = syntax_of(path, lambda cell: not is_meant_to_fail(cell))
    imported = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert "tvm_triage" in imported
    assert [name for name in imported if re.match(r"tvm_triage\.|tvm\b|onnxruntime\b", name)] == []


@every_lesson
def test_asserts_what_it_says_and_ends_with_an_exercise_that_has_an_answer(path):
    answer = NOTEBOOKS / "answers" / path.name
    for notebook in (path, answer):
        assert any(isinstance(node, ast.Assert) for node in syntax_of(notebook))
    assert not any("tempfile" in cell.source for cell in cells_of(path, "code")), "A lesson's files must be visible."
    last_section = prose_of(path).rpartition("\n## ")[2]
    assert last_section.startswith("Exercise")
    assert answer in files_linked_from(path, last_section)
    assert path in files_linked_from(answer, prose_of(answer))
    questions = re.findall(r"^(\d+)\. ", last_section, re.MULTILINE)
    assert questions == re.findall(r"^## (\d+)\. ", prose_of(answer), re.MULTILINE) != []


def test_tidying_keeps_results_and_drops_what_needs_a_kernel():
    new = nbformat.v4.new_output
    printed = new("stream", name="stdout", text="kept")
    outputs = [new("stream", name="stderr", text="50%"), printed, new("display_data", {WIDGET: {"model_id": "1"}})]
    cell = nbformat.v4.new_code_cell("x", outputs=outputs, metadata={"execution": {}})
    notebook = tidy(
        nbformat.v4.new_notebook(cells=[cell], metadata={"language_info": {"name": "python", "version": "3"}})
    )
    assert notebook.cells[0].outputs == [printed, new("display_data", {"text/plain": RUN_THE_CELL})]
    assert notebook.cells[0].metadata == {}
    assert notebook.metadata.language_info == {"name": "python"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()", RuntimeError, "prints an exception"),
        ("open('once', 'x').close()", CellExecutionError, "FileExistsError"),
    ],
)
def test_a_cell_fails_if_it_prints_an_exception_or_cannot_be_run_again(source, error, words, tmp_path):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), tmp_path / "broken.ipynb")
    with pytest.raises(error, match=words):
        execute(tmp_path / "broken.ipynb", tmp_path)
