"""Lists of names inside a one-sentence error."""

from collections.abc import Iterable

_SHOWN = 12


def listed(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    if len(quoted) > _SHOWN:
        quoted[_SHOWN:] = [f"{len(quoted) - _SHOWN} more"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:]))) or "none"
