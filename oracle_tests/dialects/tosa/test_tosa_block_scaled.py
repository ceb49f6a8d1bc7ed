"""The MX types and the block-scaled operators of TOSA 1.1. Expected values are worked out from the specification."""

import shutil
import subprocess

import numpy as np
import pytest
from command import said, written

import tosaref
from tosaref.ir import FLOAT_DTYPES, IllegalError, UnsupportedError

SCALE, F4, E4M3, INT8 = "f8E8M0FNU", "f4E2M1FN", "f8E4M3FN", "!tosa.mxint8"
SIZE = "{block_size = #tosa.block_size<BLOCK_SIZE_32> : i32}"


def text_of(name, operands, results, attributes=SIZE, shapes=()):
    operands, results = ([f"tensor<{t}>" for t in types] for types in (operands, results))
    arguments = ", ".join(f"%a{n}: {t}" for n, t in enumerate(operands))
    names = [f"%a{n}" for n in range(len(operands))] + [f"%s{n}" for n in range(len(shapes))]
    kinds = [f"!tosa.shape<{len(shape)}>" for shape in shapes]
    constants = "".join(
        f"%s{n} = tosa.const_shape {{values = dense<{shape}> : tensor<{len(shape)}xindex>}} : () -> {kinds[n]}\n"
        for n, shape in enumerate(shapes)
    )
    values, types = ", ".join(f"%r{n}" for n in range(len(results))), ", ".join(results)
    return f"""func.func @main({arguments}) -> ({types}) {{
      {constants}{values} = tosa.{name} {", ".join(names)} {attributes} : ({", ".join(operands + kinds)}) -> ({types})
      return {values} : {types}
    }}"""


def program(text):
    return tosaref.parse(text, spec="1.1", strict=True)


def to_blocks(element, size=32, blocks=1, attributes=SIZE):
    return text_of("cast_to_block_scaled", [f"{size}xf32"], [f"{size}x{element}", f"{blocks}x{SCALE}"], attributes)


def matmul(a=2, b=1, depth=32, element=F4):
    operands = [f"{a}x1x32x{element}", f"{a}x1x1x{SCALE}", f"{b}x2x{depth}x{element}", f"{b}x2x{depth // 32}x{SCALE}"]
    return text_of("matmul_t_block_scaled", operands, [f"{a}x1x2xf32"])


def conv(bias=1, pad=(1, 0, 0, 0), stride=(1, 1), height=2):
    operands = [f"1x2x1x32x{F4}", f"1x2x1x1x{SCALE}", f"1x2x1x32x{F4}", f"1x2x1x1x{SCALE}", f"{bias}xf32"]
    return text_of("conv2d_block_scaled", operands, [f"1x{height}x1x1xf32"], shapes=[[*pad], [*stride], [1, 1]])


def block(*first):
    return np.array([*first, *[0] * (32 - len(first))], np.float32)


@pytest.mark.parametrize(
    ("element", "greatest", "scale", "first"),
    [
        (F4, 6.9, 1, 6),
        (F4, -7, 2, -4),
        (F4, 0, 2.0**-127, 0),
        ("f6E2M3FN", 7.75, 2, 4),
        ("f6E3M2FN", 29, 1, 28),
        (E4M3, 464, 1, 448),
        (E4M3, 465, 2, 240),
        ("f8E5M2", 61440, 2, 32768),
        (INT8, -1, 1, 192),
        (INT8, 255 / 128, 2, 64),
    ],
)
def test_a_scale_is_the_least_under_which_nothing_overflows(element, greatest, scale, first):
    data, scales = program(to_blocks(element)).run(block(greatest))
    assert (float(scales[0]), float(data[0])) == (scale, first)


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_a_block_that_is_not_finite_has_a_nan_scale(special):
    assert np.isnan(program(to_blocks(F4)).run(block(1, special))[1]).all()


def test_mxint8_counts_signed_64ths():
    text = text_of("cast_from_block_scaled", [f"32x{INT8}", f"1x{SCALE}"], ["32xf32"])
    for dtype in (np.int8, np.uint8):
        (result,) = program(text).run(block(-128, 127, -1).astype(np.int8).view(dtype), np.array([4.0]))
        assert result[:3].tolist() == [-8, 127 / 16, -1 / 16]


