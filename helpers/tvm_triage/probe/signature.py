"""What makes two failures the same one, whatever the shapes, counters and names in their messages."""

import re
from collections.abc import Container, Iterable

BRACKETED = re.compile(r"[(\[{][^()\[\]{}]*[)\]}]")
OPERATOR = re.compile(r"(?:tirx?|relax|nn|qnn|dyn|image|vision)\.[\w.]+")
WORD = re.compile(r"[^\s,;'\"`=<>]+")
DTYPE = re.compile(r"(?:u?int|b?float)\d+")
VARIABLE = re.compile(r"[lg]v|%.*|.*\d.*|\?|T\.Any")
OPERAND = r"[\w.]+(?:\(\w*\))?"
ARITHMETIC = re.compile(rf"(?<![\w.])(?:{OPERAND} (?:[*+%]|//) {OPERAND}|\(0\))")
FUSED_FUNCTION = re.compile(r"\b(?:tvmgen_[a-z]+_|vm_mod_)?fused_\w+")
UNSUPPORTED = re.compile(
    r"(?:The following operators are not (?:supported for frontend \w+|implemented):|Unsupported function types) (.*)"
)


def masked(line: str, names: Container[str]) -> str:
    """Remove shapes, counters and the model's own `names` from the first line of a message."""
    if found := UNSUPPORTED.search(line):
        return line[: found.start(1)]
    while (shorter := BRACKETED.sub(_inside, line)) != line:
        line = shorter
    line = re.split(r"[(\[{]", line)[0]  # Left open where a long line was cut.
    return " ".join(_word(word, names) for word in WORD.findall(line))[:160]


def without_details(line: str) -> str:
    """Mask what else changes in a smaller model: expressions of sizes, and the operators in a fused function's name."""
    line = FUSED_FUNCTION.sub("fused", line)
    while (shorter := ARITHMETIC.sub("0", line)) != line:
        line = shorter
    return line


def unsupported_operators(message: str) -> list[str]:
    found = UNSUPPORTED.search(message)
    return sorted(re.findall(r"[\w:.]+", found[1])) if found else []


def made_by_pytorch(message: str, operators: Iterable[str]) -> list[str]:
    """Return the unsupported operators that are none of these. PyTorch has decomposed one of these into them."""
    written = [name.removeprefix("aten.") for name in operators if name.startswith("aten.")]
    return [name for name in unsupported_operators(message) if name not in written] if written else []


def _inside(brackets: re.Match[str]) -> str:
    """Drop what is in brackets, unless it is one operator, as in Op(tir.atan)."""
    operator = OPERATOR.fullmatch(brackets[0][1:-1])
    return f" {operator[0]} " if operator else ""


def _word(word: str, names: Container[str]) -> str:
    bare = word.strip(".:")
    if DTYPE.fullmatch(bare):
        return bare
    return "_" if word in names or bare in names or VARIABLE.fullmatch(bare) else bare
