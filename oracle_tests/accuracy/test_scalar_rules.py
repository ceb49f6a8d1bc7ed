"""The latitude that scalar operations declare. Verdicts follow from IEEE 754, ArithOps.td and QuantOps.td."""

import numpy as np
import pytest
from command import reported, written

T = "tensor<4xf32>"
X = np.float32([1.1, 2.3, -0.7, 5.9])
ZEROS = np.zeros(4, np.float32)
OK, MISMATCH, INCONCLUSIVE = 0, 1, 5


def status(folder, before, after, *inputs, operand=T, result=T):
    arguments = ", ".join(f"%{name}: {operand}" for name, _ in zip("xyz", inputs))
    before, after = (
        f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}" for body in (before, after)
    )
    words = []
    for n, array in enumerate(inputs):
        np.save(folder / f"{n}.npy", array)
        words += ["-i", folder / f"{n}.npy"]
    return reported("diff", *written(folder, before=before, after=after), *words)[0]


@pytest.mark.parametrize(
    ("product", "addition", "want"),
    [("contract", "contract", OK), ("contract", "none", MISMATCH), ("none", "contract", MISMATCH)],
)
def test_fusing_needs_the_contract_flag_on_both_operations(tmp_path, product, addition, want):
    before = f"%m = arith.mulf %x, %y fastmath<{product}> : {T}\n%r = arith.addf %m, %z fastmath<{addition}> : {T}"
    assert status(tmp_path, before, f"%r = math.fma %x, %y, %z : {T}", X, X, -(X * X) * np.float32(0.9)) == want


@pytest.mark.parametrize(("name", "want"), [("maxnumf", OK), ("maximumf", MISMATCH)])
def test_only_maxnumf_may_give_either_zero(tmp_path, name, want):
    before, after = f"%r = arith.{name} %x, %y : {T}", f"%r = arith.minimumf %x, %y : {T}"
    assert status(tmp_path, before, after, ZEROS, -ZEROS) == want


@pytest.mark.parametrize(("flag", "want"), [("none", MISMATCH), ("nsz", OK)])
def test_the_sign_of_an_exact_zero_counts_beside_an_approximate_function(tmp_path, flag, want):
    before = f"%e = math.exp %x : {T}\n%r = arith.negf %x fastmath<{flag}> : {T}"
    assert status(tmp_path, before, f"%r = arith.subf %x, %x : {T}", ZEROS) == want


def test_a_zero_made_from_a_value_of_open_sign_has_either_sign(tmp_path):
    before = f"%s = math.sin %x : {T}\n%r = arith.mulf %s, %y : {T}"
    assert status(tmp_path, before, f"%r = arith.negf %y : {T}", ZEROS + np.float32(np.pi) * 2, ZEROS) == OK


def test_nsz_frees_the_sign_of_a_zero_operand(tmp_path):
    before = f"%r = arith.divf %x, %y fastmath<nsz> : {T}"
    after = f"%n = arith.negf %y : {T}\n%r = arith.divf %x, %n : {T}"
    assert status(tmp_path, before, after, X, ZEROS) in (OK, INCONCLUSIVE)


def total(count, start=0):
    return f"""%z = arith.constant dense<0.0> : tensor<f32>
    %p = tensor.extract_slice %x[{start}] [{count}] [1] : tensor<512xf32> to tensor<{count}xf32>
    %r = linalg.reduce {{ arith.addf }} ins(%p : tensor<{count}xf32>) outs(%z : tensor<f32>) dimensions = [0]"""


@pytest.mark.parametrize("unit", [1, -0.25])
def test_a_sum_that_every_order_gives_exactly_has_no_latitude(tmp_path, unit):
    terms = np.float32([1000] * 511 + [1]) * np.float32(unit)
    assert status(tmp_path, total(512), total(511), terms, operand="tensor<512xf32>", result="tensor<f32>") == MISMATCH


def test_whole_numbers_of_both_signs_add_up_exactly(tmp_path):
    terms = np.float32([1000, -999] * 255 + [-7, 1])
    assert status(tmp_path, total(512), total(511), terms, operand="tensor<512xf32>", result="tensor<f32>") == MISMATCH


@pytest.mark.parametrize(("large", "last"), [(2**23, 1), (2**10, 2**-10)])
def test_terms_that_cancelled_still_count_towards_what_another_order_may_lose(tmp_path, large, last):
    """With the positive terms first, the last one is rounded away."""
    terms = np.float32([large, -large] * 255 + [0, last])
    assert status(tmp_path, total(512), total(511), terms, operand="tensor<512xf32>", result="tensor<f32>") == OK


def test_a_source_without_tosa_may_not_flush_a_subnormal(tmp_path):
    before, after = f"%r = math.exp %x : {T}", f"%r = arith.constant dense<0.0> : {T}"
    assert status(tmp_path, before, after, ZEROS - 88) == MISMATCH


def test_terms_that_added_exactly_may_still_be_lost_in_another_order(tmp_path):
    """With the large term first, each of the ones is rounded away."""
    terms = np.float32([1] * 511 + [2**24])
    assert status(tmp_path, total(512), total(1, 511), terms, operand="tensor<512xf32>", result="tensor<f32>") == OK


@pytest.mark.parametrize(("values", "want"), [(X, INCONCLUSIVE), (np.float32([1, 2, -3, 0]), OK)])
def test_qcast_may_round_to_nearest(tmp_path, values, want):
    stored = "tensor<4x!quant.uniform<i8:f32, 1.0>>"
    before = f"%q = quant.qcast %x : {T} to {stored}\n%r = quant.scast %q : {stored} to tensor<4xi8>"
    after = f"%n = math.roundeven %x : {T}\n%r = arith.fptosi %n : {T} to tensor<4xi8>"
    assert status(tmp_path, before, after, values, result="tensor<4xi8>") == want
