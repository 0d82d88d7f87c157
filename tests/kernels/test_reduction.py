"""Cuts and simplifications of TVMScript. These need no TVM."""

import pytest

from tvm_triage.formats.tir.cut import cut_function, pinned, tidied
from tvm_triage.formats.tir.function import Function
from tvm_triage.formats.tir.graph import graph_of
from tvm_triage.formats.tir.shrink import edits
from tvm_triage.search.schedules import changing, with_what_they_need
from tvm_triage.worker.kernel_messages import ScheduleStep

BLOCKS = """
@T.prim_func
def main(A: T.Buffer(("n", 8), "float32"), out: T.Buffer((n,), "float32")):
    n = T.int32()
    T.func_attr({"tirx.noalias": True})
    B = T.sblock_alloc_buffer((n, 8))
    C = T.sblock_alloc_buffer((n,))
    for i, j in T.grid(n, 8):
        with T.sblock("mirror"):
            vi, vj = T.axis.remap("SS", [i, j])
            T.reads(A[vi, 7 - vj])
            B[vi, vj] = T.exp(A[vi, 7 - vj]) + T.float32(1)
    for i, k in T.grid(n, 8):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                C[vi] = T.float32(0)
            C[vi] = C[vi] + B[vi, vk]
    for i in T.parallel(n):
        with T.sblock("sum"):
            vi = T.axis.spatial(n, i)
            out[vi] = C[vi] * T.float32(2)
"""
FLAT = """
@T.prim_func
def main(A: T.Buffer((8,), "int32"), out: T.Buffer((8,), "int32"), shift: T.int32):
    t = T.allocate([8], "int32", "global")
    view = T.Buffer((8,), "int32", data=t)
    for i in range(8):
        x: T.int32 = A[i] + shift
        view[i] = x
    for i in range(8):
        A[i] = view[i]
    for i in range(8):
        if i < 4:
            view[i] = 0
        else:
            out[i] = view[i]
"""


def read(text):
    return Function.read(text, "main")


def test_blocks_are_nodes_and_buffers_are_edges():
    graph = graph_of(read(BLOCKS))
    assert [(n.name, n.op, n.inputs, n.outputs) for n in graph.nodes] == [
        ("mirror", "exp", ("A",), ("B",)),
        ("sum", "add", ("B",), ("C",)),
        ("sum#2", "multiply", ("C",), ("out",)),
    ]
    assert (graph.inputs, graph.outputs, str(graph.tensor("B"))) == (("A",), ("out",), "float32[n, 8]")


def test_without_blocks_the_nodes_are_the_buffers_stored_to():
    graph = graph_of(read(FLAT))
    assert [(n.name, n.inputs, n.outputs) for n in graph.nodes] == [
        ("t", ("A", "shift"), ("t@t",)),
        ("A", ("t@t", "A"), ("A@A",)),
        ("t#2", ("t@t",), ("t",)),
        ("out", ("t",), ("out",)),
    ]
    assert (graph.inputs, graph.outputs) == (("A", "shift"), ("A@A", "out"))


@pytest.mark.parametrize(
    ("text", "nodes", "inputs", "outputs"),
    [
        (BLOCKS, ["sum"], ("B",), ("C",)),
        (BLOCKS, ["sum", "sum#2"], ("B",), ("out",)),
        (BLOCKS, ["mirror", "sum#2"], ("A", "C"), ("out", "B")),
        (FLAT, ["out"], ("t",), ("out",)),
        (FLAT, ["t#2", "out"], (), ("out", "t")),
    ],
)
def test_a_buffer_that_loses_a_writer_or_its_readers_becomes_a_parameter(text, nodes, inputs, outputs):
    cut = cut_function(read(text), nodes, "ends")
    graph = graph_of(cut)
    assert (list(graph.names), graph.inputs, graph.outputs) == (nodes, inputs, outputs)


def test_a_cut_keeps_the_branch_that_is_left_and_drops_what_nothing_uses():
    text = cut_function(read(FLAT), ["out"], "ends").text
    assert "if not i < 4:" in text and "data=t.data" in text
    assert "shift" not in text and "allocate" not in text


def test_pinning_replaces_a_symbolic_size():
    graph = graph_of(pinned(read(BLOCKS), {"n": 3}))
    assert graph.tensor("A").shape == (3, 8)


def test_the_lines_of_the_statements_that_are_left_are_found():
    whole = read(BLOCKS)
    lines = whole.lines_of(cut_function(whole, ["sum#2"], "ends"))
    assert [whole.text.splitlines()[line - 1].strip() for line in lines] == ["out[vi] = C[vi] * T.float32(2)"]


def test_edits_shrink_sizes_drop_annotations_and_simplify():
    whole, texts = read(BLOCKS), []
    for edit in edits(whole):
        function = whole.copy()
        edit.apply(function.definition)
        texts.append(tidied(function).text)
    assert any("T.grid(n, 2)" in text and "A[vi, 1 - vj]" in text for text in texts)
    assert any("B[vi, vj] = T.exp(A[vi, 7 - vj])\n" in text for text in texts)
    assert all(any(gone not in text for text in texts) for gone in ("T.reads", "T.func_attr", "T.parallel", "T.init"))


def test_a_step_brings_the_steps_whose_results_it_uses():
    texts = ['b0 = sch.get_sblock(name="B")', "l1, = sch.get_loops(block=b0)", "sch.parallel(loop=l1)"]
    texts += ["l2, l3 = sch.split(loop=l1, factors=[None, 4])", "sch.vectorize(loop=l3)"]
    steps = tuple(map(ScheduleStep, texts))
    assert changing(steps) == list(steps[2:])
    assert with_what_they_need(steps[-1:], steps) == (*steps[:2], *steps[3:])
