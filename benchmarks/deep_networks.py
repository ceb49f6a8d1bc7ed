"""Three small f32 networks, each written once for TOSA and for PyTorch. As a script, it runs them in PyTorch.

    python benchmarks/deep_networks.py FOLDER

That reads NAME.npy, and writes NAME.npz: the right outputs, and those with each planted fault.
"""

import sys
from pathlib import Path

import numpy as np
from tosa_text import Function

FAULTS_PER_NETWORK = 112


def weights(random, *shape):
    return (random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype("f4")


def dense_layer(net, random, x, width):
    return net.linear(x, weights(random, width, x.shape[-1]), weights(random, 1, width)[0])


def convolutional(net, random, x):
    def layer(x):
        return net.conv(x, weights(random, 16, 3, 3, x.shape[-1]), weights(random, 1, 16)[0])

    x = net.relu(layer(x))
    for _ in range(3):
        x = net.relu(net.add(x, layer(net.relu(layer(x)))))
    return net.softmax(dense_layer(net, random, net.pool(x), 10))


def dense(net, random, x):
    for activation in (net.relu, net.tanh) * 3:
        x = activation(dense_layer(net, random, x, 96))
    return dense_layer(net, random, x, 16)


def transformer(net, random, x):
    for _ in range(2):
        normal = net.norm(x)
        x = net.add(x, net.attend(*(dense_layer(net, random, normal, 32) for _ in range(3))))
        x = net.add(x, dense_layer(net, random, net.relu(dense_layer(net, random, net.norm(x), 64)), 32))
    return dense_layer(net, random, net.norm(x), 24)


NETWORKS = {convolutional: (8, 8, 3), dense: (1, 64), transformer: (8, 32)}
"""With the shape of one input."""


class Tosa(Function):
    def __init__(self):
        super().__init__()
        self.zero = self.constant(0)

    def scalar(self, value):
        return self.constant(np.full((1, 1, 1), value, "f4"))

    def mean(self, x, axis=2):
        return self.mul(self.reduce("sum", x, axis), self.scalar(1 / x.shape[axis]))

    def matmul(self, a, b):
        return self.op("matmul", [a, b, self.zero, self.zero], (*a.shape[:2], b.shape[2]))

    def add(self, x, y):
        return self.op("add", [x, y])

    def relu(self, x):
        return self.op("clamp", [x], None, "min_val = 0.0 : f32, max_val = 3.0e38 : f32")

    def tanh(self, x):
        return self.op("tanh", [x])

    def conv(self, x, w, b):
        steps = "acc_type = f32, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>"
        operands = [x, self.constant(w), self.constant(b), self.zero, self.zero]
        return self.op("conv2d", operands, (*x.shape[:3], len(w)), steps)

    def linear(self, x, w, b):
        batch, rows, columns = x.shape
        product = self.matmul(self.reshape(x, 1, batch * rows, columns), self.constant(w.T[None]))
        return self.reshape(self.add(product, self.constant(b[None, None])), batch, rows, len(w))

    def pool(self, x):
        return self.mean(self.reshape(x, x.shape[0], x.shape[1] * x.shape[2], x.shape[3]), 1)

    def softmax(self, x):
        powers = self.op("exp", [self.op("sub", [x, self.reduce("max", x)])])
        return self.mul(powers, self.op("reciprocal", [self.reduce("sum", powers)]))

    def norm(self, x):
        x = self.op("sub", [x, self.mean(x)])
        return self.mul(x, self.op("rsqrt", [self.add(self.mean(self.mul(x, x)), self.scalar(1e-5))]))

    def attend(self, q, k, v):
        batch, rows, columns = k.shape
        keys = self.op("transpose", [k], (batch, columns, rows), "perms = array<i32: 0, 2, 1>")
        return self.matmul(self.softmax(self.mul(self.matmul(q, keys), self.scalar(columns**-0.5))), v)


def tosa_text(network, batch):
    net = Tosa()
    return net.text(network(net, np.random.default_rng(0), net.argument("f32", batch, *NETWORKS[network])))


FAULTS = (
    lambda y: y * 1.03,
    lambda y: y + 0.02,
    lambda y: y.bfloat16().float(),
    lambda y: y.roll(1, -1),
    lambda y: y.clamp(max=0.8 * float(y.max())),
    lambda y: y * (y.new_ones(y.shape[-1]).cumsum(0) < y.shape[-1]),
    lambda y: y * (y != y.max()),
)
"""A scale, an offset, a loss of precision, a shift of channels, saturation, a lost last channel and a lost element."""


class Torch:
    """PyTorch's own fused layers. The result of layer number `place` goes through `fault`."""

    def __init__(self, torch, fault=None, place=-1):
        nn, tensor = torch.nn.functional, torch.from_numpy

        def conv(x, w, b):
            x, w = x.permute(0, 3, 1, 2), tensor(w).permute(0, 3, 1, 2)
            return nn.conv2d(x, w, tensor(b), padding=1).permute(0, 2, 3, 1)

        self.fault, self.place, self.count = fault, place, 0
        self.layers = {
            "add": torch.add,
            "relu": torch.relu,
            "tanh": torch.tanh,
            "conv": conv,
            "linear": lambda x, w, b: nn.linear(x, tensor(w), tensor(b)),
            "pool": lambda x: x.mean((1, 2))[:, None],
            "softmax": lambda x: x.softmax(-1),
            "norm": lambda x: nn.layer_norm(x, x.shape[-1:]),
            "attend": nn.scaled_dot_product_attention,
        }

    def __getattr__(self, name):
        def layer(*operands):
            result, self.count = self.layers[name](*operands), self.count + 1
            return self.fault(result) if self.count - 1 == self.place else result

        return layer


def run_in_torch(folder):
    """Fault number n is run on input n // 7."""
    import torch

    torch.set_num_threads(1)
    for network in NETWORKS:
        x, net = torch.from_numpy(np.load(folder / f"{network.__name__}.npy")), Torch(torch)
        right, faulty = network(net, np.random.default_rng(0), x), []
        for number, place in enumerate(np.random.default_rng(1).integers(net.count, size=FAULTS_PER_NETWORK)):
            row, kind = divmod(number, len(FAULTS))
            faulty.append(network(Torch(torch, FAULTS[kind], place), np.random.default_rng(0), x[row : row + 1]))
        np.savez(folder / f"{network.__name__}.npz", right=right, faulty=torch.cat(faulty))


if __name__ == "__main__":
    run_in_torch(Path(sys.argv[1]))
