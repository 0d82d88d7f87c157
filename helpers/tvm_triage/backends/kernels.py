"""The recipe for TIR functions without a graph: their schedule, their build, and a call with room for the outputs."""

import json
from dataclasses import replace

from tvm_triage.backends.backend import PLAIN_LLVM, Backend, Importer, TvmBackend
from tvm_triage.backends.build import Build
from tvm_triage.backends.relax import RELAX
from tvm_triage.backends.relay import RELAY
from tvm_triage.backends.script_passes import block, call
from tvm_triage.errors import InputError
from tvm_triage.worker.protocol import Code, Recipe
from tvm_triage.worker.target_messages import TargetFacts

SWITCHES = {
    "VectorizeLoop": "disable_vectorize",
    "StorageRewrite": "disable_storage_rewrite",
    "CommonSubexprElim": "disable_cse_tir",
    "CommonSubexprElimTIR": "disable_cse_tir",
}
"""The PassContext option that switches each pass off. Both begin with the same package, tir or tirx."""
ALL_SWITCHED_OFF = (
    "known = tvm.transform.PassContext.list_configs()",
    f"config = {{str(name): True for name in known if name.endswith({tuple(dict.fromkeys(SWITCHES.values()))!r})}}",
)


def switch_of(pass_name: str) -> str | None:
    package, _, name = pass_name.rpartition(".")
    return f"{package}.{SWITCHES[name]}" if name in SWITCHES else None


class Kernels(TvmBackend):
    """Builds TIR with the TVM that has `graphs` as its back end for models."""

    title, executors, uses_opt_level = "TIR", ("vm",), False  # There is no choice: the function is called directly.

    def __init__(self, graphs: Backend, package: str, compiler: str, target_argument: str) -> None:
        self._graphs, self._package, self._compiler, self._target = graphs, package, compiler, target_argument
        self.name, self.is_current = graphs.name, graphs.is_current
        self.start_schedule = Code(("import tvm",), (f"sch = {package}.Schedule(mod)",))

    def recipe(self, build: Build, importer: Importer, facts: TargetFacts = PLAIN_LLVM) -> Recipe:
        return replace(super().recipe(build, importer, facts), backend="tir")

    def plainest_recipe(self, importer: Importer) -> Recipe:
        """Write the recipe with no schedule, and with every pass switched off that has a switch."""
        build = block("with tvm.transform.PassContext(opt_level=0, config=config):", self._compile_lines(Build()))
        return replace(self.recipe(Build(), importer), build=Code(("import tvm",), (*ALL_SWITCHED_OFF, *build)))

    def spell_target(self, target: str) -> object:
        return self._graphs.spell_target(target)

    def log_spec(self, stage: str | None, pass_name: str | None = None) -> str:
        return self._graphs.log_spec(stage, pass_name)

    def _build(self, build: Build) -> Code:
        usual = super()._build(build)
        usual = Code(tuple(line for line in usual.imports if line != self._unused_import(usual)), usual.lines)
        if not build.schedule:
            return usual
        steps = Code((), (*(step.text for step in build.schedule), "mod = sch.mod"))
        needs = sum((step.needs for step in build.schedule), Code())
        return needs + self.start_schedule + steps + usual

    def _unused_import(self, code: Code) -> str | None:
        return None if f"{self.name}." in "".join(code.lines) else f"from tvm import {self.name}"

    def _pass_line(self, name: str) -> str:
        return f"mod = {self._package.replace('s_tir', 'tirx')}.transform.{name}()(mod)"

    def _compile_lines(self, build: Build) -> list[str]:
        if build.pipeline:
            raise InputError("A pipeline is for a Relax model, and this is a TIR function. Leave the pipeline out.")
        prepare = [] if build.prepare is None else ["mod = prepare(mod, {})"]
        compiler = build.build_call or self._compiler
        return [*prepare, f"built = {call(compiler, 'mod', self._target, keywords=build.build_arguments)}"]

    def _load(self, build: Build, facts: TargetFacts) -> Code:
        lines = ('built.export_library("library.so")', 'built = tvm.runtime.load_module("./library.so")')
        return Code(("import tvm",), lines) if facts.kind == "c" else Code()

    def _load_on_board(self, build: Build, importer: Importer) -> Code:
        return Code((), ("built = library",))

    def _run(self, build: Build, importer: Importer) -> Code:
        outputs = [f"arguments[{position}]" for position in importer.written_arguments]
        lines = (
            'tensor = getattr(tvm.runtime, "tensor", None) or tvm.nd.array',
            f"arguments = [{importer.arguments}]",
            f"built[{json.dumps(importer.entry)}](*arguments)",
            f"result = [{', '.join(outputs)}]",
        )
        return Code(("import numpy as np", "import tvm"), lines)


KERNEL_BACKENDS = {
    RELAX.name: Kernels(RELAX, '(getattr(tvm, "s_tir", None) or tvm.tir)', "tvm.compile", "target"),
    RELAY.name: Kernels(RELAY, "tvm.tir", "tvm.build", "target=target"),
}
