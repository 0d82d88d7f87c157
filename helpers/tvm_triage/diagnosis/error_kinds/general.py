"""The kinds of error that the structure of a traceback shows, whatever its wording."""

from tvm_triage.diagnosis.error_kinds.kind import ErrorKind
from tvm_triage.diagnosis.error_kinds.tvm import FIND_THE_NODE
from tvm_triage.logs.pasted import PastedError


def _is_comparison(error: PastedError) -> bool:
    return error.place.stage == "numerics"


def _was_raised_in_a_callback(error: PastedError) -> bool:
    return error.raised is not None and error.raised.is_users and error.place.stage == "pass"


def _was_raised_by_type_inference(error: PastedError) -> bool:
    raised = error.raised
    return raised is not None and "src/relax/op/" in raised.file and error.place.stage == "import"


def _is_accident_in_tvms_python(error: PastedError) -> bool:
    raised = error.raised
    return raised is not None and raised.file.endswith(".py") and raised.is_tvms and "raise " not in raised.source


_COMPARE = (
    "`tvm-triage run SCRIPT` or `tvm-triage diagnose MODEL` tells rounding from a wrong result, and finds the node "
    "and the pass."
)

COMPARISON_KINDS = (
    ErrorKind(
        "wrong-shape",
        r"\((?:shapes|dtypes) .* mismatch\)|TVM's result is wrong: ",
        "a result of the wrong shape or dtype",
        "The code ran, but its result has another shape or dtype than the one that it was compared with.",
        _COMPARE,
        _is_comparison,
    ),
    ErrorKind(
        "not-finite",
        r"(?:nan|inf) location mismatch",
        "a wrong result, with NaN or infinity on one side",
        "The code ran, but only one of the two results has NaN or infinity. A float16 overflow often causes this.",
        _COMPARE,
        _is_comparison,
    ),
    ErrorKind(
        "wrong-result",
        "",
        "a wrong result",
        "The code ran, but two results differ by more than the tolerance. The text does not show which one is right, "
        "or whether the difference is only rounding.",
        _COMPARE,
        _is_comparison,
    ),
)

OWN_CHECK = ErrorKind(
    "own-check",
    "",
    "a failed check in your own code",
    "Your code raised the error on purpose. If it checks a result of TVM, that result may be wrong.",
    _COMPARE,
    lambda error: error.script is not None and error.script.source.startswith(("assert", "raise ")),
)

OWN_MISTAKE = ErrorKind(
    "own-code",
    "",
    "a mistake in your own code",
    "Python raised the error in your own code. No frame of the traceback is in TVM.",
    "Correct that line, and run the script again.",
)

FALLBACK_KINDS = (
    ErrorKind(
        "cut-short",
        r"\A\Z",
        "an error whose message is missing",
        "The text ends before the last line of the traceback. The frames that are missing may show another stage.",
        "Give the whole output, down to its last line.",
    ),
    ErrorKind(
        "own-callback",
        "",
        "a mistake of your own",
        "The innermost frame is in your own file. TVM only called that code.",
        "Correct that line, and run the script again.",
        _was_raised_in_a_callback,
    ),
    ErrorKind(
        "not-implemented",
        r"NotImplementedError|(?i:\b(?:not (?:yet |currently )?(?:supported|implemented)|unsupported|only supports?)\b"
        r"|(?:not|n't) (?:yet |currently )?support\b)",
        "a case that TVM does not support",
        "TVM says that it does not handle this case. The model may well be valid.",
        f"Try a newer TVM, or avoid what the message names. {FIND_THE_NODE}",
    ),
    ErrorKind(
        "refused-operands",
        "",
        "operands that an operator does not accept",
        "TVM could not infer the type of a call. Its operands may have got a wrong type from an earlier operator.",
        FIND_THE_NODE,
        _was_raised_by_type_inference,
    ),
    ErrorKind(
        "failed-check",
        r"Check failed|InternalError|(?m:^AssertionError)",
        "a failed internal check",
        "TVM met something that its code does not expect. The text does not show whether TVM made it, or was given it.",
        FIND_THE_NODE,
    ),
    ErrorKind(
        "unhandled-case",
        r"(?m)^(?:Attribute|Key|Index|Type|UnboundLocal|Name|ZeroDivision)Error",
        "a case that TVM's Python code does not handle",
        "An ordinary Python error was raised inside TVM, so TVM's code did not expect this input.",
        FIND_THE_NODE,
        _is_accident_in_tvms_python,
    ),
)
