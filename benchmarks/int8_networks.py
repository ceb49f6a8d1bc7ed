"""Six small int8 networks with random weights, of the sizes of MLPerf Tiny's and TFLite Micro's."""

import math

import numpy as np
from tosa_text import Function, arrays

LOWEST = -128
WEIGHT_SPREAD, SPREAD = 40, 50
"""The root mean square of weights, and that of activations about their zero point."""


class Network(Function):
    """Layers as a converter from TFLite writes them. Scales keep the activations from dying out or saturating."""

    def __init__(self, seed):
        super().__init__()
        self.random, self.zero_points = np.random.default_rng(seed), {}

    def zero(self, x):
        """The zero point of an activation, which is drawn unless its layer has set it."""
        return self.zero_points.setdefault(x.name, int(self.random.integers(-20, 20)))

    def like(self, x, y):
        self.zero_points[y.name] = self.zero(x)
        return y

    def weights(self, *shape):
        return self.constant(self.random.normal(0, WEIGHT_SPREAD, shape).round().clip(-127, 127), "i8")

    def quantized(self, x, scale, relu):
        zero = LOWEST if relu else int(self.random.integers(-20, 20))
        y = self.rescale(x, scale * (math.sqrt(2) if relu else 1), "i8", (0, zero))
        y = self.op("clamp", [y], None, f"min_val = {zero} : i8, max_val = 127 : i8") if relu else y
        self.zero_points[y.name] = zero
        return y

    def filtered(self, name, x, weights, kernel, channels, stride, relu, per_channel=True):
        """With the padding that TFLite calls `SAME`. TOSA wants the last window to end where the padding does."""
        sizes = [-(-size // stride) for size in x.shape[1:3]]
        needed = [(size - 1) * stride + k - old for size, k, old in zip(sizes, kernel, x.shape[1:3])]
        if min(needed) < 0:
            shape = (1, x.shape[1] + min(needed[0], 0), x.shape[2] + min(needed[1], 0), x.shape[3])
            x = self.like(x, self.op("slice", [x, self.sizes(0, 0, 0, 0), self.sizes(*shape)], shape))
        pad = [max(side, 0) for total in needed for side in (total // 2, total - total // 2)]
        gain = WEIGHT_SPREAD * math.sqrt(math.prod(weights.shape) / channels)
        bias = self.constant(self.random.normal(0, gain * SPREAD / 4, channels), "i32")
        operands = [x, weights, bias, self.constant(self.zero(x), "i8"), self.constant(0, "i8")]
        steps = arrays(pad=pad, stride=(stride, stride), dilation=(1, 1))
        sums = self.op(name, operands, (1, *sizes, channels), f"acc_type = i32, {steps}", "i32")
        return self.quantized(sums, self.random.uniform(0.7, 1.2, channels if per_channel else None) / gain, relu)

    def conv(self, x, channels, kernel=(1, 1), stride=1, relu=True):
        return self.filtered("conv2d", x, self.weights(channels, *kernel, x.shape[3]), kernel, channels, stride, relu)

    def depthwise(self, x, kernel=(3, 3), stride=1, multiplier=1):
        channels = x.shape[3] * multiplier
        weights = self.reshape(self.weights(1, *kernel, channels), *kernel, x.shape[3], multiplier)
        return self.filtered("depthwise_conv2d", x, weights, kernel, channels, stride, relu=True)

    def dense(self, x, width, relu=False):
        size = math.prod(x.shape)
        weights = self.reshape(self.weights(width, size), width, 1, 1, size)
        x = self.like(x, self.reshape(x, 1, 1, 1, size))
        y = self.filtered("conv2d", x, weights, (1, 1), width, 1, relu, per_channel=False)
        return self.like(y, self.reshape(y, 1, width))

    def add(self, x, y):
        x, y = (self.rescale(term, 2.0**19, "i32", (self.zero(term), 0)) for term in (x, y))
        x = self.rescale(x, self.random.uniform(0.5, 1), "i32")
        return self.quantized(self.op("add", [x, y]), 0.7 * 2.0**-19, relu=True)

    def pool(self, x):
        zero, steps = self.constant(0, "i8"), arrays(kernel=x.shape[1:3], stride=x.shape[1:3], pad=(0, 0, 0, 0))
        return self.like(x, self.op("avg_pool2d", [x, zero, zero], (1, 1, 1, x.shape[3]), f"acc_type = i32, {steps}"))

    def number(self, value):
        return self.constant([[value]], "i32")

    def shifted_right(self, x, places):
        return self.op("arithmetic_right_shift", [x, places], None, "round = true")

    def exp(self, x):
        """In Q0.31, of i16 steps of 1/4096. Each of four tables gives one byte, times 128."""
        whole = (np.exp(np.minimum(np.arange(-256, 257), 0) / 32) * (2**31 - 1)).astype("i8")
        total = None
        for place in (24, 16, 8, 0):
            part = self.op("table", [x, self.constant(whole >> place & 255, "i16")], element="i32")
            if place:
                part = self.op("logical_left_shift", [part, self.number(place - 7)])
            else:
                part = self.shifted_right(part, self.number(7))
            total = self.op("add", [total, part]) if total else part
        return total

    def reciprocal(self, x):
        """In Q2.29, of a Q0.31 from 0.5 to 1, by three of Newton's steps from 48/17 - 32/17 x."""
        y = self.op("add", [self.mul(x, self.number(-(32 << 29) // 17), 31), self.number((48 << 29) // 17)])
        for _ in range(3):
            error = self.op("sub", [self.number(1 << 29), self.mul(y, x, 31)])
            y = self.op("add", [y, self.mul(self.mul(y, error, 31), self.number(4))])
        return y

    def softmax(self, x):
        x = self.rescale(x, 1.0, "i32", (self.zero(x), 0), "SINGLE_ROUND")
        x = self.op("sub", [x, self.reduce("max", x, 1)])
        powers = self.exp(self.rescale(x, 128.0, "i16", rounding="SINGLE_ROUND"))
        total = self.reduce("sum", self.shifted_right(powers, self.number(12)), 1)
        zeros = self.op("clz", [total])
        normal = self.op("logical_left_shift", [total, self.op("sub", [zeros, self.number(1)])])
        shares = self.mul(powers, self.reciprocal(normal), 30)
        shares = self.shifted_right(shares, self.op("sub", [self.number(35), zeros]))
        return self.rescale(shares, 1.0, "i8", (0, LOWEST), "SINGLE_ROUND")


def autoencoder(net):
    x = net.argument("i8", 1, 640)
    for width in (128, 128, 128, 128, 8, 128, 128, 128, 128):
        x = net.dense(x, width, relu=True)
    return net.dense(x, 640)


def keywords(net):
    x = net.conv(net.argument("i8", 1, 49, 10, 1), 64, (10, 4), 2)
    for _ in range(4):
        x = net.conv(net.depthwise(x), 64)
    return net.softmax(net.dense(net.pool(x), 12))


def wake_word(net):
    return net.softmax(net.dense(net.depthwise(net.argument("i8", 1, 49, 40, 1), (10, 8), 2, multiplier=8), 4))


def resnet(net):
    x = net.conv(net.argument("i8", 1, 32, 32, 3), 16, (3, 3))
    for channels, stride in ((16, 1), (32, 2), (64, 2)):
        y = net.conv(net.conv(x, channels, (3, 3), stride), channels, (3, 3), relu=False)
        x = net.add(x if stride == 1 else net.conv(x, channels, stride=stride, relu=False), y)
    return net.softmax(net.dense(net.pool(x), 10))


def _separable(net, x):
    for channels, stride in (
        (16, 1),
        (32, 2),
        (32, 1),
        (64, 2),
        (64, 1),
        (128, 2),
        *[(128, 1)] * 5,
        (256, 2),
        (256, 1),
    ):
        x = net.conv(net.depthwise(x, stride=stride), channels)
    return net.softmax(net.dense(net.pool(x), 2))


def mobilenet(net):
    return _separable(net, net.conv(net.argument("i8", 1, 96, 96, 3), 8, (3, 3), 2))


def grey_mobilenet(net):
    return _separable(net, net.depthwise(net.argument("i8", 1, 96, 96, 1), stride=2, multiplier=8))


def networks(seed=0):
    """The text of each, by name."""
    layouts = (autoencoder, keywords, wake_word, resnet, mobilenet, grey_mobilenet)
    return {layout.__name__: (net := Network(seed)).text(layout(net)) for layout in layouts}
