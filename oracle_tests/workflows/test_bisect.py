"""The expected culprits are bugs of Debian's releases, or faults that a wrapper plants."""

import pytest
from command import FIXTURES, reported, said, written
from planted import faulty_compiler
from tools import mlir_opt

T = "tensor<16xi32>"


def chain(*lines, element=T):
    """`%0` is the argument, and each line gives the next value."""
    body = "".join(f"  %{n} = {line}\n" for n, line in enumerate(lines, 1))
    return f"func.func @main(%0: {element}) -> {element} {{\n{body}  return %{len(lines)} : {element}\n}}\n"


def clamp(operand, low, high):
    bounds = f"min_int = {low}, max_int = {high}, min_fp = 0.0 : f32, max_fp = 0.0 : f32"
    return f'"tosa.clamp"({operand}) {{{bounds}}} : (tensor<16xi8>) -> tensor<16xi8>'


BITS = chain(
    f'"tosa.reverse"(%0) {{axis = 0 : i32}} : ({T}) -> {T}',
    f'"tosa.bitwise_and"(%1, %0) : ({T}, {T}) -> {T}',
    f'"tosa.bitwise_xor"(%2, %1) : ({T}, {T}) -> {T}',
    f'"tosa.clz"(%3) : ({T}) -> {T}',
)
CLAMPS = chain(clamp("%0", -9, -5), clamp("%1", 5, 9), element="tensor<16xi8>")
TIMES_ZERO = FIXTURES / "miscompiles" / "mul-zero-fold" / "before.mlir"


def bisected(source, tool, pipeline, *more):
    return reported("bisect", source, "--opt", tool, "--pipeline", pipeline, "--runs", 20, *more)


def test_a_wrong_rewrite_is_named_with_its_pass_and_application(tmp_path):
    [source] = written(tmp_path, before=CLAMPS)
    status, report = bisected(source, mlir_opt(19), "func.func(cse,canonicalize{top-down=true},tosa-to-linalg)")
    assert (status, report["pass"], report["position"]) == (1, "canonicalize", 2)
    assert (report["pattern"], report["application"]) == ("ClampClampOptimization", 1)


def test_a_wrong_fold_has_no_pattern():
    _, report = bisected(TIMES_ZERO, mlir_opt(22), "func.func(cse,canonicalize)")
    assert (report["pass"], report["pattern"], report["fold"]) == ("canonicalize", None, True)


def test_a_named_pipeline_is_bisected_pass_by_pass():
    """Its first pass rewrites greedily, and so folds."""
    _, report = bisected(TIMES_ZERO, mlir_opt(22), "builtin.module(tosa-to-linalg-pipeline)")
    assert (report["pass"], report["within"]) == ("tosa-optional-decompositions", "tosa-to-linalg-pipeline")


def test_the_first_wrong_operator_is_named_though_later_ones_differ_too(tmp_path):
    [source] = written(tmp_path, before=BITS)
    tool = faulty_compiler(tmp_path, mlir_opt(22), "tosa-to-linalg", "arith.andi", "arith.ori")
    for command in ("bisect", "diff"):
        _, report = reported(command, source, "--opt", tool)
        cause = report["findings"][-1]
        assert (cause["source"]["op"], cause["op"]) == ("tosa.bitwise_and", "linalg.generic")
        assert cause["source"]["location"].startswith(f"{source}:3:")


def test_a_fault_that_a_later_pass_hides_is_still_found(tmp_path):
    [source] = written(tmp_path, before=BITS)
    (tmp_path / "inner").mkdir()
    inner = faulty_compiler(tmp_path / "inner", mlir_opt(22), "tosa-to-linalg", "arith.andi", "arith.maxsi")
    tool = faulty_compiler(tmp_path, str(inner), "symbol-dce", "arith.maxsi", "arith.andi")
    pipeline = "func.func(cse,tosa-to-linalg),symbol-dce"
    assert reported("diff", source, "--opt", tool, "--pipeline", pipeline)[0] == 0
    status, report = bisected(source, tool, pipeline)
    assert (status, report["pass"]) == (1, "tosa-to-linalg")


def test_a_stage_beyond_tosaref_widens_the_blame_to_a_range(tmp_path):
    [source] = written(tmp_path, before=BITS)
    (tmp_path / "inner").mkdir()
    inner = faulty_compiler(tmp_path / "inner", mlir_opt(22), "tosa-to-linalg", "arith.andi", "llvm.xor")
    tool = faulty_compiler(tmp_path, str(inner), "symbol-dce", "llvm.xor", "arith.xori")
    status, report = bisected(source, tool, "func.func(cse,tosa-to-linalg),symbol-dce")
    assert (status, report["pass"], report["suspects"]) == (1, None, ["tosa-to-linalg", "symbol-dce"])


def test_several_compilers_give_a_table(tmp_path):
    [source] = written(tmp_path, before=CLAMPS)
    fixed = faulty_compiler(tmp_path, mlir_opt(19), "", "", "")
    fixed.write_text(
        fixed.read_text().replace("*sys.argv[1:]", "*(w.replace('canonicalize', 'cse') for w in sys.argv[1:])")
    )
    status, report = bisected(source, fixed, "func.func(canonicalize)", "--opt", mlir_opt(19))
    assert status == 1
    assert [(row["verdict"], row["pass"]) for row in report["compilers"]] == [
        ("ok", None),
        ("mismatch", "canonicalize"),
    ]


@pytest.mark.parametrize(("pipeline", "status"), [("cse", 0), ("canonicalize", 1), ("no-such-pass", 125)])
def test_git_gets_good_bad_or_skip(pipeline, status):
    assert bisected(TIMES_ZERO, mlir_opt(22), f"func.func({pipeline})", "--git")[0] == status


def test_a_log_needs_no_compiler_and_shows_the_ir_around_the_culprit():
    status, text = said("bisect", "--log", FIXTURES / "mul-zero-fold-shape" / "dump.log")
    before, _, after = text.partition("before the pass:")[2].partition("after the pass:")
    assert status == 1
    assert "pass: canonicalize" in text
    assert "tosa.mul" in before
    assert "tosa.mul" not in after
