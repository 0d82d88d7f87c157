"""Chooses generated inputs with which a model's outputs say something."""

from typing import TypeVar, cast

from tvm_triage.formats.generated import in_other_ranges
from tvm_triage.formats.model import Model, has_no_finite_value

AnyModel = TypeVar("AnyModel", bound=Model)


def with_finite_outputs(model: AnyModel) -> AnyModel:
    """Normal values can drive a Log or a Sqrt out of its domain, and an output of only NaN verifies nothing."""

    def is_useful(candidate: Model) -> bool:
        outputs = candidate.reference().outputs
        return outputs is not None and not any(map(has_no_finite_value, outputs.values()))

    if model.reference().outputs is None or is_useful(model):
        return model
    others = map(model.with_inputs, in_other_ranges(model.graph, model.flow, model.inputs))
    return cast(AnyModel, next(filter(is_useful, others), model))
