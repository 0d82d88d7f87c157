"""The names in a bundle: the user's own, or neutral ones."""

import re
from collections.abc import Callable, Iterable, Mapping

from tvm_triage.formats.graph import Graph

# These reveal nothing, and replacing them would damage sentences and code.
ORDINARY = frozenset(
    """alpha axes axis batch beta bias body built cond condition cut data depth dim dtype else_branch end ends graph in
    index indices input inputs length local main mask max mean min mod model out output outputs pads params result
    scale scales self shape size sizes start starts steps target tensor then_branch value values weight weights zero
    one args attrs block call cls compute config context ctx expr func function kernel key kwargs module name node
    op root sch""".split()  # noqa: SIM905
)
# TVM and our own cuts make new names from the user's, such as fused_NAME and NAME_shared.
START = r"(?:(?<!\w)|(?<=fused_)|(?<=\b[vx]_))"
END = r"(?=(?:_(?:global|shared|local|init|update|o|rf|reindex|pad|handle|in|\d+)?)*(?!\w))"
IDENTIFIER = re.compile(r"[^\W\d]\w*")


class Names:
    """Keeps every name as it is."""

    def node(self, name: str) -> str:
        return self._name(name, "node")

    def tensor(self, name: str) -> str:
        return self._name(name, "t")

    def dimension(self, name: str) -> str:
        """TVM reads arithmetic in a dimension's name, so that stays."""
        return IDENTIFIER.sub(lambda word: self._name(word[0], "d"), name)

    def word(self, name: str) -> str:
        return self._name(name, "name")

    def operator(self, name: str) -> str:
        return name

    def within(self, text: str) -> str:
        """Replace the names in a sentence, also where Python has escaped them."""
        return text

    def keep(self, names: Iterable[str]) -> None:
        """Leave these names as they are from now on."""

    def _name(self, name: str, prefix: str) -> str:
        return name


class NeutralNames(Names):
    """One name always gets the same neutral one. A node's is its operator and its position, such as Conv_12."""

    def __init__(self, graph: Graph, own_operators: Iterable[str] = ()) -> None:
        self._own = {name: f"Custom{number}" for number, name in enumerate(sorted(own_operators))}
        self._public = {node.op for node in graph.nodes} - self._own.keys()
        self._new = {old: new for old, new in self._own.items() if not self._is_ordinary(old)}
        self._within: Callable[[str], str] | None = None
        for position, node in enumerate(graph.nodes):
            if not self._is_ordinary(node.name):
                self._new.setdefault(node.name, f"{re.sub(r'[^A-Za-z0-9]', '_', self.operator(node.op))}_{position}")
        for name in (*graph.inputs, *graph.producer, *graph.consumers, *graph.tensors):
            self.tensor(name)
        for dimension in (d for tensor in graph.tensors.values() for d in tensor.shape or () if isinstance(d, str)):
            self.dimension(dimension)

    def operator(self, name: str) -> str:
        return self._own.get(name, name)

    def within(self, text: str) -> str:
        self._within = self._within or with_new_names(self._new)
        return self._within(text)

    def keep(self, names: Iterable[str]) -> None:
        kept = {name: name for name in names}
        self._new |= kept
        self._own = {old: kept.get(old, new) for old, new in self._own.items()}
        self._within = None

    def _name(self, name: str, prefix: str) -> str:
        if name not in self._new and not self._is_ordinary(name):
            self._new[name], self._within = f"{prefix}{len(self._new)}", None
        return self._new.get(name, name)

    def _is_ordinary(self, name: str) -> bool:
        return bool(re.fullmatch(r"%?[0-9]*|[A-Za-z_]", name)) or name in ORDINARY or name in self._public


def with_new_names(names: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that replaces these names in a text."""
    spellings = _spellings(dict(names))
    longest_first = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    pattern = re.compile(rf"{START}(?:{longest_first or '(?!)'}){END}")
    return lambda text: pattern.sub(lambda found: spellings[found[0]], text)


def _spellings(names: dict[str, str]) -> dict[str, str]:
    escaped = {spelling: new for old, new in names.items() for spelling in (repr(old)[1:-1], ascii(old)[1:-1])}
    squeezed = {" ".join(old.split()): new for old, new in names.items()}
    return {old: new for old, new in (squeezed | escaped | names).items() if re.search(r"\w", old)}
