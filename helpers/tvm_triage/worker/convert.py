"""onnx's own converters. They are C++ that can crash on an odd model, so they stay out of the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import inliner, version_converter

from .arrays import save_values
from .events import OUTPUTS, Events


def run(job: dict[str, Any], events: Events) -> None:
    model = onnx.load(job["path"], load_external_data=False)
    try:
        if "opset" in job:
            model = version_converter.convert_version(model, job["opset"])
        else:
            functions = [(domain, name) for domain, name in job["inline"]]
            model = onnx.shape_inference.infer_shapes(model)  # Some bodies depend on their node's types.
            model = inliner.inline_selected_functions(model, functions, inline_schema_functions=True)
    except Exception as error:
        events.emit("error", text=str(error))
    else:
        save_values(events.folder / OUTPUTS, {"model": np.frombuffer(model.SerializeToString(), np.uint8)})
