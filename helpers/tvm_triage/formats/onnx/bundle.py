"""An ONNX model in a bundle: as text inside repro.py where that is exact, and as a file."""

import re
from collections.abc import Iterator
from typing import Any

import onnx

from tvm_triage.backends.literals import text_block
from tvm_triage.errors import InputError
from tvm_triage.formats.model import Reader
from tvm_triage.formats.onnx.model import OnnxModel
from tvm_triage.formats.onnx.names import fresh
from tvm_triage.formats.onnx.protos import all_graphs, stored_tensors
from tvm_triage.formats.onnx.renaming import with_other_names
from tvm_triage.runtime.scripts import run_script
from tvm_triage.runtime.toolchains import Toolchain
from tvm_triage.worker.protocol import Code

FILE = "model.onnx"
LARGEST_INLINE_BYTES, MOST_INLINE_CHARACTERS, MOST_INLINE_LINES = 8000, 3000, 28
SECONDS_TO_PARSE = 120
# The parser reads these as the start of a type, wherever they stand.
KEYWORDS = {name.lower() for name in onnx.TensorProto.DataType.keys()} | {  # noqa: SIM118
    *("seq", "map", "optional", "sparse_tensor", "inf", "infinity", "nan")
}


def files(model: OnnxModel) -> dict[str, bytes]:
    if not model.fits_one_file:
        raise InputError("The reduced model is still over 2 GB, too large for a bundle. Let the search finish.")
    return {FILE: model.file_bytes()}


def readers(model: OnnxModel, toolchain: Toolchain) -> Iterator[Reader]:
    if text := _exact_text(model, toolchain):
        yield Reader(Code(("import onnx",), (f"model = onnx.parser.parse_model({text_block(text)})",)))
    yield Reader(Code(("import onnx",), (f'model = onnx.load("{FILE}")',)), (FILE,))


def _exact_text(model: OnnxModel, toolchain: Toolchain) -> str | None:
    """Return the model as text, if that is short and the toolchain's own onnx reads the same model back from it."""
    if model.store.size(model.proto) > LARGEST_INLINE_BYTES:
        return None
    proto = _with_plain_names(model.store.with_weights(model.proto))
    text = _printed(proto)
    if len(text) > MOST_INLINE_CHARACTERS or text.count("\n") > MOST_INLINE_LINES:
        return None
    script = f"import onnx.parser\nprint('model', onnx.parser.parse_model({text!r}).SerializeToString().hex())"
    ran = run_script(toolchain, {"parse.py": script.encode()}, "parse.py", SECONDS_TO_PARSE)
    found = re.search(r"^model ([0-9a-f]+)$", ran.output, re.MULTILINE)
    if not found:
        return None
    parsed = onnx.ModelProto.FromString(bytes.fromhex(found[1]))
    return text if (_printed(parsed), _numbers(parsed)) == (text, _numbers(proto)) else None


def _with_plain_names(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Before onnx 1.18 the text form has no node names, and only identifiers for the rest."""
    plain: dict[str, str] = {}

    def identifier(name: str) -> str:
        if name not in plain:
            word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
            word = word if word[:1].isalpha() and word.lower() not in KEYWORDS else f"t_{word}"
            plain[name] = fresh(word, set(plain.values()))
        return plain[name]

    return with_other_names(proto, lambda _: "", identifier, lambda dimension: dimension, lambda _: "main")


def _printed(proto: onnx.ModelProto) -> str:
    header, _, graph = onnx.printer.to_text(proto).partition("\n>\n")
    graph = re.sub(r'(?<=, )""(?=[,)])', "", graph)  # An omitted input, as old parsers spell it too.
    return "\n".join([f"<{' '.join(header[1:].split())}>", *map(str.rstrip, graph.strip().split("\n"))])


def _numbers(proto: onnx.ModelProto) -> list[Any]:
    """List the model's numbers, because the printer may round them or leave them out."""
    attributes = [a for graph in all_graphs(proto.graph) for node in graph.node for a in node.attribute]
    tensors = [onnx.numpy_helper.to_array(tensor) for tensor in stored_tensors(proto)]
    return [(a.f, list(a.floats)) for a in attributes] + [
        t.tolist() if t.dtype == object else t.tobytes() for t in tensors
    ]
