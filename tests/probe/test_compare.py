import ml_dtypes
import numpy as np
import pytest

from tvm_triage import InputError
from tvm_triage.probe.compare import Tolerance, compare
from tvm_triage.probe.signature import masked, unsupported_operators
from tvm_triage.worker.arrays import load_values, save_values

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("expected", "actual", "kind"),
    [
        (np.float32([1, 1000]), np.float32([1.001, 1000.9]), None),
        (np.float32([1]), np.float32([1.003]), "values"),
        (np.float16([1]), np.float16([1.01]), None),
        (np.float32([NAN, INF, -INF]), np.float32([NAN, INF, -INF]), None),
        (np.float32([NAN]), np.float32([0]), "values"),
        (np.float32([0]), np.float32([NAN]), "values"),
        (np.float32([INF]), np.float32([-INF]), "values"),
        (np.float32([INF]), np.float32([1e38]), "values"),
        (np.zeros((0, 3), "f"), np.zeros((0, 3), "f"), None),
        (np.zeros((0, 3), "f"), np.zeros((3, 0), "f"), "shape"),
        (np.float32([1]), np.float64([1]), "dtype"),
        (np.int64([2**60]), np.int64([2**60 + 1]), "values"),
        (np.uint8([0]), np.uint8([255]), "values"),
        (np.array([True]), np.array([False]), "values"),
        (np.float32(2), np.float32(3), "values"),
        (np.float32([5e-4, 1e-4]), np.float32([5e-4, 8e-6]), "values"),
        (np.float32([5e-4, 0]), np.float32([5e-4, 1e-9]), None),
        (np.float32([INF, 1e-20]), np.float32([INF, 2e-20]), "values"),
        (np.float32([1e-40]), np.float32([0]), None),
        (np.float16([2e-7]), np.float16([0]), None),
        (np.array([0.008], ml_dtypes.bfloat16), np.array([0], ml_dtypes.bfloat16), "values"),
        (np.array([0.008], ml_dtypes.bfloat16), np.array([0.0081], ml_dtypes.bfloat16), None),
        (np.complex64([1e-5j]), np.complex64([1e-5]), "values"),
        (np.float32([1000, 0.5]), np.float32([1000, 0.51]), "values"),
    ],
)
def test_differences(expected, actual, kind):
    difference = compare("y", expected, actual, *Tolerance().for_values(np.asarray(expected)))
    assert difference.kind == kind
    assert (difference.error > 1) == (kind is not None)
    assert kind is None or str(difference).startswith("y ")


def test_tolerances_can_be_set_even_to_zero():
    assert Tolerance(rtol=0.5).for_dtype("float32") == (0.5, 1e-3)
    assert compare("y", np.float32([0, 1]), np.float32([0, 1]), *Tolerance(0, 0).for_dtype("float32")).kind is None
    assert Tolerance(rtol=0.5).for_values(np.float32([0.02])) == (0.5, 2e-5)
    assert Tolerance(atol=0.1).for_values(np.float32([0.02])) == (1e-3, 0.1)
    with pytest.raises(InputError, match="atol"):
        Tolerance(atol=-1)


def test_a_signature_ignores_shapes_counters_and_names():
    text = "ValueError: In Op(relax.add), the LHS {} has shape R.shape([{}]) at dim {} of 0x{}"
    signature = masked(text.format("lv12", "4, 8", 3, "7f00"), ())
    assert "relax.add" in signature and signature == masked(text.format("image", "N", 0, "55aa"), {"image"})


@pytest.mark.parametrize(("one", "other"), [("Op(tir.atan)", "Op(tir.asin)"), ("int32", "int64"), ("zero", "one")])
def test_a_signature_keeps_operators_dtypes_and_words(one, other):
    assert masked(f"TVMError: unknown {one}", ()) != masked(f"TVMError: unknown {other}", ())


def test_any_unsupported_operator_is_the_same_failure():
    text = "OpNotImplemented: The following operators are not supported for frontend ONNX: "
    assert masked(text + "STFT, Det", ()) == masked(text + "Det", ())
    assert unsupported_operators(text + "STFT, Det") == ["Det", "STFT"]


def test_values_of_any_name_and_dtype_reach_the_worker_whole(tmp_path):
    values = {
        "file": np.float32(1),
        "a/b:0": np.ones(2, ml_dtypes.bfloat16),
        "é": [np.array(["x"], object)],
        "none": None,
    }
    save_values(tmp_path / "values", values)
    assert repr(load_values(tmp_path / "values")) == repr(values | {"file": np.array(1, "f")})
