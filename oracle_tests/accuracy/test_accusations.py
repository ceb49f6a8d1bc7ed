"""Each case needs one guard of the float judge: it has the right verdict with it, and another without."""

import ml_dtypes
import numpy as np

import tosaref
from tosaref.compare import accusations
from tosaref.compare.inquiry import Inquiry

T = "tensor<8x8xf32>"
X = np.random.default_rng(0).uniform(0.1, 0.5, (8, 8)).astype(np.float32)


def program(*steps, returned="out", type_=T):
    """A step is `result = operator operand...`, `result = number`, or a line of MLIR."""
    lines = ['%shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>']
    for step in steps:
        result, _, name, *operands = step.split()
        if result.startswith("%"):
            lines.append(step)
        elif not operands:
            lines.append(f'%{result} = "tosa.const"() <{{values = dense<{name}> : {type_}}}> : () -> {type_}')
        else:
            types = ", ".join("tensor<1xi8>" if each == "shift" else type_ for each in operands)
            perms = "{perms = array<i32: 1, 0>}" * (name == "transpose")
            lines.append(f"%{result} = tosa.{name} %{', %'.join(operands)} {perms} : ({types}) -> {type_}")
    names = returned.split()
    types, body = ", ".join([type_] * len(names)), "\n".join(lines)
    return f"func.func @main(%x: {type_}) -> ({types}) {{\n{body}\nreturn %{', %'.join(names)} : {types}\n}}"


def judged(before, after, x=X):
    return tosaref.diff(tosaref.parse(before), tosaref.parse(after), [x])


def drop(monkeypatch, check):
    monkeypatch.setattr(accusations, "CHECKS", [each for each in accusations.CHECKS if each is not check])


def loose_sine(result, operand):
    """SIN needs only about half of its format's bits."""
    return f"sine = sin {operand}", "slip = 4.0e-4", f"{result} = add sine slip"


def test_a_transpose_may_be_moved_over_a_nearly_symmetric_matrix(monkeypatch):
    x = (X + X.T) / 2 + np.triu(np.full((8, 8), 1e-5, np.float32))
    before = program("e = exp x", "d = add e e", "t = transpose d", "out = sin t")
    after = program("t = transpose x", "e = exp t", "d = add e e", *loose_sine("out", "d"))
    assert judged(before, after, x).verdict == "ok"
    drop(monkeypatch, accusations.is_no_rearrangement)
    assert judged(before, after, x).verdict == "mismatch"


def test_a_step_may_be_wrong_where_no_output_depends_on_it(monkeypatch):
    rest = ("d = add e e", "top = 3.0", "m = minimum d top")
    before = program("e = exp x", *rest, "out = sin m")
    after = program("most = 0.46", "c = minimum x most", "e = exp c", *rest, *loose_sine("out", "m"))
    assert judged(before, after).verdict == "ok"
    drop(monkeypatch, accusations.shows_in_outputs)
    assert judged(before, after).verdict == "mismatch"


def test_a_shift_that_cancels_is_no_mismatch_beside_an_output_that_cannot_be_judged(monkeypatch):
    def ratio(shift):
        return f"c = {shift}", "s = add x c", "e = exp s", "t = transpose e", "r = reciprocal t", "out = mul e r shift"

    waves = [step for n in range(12) for step in (f"a{n} = add v{n} v{n}", f"v{n + 1} = sin a{n}")]
    before = program(*ratio(1.0), "v0 = 0.125", *waves, returned="out v12")
    close = float(tosaref.parse(before).run(X)[1][0, 0]) + 1e-5
    after = program(*ratio(3.0), f"v12 = {close}", returned="out v12")
    assert judged(before, after).verdict == "inconclusive"
    drop(monkeypatch, accusations.is_near_or_does_harm)
    assert judged(before, after).verdict == "mismatch"


def test_a_near_value_that_nothing_treats_as_the_result_is_no_counterpart(monkeypatch):
    before = program("e = exp x", "out = sin e")
    # The sine as a cosine, with a small part of its offset moved into the exponential.
    steps = ("c = 1.0e-5", "s = add x c", "e = exp s", "quarter = 1.5712", "p = sub quarter e", "out = cos p")
    after = program(*steps)
    assert judged(before, after).verdict == "ok"
    drop(monkeypatch, accusations.is_gone_on_with)
    assert judged(before, after).verdict == "mismatch"


def test_a_value_that_was_not_computed_from_the_operands_is_no_counterpart(monkeypatch):
    before = program("e = exp x", "d = add e e", "g = exp d", "out = sin g", returned="out e")
    detour = ("t = transpose x", "u = exp t", "v = add u u", "d = transpose v")
    steps = ("c = 1.0e-5", "s = add d c", "g = exp s", "out = sin g")
    after = program("e = exp x", *detour, *steps, returned="out e")
    assert judged(before, after).verdict == "ok"
    drop(monkeypatch, accusations.comes_from_the_operands)
    assert judged(before, after).verdict == "mismatch"


def test_three_operators_in_a_row_at_half_precision_are_a_mismatch(monkeypatch):
    half = "tensor<8x8xf16>"
    before = program("a = exp x", "b = tanh a", "c = sigmoid b", "out = cos c")
    steps = [
        f"%{result} = tosa.{name} %{operand} : ({half}) -> {half}"
        for result, name, operand in (("a", "exp", "h"), ("b", "tanh", "a"), ("c", "sigmoid", "b"), ("d", "cos", "c"))
    ]
    after = program(f"%h = tosa.cast %x : ({T}) -> {half}", *steps, f"%out = tosa.cast %d : ({half}) -> {T}")
    assert judged(before, after).verdict == "mismatch"
    monkeypatch.setattr(accusations, "_leads_streak", lambda accusation: False)
    assert judged(before, after).verdict == "ok"


def test_coarse_operators_in_a_row_are_each_held_to_their_own_rule(monkeypatch):
    type_, x = "tensor<8x8xbf16>", X.astype(ml_dtypes.bfloat16)
    rest = ("a = sub s x", "out = reciprocal a")
    before = program("s = sin x", *rest, type_=type_)
    after = program("t = tanh x", "k = 1.125", "s = mul t k shift", *rest, type_=type_)
    assert judged(before, after, x).verdict == "ok"
    monkeypatch.setattr(Inquiry, "_by_eager_chain", lambda self: None)
    assert judged(before, after, x).verdict == "inconclusive"


def test_the_last_step_of_an_operator_may_be_fused_into_a_move():
    """SIN's bound holds both the sine and the sine with a slip."""
    before = program("s = sin x", "out = transpose s")
    fused = f"""%out = linalg.generic {{iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>]}} ins(%s : {T}) outs(%x : {T}) {{
      ^bb0(%a: f32, %b: f32):
        %slip = arith.constant 1.0e-5 : f32
        %sum = arith.addf %a, %slip : f32
        linalg.yield %sum : f32
    }} -> {T}"""
    after = program("s = sin x", fused)
    assert judged(before, after).verdict == "ok"


def test_a_radius_does_not_pass_through_a_bitcast():
    def bits(*steps):
        cast = f"%out = tensor.bitcast %e : {T} to tensor<8x8xi32>"
        head = f"func.func @main(%x: {T}) -> tensor<8x8xi32> {{"
        return "\n".join([head, *steps, cast, "return %out : tensor<8x8xi32> }"])

    before = bits(f"%e = math.exp %x : {T}")
    step = f"%k = arith.constant dense<1.00000012> : {T}"
    after = bits(step, f"%d = math.exp %x : {T}", f"%e = arith.mulf %d, %k : {T}")
    assert judged(before, after).verdict == "inconclusive"
