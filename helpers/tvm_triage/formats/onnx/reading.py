"""Reads the user's ONNX model into a ModelProto that is safe to work on."""

import os
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from tvm_triage.errors import InputError
from tvm_triage.files import PathLike, as_path, is_text, mapped, other_format, read_head, read_model_text
from tvm_triage.formats.graph import Graph
from tvm_triage.formats.onnx.external import check_external_data
from tvm_triage.formats.onnx.graphs import to_graph
from tvm_triage.formats.onnx.protos import copy_of, stored_tensors
from tvm_triage.formats.onnx.size import check_size, too_deep

_IR_VERSION_TAG = b"\x08"  # Every writer puts this field first.
_PROTOBUF_LIMIT = 2**31


@dataclass(frozen=True)
class OnnxFile:
    proto: onnx.ModelProto
    """A copy that we may change. Its external data has been checked, but not loaded."""
    folder: Path | None
    """Where its external data is. None for a model given in memory."""
    name: str


def read_onnx(source: PathLike | onnx.ModelProto) -> OnnxFile:
    """Reads a binary or text model, whatever its file is called. It does not run the ONNX checker."""
    if isinstance(source, onnx.ModelProto):
        model = OnnxFile(copy_of(source), None, source.graph.name or "model")
        homes = []
        subject = "The model"
    else:
        path = as_path(source)
        model = OnnxFile(_parse(path), path.absolute().parent, path.name)
        # Hugging Face's cache links the model and its data into one other folder.
        homes = [path.absolute().parent, path.resolve().parent]
        subject = f"The model {path}"
    _check_whole(model.proto, subject)
    check_size(model.proto, subject)
    check_external_data(stored_tensors(model.proto), homes)
    return model


def read_graph(source: PathLike | onnx.ModelProto) -> Graph:
    """Read only the model's graph. Nothing is run."""
    return to_graph(read_onnx(source).proto)


def weight_files(path: Path) -> list[Path]:
    """Return the files in which a model keeps weights, whether or not they exist. A damaged model names none."""
    try:
        tensors = stored_tensors(_parse(path))
    except InputError:
        return []
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return sorted(path.parent / os.fsdecode(name) for name in names)


def _parse(path: Path) -> onnx.ModelProto:
    head = read_head(path, "model")
    if kind := other_format(head):
        raise InputError(f"{path} is not an ONNX model: it is {kind}.")
    if is_text(head):
        return _parse_text(read_model_text(path), path)
    if path.stat().st_size >= _PROTOBUF_LIMIT:
        raise InputError(f"{path} is over 2 GB, which no ONNX file can be: larger weights go in external data.")
    with mapped(path) as data:
        return _parse_binary(data, path)


def _parse_binary(data: memoryview, path: Path) -> onnx.ModelProto:
    try:
        proto: onnx.ModelProto = onnx.ModelProto.FromString(data)
        if proto.HasField("graph"):
            return proto
    except DecodeError as error:
        if re.search("depth|recursion|nest", str(error), re.IGNORECASE):
            raise too_deep(f"The model {path}") from None
    if _is_tensor(data):
        raise InputError(f"{path} is not an ONNX model: it is one tensor, such as a test input.")
    if data[:1] == _IR_VERSION_TAG:
        raise InputError(f"The model {path} is truncated or damaged: it starts like an ONNX file, but is not whole.")
    raise InputError(f"{path} is not an ONNX model.")


def _is_tensor(data: memoryview) -> bool:
    try:
        return bool(onnx.TensorProto.FromString(data).data_type)
    except DecodeError:
        return False


def _parse_text(text: str, path: Path) -> onnx.ModelProto:
    """ONNX has three text forms, and people give them any extension."""
    start = re.sub(r"(?m)^\s*#.*", "", text[:65536]).lstrip()
    proto = onnx.ModelProto()
    try:
        if start.startswith("{") and '"graph"' in text:
            json_format.Parse(text, proto)
        elif re.match(rf"({'|'.join(onnx.ModelProto.DESCRIPTOR.fields_by_name)})\s*[:{{]", start):
            text_format.Parse(text, proto)
        elif re.match(r"<\s*\w+\s*:", start):
            proto = onnx.parser.parse_model(text)
        else:
            raise InputError(f"{path} is not an ONNX model: it is text in none of ONNX's forms.")
    except (json_format.ParseError, text_format.ParseError, onnx.parser.ParseError, RecursionError) as error:
        raise InputError(f"{path} is not valid ONNX text: {_short_message(error)}.") from None
    except DecodeError:  # The parser hands its result over in binary.
        raise too_deep(f"The model {path}") from None
    return proto


def _short_message(error: Exception) -> str:
    """onnx's parser gives its message as bytes, and quotes a line that may be the whole model."""
    message = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
    return textwrap.shorten(re.sub(r"Error context:.*|Failed to parse \w+ field:", "", message), 200).rstrip(".")


def _check_whole(proto: onnx.ModelProto, subject: str) -> None:
    """A file cut off between two fields still parses. The graph and the opsets come last."""
    if not proto.HasField("graph"):
        raise InputError(f"{subject} holds no graph.")
    if not proto.opset_import:
        raise InputError(f"{subject} names no opset, so it is truncated or was never finished.")
    if not proto.graph.output:
        raise InputError(f"{subject} has no outputs, so there is nothing to compile.")
