"""The kinds of TVM's errors that their wording shows."""

import re

from tvm_triage.diagnosis.error_kinds.kind import ErrorKind
from tvm_triage.logs.pasted import PastedError


def _only_int32_and_int64(error: PastedError) -> bool:
    # T.int64(8) is how a size is printed, whatever the tensor's dtype.
    dtypes = re.findall(r"\b(?:u?int|b?float)\d+\b(?!\()", error.message)
    return set(dtypes) == {"int32", "int64"}


def _after_import(error: PastedError) -> bool:
    return error.place.stage not in ("import", "run") and not re.search("Assert fail|Binary operators", error.message)


FIND_THE_NODE = "`tvm-triage diagnose MODEL` or `tvm-triage run SCRIPT` finds the node and tries remedies."
_TYPES_DIFFER = (
    r"dtype mismatch|[Mm]ismatched types|Cannot match type|must have the same (?:datatype|dtype)|same dtype"
    r"|data types? \S+ and \S+ do not match|(?:dtype|type\(\)|dtype\(\)) == \S*(?:dtype|type\(\))"
    # Relay's type checker, on two tensors of one shape.
    r"|`Tensor\[(\([^()]*\)), \w+\]` (?:does not match|and) `Tensor\[\1, \w+\]"
)

TVM_KINDS = (
    ErrorKind(
        "bad-log-spec",
        r"TVM_LOG_DEBUG ill-formed",
        "a bad value of TVM_LOG_DEBUG",
        "A debug build reads the variable as it loads, and aborts if it cannot.",
        "Write FILE=LEVEL pairs with commas between them, such as ir/transform.cc=0.",
    ),
    ErrorKind(
        "relay-missing",
        r"No module named 'tvm\.relay'|cannot import name 'relay' from 'tvm'|module 'tvm' has no attribute 'relay'",
        "a TVM without Relay",
        "Relay was removed in TVM 0.20. In an older TVM, `tvm.relay` exists only once it has been imported.",
        "Use Relax's importers, or TVM 0.19 or older with `from tvm import relay`.",
    ),
    ErrorKind(
        "not-installed",
        r"No module named '(?:tvm|tvm_ffi|topi)'|Cannot find (?:the files|librar)|libtvm\w*\.\w+: (?:undefined|cannot)",
        "a TVM that does not load",
        "This Python does not find TVM, or TVM's Python files and its libraries are from different builds.",
        "Install TVM again in a new environment. `tvm-triage toolchains check` shows what a Python has.",
    ),
    ErrorKind(
        "other-version",
        r"module 'tvm[\w.]*' has no attribute|cannot import name '\w+' from 'tvm|No module named 'tvm\.",
        "a name that this version of TVM does not have",
        "The code was written for another version of TVM, or it uses a submodule that it has not imported.",
        "Compare `tvm.__version__` with the version that the code or the tutorial was written for.",
    ),
    ErrorKind(
        "schedule-refused",
        r"ScheduleError",
        "a step that TVM refuses",
        "The conditions of this step do not hold for these blocks or loops.",
        'Read the line that starts with "Error message". `tvm-triage run SCRIPT` reduces the program.',
    ),
    ErrorKind(
        "not-scheduled",
        r"Did you forget to bind|directly accessed by (?:the )?host memory",
        "a GPU kernel without a schedule",
        "The loops of a kernel are not bound to GPU threads. Some versions of TVM apply no GPU schedule by default.",
        "Build with `relax.get_default_pipeline(target)`, or apply DLight or `DefaultGPUSchedule` first.",
    ),
    ErrorKind(
        "bad-target",
        r"Cannot parse target|Target kind \S+ is not defined|Cannot recognize '[\w-]+'\. Candidates",
        "a target that this TVM cannot read",
        "The kind or an option of the target is not known. New versions of TVM take options only as a dict.",
        'Check the spelling, or write it as a dict, such as `{"kind": "llvm", "mcpu": "skylake"}`.',
    ),
    ErrorKind(
        "out-of-memory",
        r"[Oo]ut of memory|std::bad_alloc|OUT_OF_(?:\w+_)?MEMORY|CL_MEM_OBJECT_ALLOCATION_FAILURE",
        "too little memory",
        "An allocation failed. The model may be too large, or a size may have been computed wrongly.",
        f"Try smaller inputs. If they fail too, {FIND_THE_NODE}",
    ),
    ErrorKind(
        "device-error",
        r"CUDAError|CUDA_ERROR_|\bCUDA(?: Runtime)?(?: [Ee]rror)?: |OpenCL Error|Vulkan Error|ROCM HIP",
        "an error of the GPU or its driver",
        "The driver refused a call. The target may not match the GPU, or a kernel may be wrong.",
        "Check that the target's architecture is that of the GPU. Then build for `llvm`, to see if only the GPU fails.",
    ),
    ErrorKind(
        "invalid-code",
        r"LLVM module verification failed|Broken (?:function|module) found|Compilation error:|OpenCL build error",
        "generated code that does not compile",
        "The compiler or linker that TVM called refused TVM's output, or is not set up for this target.",
        f"If a model of one operator builds for this target, {FIND_THE_NODE}",
    ),
    ErrorKind(
        "not-built-in",
        r"(?:target\.build\.\w+|Target \w+|Device API \w+) is not enabled|LLVM version is not available",
        "a back end that this TVM was built without",
        "The target needs a code generator or a runtime that is not in this build. The model is not at fault.",
        "Choose another target, or a TVM built with that back end.",
    ),
    ErrorKind(
        "dynamic-shape-graph-executor",
        r"Cannot allocate memory symbolic tensor shape|Graph (?:Executor|Runtime) only supports static graphs",
        "a dynamic shape on the graph executor",
        "The graph executor plans all memory at build time, and a size here is known only at run time.",
        "Use the VM: `relay.vm.compile(mod, target, params=params)` in place of `relay.build`. "
        "If only the size of an input is dynamic, you can also give the importer a fixed shape.",
    ),
    ErrorKind(
        "unsupported-operator",
        r"operators are not (?:supported|implemented)|Unsupported function type"
        r"|Operator:? [\w.:]+ (?:is )?not (?:supported|implemented)",
        "an operator that the importer does not support{operators}",
        "This TVM cannot convert the operator. More failures may appear once this one is fixed.",
        "Try a newer TVM, or export the model with that operator replaced by simpler ones.",
    ),
    ErrorKind(
        "unsupported-attribute",
        r"OpAttribute(?:UnImplemented|Invalid|Required)",
        "an attribute that the importer does not accept",
        "The importer knows the operator, but not in this form.",
        f"Export with another opset, or without that attribute. {FIND_THE_NODE}",
    ),
    ErrorKind(
        "unsupported-opset",
        r"opset version \d+ of \w+ not implemented",
        "an opset that the importer does not support for one operator",
        "The importer knows the operator only in other opsets.",
        "Export the model with a newer opset, or convert it with `onnx.version_converter`.",
    ),
    ErrorKind(
        "missing-intrinsic",
        r"unknown intrinsic|Unresolved (?:intrinsic|call) ",
        "a function that the target does not have{operators}",
        "The code generator has no rule for this function, or none for this dtype.",
        f"If the dtype is a narrow one such as float16, cast to float32 around the operator. {FIND_THE_NODE}",
    ),
    ErrorKind(
        "not-lowered",
        r"CodeGenVM cannot (?:handle this intrinsic|emit this)",
        "an operator that was never lowered{operators}",
        "No pass turned this call into a kernel. LegalizeOps skips a call if it cannot infer its shapes.",
        f"Give the importer fixed input shapes, and check that LegalizeOps runs. {FIND_THE_NODE}",
    ),
    ErrorKind(
        "dynamic-shape",
        r"(?:n't|not) support dynamic|[Dd]ynamic \w+(?: \w+)? (?:is|are) not (?:yet )?supported"
        r"|only supports Tensor that has ShapeExpr|requires the input new shape to be Shape"
        r"|not '(?:Any|SizeVar)'|'(?:Any|SizeVar)' object",
        "a dynamic shape",
        "A size that is known only at run time reached code that needs it at build time.",
        f"Give the importer fixed input shapes, and fold the model's constants. {FIND_THE_NODE}",
    ),
    ErrorKind(
        "argument-mismatch",
        r"has an unsatisfied constraint|\.(?:dtype|ndim) is expected to |The size must exactly match"
        r"|ArrayCopyFromBytes: size mismatch|array shape do not match|ErrorContext\(fn=\w+, loc=param"
        r"|on argument #\d+ when calling:|Invoking function \w+ expects \d+ arguments",
        "a tensor of the wrong shape, dtype or device",
        "The tensor differs from what the code was compiled for. It may be an input, or an intermediate result.",
        f"Compare your inputs with the types that you gave the importer. If they match, {FIND_THE_NODE}",
    ),
    ErrorKind(
        "int32-int64",
        _TYPES_DIFFER,
        "a mismatch of int32 and int64",
        "An expression mixes int32 and int64. Often TVM mixes them itself, since ONNX gives sizes in int64.",
        f"{FIND_THE_NODE} On Relay, a TVM built with INDEX_DEFAULT_I64=OFF may avoid it.",
        lambda error: _only_int32_and_int64(error) and _after_import(error),
    ),
    ErrorKind(
        "type-mismatch-in-lowering",
        _TYPES_DIFFER,
        "a type mismatch",
        "The model had passed type checking, so the mismatch is in code that TVM generated.",
        f"Try plain `llvm` and a lower opt level, to see whether one schedule or pass is at fault. {FIND_THE_NODE}",
        lambda error: error.place.is_lowering and error.place.pass_name != "InferType",
    ),
    ErrorKind(
        "type-mismatch",
        _TYPES_DIFFER,
        "a type mismatch",
        "An operator needs two values of the same dtype, but their dtypes differ.",
        f"A Cast on one of them may fix it. {FIND_THE_NODE}",
    ),
    ErrorKind(
        "shape-clash",
        r"same shape on (?:non-concatenating|every dim)|Incompatible broadcast type|not broadcastable"
        r"|dimension \d+ conflicts|has \d+ dimensions, while|reshaped shape.{0,200} not compatible"
        r"|reduction length of the operands|match_cast shape (?:size )?mismatch|requires all tensors have the same ndim"
        r"|DenseRel: input dimension|BatchDot: (?:batch dimensions|shapes of x and y)",
        "a shape mismatch",
        "An operator got shapes that do not match. If the model runs in its own framework, TVM inferred a wrong "
        "shape for an earlier node, or was given other input shapes.",
        "Check the input shapes. `tvm-triage diagnose MODEL` then finds the first node whose shape differs.",
    ),
    ErrorKind(
        "divide-by-zero",
        r"Divide by zero",
        "a division by a constant zero",
        "TVM cannot fold this division. The zero is a constant of the model, or the size of an empty tensor.",
        FIND_THE_NODE,
    ),
    ErrorKind(
        "message-missing",
        r"\A.{0,200}(?:diagnostics were emitted|Error\(s\) have occurred).*\Z",
        "an error that TVM reported elsewhere in its output",
        "This exception only says that a diagnostic was printed, usually just above the traceback.",
        f"Read the lines around the traceback; in a notebook they may be in the server's terminal. {FIND_THE_NODE}",
    ),
    ErrorKind(
        "crash",
        r"\A.{0,200}(?:[Ss]egmentation fault|Segfault|Floating point exception|Illegal instruction|Bus error"
        r"|SIG[A-Z]{3})",
        "a crash of the process",
        "A signal ended the process. The signal does not show the cause.",
        "`tvm-triage diagnose MODEL` survives crashes, and finds the stage, the pass and the node.",
    ),
)