def test_a_constant_of_mxint8_is_read_as_arms_translator_prints_it():
    text = """func.func @main() -> tensor<2xmxi8> {
      %0 = tosa.const values(dense<tensor<2xmxi8> : [1 : i8, -2 : i8]>) : () -> tensor<2xmxi8>
      return %0 : tensor<2xmxi8>
    }"""
    assert program(text).run()[0].tolist() == [1, 254]


MATMUL_INPUTS = np.ones((2, 1, 32)), np.array([[[1.0]], [[2.0]]]), np.full((1, 2, 32), 1.5), np.array([[[1.0], [4.0]]])


def test_a_matmul_scales_both_sides_and_broadcasts_the_second():
    assert program(matmul()).run(*MATMUL_INPUTS)[0].ravel().tolist() == [48, 192, 96, 384]


@pytest.mark.parametrize(("share", "verdict"), [(0.9, "ok"), (1.1, "mismatch")])
def test_a_block_scaled_sum_has_the_relaxed_bound(share, verdict):
    (result,) = program(matmul()).run(*MATMUL_INPUTS)
    actual = result * np.float32(1 + share * 2 * 32 * 2**10 * 2**-24)
    assert tosaref.check(program(matmul()), MATMUL_INPUTS, [actual]).verdict == verdict


def test_a_convolution_skips_padding_and_adds_its_bias():
    ones, scales = np.ones((1, 2, 1, 32)), np.array([1.0, 2.0]).reshape(1, 2, 1, 1)
    (result,) = program(conv()).run(ones, scales, ones, 4 * scales, np.array([0.5]))
    assert result.ravel().tolist() == [32 * 8 + 0.5, 32 * (4 + 16) + 0.5]


@pytest.mark.parametrize(
    ("data", "scale", "verdict"),
    [
        ((3, 0.5), 2, "ok"),
        ((6, 1.5), 1, "ok"),
        ((6, 1), 2, "mismatch"),
        ((1.5, 0), 4, "mismatch"),
        ((6, 3), 1, "mismatch"),
    ],
)
def test_a_neighbouring_scale_is_right_only_with_elements_to_match(data, scale, verdict):
    actual = [block(*data).astype(FLOAT_DTYPES[F4]), np.array([scale], np.float32)]
    assert tosaref.check(program(to_blocks(F4)), [block(6, 1)], actual).verdict == verdict


@pytest.mark.parametrize(("byte", "verdict"), [(255, "ok"), (1, "ok"), (254, "mismatch"), (2, "mismatch")])
def test_mxint8_may_be_one_step_off_across_zero(byte, verdict):
    actual = [block(64, byte).astype(np.uint8), np.array([1.0])]
    assert tosaref.check(program(to_blocks(INT8)), [block(1, 0)], actual).verdict == verdict


CHAIN = """func.func @main(%x: tensor<1x2x32xf32>) -> tensor<1x2x2xf32> {
  %y = tosa.add %x, %x : (tensor<1x2x32xf32>, tensor<1x2x32xf32>) -> tensor<1x2x32xf32>
  %d, %s = tosa.cast_to_block_scaled %y {block_size = BLOCK_SIZE_32} : (tensor<1x2x32xf32>) -> (DATA, SCALES)
  %r = tosa.matmul_t_block_scaled %d, %s, %d, %s block_size<BLOCK_SIZE_32>
    : (DATA, SCALES, DATA, SCALES) -> tensor<1x2x2xf32>
  return %r : tensor<1x2x2xf32>
}""".replace("SCALES", f"tensor<1x2x1x{SCALE}>")


@pytest.mark.parametrize("element", [E4M3, INT8])
def test_bounds_travel_through_blocks(element):
    chain = program(CHAIN.replace("DATA", f"tensor<1x2x32x{element}>"))
    x = np.random.default_rng(0).uniform(0.5, 0.8, (1, 2, 32)).astype(np.float32)
    (result,) = chain.run(x)
    assert tosaref.check(chain, [x], [result * np.float32(1.001)]).verdict == "ok"
    assert tosaref.check(chain, [x], [result * 4]).verdict == "mismatch"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (to_blocks(F4, size=48), "multiple of 32"),
        (to_blocks(F4, blocks=2), "the result has shape [1]"),
        (to_blocks(F4, attributes="block_size<BLOCK_SIZE_1>"), "must be BLOCK_SIZE_32"),
        (to_blocks("f16"), "f16"),
        (text_of("cast_from_block_scaled", [F4, SCALE], ["f32"]), "rank 1 or more"),
        (text_of("cast_from_block_scaled", [f"64x{F4}", f"1x{SCALE}"], ["64xf32"]), "numbers of blocks"),
        (text_of("cast_from_block_scaled", [f"32x{F4}", f"1x1x{SCALE}"], ["32xf32"]), "must have rank 1"),
        (matmul(a=1, b=2), "batch sizes"),
        (matmul(depth=64), "last sizes"),
        (conv(bias=3), "biases"),
        (conv(pad=(-1, 0, 0, 0)), "pad must be at least 0"),
        (conv(stride=(2, 1), height=1), "does not divide"),
        (text_of("abs", [f"2x{F4}"], [f"2x{F4}"], ""), "no such row"),
    ],
)
def test_illegal_blocks_are_refused(text, words):
    errors = program(text).verify()
    assert isinstance(errors[0], IllegalError) and words in errors[0].message


