"""A worker for second opinions alone: onnx's evaluator is slow to load, and most diagnoses never ask it."""


def preload() -> None:
    import onnx.reference.ops  # noqa: F401
