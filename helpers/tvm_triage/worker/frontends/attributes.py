"""Changes the attributes of a Relax or Relay call."""

from __future__ import annotations

from typing import Any, Mapping

import tvm


def with_attributes(attrs: Any, changed: Mapping[str, Any]) -> Any:
    if not changed:
        return attrs
    if hasattr(attrs, "__tvm_ffi_type_info__"):
        kind = attrs.__tvm_ffi_type_info__.type_key
        names = [name for name in dir(attrs) if name[0] != "_" and name != "id_" and not callable(getattr(attrs, name))]
    else:
        kind, names = str(attrs).partition("(")[0], list(map(str, attrs.keys()))
    return tvm.ir.make_node(kind, **{**{name: getattr(attrs, name) for name in names}, **changed})
