"""Two different results of a Relax or Relay node are both right only where its result is not defined."""

import numpy as np
import pytest

from tvm_triage.formats.graph import Node
from tvm_triage.formats.program.allowed import why_allowed

DATA, ROWS = np.float32([3, 9, 9, 5]), np.float32([[3, 9], [9, 9]])
UPDATES = np.float32([1, 2])


@pytest.mark.parametrize(
    ("op", "attributes", "inputs", "expected", "actual", "is_allowed"),
    [
        ("argmax", {"axis": "None"}, [ROWS], [1], [3], True),
        ("argmax", {"axis": "T.int64(-1)"}, [ROWS], [[1, 0]], [[1, 1]], True),
        ("argmax", {"axis": "0"}, [ROWS], [[1, 0]], [[0, 0]], False),
        ("argmax", {"axis": "0"}, [DATA], [1], [-2], False),
        ("argmax", {"axis": "[0]", "select_last_index": "0"}, [DATA], [1], [2], False),
        ("argsort", {"axis": "-1"}, [DATA], [[0, 3, 1, 2]], [[0, 3, 2, 1]], True),
        ("argsort", {"axis": "-1"}, [DATA], [[0, 3, 1, 2]], [[0, 3, 1, 1]], False),
        ("topk", {"axis": "0", "ret_type": "both"}, [DATA], [[9], [1]], [[9], [2]], True),
        ("topk", {"axis": "0", "ret_type": "values"}, [np.int32([0, 1, 1])], [[1]], [[2]], False),
        ("astype", {}, [np.float32([300, 1])], [np.int8([44, 1])], [np.int8([127, 1])], True),
        ("cast", {}, [np.float32([300, 1.5])], [np.int8([44, 1])], [np.int8([44, 2])], False),
        ("scatter_elements", {"axis": "0"}, [DATA, np.int64([0, 0]), UPDATES], [[1, 9, 9, 5]], [[2, 9, 9, 5]], True),
        ("scatter_nd", {}, [DATA, np.int64([[0], [1]]), UPDATES], [[1, 2, 9, 5]], [[2, 2, 9, 5]], False),
        ("scatter_nd", {"mode": "update"}, [DATA, np.int64([[0, 0]]), UPDATES], [[1, 9, 9, 5]], [[2, 9, 9, 5]], True),
        ("scatter_nd", {"mode": "add"}, [DATA, np.int64([[0, 0]]), UPDATES], [[6, 9, 9, 5]], [[5, 9, 9, 5]], False),
        ("index_put", {"accumulate": "False"}, [DATA, np.int64([3, 3]), UPDATES], [[3, 9, 9, 1]], [[3, 9, 9, 2]], True),
    ],
)
def test_what_tvm_leaves_open(op, attributes, inputs, expected, actual, is_allowed):
    node = Node("n", op, ("x",), tuple(f"n.{index}" for index in range(len(expected))), attributes)
    reason = why_allowed(node, inputs, list(map(np.asarray, expected)), list(map(np.asarray, actual)))
    assert bool(reason) == is_allowed
