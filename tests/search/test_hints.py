from support import model_of
from tvm_triage.formats.onnx.loading import load_onnx
from tvm_triage.probe.outcome import Lowered, Outcome
from tvm_triage.search.hints import hints_for

MODEL = """g (float[1,1,4,4] x, float[1,1,1,1] w) => (float[1,1,4,4] y) {
    [down] a = Conv(x, w)  [up] b = ConvTranspose(a, w)  [turn] y = Transpose<perm=[0,1,3,2]>(b)
}"""


def test_the_operator_that_was_being_lowered_comes_before_those_with_a_like_name():
    model = load_onnx(model_of(MODEL), None, None)
    function = Lowered("fused_nn_conv2d_transpose", ("nn.conv2d_transpose",), "")
    hints = hints_for(Outcome("pass", "error", function=function), model, list(model.graph.names), [])
    assert [next(hints), next(hints)] == [["up"], ["down", "up", "turn"]]