def test_a_convolutions_stride_is_held_to_the_level(tmp_path):
    (path,) = written(tmp_path, model=conv(pad=(0, 0, 0, 0), stride=(9000, 1), height=1))
    assert "MAX_STRIDE" in said("verify", path, "--spec", "1.1", "--level", "8k")[1]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (text_of("row_gather_block_scaled", [f"32x{F4}"], [f"32x{F4}"]), "tosa.row_gather_block_scaled"),
        (text_of("reshape_block_scaled", [f"32x{F4}"], [f"32x{F4}"]), "tosa.reshape_block_scaled"),
        (
            text_of("cast", ["32xf32"], [f"32x!tosa.block_scaled<BLOCK_SHAPE_32:{SCALE}:{F4}>"], ""),
            "!tosa.block_scaled",
        ),
        (text_of("abs", [f"2x{INT8}"], [f"2x{INT8}"], ""), INT8),
    ],
)
def test_what_is_still_changing_is_unsupported_by_name(text, name):
    errors = tosaref.parse(text, spec="1.1").verify()
    assert isinstance(errors[0], UnsupportedError) and name in errors[0].message


@pytest.mark.parametrize(("element", "start"), [(F4, [0x27, 0x09]), ("f6E2M3FN", [0x1C, 0x42, 0x02])])
def test_files_pack_each_row_from_the_low_end(tmp_path, element, start):
    (path,) = written(tmp_path, model=to_blocks(element))
    np.save(tmp_path / "x.npy", block(6, 1, -0.5))
    assert said("run", path, "-i", tmp_path / "x.npy", "-o", tmp_path / "out")[0] == 0
    outputs = sorted((tmp_path / "out").glob("output_*.npy"))
    assert np.load(outputs[0]).tolist()[: len(start)] == start
    assert said("check", path, "-i", tmp_path / "x.npy", "--actual", outputs[0], "--actual", outputs[1])[0] == 0


@pytest.mark.parametrize(
    ("source", "target", "flag", "given", "wanted"),
    [
        ("i64", "i32", "", 2**32 + 5, 5),
        ("i32", "i64", "input_unsigned(true)", -1, 2**32 - 1),
        ("i64", "i1", "", 2**40, True),
        ("i1", "f32", "", True, 1),
    ],
)
def test_casts_that_1_1_adds_are_outside_1_0(source, target, flag, given, wanted):
    text = text_of("cast", [f"1x{source}"], [f"1x{target}"], flag)
    assert program(text).run(np.array([given]))[0].tolist() == [wanted]
    assert tosaref.parse(text, spec="1.0", strict=True).verify()


ACCEPTED = """#include <stdio.h>
#include <string.h>
#include "golden.h"
int main(void) {
  const golden_tensor *data = &golden_sets[0].outputs[0];
  unsigned char bytes[32];
  memcpy(bytes, data->data, 32);
  for (bytes[1] = 0; bytes[1] < 16; bytes[1]++) if (!golden_compare(data, bytes, NULL)) printf("%d ", bytes[1]);
  return 0;
}"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_c_header_orders_fp4_by_its_own_sign_bit(tmp_path):
    (path,) = written(tmp_path, model=to_blocks(F4))
    np.save(tmp_path / "x.npy", block(6, -0.25))
    assert said("golden", path, "-i", tmp_path / "x.npy", "-o", tmp_path / "out", "--format", "c")[0] == 0
    (tmp_path / "main.c").write_text(ACCEPTED)
    subprocess.run(["gcc", "-Iout", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True).split() == ["0", "8", "9"]  # 0, -0 and -0.5
