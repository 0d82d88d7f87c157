"""Builds a model once, and evaluates the program after each step of that build."""

from __future__ import annotations

import contextlib
import functools
import warnings
from dataclasses import replace
from typing import Any, Callable, Sequence

import numpy as np
import tvm

from . import level_messages as messages
from .arrays import Value, load_values, save_values
from .compile import add_to_pass_contexts, check_options
from .evaluate.kernel.errors import DEPENDENT_ITERATIONS, BadAccess, OutsideBuffer
from .evaluate.problems import CannotEvaluate, UndefinedResult
from .evaluate.with_kernels import Kernels, evaluate_relax, evaluate_relay
from .events import Events
from .frontends.tvmscript import symbol_of
from .level_messages import BuildStep, EvaluateLevels, LevelEvaluated, LevelsFound, values_file
from .options import last_line
from .protocol import INPUTS, StepBegan
from .recipe import RecipeRun, backend_named, to_numpy
from .snapshots import Program, Snapshots, functions_of, is_kernel

INTRINSICS = "LowerIntrin"


def run(job: EvaluateLevels, events: Events) -> None:
    warnings.simplefilter("ignore")
    script = RecipeRun(job.build.model, job.build.recipe)
    backend, recipe = backend_named(script.recipe.backend), script.recipe
    check_options(job.build, script, backend)
    snapshots = Snapshots(events, script.source.entry if recipe.backend != "relay" and script.source.entry else "main")
    backend.watch_functions(job.build, events, snapshots)
    script.load_model(events)
    script.execute(recipe.convert)
    evaluator = _Evaluator(job, script, snapshots.entry, load_values(events.folder / INPUTS))
    snapshots.see(script.variables["mod"])
    add_to_pass_contexts(snapshots.instrument(gating=False))
    with contextlib.suppress(Exception):  # The probe has reported it.
        script.execute(recipe.build)
    evaluator.is_built = "built" in script.variables
    evaluator.checks_form = not evaluator.is_built and (recipe.backend == "relay" or not snapshots.kernels.changes)

    programs = snapshots.programs(BuildStep("importer"), script.variables["target"])
    late = snapshots.kernels.later_passes
    programs += _with_intrinsics_lowered(programs[-1], late) if evaluator.is_built else []
    has_graph = programs[0].graph is not None
    runs_kernels = has_graph and evaluator.is_built and job.build.last_step == "run"
    steps = [program.step for program in programs] + ([BuildStep("codegen", late)] if runs_kernels else [])
    events.emit(LevelsFound(tuple(steps), (*snapshots.graphs.later_passes, *(() if runs_kernels else late))))

    def report(position: int, program: Program) -> object:
        outputs, fault, note = evaluator.evaluate(program)
        if outputs is not None:
            save_values(events.folder / values_file(position), {"outputs": outputs})
        events.emit(LevelEvaluated(position, outputs is not None, fault, note))
        return fault, _as_bytes(outputs)

    _evaluate_where_it_changes(programs, report)
    if runs_kernels:
        events.emit(StepBegan("run"))
        report(len(programs), replace(programs[-1], kernels=_machine_code(script, programs[-1])))


