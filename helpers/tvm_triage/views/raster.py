"""matplotlib figures as PNG, the one kind of picture that an untrusted notebook shows."""

import base64
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import matplotlib.style
from markupsafe import Markup
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image

from tvm_triage.views.markup import part
from tvm_triage.views.style import GREY
from tvm_triage.views.text import spelled

DPI = 72
"""So that a point in a figure is a pixel on the page."""

_SHARPNESS = 2
_INK = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color")
_SETTINGS = dict.fromkeys(_INK, GREY) | {
    "text.parse_math": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 12,
    "axes.titlelocation": "left",
    "legend.frameon": False,
}
# matplotlib's settings and fonts are shared by all threads, and the workbench draws from several.
_DRAWING = threading.RLock()


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """A figure of that many pixels, untouched by the user's own matplotlib settings."""
    with _DRAWING, matplotlib.style.context(["default", _SETTINGS]):
        yield Figure((width / DPI, height / DPI), dpi=DPI)


def image(figure: Figure, alt: str, sharpness: float = _SHARPNESS) -> Markup:
    """An <img> with a transparent ground. Call it inside drawing(): ticks are made only now."""
    raw, packed = io.BytesIO(), io.BytesIO()
    figure.savefig(raw, format="tiff", dpi=DPI * sharpness, transparent=True)
    Image.open(raw).save(packed, "PNG")
    return part("image", base64.b64encode(packed.getvalue()).decode(), round(figure.get_figwidth() * DPI), alt)


def drawable(text: str) -> str:
    """Characters that the font lacks are spelled out, rather than drawn as boxes that all look alike."""
    return "".join(character if ord(character) in _glyphs() else spelled(character) for character in text)


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())
