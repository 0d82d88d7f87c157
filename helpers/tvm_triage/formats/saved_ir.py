"""Disguises a Relax, Relay or TIR module in the JSON of tvm.ir.save_json, which lists every object of the module."""

import base64
import json
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

import ml_dtypes
import numpy as np

from tvm_triage.worker.disguise import Disguise

NAMED = re.compile(r"(?:\w+\.)*(?:\w*Var|Id|Buffer|S?Block|Constructor|ExternFunc)")
TVMS_NAME = re.compile(r"(?:vm|tvm|runtime|relax)\..*|List|Option|Tree|Storage|Cons|Nil|Some|None|Rose|tensor\w*_\w+")
"""Its own packed functions, and the types in Relay's prelude."""
TVMS_ATTRIBUTE = re.compile(
    r"global_symbol|s_tir|Primitive|num_input|op_pattern|relax\.force_pure|tirx?\.(?:noalias|is_scheduled)|"
    r"from_legacy_te_schedule|thread_extent|virtual_thread"
)
"""These say what kind of function or loop it is, and hold nothing of the user's."""
FRACTION = re.compile(r"-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]?\d+)")
FLOAT_FIELD = re.compile(r"a_min|a_max|alpha|beta|bias|eps|epsilon|rate|(?:extrapolation|dilation)_value")
"""Relay-era TVM writes a whole float as it writes an integer, so only the field's name tells them apart."""
LARGEST_INDEX = 2**16
DTYPES = {0: "int{}", 1: "uint{}", 2: "float{}"}
OTHER_DTYPES = {(4, 16): ml_dtypes.bfloat16, (1, 1): bool, (6, 8): bool}
RANK_AT = 24
"""In a saved tensor, the rank comes after a magic number, a reserved field and the device."""


