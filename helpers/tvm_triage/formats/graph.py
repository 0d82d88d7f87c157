"""A model as named nodes and typed edges, whatever format it came in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from tvm_triage.worker.protocol import UNKNOWN, Dim, Node, Tensor

__all__ = ["UNKNOWN", "Dim", "Graph", "Node", "Tensor"]


@dataclass(frozen=True)
class Graph:
    """Nodes are in running order, a body before its If or Loop. Constants are tensors, not nodes."""

    nodes: tuple[Node, ...]
    tensors: dict[str, Tensor]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes)

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def producer(self) -> dict[str, Node]:
        return {tensor: node for node in self.nodes for tensor in node.outputs if tensor}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        consumers: dict[str, list[Node]] = {}
        for node in self.nodes:
            for tensor in dict.fromkeys(node.inputs + node.results):
                consumers.setdefault(tensor, []).append(node)
        return consumers

    @cached_property
    def constant_nodes(self) -> list[str]:
        """The nodes that have inputs, and only constant ones."""
        return [n.name for n in self.nodes if n.inputs and all(self.tensor(t).constant for t in n.inputs if t)]

    def node(self, name: str) -> Node:
        return self.nodes[self.position[name]]

    def label(self, name: str) -> str:
        return f"{name} ({self.node(name).op})"

    def tensor(self, name: str) -> Tensor:
        return self.tensors.get(name, Tensor())

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(set(names), key=self.position.__getitem__)

    def predecessors(self, name: str) -> list[str]:
        node = self.node(name)
        return list(dict.fromkeys(self.producer[t].name for t in node.inputs + node.results if t in self.producer))

    def successors(self, name: str) -> list[str]:
        outputs = filter(None, self.node(name).outputs)
        return list(dict.fromkeys(user.name for tensor in outputs for user in self.consumers.get(tensor, ())))

    def ancestors(self, names: Iterable[str], depth: int | None = None) -> dict[str, int]:
        """Return each node within `depth` edges upstream, nearest first, with its distance. `names` are at 0."""
        return _reach(names, self.predecessors, depth)

    def descendants(self, names: Iterable[str], depth: int | None = None) -> dict[str, int]:
        return _reach(names, self.successors, depth)

    def outputs_fed_by(self, names: Iterable[str]) -> list[str]:
        """Return the graph's outputs that depend on these nodes."""
        below = self.descendants(name for name in names if name in self.position)
        return [output for output in self.outputs if output in self.producer and self.producer[output].name in below]

    def enclosing(self, name: str) -> list[str]:
        """Return the Ifs and Loops around a node, innermost first."""
        parent = self.node(name).parent
        return [] if parent is None else [parent, *self.enclosing(parent)]

    def path(self, start: str, end: str) -> list[str]:
        """Return a shortest chain of nodes from `start` down to `end`, or [] if there is none."""
        distance = self.ancestors([end])
        if start not in distance:
            return []
        chain = [start]
        while chain[-1] != end:
            chain.append(min((n for n in self.successors(chain[-1]) if n in distance), key=distance.__getitem__))
        return chain


def _reach(names: Iterable[str], step: Callable[[str], list[str]], depth: int | None) -> dict[str, int]:
    distance = dict.fromkeys(names, 0)
    queue = list(distance)
    for name in queue:
        if distance[name] != depth:
            for neighbour in step(name):
                if neighbour not in distance:
                    distance[neighbour] = distance[name] + 1
                    queue.append(neighbour)
    return distance
