"""A fault that one input shows is never proved away, by whatever path the input reaches it."""

import pytest

from tosaref.compare.comparison import compare
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial
from tosaref.files import parse

PATHS = {
    "a memref view": """%m = memref.alloca() : memref<4xi32>
        %v = memref.subview %m[1] [2] [1] : memref<4xi32> to memref<2xi32, strided<[1], offset: 1>>
        memref.store %x, %v[%c0] : memref<2xi32, strided<[1], offset: 1>>
        %y = memref.load %m[%c1] : memref<4xi32>""",
    "a view of bytes": """%m = memref.alloc() : memref<4xi8>
        %v = memref.view %m[%c0][] : memref<4xi8> to memref<1xi32>
        %w = memref.view %m[%c0][] : memref<4xi8> to memref<1xi32>
        memref.store %x, %v[%c0] : memref<1xi32>
        %y = memref.load %w[%c0] : memref<1xi32>""",
    "a copy": """%m = memref.alloca() : memref<2xi32>
        %k = memref.alloca() : memref<2xi32>
        linalg.fill ins(%x : i32) outs(%m : memref<2xi32>)
        memref.copy %m, %k : memref<2xi32> to memref<2xi32>
        %y = memref.load %k[%c1] : memref<2xi32>""",
    "a float's bits": """%f = arith.bitcast %x : i32 to f32
        %y = arith.bitcast %f : f32 to i32""",
    "a vector's bytes": """%v = vector.broadcast %x : i32 to vector<1xi32>
        %b = vector.bitcast %v : vector<1xi32> to vector<4xi8>
        %w = vector.bitcast %b : vector<4xi8> to vector<1xi32>
        %y = vector.extract %w[0] : i32 from vector<1xi32>""",
    "updates in a loop": """%e = arith.constant dense<0> : tensor<2xi32>
        %t = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %e) -> tensor<2xi32> {
          %u = tensor.insert %x into %a[%i] : tensor<2xi32>
          scf.yield %u : tensor<2xi32>
        }
        %y = tensor.extract %t[%c1] : tensor<2xi32>""",
    "a matmul": """%a = tensor.splat %x : tensor<1x1xi32>
        %b = arith.constant dense<1> : tensor<1x1xi32>
        %e = arith.constant dense<0> : tensor<1x1xi32>
        %t = linalg.matmul ins(%a, %b : tensor<1x1xi32>, tensor<1x1xi32>) outs(%e : tensor<1x1xi32>) -> tensor<1x1xi32>
        %y = tensor.extract %t[%c0, %c0] : tensor<1x1xi32>""",
    "a reduction": """%v = vector.broadcast %x : i32 to vector<3xi32>
        %y = vector.reduction <add>, %v : vector<3xi32> into i32""",
}
FAULTS = {
    "a branch": "%r = scf.if %hit -> i32 { scf.yield %three : i32 } else { scf.yield %zero : i32 }",
    "an address": """%i = arith.index_castui %hit : i1 to index
        %table = arith.constant dense<[0, 1]> : tensor<2xi32>
        %r = tensor.extract %table[%i] : tensor<2xi32>""",
    "a trip count": """%end = arith.index_castui %hit : i1 to index
        %r = scf.for %i = %c0 to %end step %c1 iter_args(%a = %zero) -> i32 { scf.yield %three : i32 }""",
    "poison": """%p = ub.poison : i32
        %r = arith.select %hit, %p, %zero : i32""",
    "uninitialised data": """%m = memref.alloca() : memref<i32>
        %p = memref.load %m[] : memref<i32>
        %r = arith.select %hit, %p, %zero : i32""",
    "a division by zero": """%d = arith.select %hit, %zero, %three : i32
        %r = arith.divui %zero, %d : i32""",
}


def function(body):
    return f"""func.func @main(%x: i32) -> i32 {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %zero = arith.constant 0 : i32
    %three = arith.constant 3 : i32
    {body}
    return %r : i32\n}}"""


def is_proved(path, fault):
    """Since 3 is odd, just one %y hits."""
    needle = """%thrice = arith.muli %y, %three : i32
    %needle = arith.constant 370370367 : i32
    %hit = arith.cmpi eq, %thrice, %needle : i32"""
    before, after = function("%r = arith.constant 0 : i32"), function(f"{path}\n{needle}\n{fault}")
    report = compare(parse(before), parse(after), Trial(search=Search(runs=1, shrink=False))).report
    assert report.verdict != "invalid-ir"
    return report.details["proved"]


def test_a_harmless_needle_is_proved():
    assert is_proved(PATHS["a memref view"], "%r = arith.select %hit, %zero, %zero : i32")


@pytest.mark.parametrize("path", PATHS)
def test_an_input_is_followed_through(path):
    assert not is_proved(PATHS[path], "%r = arith.extui %hit : i1 to i32")


@pytest.mark.parametrize("fault", FAULTS)
def test_no_proof_overlooks(fault):
    assert not is_proved("%y = arith.addi %x, %zero : i32", FAULTS[fault])
