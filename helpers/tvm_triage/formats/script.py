"""The user's script, and what its source says about the toolchain that it needs."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tvm_triage.backends import BACKENDS
from tvm_triage.errors import InputError
from tvm_triage.files import PathLike, as_path, is_text, read_head, where_we_looked
from tvm_triage.formats.registry import FORMATS
from tvm_triage.runtime.toolchains import own
from tvm_triage.worker.live.messages import LiveError, Written

BUILD_CALLS = {"build", "compile", "create_executor", "jit"}
GENERATORS = re.compile(r"frontend|topi|(emit_|call_)?te|create_prim_func|load_json|training|rewrite\w*|bind_\w+")


@dataclass(frozen=True)
class Script:
    path: Path
    name: str
    arguments: tuple[str, ...]
    folder: Path
    """Where it runs."""
    import_folder: Path
    """Where its own modules are."""
    imports: frozenset[str]
    """The dotted names that it and its sibling modules import, or reach as tvm.NAME."""
    builds: bool
    """Whether its source has a call that may be a build."""
    defines_tests: bool
    """Whether it has test functions that it never calls."""
    module: str | None = None
    """The module that is run, as by `python -m`. `path` is then its file, or the first file among its arguments."""
    generates_ir: bool = False
    """Whether it may let TVM write its module: a frontend, TOPI or a rewrite."""
    written: Written | None = None
    """Set if we wrote the script, from a notebook's cell and its variables."""
    error: LiveError | None = None
    """The notebook's error that the script is only there to repeat."""

    @property
    def text(self) -> str:
        """The text that a report's line numbers refer to."""
        if self.written:
            return self.written.cell
        return self.path.read_text(encoding="utf-8-sig", errors="replace") if self.path.is_file() else ""

    @property
    def framework(self) -> str | None:
        """The package that has to be loaded before TVM."""
        packages = {name.partition(".")[0].replace("torchvision", "torch") for name in self.imports}
        return next((format_.framework for format_ in FORMATS if format_.framework in packages), None)

    def toolchain_for(self, asked: str | None) -> str:
        """Choose the back end that the script imports. Otherwise that of the user's own TVM, or current TVM."""
        used = {name.split(".")[1] for name in self.imports if name.startswith("tvm.")}
        backends = [backend for name, backend in BACKENDS.items() if name == asked or (not asked and name in used)]
        if not asked and backends and all(own.holds(backend.name) for backend in backends):
            backends = []
        backend = backends[0] if backends else BACKENDS[own.dialect() or next(iter(BACKENDS))]
        has_format = any(f.backend is backend and f.framework == self.framework for f in FORMATS)
        return backend.toolchain_for(asked, self.framework if has_format else None)

    def place(self, line: int | None) -> str:
        return f"Line {line} of {self.name}" if line else self.name


def read_script(source: PathLike, arguments: Sequence[object] = (), cwd: PathLike | None = None) -> Script:
    path = as_path(source).absolute()
    if not os.path.lexists(path):
        raise InputError(f"There is no file {os.fspath(source)}.{where_we_looked(source)}")
    if not is_text(read_head(path, "script")):
        raise InputError(f"{path.name} is not a Python script. For a model's file, use diagnose.")
    if path.suffix == ".ipynb":
        raise InputError(f"{path.name} is a notebook. Put its code in a .py file, or in a cell under %%triage.")
    return script_at(path, arguments, path.parent if cwd is None else _folder(cwd), path.resolve().parent)


def read_module(name: str, arguments: Sequence[object] = (), cwd: PathLike | None = None) -> Script:
    """Read what `python -m NAME` would run. For pytest and its like, that is the files among the arguments."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"-m takes the name of a module, such as pytest, and not {name!r}.")
    folder = _folder("." if cwd is None else cwd)
    files = _files_for(f"{name}.__main__", folder) or _files_for(name, folder)
    for word in (str(word).partition("::")[0] for word in arguments):
        if word and os.path.isdir(folder / word):  # noqa: PTH112
            files += sorted((folder / word).glob("test_*.py"))
        elif word.endswith(".py") and os.path.isfile(folder / word):  # noqa: PTH113
            files.append(folder / word)
    files = [Path(os.path.normpath(file)) for file in files or sorted(folder.glob("test_*.py")) or [folder / name]]
    return replace(script_at(files[0], arguments, folder, folder, files[1:]), module=name)


def from_notebook(written: Written, error: LiveError | None = None) -> Script:
    script = script_at(Path(written.path), (), Path.cwd(), Path.cwd())
    generates_ir = script.generates_ir or 0 in written.lines  # We do not see how a carried module was made.
    return replace(script, name="The cell", written=written, error=error, generates_ir=generates_ir)


def script_at(
    path: Path, arguments: Sequence[object], folder: Path, import_folder: Path, more_files: Sequence[Path] = ()
) -> Script:
    imports: set[str] = set()
    words_used: set[str] = set()
    files, builds = [path, *more_files], False
    for file in files:
        for node in _nodes_of(file):
            names = set(_imported_by(node)) - imports
            imports |= names
            files += [sibling for name in names for sibling in _files_for(name, import_folder) if sibling not in files]
            function = node.func if isinstance(node, ast.Call) else None
            builds |= getattr(function, "attr", getattr(function, "id", None)) in BUILD_CALLS
            words_used |= {getattr(node, "attr", ""), *(word for name in names for word in name.split("."))}
    words = tuple(map(str, arguments))
    script = Script(path, path.name, words, folder, import_folder, frozenset(imports), builds, _defines_tests(path))
    return replace(script, generates_ir=any(map(GENERATORS.fullmatch, words_used)))


def _folder(cwd: PathLike) -> Path:
    if not os.path.isdir(as_path(cwd)):  # noqa: PTH112
        raise InputError(f"The script cannot run in {os.fspath(cwd)}: there is no such folder.")
    return as_path(cwd).resolve()


def _defines_tests(path: Path) -> bool:
    nodes = list(_nodes_of(path))
    tests = {node.name for node in nodes if isinstance(node, ast.FunctionDef) and node.name.startswith("test")}
    used = {getattr(node, "attr", getattr(node, "id", None)) for node in nodes}
    return bool(tests) and not used & {*tests, "main"}


def _nodes_of(file: Path) -> Iterator[ast.AST]:
    """A syntax error is left for the toolchain's Python to find, because its version may differ."""
    try:
        return ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError, OSError):
        return iter(())


def _imported_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(str(module), names):
            return [module, *(f"{module}.{alias.name}" for alias in names)]
        case ast.Attribute(ast.Name("tvm"), name):
            return [f"tvm.{name}"]
    return []


def _files_for(name: str, folder: Path) -> list[Path]:
    base = folder.joinpath(*name.split("."))
    candidates = (base.with_name(f"{base.name}.py"), base / "__init__.py")
    return [] if name.partition(".")[0] == "tvm" else [file for file in candidates if file.is_file()]
