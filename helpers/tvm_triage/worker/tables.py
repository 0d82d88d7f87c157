"""What the front ends other than ONNX's share: a model's nodes by name, and the carrying out of a cut."""

from __future__ import annotations

import importlib.util
import shlex
import sys
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Callable, Iterable

from .events import OptionError

NEEDS = {
    "relay": ("relay", None),
    "relax": ("relax", None),
    "torchscript": ("relay", "torch"),
    "exported": ("relax", "torch"),
    "mxnet": ("relay", "mxnet"),
}
MOST_TYPED = 300
PIP = {"torch": "torch", "mxnet": "mxnet==1.9.1 numpy==1.23.5"}


class InvalidCut(Exception):
    """These nodes make no valid model."""


def require(model_format: str, dialect: str) -> None:
    if model_format not in NEEDS:
        return
    wanted, framework = NEEDS[model_format]
    managed = f"{wanted}-{framework}" if framework else wanted
    if dialect != wanted:
        raise OptionError(
            f"This model needs {wanted.title()}, and this TVM is {dialect.title()}: try the toolchain {managed}."
        )
    if framework and not importlib.util.find_spec(framework):
        raise OptionError(
            f"This toolchain has no {framework}: run `{shlex.quote(sys.executable)} -m pip install {PIP[framework]}`, "
            f"or use the toolchain {managed}, which is made on first use with a CPU build."
        )


@dataclass
class Row:
    name: str
    op: str
    inputs: list[str]
    outputs: list[str]
    native: Any
    attributes: dict[str, str] = field(default_factory=dict)
    origin: str | None = None


class Table:
    """Reading the same file again gives the same names."""

    def __init__(self, reference: str) -> None:
        self.reference = reference
        self.rows: dict[str, Row] = {}
        self.tensors: dict[str, dict[str, Any]] = {}
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.warnings: list[str] = []
        self._taken: set[str] = set()

    def new_name(self, wish: str) -> str:
        name, count = wish, 0
        while name in self._taken:
            count += 1
            name = f"{wish}_{count}"
        self._taken.add(name)
        return name

    def add(self, row: Row) -> None:
        self.rows[row.name] = row

    def graph(self) -> dict[str, Any]:
        """Outputs that nothing reads are left out, or a cut would ask for batch_norm's running mean."""
        used = {*self.outputs, *(tensor for row in self.rows.values() for tensor in row.inputs)}
        nodes = [
            {**vars(row), "native": None, "outputs": [t for t in row.outputs if t in used] or row.outputs[:1]}
            for row in self.rows.values()
        ]
        return {"nodes": nodes, "tensors": self.tensors, "inputs": self.inputs, "outputs": self.outputs}

    def types_of(self, made: dict[str, Any], dialect: ModuleType) -> dict[str, Any]:
        """What TVM's importer made of each tensor. Relay infers each from scratch, so not for a large model."""
        return {name: dialect.tensor_type(expr) for name, expr in made.items()} if len(made) <= MOST_TYPED else {}

    def replay(
        self, source: dict[str, Any], given: dict[str, Any], apply: Callable[[Row, dict[str, Any]], Iterable[Any]]
    ) -> list[Any]:
        """The cut's outputs. `given` stands for the severed tensors; `apply` remakes a node from its operands."""
        made: dict[str, Any] = {}
        for row in map(self.rows.__getitem__, source["cut"]["nodes"]):
            operands = {t: given[t] if t in given else made[t] for t in row.inputs if t in given or t in made}
            made.update(zip(row.outputs, apply(row, operands)))
        if missing := [name for name in source["outputs"] if name not in made and name not in given]:
            raise InvalidCut(f"No node makes {missing[0]}.")
        return [made[name] if name in made else given[name] for name in source["outputs"]]


def tensor(dtype: str | None, shape: Iterable[int | str] | None, constant: bool = False) -> dict[str, Any]:
    return {"dtype": dtype, "shape": None if shape is None else list(shape), "constant": constant}
