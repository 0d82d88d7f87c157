"""Seeded inputs for a model that came without any."""

from tvm_triage.models.generated.draws import random_like
from tvm_triage.models.generated.sets import candidates

__all__ = ["candidates", "random_like"]
