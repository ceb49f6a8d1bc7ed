"""A source that accumulates into `tensor.empty`, whose contents MLIR leaves unspecified."""

import pytest

from tosaref import parse
from tosaref.compare.comparison import compare
from tosaref.compare.outputs import Criteria
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial


def judged(operation, start="tensor.empty() : tensor<4xi32>", any_contents=True):
    def program(operation, start):
        return parse(f"""func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> {{
          %start = {start}
          %0 = arith.{operation} : tensor<4xi32>
          return %0 : tensor<4xi32>
        }}""")

    trial = Trial(search=Search(runs=4), criteria=Criteria(any_contents=any_contents))
    source = program("addi %start, %x", "tensor.empty() : tensor<4xi32>")
    return compare(source, program(operation, start), trial)


@pytest.mark.parametrize(("asked", "expected"), [(True, "ok"), (False, "inconclusive")])
def test_the_same_computation_on_uninitialised_data_is_ok_only_where_that_is_asked_for(asked, expected):
    assert judged("addi %x, %start", any_contents=asked).report.verdict == expected


def test_a_difference_on_made_up_contents_is_no_fault_but_is_told():
    comparison = judged("subi %start, %x")
    assert comparison.report.verdict == "ok"
    assert "the two differ" in comparison.proviso
    assert "differ" not in judged("addi %x, %start").proviso


def test_a_source_with_undefined_outputs_does_not_excuse_undefined_behaviour():
    assert judged("divui %x, %start", "arith.constant dense<0> : tensor<4xi32>").report.verdict == "undefined-behavior"


@pytest.mark.parametrize(("asked", "expected"), [(True, "ok"), (False, "source-unpredictable")])
def test_any_value_refines_poison_where_that_is_asked_for(asked, expected):
    source, constant = (
        parse(f"func.func @f() -> i32 {{ %0 = {value} : i32  return %0 : i32 }}")
        for value in ("ub.poison", "arith.constant 7")
    )
    assert compare(source, constant, Trial(criteria=Criteria(any_contents=asked))).report.verdict == expected
