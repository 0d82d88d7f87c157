"""The request to run a script, and its events. Both sides import this file, as they do protocol.py."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterable, Literal

from ..kernel_messages import ScheduleStep
from ..protocol import Code, Raised

NUMBERS_FOR_A_PROCESS = 10**9
"""The number of a call, divided by this, is the id of its process."""
REFUSING_EXECUTOR = "create_executor"
"""It refuses a module in other words than the build does, which a recipe calls."""
CallKind = Literal["import", "schedule", "pass", "build", "load", "run", "compare"]


@dataclass(frozen=True)
class Expression:
    """A value of the script as Python text. Its repr is that text, so it can stand among plain values."""

    text: str
    needs: Code = field(default_factory=Code)
    """The imports and the script's own definitions that the text uses."""
    is_own: bool = False
    """Whether it runs code that the script defines."""

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Context:
    """The arguments of a PassContext. The defaults are TVM's."""

    opt_level: int = 2
    required: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ScriptPass:
    """A pass that the script applies to the module."""

    name: str
    """TVM's name for it."""
    expression: Expression
    line: int | None = None
    """The script's line that applies it."""
    made_on_line: int | None = None
    sequence: int | None = None
    """Passes with the same number are in one Sequential."""
    context: Context | None = None
    """None means the context of the build."""
    in_target: bool = False
    """Whether it runs inside `with target:`."""


@dataclass(frozen=True)
class Author:
    """Who wrote a PrimFunc, or one of its blocks."""

    kernel: str = ""
    block: str = ""
    """Empty for the whole function."""
    file: str = ""
    """From the root of TVM's repository. Empty for the user's own code."""
    function: str = ""
    line: int = 0


@dataclass(frozen=True)
class Start:
    """A saved model from which the script's calls can be repeated."""

    format: str
    path: str
    input_names: tuple[str, ...]
    importer_arguments: dict[str, Any] = field(default_factory=dict)
    shapes: dict[str, Any] = field(default_factory=dict)
    input_types: tuple[Any, ...] = ()
    """The shape and the dtype of each input, for a model that does not hold them."""
    passes_done: int = 0
    """How many of the record's passes have been applied to this model already."""
    is_module: bool = False
    """Whether it is TVM's own IR."""
    is_scheduled: bool = False
    """Whether the record's schedule has been applied to this model already."""
    takes_names: bool = False
    """Whether its inputs are matched by name. Otherwise they are matched by position."""
    backend: str = ""
    """Whether the script used Relay or Relax for it, since one TVM can hold both. Empty for TIR."""
    may_follow_passes: bool = False
    """The script applied passes before this module was saved. One that is in no record may have made it."""
    authors: tuple[Author, ...] = ()
    has_kernels: bool = False
    stages: str = ""
    """A file with the tensors of TE that te.create_prim_func made this module of."""


@dataclass(frozen=True)
class Record:
    """The calls that lead from a model to one of the script's modules, builds or runs."""

    starts: tuple[Start, ...] = ()
    """The earliest comes first."""
    gap: str = ""
    """If there is no start: why."""
    lines: dict[str, int] = field(default_factory=dict)
    """The script's line for each kind of call."""
    setup: tuple[Expression, ...] = ()
    """The script's changes to TVM, such as the functions that it registers."""
    schedule: tuple[ScheduleStep, ...] = ()
    passes: tuple[ScriptPass, ...] = ()
    context: Context = field(default_factory=Context)
    target: str | None = None
    build_number: int | None = None
    """Tells the script's builds apart. None before a build."""
    build_call: str | None = None
    build_arguments: dict[str, Any] = field(default_factory=dict)
    executor: str | None = None
    executor_options: dict[str, Any] = field(default_factory=dict)
    entry: str | None = None
    inputs: str | None = None
    """The file with the run's inputs, under the names that the built function gives them."""
    lowered_to: str | None = None
    """The less exact float type that the script's passes made the module compute in, if any."""


@dataclass(frozen=True)
class RunScript:
    path: str
    """The file whose lines the events name."""
    module: str | None
    """The module to run, as `python -m` does. None runs the file."""
    arguments: tuple[str, ...]
    import_folder: str
    """The first entry of sys.path."""
    framework: str | None
    """A package to import before TVM."""
    timeout: float
    """For one call of TVM."""
    plain_llvm: dict[str, Any]
    """The target that `llvm` stands for, by back end."""
    lines: tuple[int, ...] = ()
    """For a script that we wrote: which line of the user's cell each of its lines stands for, or 0 for none."""

    def line_among(self, places: Iterable[tuple[str, int | None]]) -> int | None:
        """Return the first of these files and lines that is in the user's script."""
        own = (line for file, line in places if file == self.path and line)
        shown = (self.lines[line - 1] for line in own if line <= len(self.lines)) if self.lines else own
        return next(filter(None, shown), None)


@dataclass(frozen=True)
class CallBegan:
    number: int
    kind: CallKind
    function: str
    line: int | None
    record: Record


@dataclass(frozen=True)
class CallEnded:
    number: int
    record: Record


@dataclass(frozen=True)
class CallRaised:
    """TVM raised an error. The script may have caught it."""

    call: CallBegan | None
    """None if the error did not come from a call that we record."""
    line: int | None
    error: Raised
    is_expected: bool = False
    """Whether the script tests that TVM raises here, as with pytest.raises."""


@dataclass(frozen=True)
class Compared:
    """The script compared an output of TVM with something."""

    records: tuple[Record, ...]
    """Two if it compared two runs."""
    output: int
    """Which output of the first record's run."""
    expected: str
    """The file with the other side's value."""
    rtol: float
    atol: float
    agreed: bool
    is_required: bool
    """Whether the script stops if the two sides differ. Otherwise it only looks at the answer."""
    line: int | None


@dataclass(frozen=True)
class RunsLeftOut:
    """The script makes runs so quickly that some are not written down."""


@dataclass(frozen=True)
class Stuck:
    """A call of TVM has not returned within the time-out."""

    line: int | None
    call: CallBegan | None


@dataclass(frozen=True)
class OtherTvm:
    """The script was about to import another TVM than the toolchain's, and was ended."""

    variables: dict[str, str]
    """The environment variables with which a toolchain would have that TVM."""


@dataclass(frozen=True)
class ScriptStopped:
    """An error has ended the script, or one of its tests."""

    how: Literal["TVM's error", "assertion", "mistake", "crash"]
    line: int | None = None
    message: str = ""
    advice: str = ""
    """What to change, if the error shows that."""
    printed_bytes: int = 0
    """How much the script had printed before."""
    key: str = ""
    """See key_of() in endings.py."""


@dataclass(frozen=True)
class ScriptEnded:
    """The script's own code has ended, with or without an error. Its threads and atexit handlers may still run."""
