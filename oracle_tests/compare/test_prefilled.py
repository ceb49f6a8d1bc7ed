"""A source that accumulates into `tensor.empty`, whose contents MLIR leaves unspecified."""

import pytest

from tosaref import parse
from tosaref.compare.comparison import compare
from tosaref.compare.outputs import Criteria
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial


def verdict(operation, start="tensor.empty() : tensor<4xi32>", any_contents=True):
    def program(operation, start):
        return parse(f"""func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> {{
          %start = {start}
          %0 = arith.{operation} : tensor<4xi32>
          return %0 : tensor<4xi32>
        }}""")

    trial = Trial(search=Search(runs=4), criteria=Criteria(any_contents=any_contents))
    source = program("addi %start, %x", "tensor.empty() : tensor<4xi32>")
    return compare(source, program(operation, start), trial).report.verdict


@pytest.mark.parametrize(("asked", "expected"), [(True, "ok"), (False, "inconclusive")])
def test_the_same_computation_on_uninitialised_data_is_ok_only_where_that_is_asked_for(asked, expected):
    assert verdict("addi %x, %start", any_contents=asked) == expected


def test_a_difference_on_made_up_contents_is_neither_a_fault_nor_ok():
    assert verdict("subi %start, %x") == "inconclusive"
    assert verdict("addi %x, %start", "arith.constant dense<7> : tensor<4xi32>") == "inconclusive"
