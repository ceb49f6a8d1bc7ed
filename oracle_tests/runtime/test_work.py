"""Counted work follows what a run really has to do."""

import numpy as np
import pytest

import tosaref
from tosaref.runtime.work import ELEMENTS_PER_UNIT, METER


def work_of_run(text, *inputs):
    function = tosaref.parse(text).function.verified()
    before = METER.done
    function.evaluate(inputs)
    return METER.done - before


@pytest.mark.parametrize("size", ["100000", "?"])
def test_a_linalg_operation_without_a_reduction_pays_for_its_elements(size):
    type_ = f"memref<{size}xf32>"
    text = f"func.func @f(%a: {type_}, %b: {type_}) {{ linalg.exp ins(%a : {type_}) outs(%b : {type_})\nreturn }}"
    assert work_of_run(text, *np.zeros((2, 100_000), np.float32)) >= 100_000 // ELEMENTS_PER_UNIT


def test_a_point_of_a_nest_costs_more_on_undefined_elements():
    text = """func.func @f(%x: memref<8x8xf32>) {{
      %m = memref.alloc() : memref<8x8xf32>
      linalg.matmul ins({0}, {0} : memref<8x8xf32>, memref<8x8xf32>) outs({0} : memref<8x8xf32>)
      return
    }}"""
    defined, undefined = (work_of_run(text.format(name), np.zeros((8, 8), np.float32)) for name in ("%x", "%m"))
    assert undefined > 1.5 * defined


def test_runs_that_were_cut_off_at_first_do_not_hide_why_the_others_gave_nothing(monkeypatch):
    monkeypatch.setattr("tosaref.compare.effort._SHARE", 0)
    program = tosaref.parse("""func.func @f(%n: i8) -> memref<6x6xf32> {
      %m = memref.alloc() : memref<6x6xf32>
      linalg.matmul ins(%m, %m : memref<6x6xf32>, memref<6x6xf32>) outs(%m : memref<6x6xf32>)
      return %m : memref<6x6xf32>
    }""")
    report = str(tosaref.diff(program, program, runs=40))
    assert "too large or long to run" in report
    assert "uninitialised data" in report
