"""Another compiler's command, as a back end. It has no passes and no settings that a search could vary."""

from tvm_triage.backends.backend import PLAIN_LLVM, Backend, Importer
from tvm_triage.backends.build import Build
from tvm_triage.errors import InputError
from tvm_triage.worker.protocol import Recipe
from tvm_triage.worker.target_messages import TargetFacts


class CheckCommand(Backend):
    name, title, executors = "command", "the check command", ()
    is_current, uses_opt_level, has_passes = True, False, False

    def recipe(self, build: Build, importer: Importer, facts: TargetFacts = PLAIN_LLVM) -> Recipe:
        raise InputError("A check command builds the model itself, so there is no Python script for the build.")

    def may_fail_on_any_model(self, build: Build, stage: str | None) -> str:
        return "The check command fails"


COMMAND = CheckCommand()
