"""A fault on one input in thousands is found in a few sets, and shown at the declared shape."""

import pytest
from command import reported, written


def masked(type_, element, key, step):
    """The first argument, after `step` has seen whether 13 bits of both arguments' xor are `key`."""

    def constant(number):
        return f"arith.constant {number if type_ == element else f'dense<{number}>'} : {type_}"

    return f"""func.func @main(%x: {type_}, %y: {type_}) -> {type_} {{
      %mask = {constant(8191)}
      %key = {constant(key)}
      %square = arith.muli %key, %key : {type_}
      %mixed = arith.xori %x, %y : {type_}
      %moved = arith.addi %mixed, %square : {type_}
      %low = arith.andi %moved, %mask : {type_}
      %rare = arith.cmpi eq, %low, %key : {type_}
      {step.format(type_, type_.replace(element, "i1"))}
      return %r : {type_}
    }}"""


RIGHT = "%r = arith.select %rare, %x, %x : {1}, {0}"
STEPS = {
    "mismatch": "%r = arith.select %rare, %y, %x : {1}, {0}",
    "undefined-behavior": "%d = arith.subi %low, %key : {0}\n%q = arith.divui %x, %d : {0}\n" + RIGHT,
}


@pytest.mark.parametrize("verdict", STEPS)
@pytest.mark.parametrize(("type_", "shape"), [("i32", []), ("tensor<1x3xi32>", [1, 3]), ("vector<2xi32>", [2])])
def test_a_rare_fault_is_found_at_the_declared_shape(tmp_path, type_, shape, verdict):
    texts = {name: masked(type_, "i32", 1234, step) for name, step in (("a", RIGHT), ("b", STEPS[verdict]))}
    _, report = reported("diff", *written(tmp_path, **texts), "--runs=14")
    assert report["verdict"] == verdict
    assert report["failing_input"]["arguments"][0]["shape"] == shape
