"""Decides which of the uploaded files a form selects, by their content, and says what becomes of the others."""

from pathlib import Path
from typing import NamedTuple

from tvm_triage.errors import InputError
from tvm_triage.formats.onnx.reading import read_graph, weight_files
from tvm_triage.formats.registry import FORMATS, format_of
from tvm_triage.formats.script import read_script
from tvm_triage.wording import listed

_MODEL_SUFFIXES = [".onnx", *(format_.suffix for format_ in FORMATS), ".pth", ".json", ".txt"]


class Choice(NamedTuple):
    selected: Path | None
    """None leaves the field as it is."""
    words: str = ""
    """Why the other files are not selected, or what is wrong with the selected one."""


def choose_model(paths: list[Path], current: Path | None) -> Choice:
    """Select an upload even if it cannot be read, so that the last model is never diagnosed in its place."""
    if current and current not in paths and {path.name for path in paths} <= {f.name for f in weight_files(current)}:
        if current.parent == paths[0].parent:
            return Choice(None, f"{_not_selected(paths)} It is kept beside {current.name}, as that model's weights.")
        return Choice(None, f"{_not_selected(paths)} Put it in the folder of {current.name}, or upload both.")
    problems = {path: _problem_as_model(path) for path in paths}
    chosen = min(paths, key=lambda path: (bool(problems[path]), [*_MODEL_SUFFIXES, path.suffix].index(path.suffix)))
    words = [f"{chosen.name} is selected, but it cannot be diagnosed. {problems[chosen]}"] if problems[chosen] else []
    if earlier := [file.name for file in weight_files(chosen) if file.exists() and file not in paths]:
        words.append(f"{chosen.name} takes its weights from an earlier upload: {listed(earlier)}.")
    if others := [path for path in paths if path != chosen]:
        words.append(f"{_not_selected(others)} The model is {chosen.name}, and other files are only kept beside it.")
    return Choice(chosen, " ".join(words))


def choose_inputs(paths: list[Path]) -> Choice:
    why = "The inputs are one file. To give several arrays, save them together with np.savez."
    return Choice(paths[0], f"{_not_selected(paths[1:])} {why}" if paths[1:] else "")


def choose_script(paths: list[Path], current: Path | None) -> Choice:
    """Select the script that no other imports."""
    is_beside = current is not None and current.parent == paths[0].parent
    imports = {path: _imports_of(path) for path in (*paths, *([current] if current and is_beside else []))}
    scripts = [path for path in paths if path.suffix.lower() == ".py" or imports[path]]
    imported = {name for names in imports.values() for name in names}
    first = [path for path in scripts if path.stem not in imported]
    if chosen := next(iter(first or ([] if is_beside and current not in paths else scripts)), None):
        others = [path for path in paths if path != chosen]
        why = f"The script is {chosen.name}, and other files are only kept beside it."
        return Choice(chosen, f"{_not_selected(others)} {why}" if others else "")
    why = "The script imports it." if scripts else "A script ends in .py, or is Python code with an import."
    if current and is_beside:
        return Choice(None, f"{_not_selected(paths)} {why} It is kept beside {current.name}.")
    return Choice(None, f"{_not_selected(paths)} {why} If a script reads it, upload that script too.")


def _not_selected(paths: list[Path]) -> str:
    return f"Not selected: {listed(path.name for path in paths)}."


def _problem_as_model(path: Path) -> str:
    try:
        if format_of(path) is FORMATS[-1]:  # It takes what no other format recognises.
            read_graph(path)
    except InputError as error:
        return str(error).replace(str(path), path.name)
    return ""


def _imports_of(path: Path) -> frozenset[str]:
    try:
        return read_script(path).imports
    except InputError:
        return frozenset()
