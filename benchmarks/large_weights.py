"""A model whose weights are over 2 GB: a full diagnosis with its bundle, and the repaired model saved and checked."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from real_models import diagnose

import tvm_triage as tt

TABLES, ROWS, WIDTH = 3, 200_000, 1024
GRAPH = f"""<ir_version: 8, opset_import: ["": 17]>
g (int64[1, 16] ids) => (float[1, 16, {WIDTH}] y) <int64 two = {{2}}> {{
    a = Gather(table0, ids)  b = Gather(table1, ids)  c = Gather(table2, ids)  d = Sum(a, b, c)  y = Pow(d, two) }}"""


def write_model(folder: Path) -> Path:
    model, rng = onnx.parser.parse_model(GRAPH), np.random.default_rng(0)
    for name in (f"table{number}" for number in range(TABLES)):
        rng.random((ROWS, WIDTH), np.float32).tofile(folder / name)
        table = model.graph.initializer.add(name=name, data_type=onnx.TensorProto.FLOAT, dims=(ROWS, WIDTH))
        table.data_location = onnx.TensorProto.EXTERNAL
        table.external_data.add(key="location", value=name)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.iterdir() if file.is_file()) / 2**20:,.2f} MB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        path = write_model(folder)
        print(f"== the model: {megabytes(folder)}")
        diagnose(path, ["--out", str(folder / "bundle")])
        print(f"== the bundle: {megabytes(folder / 'bundle')}")
        (folder / "repaired").mkdir()
        tt.diagnose(path, progress=False).save_repaired(folder / "repaired" / "model.onnx")
        print(f"== the repaired model: {megabytes(folder / 'repaired')}")
        diagnose(folder / "repaired" / "model.onnx", [])
