"""Seeded models with a marked value or name in every place that ONNX has for one."""

import base64
import html
import io
import re
import zipfile

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WORD = "zq"
"""Every name and text starts with this. Those that are no names go on with "text"."""
FREE_TEXT = ("doc_string", "denotation", "producer_name", "producer_version")
UNKNOWN_FIELD = b"\xfa\x7f"  # Field 2047, of a length and bytes.


class Marks:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.numbers, self.count = [], 0

    def name(self):
        self.count += 1
        return f"{WORD}{self.random.choice(['name', '/layer.0/', '_é ', '::'])}{self.count}"

    def identifier(self):
        self.count += 1
        return f"{WORD}name{self.count}"

    def text(self):
        return f"{WORD}text{self.random.integers(1000)}"

    def floats(self, *shape):
        self.numbers.append(np.float32(f"{self.random.integers(11, 99)}.{self.random.integers(100, 999)}1"))
        return np.full(shape, self.numbers[-1])

    def integers(self, *shape):
        self.numbers.append(self.random.integers(10**11, 10**12))
        return np.full(shape, self.numbers[-1])

    def tensor(self, *shape, name=None):
        """Either of the two ways to store floats."""
        array, name = self.floats(*shape), name or self.name()
        if self.random.random() < 0.5:
            return numpy_helper.from_array(array, name)
        return helper.make_tensor(name, TensorProto.FLOAT, shape, array.ravel())

    def sparse(self, name=None):
        indices = numpy_helper.from_array(np.array([1, 3]), self.name())
        return helper.make_sparse_tensor(self.tensor(2, name=name), indices, [4])

    def found_in(self, files, names):
        """Return each file's name with the marks in it, as text or as bytes. Archives are opened."""
        marks = [f"{WORD}{'' if names else 'text'}".encode(), f"{WORD}text".encode("utf-32-le")]
        marks += [form for number in self.numbers for form in (number.tobytes(), str(number)[:-1].encode())]
        marks += [TensorProto(int64_data=[n]).SerializeToString()[2:] for n in self.numbers if n.dtype.kind == "i"]
        return [(name, mark) for name, content in opened(files) for mark in marks if holds(content, mark)]


def holds(content, mark):
    """Pictures are in Base64, where any two letters occur by chance."""
    if mark != WORD.encode():
        return mark in content
    return any(mark + rest in content for rest in (b"name", b"text", b"/layer.", b"_", b"::"))


def opened(files):
    """Yield each file, also without its escapes, and whatever it holds in an archive or in Base64."""
    for name, content in files.items():
        yield name, content
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                yield from opened({f"{name}/{member}": archive.read(member) for member in archive.namelist()})
            continue
        text = re.sub(r"\\+u([0-9a-f]{4})", lambda found: chr(int(found[1], 16) % 0xD800), content.decode("latin-1"))
        text = html.unescape(text).replace("\\", "")
        yield f"{name} unescaped", text.encode(errors="replace")
        for word in re.findall(r"(?<!base64,)(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{12,}", text):
            yield f"{name} decoded", base64.b64decode(word + "A" * (-len(word) % 4))


