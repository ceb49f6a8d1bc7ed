"""A search is led by what has not run, survives its own inputs, and says what it covered."""

import pytest

import tosaref


def compared(before, after=None, **options):
    return tosaref.diff(tosaref.parse(before), tosaref.parse(after or before), **options)


def guarded(operation, key, target, taken="%k"):
    """Gives `%x`, but `taken` where `%x operation key` plus 7 is `target`."""
    return f"""func.func @main(%x: i32) -> i32 {{
      %k = arith.constant {key} : i32
      %s = arith.constant 7 : i32
      %t = arith.constant {target} : i32
      %a = arith.{operation} %x, %k : i32
      %b = arith.addi %a, %s : i32
      %c = arith.cmpi eq, %b, %t : i32
      %r = scf.if %c -> i32 {{
        scf.yield {taken} : i32
      }} else {{
        scf.yield %x : i32
      }}
      return %r : i32
    }}"""


@pytest.mark.parametrize(
    ("operation", "key", "target", "x"),
    [
        ("muli", 37, 456772, 12345),
        ("muli", 1103515245, (1103515245 * 99999 + 7) % 2**32, 99999),
        ("xori", 1234567, (1234567 ^ 987654) + 7, 987654),
    ],
)
def test_a_branch_behind_arithmetic_is_reached(operation, key, target, x):
    report = compared("func.func @main(%x: i32) -> i32 { return %x : i32 }", guarded(operation, key, target))
    assert report.json()["failing_input"]["arguments"][0]["values"] == [x]


def test_code_that_never_ran_is_named():
    report = compared(guarded("muli", 2, 8), runs=40)
    [missed] = report.json()["coverage"][0]["never_ran"]
    assert (report.verdict, missed["op"], missed["location"].split(":")[-2]) == ("ok", "scf.yield", "9")
    assert "never ran" in str(report)


def test_an_input_that_runs_for_very_long_is_skipped():
    text = """func.func @main(%x: f32) -> i32 {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %vast = arith.constant 2000000000 : i32
      %nan = arith.cmpf uno, %x, %x : f32
      %end = arith.select %nan, %vast, %one : i32
      %r = scf.for %i = %zero to %end step %one iter_args(%s = %zero) -> i32 : i32 {
        %t = arith.addi %s, %i : i32
        scf.yield %t : i32
      }
      return %r : i32
    }"""
    report = compared(text)
    assert (report.verdict, "too large or long" in str(report)) == ("ok", True)


def test_outputs_that_are_all_nan_are_no_ok():
    text = """func.func @main(%x: f32) -> f32 {
      %zero = arith.subf %x, %x : f32
      %r = arith.divf %zero, %zero : f32
      return %r : f32
    }"""
    assert compared(text, runs=20).verdict == "inconclusive"


def test_an_ok_names_its_sizes_its_assumptions_and_the_functions_left_out():
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }
    func.func private @other(%x: i8) -> i8 { return %x : i8 }"""
    report = compared(text, runs=20, finite=True).json()
    assert {1, 2} <= set(report["coverage"][0]["sizes"]["%x"])
    assert (report["assumed"], report["not_compared"]) == (["--finite"], ["other"])
