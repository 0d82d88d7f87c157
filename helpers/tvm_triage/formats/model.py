"""The interface through which the other layers see a model of any format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from tvm_triage.errors import InputError
from tvm_triage.formats.anonymiser import Anonymiser
from tvm_triage.formats.flow import Flow
from tvm_triage.formats.format import Format
from tvm_triage.formats.graph import Graph, Node, Tensor
from tvm_triage.paths import Scrubber
from tvm_triage.runtime.toolchains import Toolchain
from tvm_triage.worker.arrays import Value
from tvm_triage.worker.kernel_messages import ScheduleStep
from tvm_triage.worker.protocol import Code, ModelSource

Expose = Literal["ends", "all", "apart"]
"""A cut's outputs: the tensors that it does not use; every tensor; or every tensor, with each node run on its own."""
Edit = Literal["pads", "defaults", "wider dtype", "one dtype", "result dtype", "barrier", "fold", "decompose"]
"""The ways to rewrite a node without changing what it computes."""


def type_of(value: Value) -> Tensor:
    if not isinstance(value, np.ndarray):
        return Tensor("optional" if value is None else "sequence")
    return Tensor("string" if value.dtype.kind in "OSU" else value.dtype.name, value.shape)


def has_no_finite_value(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 0 and not np.isfinite(value).any()


class CutError(InputError):
    """These nodes cannot be cut out, because the value of a tensor that they read is unknown."""


@dataclass(frozen=True)
class Reference:
    """The result of running a model on the reference."""

    outputs: dict[str, Value] | None
    problem: str = ""
    rejected: bool = False
    """The model or its inputs are at fault. With no outputs and no rejection, the reference lacks something."""
    is_fallback: bool = False
    """The outputs are the second reference's, because the first has this `problem`."""


@dataclass(frozen=True)
class Flaw:
    """A fault of the model itself, which TVM does not refuse."""

    text: str
    spoils_results: bool = False
    """Whatever happens when the model runs says nothing about TVM."""


@dataclass(frozen=True)
class Reader:
    """The lines of repro.py that load a model, and the files of the bundle that they read."""

    code: Code
    files: tuple[str, ...] = ()


class Model(ABC):
    """A model together with values for its inputs. It never changes.

    A method that names an Ability is called only if the model's format declares that ability.
    """

    name: str
    format: Format
    inputs: dict[str, Value]
    reference_name: str
    second_reference_name = ""
    has_generated_inputs = False

    @property
    @abstractmethod
    def graph(self) -> Graph: ...

    @property
    @abstractmethod
    def output_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def source(self) -> ModelSource: ...

    @abstractmethod
    def text(self) -> str:
        """Return the model for people to read, without its large weights."""

    @abstractmethod
    def cut(
        self, nodes: Collection[str], *, static: bool = False, expose: Expose = "ends", freeze: Collection[str] = ()
    ) -> "Model":
        """Return a model of only these nodes. Each tensor that they need from outside gets its real value.

        Dimensions that are symbolic in this model stay symbolic, unless `static`. A node whose If or Loop is not
        among `nodes` is lifted out of it. The outside tensors in `freeze` become constants rather than inputs.
        """

    @abstractmethod
    def reference(self) -> Reference: ...

    @abstractmethod
    def value(self, tensor: str) -> Value:
        """Return the reference's value of any tensor. Raise CutError if there is none."""

    @abstractmethod
    def spread(self) -> dict[str, Value]:
        """Return how far each output element moves when the inputs change by a few rounding errors."""

    @abstractmethod
    def observed_graph(self) -> Graph:
        """Return the graph, with its missing types filled in from the values seen so far."""

    @abstractmethod
    def warnings(self) -> list[str]: ...

    @abstractmethod
    def bundle_files(self) -> dict[str, bytes]:
        """Return the model with its weights, by file name."""

    @abstractmethod
    def bundle_readers(self, toolchain: Toolchain) -> Iterator[Reader]:
        """Yield the most readable first. The next one is tried if repro.py does not fail in the same way."""

    @abstractmethod
    def with_pinned_axes(self, axes: Collection[tuple[str, int]]) -> "Model":
        """Return the model with these axes of its inputs fixed, at the sizes that `inputs` has."""

    @abstractmethod
    def for_its_user(self) -> tuple[dict[str, bytes], Code]:
        """Return the whole model as files, with its own weights and names, and the lines that load them."""

    def as_given(self) -> "Model":
        """Undo as_tvm_ir()."""
        return self

    def as_tvm_ir(self) -> "Model | None":
        """Return what TVM's importer makes of a framework's model, if cuts can be made from that instead."""
        return None

    def bypassed(self, node: str, source: str) -> "Model | None":
        """Remove a node, and let the readers of its result read its input `source`. None if the format cannot."""
        return None

    def uncalled_functions(self) -> tuple[str, ...]:
        """Name the graph functions that TVM builds with the model, although its entry function never calls them."""
        return ()

    def flaws(self) -> list[Flaw]:
        return []

    def fitting_steps(self, schedule: tuple[ScheduleStep, ...], setup: Code) -> tuple[ScheduleStep, ...]:
        """Return the steps that apply to this model, once `setup` has run. A cut may lack the others' blocks."""
        return schedule

    def lines_left_in(self, reduced: "Model") -> tuple[int, ...]:
        """For a kernel, return the lines of text() whose statements are still in a model that was made from it."""
        return ()

    def output_at(self, position: int) -> str:
        """Name the output at this position among the arrays that a script's run gave."""
        return self.output_names[min(position, len(self.output_names) - 1)]

    def shrinking_key(self) -> object:
        """Return what tells this model apart from the others that smaller() yields."""
        shapes = (np.shape(value) for value in self.inputs.values() if not isinstance(value, list))
        return (*shapes, *(tensor.shape for tensor in self.graph.tensors.values() if tensor.constant))

    def rejected_node(self) -> str | None:
        """Return the node at which the reference rejects this model, if that is known."""
        return None

    def plain_constants(self) -> dict[str, tuple[str, str]]:
        """Return the tensor and the form of each constant that the importer treats as a node, by that node's name."""
        return {}

    def outline(self) -> bytes | None:
        """Return a file that Netron can draw, without the large weights."""
        return None

    def is_random(self, node: Node) -> bool:
        return self.format.operators.is_random(node)

    def why_allowed(self, node: Node, inputs: list[Value], expected: list[Value], actual: list[Value]) -> str | None:
        """Say why the format's specification allows both results of a node. The lists are by position."""
        return None

    def with_inputs(self, inputs: dict[str, Value]) -> "Model":
        """Return the same model with other input values."""
        raise NotImplementedError

    def second_opinion(self, in_float64: bool = False) -> dict[str, Value] | None:
        """Ability.SECOND_OPINION: return the outputs of another implementation than the reference."""
        raise NotImplementedError

    def with_edge_values(self) -> Iterator[tuple[str, "Model"]]:
        """Ability.EDGE_VALUES: yield the model with each kind of rare input that it allows, and that kind's name."""
        raise NotImplementedError

    def smaller(self) -> Iterator["Model"]:
        """Ability.SHRINK: yield the same nodes on smaller tensors, the smallest first. Some will be invalid."""
        raise NotImplementedError

    def edited(self, edit: Edit, nodes: Collection[str]) -> "Model | None":
        """Ability.EDIT: rewrite these nodes. Return None if the edit applies to none of them."""
        raise NotImplementedError

    def with_dtype_replaced(self, old: str, new: str) -> "Model":
        """Ability.EDIT: use another dtype everywhere, also for the inputs and the outputs."""
        raise NotImplementedError

    def expanded(self, operator: str) -> "Model | None":
        """Ability.EDIT: replace an operator with the simpler ones that define it, if there are any."""
        raise NotImplementedError

    def in_other_opsets(self, operator: str) -> Iterator[tuple[int, "Model"]]:
        """Ability.EDIT: yield the model in each common opset that defines this operator differently."""
        raise NotImplementedError

    def save(self, path: Path) -> None:
        """Ability.EDIT: write the model for its user."""
        raise NotImplementedError

    @cached_property
    def anonymiser(self) -> "Anonymiser[Model] | None":
        """None if the format cannot replace its weights and names."""
        return None

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.graph, self.format.operators)

    def scrubbed(self, text: str) -> str:
        """Remove this machine's paths from a text, but keep the model's names that look like paths."""
        return Scrubber((*self.graph.names, *self.graph.tensors))(text)

    def has_value(self, tensor: str) -> bool:
        try:
            self.value(tensor)
        except CutError:
            return False
        return True

    def value_or_none(self, tensor: str) -> Value:
        return self.value(tensor) if self.has_value(tensor) else None

    def feedable(self, nodes: Collection[str]) -> list[str]:
        """Return those of `nodes` that can be cut out together."""
        kept: list[str] = []
        made: set[str] = set()
        for node in map(self.graph.node, self.graph.in_order(nodes)):
            if all(not t or t in made or self.graph.tensor(t).constant or self.has_value(t) for t in node.inputs):
                kept.append(node.name)
                made.update(node.outputs)
        return kept
