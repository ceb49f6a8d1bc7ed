"""Operators on tensors of up to four million elements, whose weights and tables are arguments."""

import numpy as np
from tosa_text import Function, arrays

STEPS = arrays(pad=(1, 1, 1, 1), stride=(1, 1), dilation=(1, 1))
MANY = 1 << 22


def _convolution(f, name, shape, weights, element, sums):
    operands = [f.argument(element, *shape), f.argument(element, *weights), f.argument(sums, shape[3])]
    zero_points = [f.constant(-3 if element == "i8" else 0, element), f.constant(0, element)]
    return f.op(name, operands + zero_points, None, f"acc_type = {sums}, {STEPS}", sums)


def conv2d_f32(f):
    return _convolution(f, "conv2d", (1, 56, 56, 64), (64, 3, 3, 64), "f32", "f32")


def conv2d_i8(f):
    sums = _convolution(f, "conv2d", (1, 56, 56, 64), (64, 3, 3, 64), "i8", "i32")
    return f.rescale(sums, np.geomspace(2**-13, 2**-10, 64), "i8", (0, 5), "SINGLE_ROUND")


def depthwise_i8(f):
    return _convolution(f, "depthwise_conv2d", (1, 112, 112, 32), (3, 3, 32, 1), "i8", "i32")


def avg_pool2d_i8(f):
    operands = [f.argument("i8", 1, 112, 112, 32), f.constant(-3, "i8"), f.constant(5, "i8")]
    return f.op("avg_pool2d", operands, None, f"acc_type = i32, {arrays(kernel=(3, 3), pad=[1] * 4, stride=(1, 1))}")


def matmul_f32(f):
    return f.op("matmul", [f.argument("f32", 1, 512, 768), f.argument("f32", 1, 768, 768), *[f.constant(0)] * 2])


def mul_shift_i32(f):
    return f.mul(f.argument("i32", MANY), f.argument("i32", MANY), 15)


def resize_bilinear_i8(f):
    operands = [f.argument("i8", 1, 56, 56, 64), f.sizes(4, 2, 4, 2), f.sizes(-1, -1), f.sizes(1, 1)]
    return f.op("resize", operands, (1, 112, 112, 64), "mode = #tosa.resize_mode<BILINEAR>", "i32")


def select_broadcast(f):
    operands = [f.argument("i1", 1, 1, 512, 512), f.argument("f32", 1, 12, 512, 512), f.argument("f32", 1, 1, 1, 1)]
    return f.op("select", operands, operands[1].shape, element="f32")


def softmax_f32(f):
    x = f.argument("f32", 12, 512, 512)
    powers = f.op("exp", [f.op("sub", [x, f.reduce("max", x)])])
    return f.mul(powers, f.op("reciprocal", [f.reduce("sum", powers)]))


def table_i8(f):
    return f.op("table", [f.argument("i8", MANY), f.argument("i8", 256)])


def table_i16(f):
    return f.op("table", [f.argument("i16", MANY), f.argument("i16", 513)], element="i32")


def operators():
    """The text of each, by name."""
    windows = (avg_pool2d_i8, conv2d_f32, conv2d_i8, depthwise_i8, resize_bilinear_i8)
    others = (matmul_f32, mul_shift_i32, select_broadcast, softmax_f32, table_i8, table_i16)
    return {layout.__name__: (f := Function()).text(layout(f)) for layout in windows + others}
