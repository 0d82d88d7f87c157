"""Operator names in the text that TVM prints."""

import re

_CALL = re.compile(r"^[ \t]{0,200}(?:%\w{1,20} = )?([a-z][\w.]{0,80})\((?=[%a-z0-9(-])", re.MULTILINE)


def called_operators(relay_text: str) -> tuple[str, ...]:
    """Each operator that a printed Relay function calls, once, in order."""
    return tuple(dict.fromkeys(_CALL.findall(relay_text)))
