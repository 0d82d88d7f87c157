"""Hand-made plain data for the views to draw, and a way to read back what they drew."""

from dataclasses import replace
from html.parser import HTMLParser

from tvm_triage.backends.build import Build
from tvm_triage.diagnosis.findings import Diagnosis, Finding, Remedy
from tvm_triage.formats.graph import Graph, Node, Tensor
from tvm_triage.logs.records import Log, Record
from tvm_triage.probe.trace import PassRun, Trace
from tvm_triage.runtime.toolchains import ToolchainInfo
from tvm_triage.search.functions import Function
from tvm_triage.search.numerics import NodeError, Numerics, Sample
from tvm_triage.search.oracle import Step
from tvm_triage.search.passes import PassBisection

HOSTILE = "</pre>\"'><script>alert(1)</script><img src=x onerror=alert(1)>`{{7*7}}`$\\frac{$\n层 עברית \\N}->"


def chain(length, name="n{}".format, op="Relu"):
    nodes = tuple(Node(name(i), op, (f"t{i}",), (f"t{i + 1}",)) for i in range(length))
    return Graph(nodes, {f"t{i}": Tensor("float32", (1, "N")) for i in range(length + 1)}, ("t0",), (f"t{length}",))


def branching():
    """An If whose then_branch holds a Loop."""
    nodes = (
        Node("first", "Relu", ("x",), ("a",)),
        Node("deep", "Add", ("a", "i"), ("d",), parent="loop", body="body"),
        Node("loop", "Loop", ("",), ("b",), parent="if", body="then_branch", results=("d",)),
        Node("other", "Neg", ("a",), ("c",), parent="if", body="else_branch"),
        Node("if", "If", ("flag",), ("y",), results=("b", "c")),
    )
    return Graph(nodes, {}, ("x", "flag"), ("y",))


def trace(text="%1 = relu(%0)"):
    runs = (
        PassRun("sequential", 1, 0, "build", 0.0, None, 0, None),
        PassRun("InferType", 1, 1, "build", 0.1, 0.1, 0, 0),
        PassRun("Simplify", 1, 1, "build", 0.2, 0.1, 0, 1),
        PassRun("InferType", 2, 1, "build", 0.3, 0.1, 1, 2),
        PassRun("Lower", 1, 1, "build", 0.4, None, 2, None),
    )
    return Trace(runs, (f"def main\n{text}\nend", "def main\n%1 = %0\nend", "def main -> f32\n%1 = %0\nend"))


def toolchain(**changes):
    return replace(
        ToolchainInfo("relay", "relay", "0.16", None, "Acme", "3.10", "linux", {}, False, None, None), **changes
    )


def diagnosis(graph=None, **changes):
    finding = Finding(
        "pass", "error", "Check failed: a == b", "Traceback\nframe", "Lower", culprits=["n5"], at_fault="n5"
    )
    finding.trace, finding.passes = trace(), PassBisection(("Simplify", 1), ("Simplify",), (), ("Simplify",))
    finding.steps = [Step(((0, 4),), "passed"), Step(((4, 8),), "same")]
    usual = Diagnosis("m.onnx", graph or chain(12), Build(), toolchain(), "ONNX Runtime 1.0", "failed", "compared")
    return replace(usual, **{"findings": [finding]} | changes)


def hostile_diagnosis():
    """HOSTILE stands in every field that can hold the user's text."""
    text, names = HOSTILE, [f"{HOSTILE}{i}" for i in range(3)]
    nodes = (
        Node(names[0], text, (text,), ("a",), {text: text}, origin=text),
        Node(names[1], text, ("a",), ("b",), parent=names[2], body=text),
        Node(names[2], text, ("a",), ("c",), results=("b",)),
    )
    graph = Graph(nodes, {name: Tensor(text, (text,)) for name in (text, "a", "b", "c")}, (text,), ("c",))
    finding = Finding("pass", "error", text, text * 2, text, text, culprits=names[:1], at_fault=names[1])
    finding.chain, finding.alike, finding.flaky, finding.explanation = names, names, True, text
    finding.remedies = [
        Remedy(text, "build", True, "compared", text, text, text),
        Remedy(text, "model", False, None, text),
    ]
    finding.trace = Trace((PassRun(text, 1, 0, "build", 0, 1, 0, 1),), (text, text + text))
    finding.passes, finding.function = PassBisection((text, 1), (text,), (), ()), Function(text, text, names)
    finding.numerics = Numerics(
        (NodeError(names[0], text, 5, 5, True),), Sample(text, text, text, (0,), (1,), (2,), 0, 0)
    )
    finding.reduced_text = text
    return diagnosis(
        graph,
        model_name=text,
        build=Build(target=text, passes=(text,), config={text: text}),
        toolchain=toolchain(version=text),
        findings=[finding, finding],
        warnings=[text],
        not_checked=[text],
        log=Log((Record(text, 1, (text,), text),), 1),
    )


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.pieces = set(), [], []
        self.feed(str(markup))
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.pieces.append(data)

    def assert_inert(self):
        assert self.tags and "script" not in self.tags
        assert not [name for name, _ in self.attributes if name.startswith("on") or name == "href"]
        assert all(value.startswith("data:image/png;") for name, value in self.attributes if name == "src")


def widget_page(widget):
    """All the HTML in a tree of widgets."""

    def walk(part):
        yield part.value if getattr(part, "_model_name", "") == "HTMLModel" else ""
        for child in getattr(part, "children", ()):
            yield from walk(child)

    return Page(" ".join(walk(widget)))
