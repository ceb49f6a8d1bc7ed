"""`test.elementwise_mappable` has MLIR's Elementwise trait, and no meaning besides."""

import pytest

from tosaref import parse
from tosaref.compare.comparison import compare
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial

HEAD = "func.func @f(%s: f32, %t: tensor<4xf32>) -> tensor<4xf32>"
SOURCE = f"""{HEAD} {{
  %0 = "test.elementwise_mappable"(%s, %t) : (f32, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}}"""


@pytest.mark.parametrize(("operands", "same"), [("%s, %x", True), ("%x, %s", False), ("%x, %x", False)])
def test_a_result_depends_on_each_operand_of_its_own_lane(operands, same):
    after = f"""{HEAD} {{
      %0 = tensor.generate {{
      ^bb0(%i: index):
        %x = tensor.extract %t[%i] : tensor<4xf32>
        %y = "test.elementwise_mappable"({operands}) : (f32, f32) -> f32
        tensor.yield %y : f32
      }} : tensor<4xf32>
      return %0 : tensor<4xf32>
    }}"""
    assert (compare(parse(SOURCE), parse(after), Trial(search=Search(runs=40))).report.verdict == "ok") == same
