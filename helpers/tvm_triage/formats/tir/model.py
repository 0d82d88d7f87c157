"""A TIR function with values for its inputs. Each cut and each simpler version is a TVMScript file of its own."""

import ast
import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tvm_triage.backends.literals import text_block
from tvm_triage.errors import InputError
from tvm_triage.formats.anonymiser import Anonymiser
from tvm_triage.formats.changes.change import Neighbours
from tvm_triage.formats.changes.operands import converted
from tvm_triage.formats.changes.shapes import grown
from tvm_triage.formats.generated import random_like
from tvm_triage.formats.graph import Graph, Tensor
from tvm_triage.formats.model import CutError, Expose, Model, Reader, Reference, SecondReference, Shrinker
from tvm_triage.formats.program.file import TIMEOUT_SECONDS, ProgramFile
from tvm_triage.formats.program.model import FileModel
from tvm_triage.formats.saved_ir import SavedIr
from tvm_triage.formats.tir.cut import GIVEN, cut_function, pinned, tidied
from tvm_triage.formats.tir.format import Tir
from tvm_triage.formats.tir.function import Function
from tvm_triage.formats.tir.graph import buffer_of, graph_of, symbols_of
from tvm_triage.formats.tir.neighbours import Draft, aspects_of
from tvm_triage.formats.tir.reference import KernelReference
from tvm_triage.formats.tir.shrink import edits
from tvm_triage.formats.tir.sizes import Unknown, shape_of
from tvm_triage.runtime.exit_status import why_it_ended_early
from tvm_triage.runtime.jobs import run_job
from tvm_triage.runtime.processes import WorkerSpec
from tvm_triage.runtime.toolchains import Toolchain
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.disguise import Disguise
from tvm_triage.worker.kernel_messages import UNCHECKED, FitSchedule, KernelRead, ReadKernel, ScheduleStep, StepRefused
from tvm_triage.worker.protocol import Argument, Code, Cut, ModelSource

FILE = "model.py"
MOST_INLINE_LINES, DEFAULT_SIZE, FITTING_SECONDS = 36, 8, 60
SHRUNK = "The reduced function was also simplified, so its sizes and expressions differ from yours."


@dataclass(frozen=True)
class Origin:
    """What a function shares with all its cuts."""

    format: Tir
    name: str
    worker: WorkerSpec
    ill_formed: str
    warnings: tuple[str, ...] = ()


def sizes_of(function: Function, values: Mapping[str, Value]) -> dict[str, int]:
    """Return the value of each symbolic size and each integer parameter that these values decide."""
    sizes = {name: int(v) for name, v in values.items() if name not in function.buffers and v.dtype.kind in "iub"}
    for name in values.keys() & function.buffers.keys():
        pairs = zip(function.buffers[name].shape, values[name].shape, strict=False)
        sizes |= {symbol.id: size for symbol, size in pairs if isinstance(symbol, ast.Name)}
    return sizes


def read_kernel(file: ProgramFile, worker: WorkerSpec, entry: str | None) -> KernelRead:
    job = ReadKernel(ModelSource(file.format.name, str(file.path), entry=entry))
    with run_job(worker, job, timeout=TIMEOUT_SECONDS) as result:
        read = result.last(KernelRead)
        if read is None:
            raise InputError(f"The model cannot be read as {file.format.title}: {why_it_ended_early(result)}")
    return read


def function_in(read: KernelRead, entry: str) -> Function:
    text = read.text.replace("@I.ir_module", f"@I.ir_module({UNCHECKED})", 1) if read.ill_formed else read.text
    try:
        return Function.read(text, entry)
    except (SyntaxError, StopIteration, RecursionError):
        raise InputError(f"TVM's own print of {entry} is not TVMScript that tvm-triage can read.") from None


