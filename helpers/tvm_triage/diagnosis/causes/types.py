"""Causes in types: a shape or dtype that TVM gets wrong, and two dtypes where it needs one."""

import re

from tvm_triage.diagnosis.causes.evidence import Evidence, Explanation
from tvm_triage.formats.model import type_of
from tvm_triage.wording import listed

CLASH = re.compile(
    r"(?:dtype|data ?types?|types?) (?:mismatch|do not match)|mismatched types|same (?:data ?|d)type", re.I
)
DTYPE = re.compile(r"\b(?:u?int(?:8|16|32|64)|b?float(?:16|32|64)|bool)\b")


def first_wrong_type(evidence: Evidence) -> Explanation | None:
    for fault in evidence.type_faults("wrong shape", "wrong dtype"):
        is_alone = len(evidence.culprits) == 1
        if is_alone or evidence.passes_without([fault.node]):
            if evidence.second_reference_gives(fault.node, fault.tensor, fault.in_tvm):
                return None
            aspect, last = "shape" if fault.kind == "wrong shape" else "dtype", _last_node(evidence)
            text = (
                f"{fault.node} is the first node whose {aspect} in TVM differs from the reference's. "
                f"{fault.tensor} is {fault.in_tvm} in TVM, and should be {fault.right}."
            )
            if evidence.outcome.symptom == "error" and last != fault.node:
                text += f" The error at {last} is only a result of that."
            is_the_cause = not is_alone or evidence.outcome.symptom == "mismatch"
            return Explanation(text, fault.node, evidence.graph.path(fault.node, last), blames_importer=is_the_cause)
    return None


def references_differ(evidence: Evidence) -> Explanation | None:
    """Explain an error that follows from a shape which only the first reference gives."""
    model, types, second = evidence.whole.model, evidence.typed.types, evidence.whole.model.second_reference
    if evidence.outcome.symptom != "error" or not evidence.finding.bisected or len(evidence.culprits) < 2 or not second:
        return None
    makers = {tensor: node for node in evidence.culprits for tensor in node.outputs if tensor in types}
    for tensor, node in makers.items():
        right, shape = type_of(model.value_or_none(tensor)), types[tensor].shape
        is_static = shape is not None and all(isinstance(size, int) for size in shape)
        if is_static and shape != right.shape and evidence.second_reference_gives(node.name, tensor, types[tensor]):
            return Explanation(
                f"The references differ at {node.name}. {tensor} is {right} in {model.reference_name}, but "
                f"{types[tensor]} in both TVM and {second.name}.\n"
                f"So your model may rely on a mistake of {model.reference_name}. Check that before you report this.",
                clears_nodes=True,
                doubts_tvm=True,
            )
    return None


def lost_shape(evidence: Evidence) -> Explanation | None:
    """Explain a shape that TVM loses. A shape that depends on the data has a rule of its own."""
    fault, graph, flow = next(iter(evidence.type_faults("lost shape")), None), evidence.graph, evidence.flow
    if fault is None or (fault.tensor in flow.dynamic and not flow.is_symbolic(fault.tensor)):
        return None
    # The reduced case may be pinned, and the user knows the sizes by their names.
    types, last = evidence.typed.types | evidence.failure.types, _last_node(evidence)
    inputs = listed(str(types[tensor]) for tensor in graph.node(fault.node).inputs if tensor in types)
    lines = [f"{graph.label(fault.node)} is the first node whose shape TVM loses: {fault.tensor} is {fault.in_tvm}."]
    lines += [f"In TVM that node is given {inputs}."] if inputs else []
    lines += [f"TVM made up the size {new.symbol} at {graph.label(new.node)}." for new in fault.new_symbols]
    if fault.new_symbols and evidence.passes_without(fault.starts):
        start = fault.starts[0]
        lines.append(
            "TVM cannot tell which size that is. When it is given the right shape there, the failure goes away."
        )
    elif last != fault.node and evidence.passes_without([fault.node]):
        start = fault.starts[0]
        lines.append(f"When TVM is given the right shape of {fault.tensor}, the failure at {last} goes away.")
    else:
        return Explanation("\n".join(lines))
    chain = graph.path(start, fault.node)[:-1] + graph.path(fault.node, last)
    return Explanation("\n".join(lines), start, chain, blames_importer=True)


def _last_node(evidence: Evidence) -> str:
    node = evidence.outcome.node
    return node if node in evidence.finding.culprits else evidence.culprits[-1].name


def dtype_clash(evidence: Evidence) -> Explanation | None:
    message = evidence.outcome.message
    dtypes = list(dict.fromkeys(DTYPE.findall(message)))[:2]
    if evidence.outcome.symptom != "error" or not CLASH.search(message) or len(dtypes) < 2 or not evidence.culprits:
        return None
    # Among mere suspects, the first value of a dtype may have nothing to do with the error.
    origins = [_origin(evidence, dtype) for dtype in dtypes] if evidence.finding.bisected else []
    lines = [f"TVM needs two values to have the same dtype, but one is {dtypes[0]} and the other is {dtypes[1]}."]
    lines += [sentence for sentence, _ in origins]
    flag = evidence.toolchain and evidence.toolchain.flags.get("INDEX_DEFAULT_I64")
    if flag and set(dtypes) == {"int32", "int64"}:
        lines.append(f"This TVM was built with INDEX_DEFAULT_I64={flag}.")
    start = next((node for _, node in origins if node), None)
    return Explanation("\n".join(lines), start, evidence.graph.path(start, evidence.culprits[-1].name) if start else ())


def _origin(evidence: Evidence, dtype: str) -> tuple[str, str | None]:
    """Say where a dtype comes from, and name the node if it takes that dtype as a shape."""
    for node in evidence.culprits:
        for tensor in node.inputs:
            if tensor and evidence.graph.tensor(tensor).dtype == dtype:
                source = evidence.source_of(tensor)
                if tensor in evidence.operators.shape_arguments(node):
                    return f"The {dtype} value is the shape that {node.name} takes from {source}.", node.name
                return f"The {dtype} value reaches {node.name} from {source}.", None
    return f"No input of these nodes is {dtype}, so TVM chose that dtype itself.", None
