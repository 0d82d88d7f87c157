"""What each operator computes. Importing a file of meanings adds them to the table."""

from . import elementwise, images, indexing, layouts, movement, norms, products, reductions  # noqa: F401
from .table import MEANINGS, apply

__all__ = ["MEANINGS", "apply"]
