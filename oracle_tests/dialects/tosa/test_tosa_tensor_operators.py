"""Tensor and image operators against loops over the specification's definitions, in each release's meaning."""

import itertools
import math

import numpy as np
import pytest

import tosaref
from tosaref.ir import IllegalError, UnpredictableError

NAMES = {"int8": "i8", "int16": "i16", "int32": "i32", "int64": "i48", "float32": "f32", "float64": "f64"}
NAN, INF = np.nan, np.inf


def tensor(x):
    return f"tensor<{''.join(f'{size}x' for size in x.shape)}{NAMES[x.dtype.name]}>"


def array(*numbers):
    return f"array<i64: {', '.join(map(str, numbers))}>"


def run(name, operands, attributes, *like, release=None):
    """Run one operation whose results have the types of `like`."""
    arguments = ", ".join(f"%a{n}: {tensor(x)}" for n, x in enumerate(operands))
    uses, types = ", ".join(f"%a{n}" for n in range(len(operands))), ", ".join(map(tensor, operands))
    results, outs = ", ".join(f"%r{n}" for n in range(len(like))), ", ".join(map(tensor, like))
    text = f"""func.func @main({arguments}) -> ({outs}) {{
      {results} = "tosa.{name}"({uses}) {{{attributes}}} : ({types}) -> ({outs})
      return {results} : {outs}
    }}"""
    return tosaref.parse(text, release=release).run(*operands)


def check(name, operands, attributes, *expected, release=None):
    for found, wanted in zip(run(name, operands, attributes, *expected, release=release), expected):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5, strict=True)


def random(seed, *shape, dtype=np.int8):
    return np.random.default_rng(seed).integers(-128, 128, shape).astype(dtype)


@pytest.mark.parametrize(
    ("attributes", "release", "expected"),
    [("", 22, [1, 0, 0, 0]), (', nan_mode = "IGNORE"', 22, [2, 1, 0, 0]), ("", 16, [2, 0, 0, 0])],
)
def test_argmax_orders_nan_as_its_mode_and_release_say(attributes, release, expected):
    x = np.float32([[1, NAN, 2], [NAN, -INF, -INF], [NAN, NAN, NAN], [-0.0, 0.0, -1]])
    check("argmax", [x], "axis = 1 : i32" + attributes, np.int32(expected), release=release)


@pytest.mark.parametrize("ignore", [False, True])
@pytest.mark.parametrize("taps", [2, 3, 12])
def test_max_pool_skips_padding_and_handles_nan(taps, ignore):
    row = [NAN, NAN, -INF, -3, NAN]
    expected = []
    for end in range(1, len(row) + taps):
        window = row[max(end - taps, 0) : end]
        numbers = [value for value in window if not math.isnan(value)]
        expected.append(max(numbers) if numbers and (ignore or len(numbers) == len(window)) else NAN)
    attributes = f"kernel = {array(1, taps)}, stride = {array(1, 1)}, pad = {array(0, 0, taps - 1, taps - 1)}"
    attributes += ', nan_mode = "IGNORE"' * ignore
    x, expected = (np.float32(values).reshape(1, 1, -1, 1) for values in (row, expected))
    check("max_pool2d", [x], attributes, expected)


def scattered(x, weight, bias, stride, before, size, dilation=(1, 1)):
    out = np.zeros((len(x), *size, len(weight)), bias.dtype) + bias
    for iy, ix, ky, kx in np.ndindex(*x.shape[1:3], *weight.shape[1:3]):
        oy, ox = iy * stride[0] + ky * dilation[0] + before[0], ix * stride[1] + kx * dilation[1] + before[1]
        if 0 <= oy < size[0] and 0 <= ox < size[1]:
            out[:, oy, ox] += x[:, iy, ix].astype(bias.dtype) @ weight[:, ky, kx].T.astype(bias.dtype)
    return out


@pytest.mark.parametrize("stride", [(1, 1), (2, 5)])
@pytest.mark.parametrize("pad", [(0, 0, 0, 0), (-2, 3, 1, -1), (2, -2, -1, 0)])
@pytest.mark.parametrize("may_overflow", [False, True])
def test_transposed_convolution_scatters_each_pixel(stride, pad, may_overflow):
    x, weight, bias = random(0, 2, 3, 4, 2), random(1, 3, 3, 2, 2), random(2, 3, dtype=np.int32)
    if may_overflow:
        x = x.astype(np.int32)
        x[0, 1, 1, 0] = 2**24 - 2**12
    size = (2 * stride[0] + 3 + pad[0] + pad[1], 3 * stride[1] + 2 + pad[2] + pad[3])
    operands = [x, weight, bias, np.zeros(1, x.dtype), np.int8([0])]
    attributes = f"out_pad = {array(*pad)}, stride = {array(*stride)}, acc_type = i32"
    check("transpose_conv2d", operands, attributes, scattered(x, weight, bias, stride, pad[::2], size))


@pytest.mark.parametrize(
    ("attributes", "before", "size", "dilation"),
    [
        ("stride = [2, 2], out_pad = [1, 2], dilation = [2, 1]", (-1, -2), (4, 9), (2, 1)),
        ("stride = [2, 2], out_pad = [3, 0, 1, 1]", (-3, -1), (4, 6), (1, 1)),
        (f"stride = {array(2, 2)}, out_pad = {array(3, 0, 1, 1)}, dilation = {array(2, 2)}", (3, 1), (10, 10), (1, 1)),
    ],
)
def test_out_pad_cropped_until_release_15(attributes, before, size, dilation):
    x, weight, bias = (random(0, *shape, dtype=np.float32) for shape in [(1, 3, 4, 2), (3, 3, 2, 2), (3,)])
    expected = scattered(x, weight, bias, (2, 2), before, size, dilation)
    check("transpose_conv2d", [x, weight, bias], f"{attributes}, out_shape = {list(expected.shape)}", expected)


