"""HTML from templates that escape whatever they are given."""

from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tvm_triage.diagnosis.history import histories
from tvm_triage.views import style, text, verdict
from tvm_triage.wording import counted

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.globals.update(css=style.INLINE, tones=style.TONES, tints=style.TINTS, counted=counted, words=verdict)
_TEMPLATES.globals.update(histories=histories)
_TEMPLATES.filters.update(portable=text.portable, clipped=text.clipped, one_line=text.one_line, sentence=text.sentence)


def render(template: str, **values: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(f"{template}.html").render(values).strip())


def part(macro: str, *arguments: Any, **options: Any) -> Markup:
    """Render one of the macros in parts.html."""
    return Markup(getattr(_TEMPLATES.get_template("parts.html").module, macro)(*arguments, **options))


@dataclass(frozen=True, repr=False)
class View:
    """Shows itself in a notebook, trusted or not, and prints as plain text."""

    html: Markup
    text: str

    def __html__(self) -> str:
        return self.html

    def noted(self, words: str) -> "View":
        """Add a remark, to both forms."""
        return View(self.html + part("note", words), f"{self.text}\n{words}") if words else self

    def _repr_html_(self) -> str:
        return str(part("root", self.html))

    def __repr__(self) -> str:
        return self.text