def _evaluate_where_it_changes(programs: Sequence[Program], report: Callable[[int, Program], object]) -> None:
    """Evaluate the last level of each kind, and bisect between any two whose results differ."""
    result_at = functools.lru_cache(maxsize=None)(lambda position: report(position, programs[position]))

    def fill(low: int, high: int) -> None:
        if result_at(low) != result_at(high) and high - low > 1:
            fill(low, (low + high) // 2)
            fill((low + high) // 2, high)

    kinds = [program.step.kind for program in programs]
    ends = [0, *(position for position, kind in enumerate(kinds) if kinds[position + 1 : position + 2] != [kind])]
    for low, high in zip(ends, ends[1:]):
        fill(low, high)


def _as_bytes(value: Value) -> object:
    if isinstance(value, (list, tuple)):
        return list(map(_as_bytes, value))
    return None if value is None else (value.dtype, value.shape, value.tobytes())


def _with_intrinsics_lowered(last: Program, late: Sequence[str]) -> list[Program]:
    """This pass also rewrites integer division. In the build it runs on kernels that we cannot evaluate."""
    with contextlib.suppress(Exception):
        (name,) = (name for name in late if name.endswith(INTRINSICS))
        lowered = getattr(backend_named("tir").PASSES, INTRINSICS)()(tvm.IRModule(last.kernels))
        return [Program(BuildStep("kernel pass", (name,)), last.graph, functions_of(lowered))]
    return []


def _machine_code(script: RecipeRun, last: Program) -> dict[str, Any]:
    """Return a function for each kernel of the build, which takes numpy's arrays."""
    built, to_tensor = script.variables["built"], getattr(tvm.runtime, "tensor", None) or tvm.nd.array
    script.execute(script.recipe.device)
    library = functools.lru_cache(maxsize=None)(lambda: built.jit() if hasattr(built, "jit") else built.lib)

    def call(symbol: str, arguments: list[Any]) -> None:
        device = script.variables["device"]
        given = [to_tensor(a, device) if isinstance(a, np.ndarray) else np.asarray(a).item() for a in arguments]
        library().get_function(symbol, True)(*given)
        for array, tensor in zip(arguments, given):
            if isinstance(array, np.ndarray) and array.flags.writeable:
                array[...] = tensor.numpy()

    return {name: functools.partial(call, symbol_of(f) or name) for name, f in (last.kernels or {}).items()}


class _Evaluator:
    def __init__(self, job: EvaluateLevels, script: RecipeRun, entry: str, inputs: dict[str, Value]) -> None:
        self._script, self._entry, self._inputs = script, entry, inputs
        self._backend = script.recipe.backend
        self.is_built = self.checks_form = False
        if self._backend == "relay":  # Its build binds the weights, and drops the inputs that nothing reads.
            names = job.parameter_names or [one.name_hint for one in script.variables["mod"]["main"].params]
            weights = {
                name: to_numpy(w) if hasattr(w, "numpy") else w for name, w in script.variables["params"].items()
            }
            self._by_name = {**weights, **dict(zip(names, (inputs[name] for name in script.source.inputs)))}

    def evaluate(self, program: Program) -> tuple[Value, str, str]:
        """Return the outputs or None, the program's fault, and a note. Only a bad form can make a build fail."""
        if self.checks_form and program.kernels is None and not self._is_well_formed(program.graph):
            return None, messages.ILL_FORMED, ""
        outputs, fault, note = self._run(program)
        return outputs, fault if self.is_built else "", note or fault

    def _run(self, program: Program) -> tuple[Value, str, str]:
        own = functions_of(program.graph) if program.kernels is None else program.kernels
        kernels = Kernels({name: f for name, f in own.items() if program.kernels or is_kernel(f)})
        try:
            outputs = self._outputs(program.graph, kernels)
        except BadAccess as error:
            return None, messages.OUTSIDE if isinstance(error, OutsideBuffer) else messages.UNWRITTEN, str(error)
        except UndefinedResult as error:
            return None, messages.UNDEFINED, str(error)
        except CannotEvaluate as error:
            while isinstance(error.__context__, CannotEvaluate):
                error = error.__context__
            return None, messages.RACE if str(error) == DEPENDENT_ITERATIONS else "", str(error)
        except Exception as error:  # A program in the middle of a build may hold anything.
            return None, "", f"The evaluator failed: {last_line(error)}"
        return outputs, messages.UNWRITTEN if kernels.has_unwritten_results else "", ""

    def _outputs(self, graph: Any, kernels: Kernels) -> Value:
        if self._backend == "relay":
            arguments = [self._by_name[parameter.name_hint] for parameter in graph["main"].params]
            return evaluate_relay(graph, kernels, arguments)

        def call(*arguments: Any) -> Any:
            values = [to_numpy(argument) for argument in arguments]
            if graph is not None:
                return evaluate_relax(graph, kernels, self._entry, values)
            kernels.run(self._entry, values)
            return [tensor.copyfrom(value) for tensor, value in zip(arguments, values) if hasattr(tensor, "copyfrom")]

        # The recipe's own lines make the arguments, and call us in place of the build.
        stand_in = RecipeRun(self._script.source, self._script.recipe)
        stand_in.variables = {**self._script.variables, "device": tvm.cpu()}
        stand_in.variables.update(machine={self._entry: call}, built={self._entry: call})
        return stand_in.run(self._inputs)

    def _is_well_formed(self, graph: Any) -> bool:
        return graph is None or backend_named(self._backend).is_well_formed(graph)
