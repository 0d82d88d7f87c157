"""The kinds of error that can be recognised from their text. The first kind that matches is used."""

import re

from tvm_triage.diagnosis.error_kinds.general import COMPARISON_KINDS, FALLBACK_KINDS, OWN_CHECK, OWN_MISTAKE
from tvm_triage.diagnosis.error_kinds.kind import ErrorKind
from tvm_triage.diagnosis.error_kinds.other_tools import CHECK_COMMAND, ONNX_RUNTIME_KINDS, TENSORRT_KINDS
from tvm_triage.diagnosis.error_kinds.tvm import FIND_THE_NODE, TVM_KINDS
from tvm_triage.logs.pasted import ONNX_RUNTIME, PYTHON, TENSORRT, TVM, PastedError

KINDS = {
    TVM: (*COMPARISON_KINDS, *TVM_KINDS, *FALLBACK_KINDS),
    PYTHON: (*COMPARISON_KINDS, OWN_CHECK, OWN_MISTAKE),
    ONNX_RUNTIME: ONNX_RUNTIME_KINDS,
    TENSORRT: TENSORRT_KINDS,
}

NEXT_STEP_FOR_UNKNOWN = {
    TVM: FIND_THE_NODE,
    ONNX_RUNTIME: "Get the model and its inputs to run in ONNX Runtime before you try a compiler.",
    TENSORRT: CHECK_COMMAND,
}


def kind_of(error: PastedError) -> ErrorKind | None:
    return next(
        (kind for kind in KINDS[error.tool] if re.search(kind.pattern, error.message) and kind.when(error)), None
    )
