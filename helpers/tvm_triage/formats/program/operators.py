"""What the searches need to know about the operators that Relax and Relay share."""

from dataclasses import dataclass

from tvm_triage.formats.graph import Node
from tvm_triage.formats.operators import Operators
from tvm_triage.worker.protocol import CALLS


@dataclass(frozen=True)
class ModuleOperators(Operators):
    """A call of a kernel has the kernel's name as its operator. That name says nothing of what it computes."""

    stepped: str = (
        "(round|floor|ceil|trunc|sign|astype|cast|cast_like|(not_)?equal|(less|greater)(_equal)?|bucketize"
        "|searchsorted)$"
    )
    quantising: str = r"quantize$|qnn\.(?!conv|dense|batch_matmul|dequantize)"
    choosing: str = "(argmax|argmin|argsort|topk)$"
    summing: str = (
        ".*(conv|matmul|dense|linear|einsum|sum|mean|avg|variance|std|prod|norm|lrn|softmax|attention|loss|entropy"
        "|resize|upsampling|grid|roi_align|dft|stft)"
    )
    approximated: str = ".*(sigmoid|silu|swish|tan|erf|(?<!r)elu|softplus|mish|log(?!ical)|sin|cos|fast_)"
    comparing: str = r".*(max(imum|_pool.*)?|min(imum)?|relu6?|clip|sort|topk|median|sign|bucketize|unique)$"

    def is_stepped(self, node: Node) -> bool:
        return CALLS not in node.attributes and super().is_stepped(node)

    def is_adding(self, node: Node) -> bool:
        return CALLS in node.attributes or super().is_adding(node)

    def is_summing(self, node: Node) -> bool:
        return CALLS in node.attributes or super().is_summing(node)

    def is_approximated(self, node: Node) -> bool:
        return CALLS in node.attributes or super().is_approximated(node)
