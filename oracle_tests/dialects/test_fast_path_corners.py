"""Corners at which a fast path could take a short cut too many."""

import numpy as np
import pytest

import tosaref
from tosaref.ir import UnpredictableError

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 500, 1000))


def test_a_counter_that_passes_zero_despite_nuw_is_poison():
    text = f"""func.func @main(%a: memref<1000xindex>) {{
      {CONSTANTS}
      %low = arith.constant -500 : index
      cf.br ^head(%low : index)
    ^head(%i: index):
      %more = arith.cmpi slt, %i, %c500 : index
      cf.cond_br %more, ^body, ^end
    ^body:
      %at = arith.addi %i, %c500 : index
      memref.store %i, %a[%at] : memref<1000xindex>
      %next = arith.addi %i, %c1 overflow<nuw> : index
      cf.br ^head(%next : index)
    ^end:
      return
    }}"""
    with pytest.raises(UnpredictableError, match="despite nuw"):
        tosaref.parse(text).run(np.zeros(1000, np.int64))


@pytest.mark.parametrize("far", [2**61, 2**62, 2**63 - 1, -(2**61) - 5000])
def test_a_huge_index_that_a_condition_skips_hides_no_dependence(far):
    text = f"""func.func @main(%a: memref<1000xi32>, %from: memref<1000xindex>) {{
      {CONSTANTS}
      scf.for %i = %c0 to %c1000 step %c1 {{
        %at = memref.load %from[%i] : memref<1000xindex>
        %inside = arith.cmpi ult, %at, %c1000 : index
        scf.if %inside {{
          %x = memref.load %a[%at] : memref<1000xi32>
          memref.store %x, %a[%i] : memref<1000xi32>
        }}
      }}
      return
    }}"""
    sources = np.array([far, *range(999)])
    assert tosaref.parse(text).run(np.arange(7, 1007, dtype=np.int32), sources)[0].tolist() == [7] * 1000


def test_a_load_that_a_condition_skips_takes_part_in_no_race():
    text = f"""func.func private @clear(%b: memref<1000xindex>, %i: index) {{
      %c0 = arith.constant 0 : index
      memref.store %c0, %b[%i] : memref<1000xindex>
      return
    }}
    func.func @main(%a: memref<2x1000xindex>, %b: memref<1000xindex>) {{
      {CONSTANTS}
      scf.parallel (%p) = (%c0) to (%c2) step (%c1) {{
        %own = arith.addi %p, %c500 : index
        func.call @clear(%b, %own) : (memref<1000xindex>, index) -> ()
        scf.for %i = %c0 to %c1000 step %c1 {{
          %early = arith.cmpi slt, %i, %c500 : index
          scf.if %early {{
            %at = memref.load %b[%i] : memref<1000xindex>
            memref.store %i, %a[%p, %at] : memref<2x1000xindex>
          }}
        }}
      }}
      return
    }}"""
    a, _ = tosaref.parse(text, entry="main").run(np.zeros((2, 1000), np.int64), np.arange(1000))
    assert a.tolist() == [[*range(500), *[0] * 500]] * 2


def test_two_outputs_with_the_same_elements_share_no_memory_in_any_run():
    program = tosaref.parse("""func.func @main(%a: tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>) {
      %n = tosa.clz %a : (tensor<4xi32>) -> tensor<4xi32>
      %m = tosa.abs %n : (tensor<4xi32>) -> tensor<4xi32>
      %c = tosa.clamp %m {min_val = -2147483648 : i32, max_val = 2147483647 : i32} : (tensor<4xi32>) -> tensor<4xi32>
      return %m, %c : tensor<4xi32>, tensor<4xi32>
    }""")
    assert not any(np.shares_memory(*program.run(np.arange(4, dtype=np.int32))) for _ in range(30))


def through_a_scratch(divisor):
    text = f"""func.func @main(%a: memref<1000xi32>, %s: memref<1xi32>) {{
      affine.for %i = 0 to 1000 {{
        %x = affine.load %a[%i] : memref<1000xi32>
        affine.store %x, %s[0] : memref<1xi32>
        %y = affine.load %s[%i floordiv {divisor}] : memref<1xi32>
        %z = arith.addi %y, %y : i32
        affine.store %z, %a[%i] : memref<1000xi32>
      }}
      return
    }}"""
    return tosaref.parse(text).run(np.arange(1000, dtype=np.int32), np.zeros(1, np.int32))


def test_a_scratch_element_ends_with_what_the_last_iteration_stored():
    assert [x.tolist() for x in through_a_scratch(1000)] == [list(range(0, 2000, 2)), [999]]


def test_a_load_beyond_a_scratch_element_is_out_of_bounds():
    with pytest.raises(UnpredictableError, match=r"affine\.load"):
        through_a_scratch(999)