class SavedIr:
    """A node refers to others by their positions. Relay-era TVM writes other keys, and every field as a string."""

    def __init__(self, text: str) -> None:
        self._saved = json.loads(text)
        self._nodes: list[dict[str, Any]] = self._saved["nodes"]
        self._is_old = "root" in self._saved

    def declarations(self) -> tuple[list[str], list[str]]:
        """Return all the names, and those of the functions."""
        names = [name for fields, key in self._name_fields() if (name := self._text(fields[key]))]
        variables = [fields for _, fields in self._each("GlobalVar")]
        for _, let in self._each(r"relay\.Let"):
            if self._type(self._node(let["value"])) == "relay.Function":
                variables.append(self._fields(self._node(self._fields(self._node(let["var"]))["vid"])))
        return names, [self._text(fields.get("name_hint", fields.get("name"))) for fields in variables]

    def disguised(self, disguise: Disguise) -> str:
        """Return the changed text. Call this only once."""
        self._drop_source_locations()
        self._drop_attributes(disguise)
        self._replace_values(disguise)
        self._rename(disguise)
        return json.dumps(self._saved)

    def _drop_source_locations(self) -> None:
        nothing = "0" if self._is_old else self._added({"type": "None"})
        for _, fields in self._each(".*"):
            if "span" in fields:
                fields["span"] = nothing
        for _, fields in self._each("SourceMap"):  # Relay's holds the whole text that was parsed.
            fields["source_map"] = self._map_of([])

    def _drop_attributes(self, disguise: Disguise) -> None:
        def keeps(key: str) -> bool:
            return bool(TVMS_ATTRIBUTE.fullmatch(key)) or disguise.keeps(key)

        for _, fields in self._each(".*"):
            for place in fields.keys() & {"__dict__", "annotations"}:
                if self._type(self._node(fields[place])).endswith("Map"):
                    fields[place] = self._map_of([entry for entry in self._entries(fields[place]) if keeps(entry[0])])
        for node, _ in self._each("AttrStmt"):  # Its body takes its place, and may be another one.
            while self._type(node).endswith("AttrStmt") and not keeps(self._text(self._fields(node)["attr_key"])):
                node |= self._node(self._fields(node)["body"])

    def _replace_values(self, disguise: Disguise) -> None:
        if self._is_old:
            self._saved["b64ndarrays"] = [_tensor(text, disguise) for text in self._saved["b64ndarrays"]]
        for node, _ in self._each(r"ffi\.(?:Tensor|NDArray)"):
            node["data"] = _tensor(node["data"], disguise)
        for node, fields in self._each(r"FloatImm|\w+Attrs"):
            for key, value in fields.items():
                is_number = key == "value" and self._type(node) == "FloatImm"
                if type(value) is float:
                    fields[key] = disguise.literal(value)
                elif self._is_old and (FRACTION.fullmatch(value) or FLOAT_FIELD.fullmatch(key) or is_number):
                    fields[key] = repr(disguise.literal(float(value)))
        for _, fields in self._each("StringImm"):
            fields["value"] = self._changed_text(fields["value"], disguise.literal)
        sizes = {item for node, _ in self._each("Array") for item in node.get("data", ())}
        sizes |= {int(fields["extent"]) for _, fields in self._each("For|Range")}
        numbers = {self._integer(self._node(size)) for size in sizes}
        for node, fields in self._each("IntImm"):
            number = self._integer(node)
            is_round = any(n & (n - 1) == 0 for n in (abs(number), abs(number) + 1))
            if abs(number) > LARGEST_INDEX and number not in numbers and not is_round:
                new, is_inline = disguise.literal(number), self._is_old or not self._is_reference(fields["value"])
                fields["value"] = type(fields["value"])(new) if is_inline else self._added({"type": "int", "data": new})

    def _rename(self, disguise: Disguise) -> None:
        def rename(name: str) -> str:
            return name if TVMS_NAME.fullmatch(name) else disguise.name(name)

        for fields, key in self._name_fields():
            fields[key] = self._changed_text(fields[key], rename)
        for _, fields in self._each("DictAttrs"):
            entries = self._entries(fields["__dict__"])
            symbols = [
                (k, self._changed_text(self._reference(v), rename) if k == "global_symbol" else v) for k, v in entries
            ]
            fields["__dict__"] = self._map_of(symbols)
        for _, fields in self._each("IRModule"):
            for place in fields.keys() & {"global_var_map_", "global_type_var_map_"}:
                fields[place] = self._map_of([(rename(key), value) for key, value in self._entries(fields[place])])

    def _name_fields(self) -> list[tuple[dict[str, Any], str]]:
        named = self._each(NAMED.pattern)
        return [(fields, key) for _, fields in named for key in ("name", "name_hint", "global_symbol") if key in fields]

    def _each(self, pattern: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Yield the nodes of these types, in whichever package, each with its fields."""
        is_wanted = re.compile(rf"(?:\w+\.)*(?:{pattern})").fullmatch
        return ((node, self._fields(node)) for node in list(self._nodes) if is_wanted(self._type(node)))

    def _type(self, node: dict[str, Any]) -> str:
        return str(node["type_key" if self._is_old else "type"])

    def _fields(self, node: dict[str, Any]) -> dict[str, Any]:
        fields = node.get("attrs" if self._is_old else "data")
        return fields if isinstance(fields, dict) else {}

    def _node(self, reference: Any) -> dict[str, Any]:
        return self._nodes[int(reference)]

    def _reference(self, position: Any) -> Any:
        return str(position) if self._is_old else position

    def _is_reference(self, value: int) -> bool:
        return 0 <= value < len(self._nodes) and self._type(self._nodes[value]) == "int"

    def _added(self, node: dict[str, Any]) -> Any:
        """Add a node and do not change the old one, because equal strings and numbers share a node."""
        self._nodes.append(node)
        return self._reference(len(self._nodes) - 1)

    def _integer(self, node: dict[str, Any]) -> int:
        value = self._fields(node)["value"] if self._type(node).endswith("IntImm") else 0
        return int(self._nodes[value]["data"] if not self._is_old and self._is_reference(value) else value)

    def _text(self, reference: Any) -> str:
        node = self._node(reference)
        if "repr_b64" in node:
            return base64.b64decode(node["repr_b64"]).decode(errors="replace")
        return str(node.get("repr_str" if self._is_old else "data", ""))

    def _string(self, text: str) -> Any:
        if not self._is_old:
            return self._added({"type": "ffi.String", "data": text})
        return self._added({"type_key": "runtime.String", "repr_b64": base64.b64encode(text.encode()).decode()})

    def _changed_text(self, reference: Any, change: Callable[[str], str]) -> Any:
        new = change(old := self._text(reference))
        return reference if new == old else self._string(new)

    def _entries(self, reference: Any) -> list[tuple[str, Any]]:
        """Return the keys of a map of strings, each with its value's position."""
        node = self._node(reference)
        data = node.get("data") or []
        if self._is_old:
            return list(zip(node.get("keys", ()), data, strict=False))
        return list(zip(map(self._text, data[::2]), data[1::2], strict=True))

    def _map_of(self, entries: list[tuple[str, Any]]) -> Any:
        if self._is_old:
            return self._added(
                {"type_key": "Map", "keys": [k for k, _ in entries], "data": [int(v) for _, v in entries]}
            )
        return self._added({"type": "ffi.Map", "data": [part for k, v in entries for part in (self._string(k), v)]})


def _tensor(text: str, disguise: Disguise) -> str:
    """A tensor of a type that numpy lacks is replaced as bytes."""
    saved = base64.b64decode(text)
    rank, code, bits, lanes = struct.unpack_from("<iBBH", saved, RANK_AT)
    shape, start = struct.unpack_from(f"<{rank}q", saved, RANK_AT + 8), RANK_AT + 16 + 8 * rank
    dtype = OTHER_DTYPES.get((code, bits)) or (bits >= 8 and code in DTYPES and DTYPES[code].format(bits))
    data = np.frombuffer(saved, np.uint8, offset=start)
    array = data.view(dtype).reshape(shape) if dtype and lanes == 1 else data
    return base64.b64encode(saved[:start] + np.asarray(disguise.tensor(array)).tobytes()).decode()
