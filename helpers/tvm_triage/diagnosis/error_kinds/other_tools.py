"""The kinds of error of ONNX Runtime and TensorRT."""

from tvm_triage.diagnosis.error_kinds.kind import ErrorKind

CHECK_COMMAND = "`tvm-triage diagnose MODEL --check 'trtexec --onnx={}'` reduces the model to the nodes that fail."

ONNX_RUNTIME_KINDS = (
    ErrorKind(
        "invalid-inputs",
        r"Got invalid dimensions for input|Invalid rank for input|Unexpected input data type"
        r"|Invalid (?:Feed )?[Ii]nput [Nn]ame|Missing Input|missing from input feed",
        "inputs that the model does not declare",
        "A name, shape or dtype of the inputs differs from the model's. No compiler is at fault.",
        "Give the inputs that the model declares, or export it again with that dimension dynamic.",
    ),
    ErrorKind(
        "version-too-new",
        r"Unsupported model IR version|only \*guarantees\* support",
        "a model newer than this ONNX Runtime",
        "The model's IR version or opset is newer than this release.",
        "Upgrade ONNX Runtime, or export with an older opset and IR version.",
    ),
    ErrorKind(
        "unsupported-operator",
        r"Could not find an implementation for|No Op registered for|is not a registered function",
        "an operator that ONNX Runtime does not support{operators}",
        "ONNX Runtime has no kernel for this operator in this opset and dtype.",
        "Cast to a common dtype such as float32, change the opset, or register the custom operator.",
    ),
    ErrorKind(
        "type-mismatch",
        r"Type Error: ",
        "a type mismatch",
        "The model breaks ONNX's type rules. No compiler is at fault.",
        "Fix the export, or put a Cast before that node.",
    ),
    ErrorKind(
        "inconsistent-inputs",
        r"while running.*(?:[Bb]roadcast|cannot be reshaped|dimension mismatch|must match|out of data bounds)",
        "inputs that do not fit together",
        "With these inputs, sizes or indices inside the model do not match. Random lengths and ids often cause this.",
        "Try real inputs first: `tvm-triage diagnose MODEL --inputs FILE`.",
    ),
    ErrorKind(
        "shape-clash",
        r"ShapeInferenceError.*(?:Incompatible dimensions|Mismatch between|merge shape|differ)",
        "a shape mismatch",
        "The shapes that the model declares contradict each other. No compiler is at fault.",
        "Fix the export. After changing an input's shape by hand, clear the graph's `value_info`.",
    ),
)

TENSORRT_KINDS = (
    ErrorKind(
        "shape-tensor",
        r"(?:(?<![^\s(])(?P<source>\(Unnamed Layer\* \d+\) \[\w+\]|[^\s(]+): (?:an? )?)?"
        r"\bI\w+Layer cannot be used to compute a shape tensor",
        "a shape tensor that comes from {source}",
        "A size is computed from the data, and this TensorRT must know sizes before it runs such a layer.",
        "Split the model there and pass the size in as an input, or use a fixed maximum size and a mask.",
    ),
    ErrorKind(
        "unsupported-operator",
        r"Plugin not found|(?:could not|Cannot) find plugin|No importer registered for op",
        "an operator that TensorRT does not support{operators}",
        "The parser does not know the operator, and no plugin of that name is loaded.",
        "Try a newer TensorRT, load the plugin, or export the model without that operator.",
    ),
    ErrorKind(
        "missing-profile",
        r"no optimization profile has been defined|optimization profile is missing",
        "dynamic inputs without a profile",
        "TensorRT needs the range of every dynamic dimension, and of every input that holds a shape.",
        "Give trtexec `--minShapes`, `--optShapes` and `--maxShapes`.",
    ),
    ErrorKind(
        "shape-clash",
        r"violate shape constraints|must be conformable|dimensions not compatible|would change volume",
        "a shape mismatch",
        "With the input shapes that TensorRT was given, sizes inside the model do not match.",
        f"Run the model in ONNX Runtime with the same shapes. If that works, {CHECK_COMMAND}",
    ),
)