class Builder:
    """Each method returns nodes that read float[4] `x` and write `y`."""

    def __init__(self, marks):
        self.marks, self.domain = marks, f"com.{marks.identifier()}"
        self.initializers, self.sparse, self.functions = [], [], []

    def node(self, op, inputs, output, domain="", **attributes):
        return helper.make_node(op, inputs, [output], self.marks.name(), domain=domain, **attributes)

    def weight(self, x, y):
        self.initializers.append(self.marks.tensor(4))
        return [self.node("Add", [x, self.initializers[-1].name], y)]

    def large_weight(self, x, y):
        self.initializers.append(self.marks.tensor(300, 4))
        wide = self.marks.name()
        return [
            self.node("Add", [x, self.initializers[-1].name], wide),
            self.node("ReduceMax", [wide], y, axes=[0], keepdims=0),
        ]

    def sparse_weight(self, x, y):
        self.sparse.append(self.marks.sparse())
        return [self.node("Add", [x, self.sparse[-1].values.name], y)]

    def constant(self, x, y):
        marks, name = self.marks, self.marks.name()
        forms = {"value": marks.tensor(4), "value_float": marks.floats().item(), "value_floats": marks.floats(4)}
        form = str(marks.random.choice(list(forms)))
        return [self.node("Constant", [], name, **{form: forms[form]}), self.node("Add", [x, name], y)]

    def scalar_attribute(self, x, y):
        return [self.node("LeakyRelu", [x], y, alpha=self.marks.floats().item())]

    def list_attribute(self, x, y):
        return [self.node("Scaler", [x], y, "ai.onnx.ml", offset=self.marks.floats(4), scale=self.marks.floats(4))]

    def branches(self, x, y):
        condition = self.marks.name()
        true = self.node("Constant", [], condition, value=numpy_helper.from_array(np.array(True)))
        return [true, self.node("If", [condition], y, then_branch=self.body(x), else_branch=self.body(x))]

    def body(self, x):
        middle, result, weight = self.marks.name(), self.marks.name(), self.marks.tensor(4)
        nodes = [*self.constant(x, middle), self.node("Add", [middle, weight.name], result)]
        return helper.make_graph(nodes, self.marks.name(), [], [self.value(result)], [weight])

    def function(self, x, y, depth=1):
        """It calls another function, holds an If, and takes one attribute from its caller and one from a default."""
        marks = self.marks
        names, given, default = [marks.name() for _ in range(6)], marks.identifier(), marks.identifier()
        nodes = [*self.constant(*names[:2]), *self.branches(*names[1:3])]
        nodes += self.function(*names[2:4], depth - 1) if depth else self.scalar_attribute(*names[2:4])
        for source, result, parameter in ((*names[3:5], given), (*names[4:6], default)):
            nodes.append(self.node("LeakyRelu", [source], result))
            nodes[-1].attribute.add(name="alpha", type=onnx.AttributeProto.FLOAT, ref_attr_name=parameter)
        defaults = [helper.make_attribute(default, marks.floats().item())]
        function = helper.make_function(
            self.domain, marks.identifier(), names[:1], names[-1:], nodes, self.opsets(), [given], defaults
        )
        function.value_info.append(self.value(names[1]))
        self.functions.append(function)
        return [self.node(function.name, [x], y, self.domain, **{given: marks.floats().item()})]

    def custom(self, x, y):
        """No reference can run this operator."""
        marks = self.marks
        held = [marks.floats().item(), marks.floats(3), marks.integers().item(), marks.integers(3).tolist()]
        held += [marks.text(), [marks.text()], marks.tensor(2), [marks.tensor(2)], marks.sparse(), [marks.sparse()]]
        held += [helper.make_tensor(marks.name(), TensorProto.STRING, [1], [marks.text().encode()])]
        return [self.node(marks.identifier(), [x], y, self.domain, **{marks.identifier(): item for item in held})]

    def value(self, name, size=4):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [size])

    def opsets(self):
        return [helper.make_opsetid(*entry) for entry in (("", 17), ("ai.onnx.ml", 1), (self.domain, 1))]


KINDS = ("weight", "large_weight", "sparse_weight", "constant", "scalar_attribute", "list_attribute", "branches")
KINDS += ("function", "custom")


def marked_model(marks, kinds, is_dynamic=True):
    """Return a model with a part of each of these kinds, in a seeded order, and its inputs."""
    builder, tensors = Builder(marks), [marks.name() for _ in range(len(kinds) + 1)]
    order = marks.random.permutation(kinds)
    nodes = [node for at, kind in enumerate(order) for node in getattr(builder, kind)(*tensors[at : at + 2])]
    builder.function("never", "called")
    ends = [[builder.value(name, marks.identifier() if is_dynamic else 4)] for name in (tensors[0], tensors[-1])]
    weights = [*builder.initializers, marks.tensor(4)]
    graph = helper.make_graph(nodes, marks.name(), *ends, weights, sparse_initializer=builder.sparse)
    graph.value_info.append(builder.value(marks.name(), marks.identifier()))
    opsets = [*builder.opsets(), helper.make_opsetid(marks.text(), 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets, functions=builder.functions)
    model.domain = marks.text()
    model.training_info.add().initialization.initializer.append(marks.tensor(4))
    model.graph.quantization_annotation.add(tensor_name=marks.text())
    _mark_metadata(model, marks)
    return model, {tensors[0]: marks.floats(4)}


def _mark_metadata(message, marks):
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "DESCRIPTOR") else value:
                _mark_metadata(inner, marks)
    fields = message.DESCRIPTOR.fields_by_name
    for name in set(FREE_TEXT).intersection(fields):
        setattr(message, name, marks.text())
    if "metadata_props" in fields:
        message.metadata_props.add(key=marks.text(), value=marks.text())
    text = marks.text().encode()
    message.MergeFromString(UNKNOWN_FIELD + bytes([len(text)]) + text)
