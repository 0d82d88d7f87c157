"""What the searches need to know about ONNX's operators."""

from tvm_triage.formats.graph import Node
from tvm_triage.formats.operators import Operators

SHAPED_BY_SECOND_INPUT = "AffineGrid CenterCropPad Expand OneHot Reshape Split Squeeze Tile TopK Unsqueeze Upsample"


class OnnxOperators(Operators):
    def is_random(self, node: Node) -> bool:
        has_training_mode = node.op == "Dropout" and len(node.inputs) > 2 and bool(node.inputs[2])
        return has_training_mode or super().is_random(node)

    def _shape_positions(self, node: Node) -> tuple[int, ...]:
        is_resize_10 = node.op == "Resize" and len(node.inputs) == 2  # In opset 10 it has no roi.
        return (1,) if is_resize_10 or node.op.startswith("Reduce") else super()._shape_positions(node)


OPERATORS = OnnxOperators(
    random="Random|Bernoulli|Multinomial",
    stepped=f"{Operators.stepped}|quantizelinear",
    quantising="DynamicQuantizeLinear|QLinear|QGemm",
    choosing="ArgMax|ArgMin|Hardmax|TopK",
    summing="Conv|MatMul|Gemm|Einsum|Det|Reduce(?!Max|Min)|CumSum|Sum|Mean|.*(Average|Lp)Pool|.*Normalization|LRN"
    "|(Log)?Softmax|NegativeLog|Attention|LSTM|GRU|RNN|DFT|STFT|Resize|Upsample|GridSample|RoiAlign|DeformConv",
    approximated="(Hard)?(Sigmoid|Swish)|A?(?i:sin|cos|tan)|Erf|Gelu|Softplus|Mish|[CS]?[Ee]lu|Log|ReduceLog|LSTM|GRU|RNN",
    shape_readers=("Shape", "Size"),
    shaped_by_data=("NonZero", "Unique", "NonMaxSuppression", "Compress", "StringSplit", "StringNormalizer"),
    shape_operands={
        **dict.fromkeys(SHAPED_BY_SECOND_INPUT.split(), (1,)),
        "Col2Im": (1, 2),
        "ConstantOfShape": (0,),
        "MaxUnpool": (2,),
        "Pad": (1, 3),
        "Range": (0, 1, 2),
        "Resize": (2, 3),
        "Slice": (1, 2, 3, 4),
    },
)
