"""The places in TVM, on real failures of the installed TVM."""

import json
from dataclasses import replace

import pytest

import tvm_triage as tt
from support import model_of
from tvm_triage.diagnosis.causes.place import find_place
from tvm_triage.logs.frames import frames_in
from tvm_triage.runtime.toolchains import ToolchainInfo
from tvm_triage.search.source import Listing, Place, definition_at, url_of
from views.drawn import widget_page

FRONTEND = "python/tvm/relax/frontend/onnx/onnx_frontend.py"
POOL = """g (float[1, 1, 5] x) => (float[1, 1, n] y) {
    y = MaxPool<auto_pad="SAME_LOWER", kernel_shape=[2], strides=[2]>(x)
}"""
ATAN = "g (float16[4] x) => (float16[4] y) { y = Atan(x) }"


def places_of(model, origin=None, **options):
    """Take only this step of a full diagnosis."""
    report = tt.diagnose(model, quick=True, progress=False, **options)
    assert report.finding.source == []
    report.finding.origin = origin
    find_place(report._state, report._state.searches[0])
    assert not any("skipped" in warning for warning in report.warnings)
    return report.finding.source


@pytest.mark.tvm
def test_the_origin_chooses_among_the_functions_that_ran():
    unknown, importer = (places_of(model_of(POOL), origin) for origin in (None, "importer"))
    assert [place.function for place in unknown[:2]] == ["Pool._impl_v1", "_nn_max_pool1d"]
    assert {place.confidence for place in unknown} == {"possible"}
    assert {place.file for place in importer} == {FRONTEND}
    assert importer[0].confidence == "likely"
    ran = "\n".join(text for _, has_run, text in importer[0].listing.lines if has_run)
    assert "floor" in ran and "ceil(" not in ran


@pytest.mark.tvm
def test_the_traceback_names_a_place_unless_that_only_checks():
    raised = places_of(model_of(ATAN))[0]
    assert (raised.file, raised.function) == ("src/target/llvm/codegen_llvm.cc", "CodeGenLLVM::CreateIntrinsic")
    assert raised.url.endswith(f"/{raised.file}#L{raised.line}")
    (table,) = places_of(model_of("g (float[2, 4] x) => (float[2, 4] y) { y = LpNormalization(x) }"))
    assert (table.file, table.function) == (FRONTEND, "_get_convert_map")


@pytest.mark.tvm
def test_a_pass_in_cpp_is_found_by_its_name():
    nodes = "a = MatMul(x, v) b = MatMul(x, w)"
    model = model_of(f"g (float[8] x, float[8, 8] v, float[8, 8] w) => (float[8] a, float[8] b) {{ {nodes} }}")
    places = places_of(model, passes=["CombineParallelMatmul"])
    assert "src/relax/transform/combine_parallel_matmul.cc" in [place.file for place in places]


@pytest.mark.tvm
def test_a_patch_passes_only_if_the_results_are_right(tmp_path):
    report = tt.diagnose(model_of("g (float[4] x) => (float[4] y) { y = Pow(x, two) }", two=2), progress=False)
    place = report.finding.source[0]
    assert place.function == "Pow._impl_v7"
    assert "op_common" not in repr(report.finding.source)  # It raises the error, but only checks.
    assert f"{place} (possible)" in " ".join(repr(report).split())
    assert "▶" in widget_page(report.explore().tab("Source").function).text
    bundle = report.save(tmp_path / "bug")
    stored = json.loads((bundle.folder / "report.json").read_text())["diagnosis"]["findings"][0]["source"][0]
    assert (stored["function"], stored["listing"]) == (place.function, None)
    silenced = bundle.run_tests(place.patched("return ", "return inputs[0]  # "))
    assert "TVM's result is wrong" in next(iter(silenced.errors.values()))
    cast = "inputs[1] = bb.normalize(relax.op.astype(inputs[1], inputs[0].ty.dtype)); return "
    for_floats = bundle.run_tests(place.patched("return ", cast))  # TVM has no power of integers.
    assert [name for name, error in for_floats.errors.items() if error] == ["test_pow_import_when_x_is_int32"]
    wide = "relax.op.power(*(relax.op.astype(x, 'float64') for x in inputs))"
    assert bundle.run_tests(place.patched("return ", f"return {wide}.astype(inputs[0].ty.dtype.dtype)  # ")).passed


def test_a_line_belongs_to_its_outermost_function(tmp_path):
    lines = ["class A:", "    @classmethod", "    def b(cls):", "        def inner(): ...", "register(lambda: 1)"]
    (tmp_path / "a.py").write_text("\n".join(lines))
    method, statement = (definition_at(tmp_path, "a.py", line) for line in (4, 5))
    assert (method.name, method.line, method.text) == ("A.b", 3, "\n".join(lines[1:4]))
    assert (statement.name, statement.text) == (None, lines[4])
    assert definition_at(tmp_path, "gone.py", 1) is None


def test_only_an_unchanged_file_of_a_release_gets_a_link(tmp_path):
    package, record = tmp_path / "tvm", tmp_path / "apache_tvm-0.27.0.dist-info"
    release = ToolchainInfo("x", "relax", "0.27.0", "abc1234", None, "3.11", "Linux", {}, False, None, None)
    place = Place("python/tvm/a.py", "f", 3, "")
    package.mkdir()
    (package / "a.py").touch()
    assert url_of(place, release, package) is None  # A checkout.
    record.mkdir()
    (record / "RECORD").write_text("tvm/a.py,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n")
    assert url_of(place, release, package) == "https://github.com/apache/tvm/blob/abc1234/python/tvm/a.py#L3"
    for change in ({"vendor": "T-Head"}, {"commit": None}, {"version": "0.27.dev12+gabc1234"}):
        assert url_of(place, replace(release, **change), package) is None
    (package / "a.py").write_text("# Changed.")
    assert url_of(place, release, package) is None


def test_a_patch_is_a_diff_and_a_bad_one_is_refused():
    place = Place("python/tvm/a.py", "A.f", 10, "", listing=Listing(10, "    def f(x):\n        return x + 1", ()))
    assert repr(place.patched("+ 1", "- 1")).endswith("@@ -11 +11 @@\n-        return x + 1\n+        return x - 1\n")
    for old, new, words in [("x", "y", "2 times"), ("z", "y", "0 times"), ("", "y", "empty"), ("1", "(", "not valid")]:
        with pytest.raises(tt.InputError, match=words):
            place.patched(old, new)
    with pytest.raises(tt.InputError, match="no source"):
        replace(place, listing=None).patched("1", "2")


def test_only_the_last_traceback_counts():
    one = 'Traceback (most recent call last):\n  File "{}", line 3, in f\n    g()\nValueError: no\n'
    assert [frame.file for frame in frames_in(one.format("a.py") + "\nDuring it:\n\n" + one.format("b.py"))] == ["b.py"]