class TirModel(FileModel):
    format: Tir

    def __init__(
        self,
        origin: Origin,
        function: Function,
        inputs: dict[str, Value],
        sizes: Mapping[str, int],
        file: ProgramFile | None = None,
    ) -> None:
        """`sizes` are for the symbols that no input decides. Only the whole function has the user's own `file`."""
        self._origin, self.function, self.inputs, self._given_file = origin, function, inputs, file
        self.name, self.format = origin.name, origin.format
        self._sizes = dict.fromkeys(symbols_of(function), DEFAULT_SIZE) | dict(sizes) | sizes_of(function, inputs)
        self._known = dict(inputs)
        self._fitted: dict[object, tuple[ScheduleStep, ...]] = {}
        self._spent_edits: frozenset[object] = frozenset()

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.function)

    @property
    def reference_name(self) -> str:  # type: ignore[override]
        return self._evaluator.name

    @property
    def second_reference(self) -> SecondReference | None:
        def outputs(in_float64: bool) -> dict[str, Value] | None:
            return self._evaluator.values("float64") if in_float64 else None

        second = SecondReference("the same evaluator in float64", outputs, lambda *values: None)
        return None if self._evaluator.gap else second

    @property
    def has_free_sizes(self) -> bool:
        return bool(self._sizes)

    def spread(self) -> dict[str, Value]:
        return super().spread() if self._evaluator.gap else self._evaluator.values("spread") or {}

    def output_at(self, position: int) -> str:
        names = [parameter.name for parameter in self.function.parameters][position : position + 1]
        return next((name for name in self.output_names if buffer_of(name) in names), self.output_names[0])

    def source(self) -> ModelSource:
        inputs, written, arguments = self.graph.inputs, set(map(buffer_of, self.output_names)), []
        for name, is_scalar in ((p.name, bool(p.scalar_type)) for p in self.function.parameters):
            position = inputs.index(name) if name in inputs else None
            arguments.append(Argument(self._type(name), position, name in written, is_scalar))
        cut = None if self._given_file else Cut(self.graph.names, {})
        types = {name: self.graph.tensor(name) for name in inputs}
        source = ModelSource(self.format.name, str(self.file.path), types, self.output_names, cut, self.function.entry)
        return replace(source, arguments=tuple(arguments))

    def text(self) -> str:
        return self.function.text

    def values_of_stages(self, path: str) -> dict[str, Value] | None:
        return self._evaluator.values("outputs", path)

    def lines_left_in(self, reduced: Model) -> tuple[int, ...]:
        assert isinstance(reduced, TirModel)
        return self.function.lines_of(reduced.function)

    def fitting_steps(self, schedule: tuple[ScheduleStep, ...], setup: Code) -> tuple[ScheduleStep, ...]:
        if not schedule:
            return schedule
        if (schedule, setup) not in self._fitted:
            job = FitSchedule(self.source(), setup + self.format.backend.start_schedule, schedule)
            with run_job(self._origin.worker, job, timeout=FITTING_SECONDS) as result:
                refused = {event.position for event in result.every(StepRefused)}
            kept = tuple(step for position, step in enumerate(schedule) if position not in refused)
            self._fitted |= {(schedule, setup): kept, (kept, setup): kept}
        return self._fitted[schedule, setup]

    def cut(
        self, nodes: Collection[str], *, static: bool = False, expose: Expose = "ends", freeze: Collection[str] = ()
    ) -> "TirModel":
        function = cut_function(self.function, nodes, expose)
        function = pinned(function, self._sizes) if static else function
        if not self._sizes.keys() >= set(symbols_of(function)):
            raise CutError("A buffer that these nodes share with others has a size that changes inside a loop.")
        read = (tensor for name in self.graph.in_order(nodes) for tensor in self.graph.node(name).inputs)
        tensors = {buffer_of(tensor): tensor for tensor in reversed(list(read))}
        names = {name: tensors.get(name) or name.removesuffix(GIVEN) for name in graph_of(function).inputs}
        model = TirModel(self._origin, function, {name: self.value(t) for name, t in names.items()}, self._sizes)
        if expose == "apart" and any(len(n.inputs) != len(self.graph.node(n.name).inputs) for n in model.graph.nodes):
            raise CutError("A node that writes a part of a buffer cannot run apart.")
        return model

    @property
    def kernel(self) -> "TirModel":
        return self

    @property
    def shrinker(self) -> Shrinker:
        return Shrinker(self._smaller, SHRUNK)

    @cached_property
    def neighbours(self) -> Neighbours["TirModel"]:
        draft = Draft(self.function, self.inputs)
        return Neighbours(draft, aspects_of(draft, self._sizes), self._neighbour)

    def _neighbour(self, draft: Draft) -> "TirModel":
        model = TirModel(self._origin, draft.function, {}, self._sizes)
        types = {name: model._type(name) for name in model.graph.inputs}
        values = {name: grown(draft.inputs[name], dict(enumerate(kind.shape or ()))) for name, kind in types.items()}
        inputs = {name: converted(str(types[name].dtype), value) for name, value in values.items()}
        model = TirModel(self._origin, draft.function, inputs, self._sizes)
        if model._evaluator.gap or not model._evaluator.has_sound_accesses:
            raise CutError("The changed function is not known to be valid.")
        return model

    def _smaller(self) -> Iterator[tuple[object, "TirModel"]]:
        """Apply each edit. The search takes the first result that still fails, so earlier edits are spent."""
        spent = set(self._spent_edits)
        for edit in (edit for edit in edits(self.function) if edit.key not in spent):
            spent.add(edit.key)
            function = self.function.copy()
            edit.apply(function.definition)
            with contextlib.suppress(CutError):
                model = self._with_function(tidied(function))
                if model.text() != self.text() and not (edit.moves_accesses and self._is_sounder_than(model)):
                    model._spent_edits = frozenset(spent)
                    yield model.text(), model

    def _is_sounder_than(self, edited: "TirModel") -> bool:
        """An edit may keep the function's own bad access. Otherwise all its accesses have to be known as sound."""
        own, other = self.reference().problem, edited._evaluator
        return not other.has_sound_accesses and (bool(other.gap) or other.result.problem != own)

    def with_inputs(self, inputs: dict[str, Value]) -> "TirModel":
        """An integer parameter that is also the size of an input gets that size."""
        sizes = sizes_of(self.function, inputs)
        inputs = {name: np.asarray(sizes[name], v.dtype) if name in sizes else v for name, v in inputs.items()}
        model = TirModel(self._origin, self.function, inputs, self._sizes, self._given_file)
        model.has_generated_inputs = self.has_generated_inputs
        return model

    def with_pinned_axes(self, axes: Collection[tuple[str, int]]) -> "TirModel":
        symbols = {str((self.graph.tensor(name).shape or ())[axis]) for name, axis in axes}
        function = pinned(self.function, {name: size for name, size in self._sizes.items() if name in symbols})
        return self._with_function(function)

    @cached_property
    def anonymiser(self) -> Anonymiser["TirModel"]:
        return Anonymiser(self._disguised, self._declarations)

    def _declarations(self) -> tuple[list[str], set[str]]:
        """A node's operator is the function that it calls, in small letters."""
        names, functions = SavedIr(self._json).declarations()
        return names, {*functions, *map(str.lower, functions)}

    def _disguised(self, disguise: Disguise) -> "TirModel":
        file, entry = self.file.disguised_ir(self._json, disguise), disguise.name(self.function.entry)
        function = function_in(read_kernel(file, self._origin.worker, entry), entry)
        names = graph_of(function).inputs
        if len(names) != len(self.inputs):
            raise InputError("The copy of the function has other inputs.")
        given = {name: self.inputs[name] for name in self.graph.inputs}
        symbols = symbols_of(self.function)
        values = [value if name in symbols else disguise.value(name, value) for name, value in given.items()]
        sizes = {disguise.name(name): size for name, size in self._sizes.items()}
        return TirModel(self._origin, function, dict(zip(names, values, strict=True)), sizes, file)

    @cached_property
    def _json(self) -> str:
        return self.file.as_json(self.source())

    def flaws(self) -> list[str]:
        ill_formed, fault = self._origin.ill_formed, self.reference().bad_access
        found = [f"The function fails TVM's own check of well-formedness: {ill_formed}"] if ill_formed else []
        if fault is None or (self.has_generated_inputs and (self._sizes or fault.depends_on_data)):
            return found  # The function may be right for the inputs that it is meant for.
        return [*found, fault.text]

    def observed_graph(self) -> Graph:
        return self.graph

    def warnings(self) -> list[str]:
        return [*self._origin.warnings, *self._evaluator.warnings()]

    def bundle_files(self) -> dict[str, bytes]:
        return {FILE: self.text().encode()}

    def bundle_readers(self, toolchain: Toolchain) -> Iterator[Reader]:
        if self.text().count("\n") <= MOST_INLINE_LINES:
            yield Reader(Code((), (f"text = {text_block(self.text().strip())}",)) + self._parse)
        yield Reader(self.for_its_user()[1], (FILE,))

    def for_its_user(self) -> tuple[dict[str, bytes], Code]:
        return self.bundle_files(), Code((), (f'text = open("{FILE}", encoding="utf-8").read()',)) + self._parse

    @property
    def _parse(self) -> Code:
        parse = self.format.parse
        if self._origin.ill_formed and self.format.backend.is_current:
            return Code(parse.imports, (parse.lines[0].replace("(text)", f"(text, {UNCHECKED})"),))
        return parse

    @cached_property
    def file(self) -> ProgramFile:  # type: ignore[override]
        if self._given_file:
            return self._given_file
        file = ProgramFile(self.format, self.name, self._origin.worker)
        file.path.write_text(self.text(), encoding="utf-8")
        return file

    @cached_property
    def _evaluator(self) -> KernelReference:
        return KernelReference(self.file, self._origin.worker, self.source(), self.inputs)

    def reference(self) -> Reference:
        return self._evaluator.result

    @cached_property
    def _all_values(self) -> dict[str, Value]:
        """What each buffer holds at the end."""
        return {} if self.reference().outputs is None else self._values_after(self.graph.names)

    def _values_after(self, nodes: Collection[str]) -> dict[str, Value]:
        try:
            outputs = self.cut(nodes, expose="all").reference().outputs or {}
        except CutError:
            return {}
        return {buffer_of(name): value for name, value in outputs.items()}

    def _find_value(self, tensor: str) -> Value:
        name, is_last = buffer_of(tensor), buffer_of(tensor) == tensor or tensor in self.output_names
        if is_last and name in self._all_values:
            return self._all_values[name]
        # Without a reference, the failure is in every build. Indices have to be real, but it will show on any floats.
        if not self._all_values and "float" in str(self.graph.tensor(tensor).dtype):
            return random_like(self._type(name), np.random.default_rng(0))
        return self._values_after(self.graph.ancestors([self.graph.producer[tensor].name])).get(name)

    def _type(self, name: str) -> Tensor:
        """Return the type of a buffer or a scalar, with a number for each size."""
        if name not in self.function.buffers:
            return self.graph.tensor(name)
        buffer = self.function.buffers[name]
        try:
            return Tensor(buffer.dtype, shape_of(buffer.shape, self._sizes))
        except Unknown:
            raise CutError(f"The size of the buffer {name} cannot be computed from the inputs.") from None

    def _with_function(self, function: Function) -> "TirModel":
        """Return an edited function, with as much of each input as it still takes."""
        model = TirModel(self._origin, function, {}, self._sizes)
        if not model.output_names or not self.inputs.keys() >= set(model.graph.inputs):
            raise CutError("The edited function has no output, or needs a new input.")
        shapes = {name: model._type(name).shape or () for name in model.graph.inputs}
        inputs = {name: np.array(self.inputs[name][tuple(map(slice, shape))]) for name, shape in shapes.items()}
        return TirModel(self._origin, function, inputs, self._sizes)
