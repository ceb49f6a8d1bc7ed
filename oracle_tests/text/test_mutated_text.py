"""A short, seeded run of benchmarks/mutated.py, and one text for each kind of fault that a long run has found."""

import random
import runpy
from collections import Counter
from pathlib import Path

import pytest

import tosaref
from tosaref.text import text_of

FUZZER = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "mutated.py"))


@pytest.fixture(scope="module")
def originals():
    return FUZZER["originals"](40)


@pytest.fixture(scope="module")
def mutants(originals):
    rng = random.Random(0)
    return [FUZZER["mutant"](rng, originals) for _ in range(2000)]


def test_damaged_programs_give_only_diagnostics(mutants):
    verdicts = Counter(map(FUZZER["outcome"], mutants))
    assert min(verdicts[verdict] for verdict in ("ok", "usage", "source-error", "unsupported")) >= 20


def generic(program):
    """The order of attributes means nothing."""
    for op in (op for part in program.parts for op in part.walk()):
        op.attributes = dict(sorted(op.attributes.items()))
    return [text_of(part) for part in program.parts]


def test_printing_and_parsing_round_trip(originals, mutants):
    """Custom syntax has no place for some of what damage adds, such as another type for a list of operands' counts."""
    whole, compared = dict.fromkeys(text for group in originals for text in group), 0
    for text in dict.fromkeys([*whole, *mutants]):
        try:
            program = tosaref.parse(text)
            if program.verify():
                continue
            parts, printed = generic(program), str(program)
        except tosaref.Error:
            continue
        assert generic(tosaref.parse("// -----\n".join(parts))) == parts, text
        again = tosaref.parse(printed)
        assert again.verify() == [], text
        assert (generic(again) == parts or text not in whole) and str(again) == printed, text
        compared += 1
    assert compared > 400


def main(arguments, body="", attributes=""):
    return f"func.func @main({arguments}) {attributes} {{\n{body}\nreturn\n}}"


VAST = "dense<1> : tensor<99999999999xi32>"
BOOLS = "tensor<1xi1>"
FOUND = [
    ('"func.func"() ({}) {sym_name = {}, function_type = () -> ()} : () -> ()', "'sym_name' must be a string"),
    (main("", f"%0 = arith.constant {'9' * 5000} : i128"), "is not a value"),
    (main("%s: !tosa.shape<-1>"), "rank of a shape"),
    (main("%s: !tosa.shape<1000000000>"), "rank of a shape"),
    (main("%x: tensor<!quant.uniform<i16<1:70000>:f32, 1.0>>"), "do not fit in i16"),
    (main(f"%x: tensor<!quant.uniform<i8:f32, 1.0:{2**64}>>"), "does not fit in i64"),
    (main("%i: index", f"affine.apply affine_map<(d0) -> (d0 + {2**64})>(%i)"), "does not fit in i64"),
    (main("%i: index", f"affine.apply affine_map<(d0) -> (d0{' + 1' * 9000})>(%i)"), "--max-nesting"),
    (main("", f'"tensor.empty"() {{operand_segment_sizes = {VAST}}} : () -> {BOOLS}'), "a list of sizes"),
    (main(f"%x: {BOOLS}", f"tosa.reduce_any %x {{axis = false}} : ({BOOLS}) -> {BOOLS}"), "must be an integer"),
    (
        main(
            "%m: memref<i32>, %s: i8",
            '"tosa.apply_scale"(%m, %m, %s) {double_round = true} : (memref<i32>, memref<i32>, i8) -> i32',
        ),
        "not defined for memref",
    ),
]


@pytest.mark.parametrize(("text", "words"), FOUND, ids=[words for _, words in FOUND])
def test_a_malformed_detail_is_named(text, words):
    with pytest.raises(tosaref.Error, match=words):
        tosaref.parse(text).function.verified()