def test_conv3d_reads_zero_points_from_quantization_info():
    x, weight, bias = random(0, 1, 3, 2, 2, 2), random(1, 2, 2, 2, 2, 2), np.int32([7, -7])
    a, b = x.astype(np.int32) - 3, weight.astype(np.int32) + 4
    expected = np.int32([[(a[0, d : d + 2] * b[c]).sum() + bias[c] for c in range(2)] for d in range(2)])
    attributes = "pad = [0, 0, 0, 0, 0, 0], stride = [1, 1, 1], dilation = [1, 1, 1], "
    attributes += "quantization_info = {input_zp = 3 : i32, weight_zp = -4 : i32}"
    check("conv3d", [x, weight, bias], attributes, expected.reshape(1, 2, 1, 1, 2))


def test_old_matmul_and_fully_connected_subtract_zero_points():
    a, b, bias = random(0, 2, 3, 5), random(1, 2, 5, 4), np.int32([1, 2, 3, 4])
    expected = (a.astype(np.int32) - 1) @ (b.astype(np.int32) + 2)
    check("matmul", [a, b], "quantization_info = #tosa.matmul_quant<a_zp = 1, b_zp = -2>", expected)
    info = "quantization_info = #tosa.conv_quant<input_zp = 1, weight_zp = -2>"
    check("fully_connected", [a[0], b[0].T, bias], info, expected[0] + bias)


def test_matmul_is_unpredictable_when_only_a_partial_sum_overflows():
    a, b = np.full((1, 1, 2**18), -128, np.int8), np.int8([-128, 127]).repeat(2**17).reshape(1, -1, 1)
    with pytest.raises(UnpredictableError, match="partial sum"):
        run("matmul", [a, b], "", np.int32([[[0]]]))
    check("matmul", [a, b[:, ::-1]], "", np.int32([[[2**24]]]))


def fourier(real, imag, sign, half=False):
    height, width = real.shape
    sums = np.zeros((2, 1, height, width // 2 + 1 if half else width))
    with np.errstate(invalid="ignore"):
        for (oy, ox), (iy, ix) in itertools.product(np.ndindex(sums.shape[2:]), np.ndindex(height, width)):
            ay, ax = iy * oy % height, ix * ox % width
            angle = sign * 2 * math.pi * (ay / height + ax / width)
            sums[0, 0, oy, ox] += real[iy, ix] * math.cos(angle) + imag[iy, ix] * math.sin(angle)
            if not half or ay % (height // 2) or ax % (width // 2):
                sums[1, 0, oy, ox] += imag[iy, ix] * math.cos(angle) - real[iy, ix] * math.sin(angle)
    return sums


@pytest.mark.parametrize("special", [1.5, INF, NAN])
def test_fourier_transforms_equal_the_direct_sums(special):
    real, imag = random(0, 2, 4, 8, dtype=np.float64)
    real[1, 2] = special
    check("fft2d", [real[None], imag[None]], "inverse = false", *fourier(real, imag, 1))
    check("fft2d", [imag[None], real[None]], "inverse = true", *fourier(imag, real, -1))
    check("rfft2d", [real[None]], "", *fourier(real, 0 * imag, 1, half=True))


def resize_by(scale, offset, border):
    return f"scale = {array(1, 1, *scale)}, offset = {array(0, offset)}, border = {array(0, border)}"


def strided(stride, offset, shift, stride_fp=0.0, offset_fp=0.0):
    return (
        f"output_size = [1, 4], stride = [{stride}, {stride}], offset = [0, {offset}], shift = {shift} : i32, "
        f"stride_fp = [1.0 : f32, {stride_fp} : f32], offset_fp = [0.0 : f32, {offset_fp} : f32]"
    )


@pytest.mark.parametrize(
    ("dtype", "attributes", "mode", "expected"),
    [
        (np.int8, resize_by((4, 2), -1, 1), "BILINEAR", np.int32([-32, -4, 52, 80])),
        (np.int8, resize_by((2, 1), 0, 1), "NEAREST_NEIGHBOR", np.int8([-8, 20, 20, 20])),
        (np.float32, resize_by((4, 2), -1, 1), "BILINEAR", np.float32([-8, -1, 13, 20])),
        (np.int8, strided(2, -1, 2), "BILINEAR", np.int32([-128, -16, 208, 320])),
        (np.float32, strided(0, 0, 0, 0.5, -0.25), "BILINEAR", np.float32([-8, -1, 13, 20])),
    ],
)
def test_resize_samples_at_the_positions_of_each_spelling(dtype, attributes, mode, expected):
    x = np.array([-8, 20], dtype).reshape(1, 1, 2, 1)
    check("resize", [x], f'{attributes}, mode = "{mode}"', expected.reshape(1, 1, 4, 1))


@pytest.mark.parametrize(
    ("attributes", "error", "message"),
    [
        (resize_by((4096, 2048), 0, 2048), IllegalError, "numerator"),
        (resize_by((1, 16), 0, 0), IllegalError, "1/16"),
        (resize_by((2, 1), -3, -2), IllegalError, "offset"),
        (resize_by((2, 1), 1, 2), IllegalError, "border"),
        (strided(2, 0, 12), IllegalError, "shift"),
        (strided(4, 0, 2), UnpredictableError, "within a pixel"),
    ],
)
def test_resize_names_the_rule_that_is_broken(attributes, error, message):
    with pytest.raises(error, match=message):
        run("resize", [random(0, 1, 1, 2, 1)], f'{attributes}, mode = "BILINEAR"', np.zeros((1, 1, 4, 1), np.int32))
