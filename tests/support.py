"""What several test files share."""

import json
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).parents[1]
DATA = ROOT / "data"


def truth(case):
    return json.loads((DATA / "cases" / case / "truth.json").read_text())


def model_of(graph, opset=17, **weights):
    """An ONNX model from the text of its graph."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "custom": 1]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items())
    return model
