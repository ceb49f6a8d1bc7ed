"""Every shortcut against its plain twin, the operator's own function, which other tests hold to Arm's model.

They must agree on every bit, on the failed `REQUIRE` that is reported, and on the notes.
"""

import sys
import tracemalloc
import zlib
from functools import partial, wraps

import numpy as np
import pytest

import tosaref
from tosaref.dialects import installed
from tosaref.dialects.tosa import blocks
from tosaref.dialects.tosa.numerics import chosen
from tosaref.dialects.tosa.shortcut import Shortcut
from tosaref.dialects.tosa.windows import windows
from tosaref.ir import FLOAT_DTYPES, IllegalError, UnpredictableError

DTYPES = {"i1": bool, "ui8": np.uint8, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i48": np.int64, **FLOAT_DTYPES}
ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
FLOATS = ["f32", "f32", "f16", "bf16"]
INTEGERS = ["i8", "i16", "i32"]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 0.5, -1.5, 2.5, 127.5, 2.0**31, -(2.0**31), 1e-40]
EVERY_SHORT = (4, 2**16 + 1)
"""A shape that makes a table of every 16-bit pattern worth its while."""


class Draw:
    """Seeded operands. Any array may be mild, extreme, or mild with a few extremes, and need not be contiguous."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def one(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def numbers(self, count, low, high):
        return [self.number(low, high) for _ in range(count)]

    def shape(self):
        return self.one(tuple(self.numbers(self.number(1, 4), 1, 7)), (3, self.number(400, 900)))

    def array(self, element, shape):
        x = self.floats(shape) if element in FLOAT_DTYPES else self.integers(element, shape)
        with np.errstate(all="ignore"):
            x = x.astype(DTYPES[element])
        return self.one(x, x, np.asfortranarray(x), x[::-1])

    def floats(self, shape):
        """Eighths, whose sums of products are exact in f64 in any order."""
        x = np.round(self.rng.standard_normal(shape) * self.one(8, 800)) / 8
        return np.where(self.rng.random(shape) < self.one(0, 0, 0.02), self.rng.choice(SPECIAL[:9], shape), x)

    def integers(self, element, shape):
        if element == "i1":
            return self.rng.random(shape) < 0.5
        if element == "ui8":
            return self.integers("i8", shape) + 128
        most = 2 ** (int(element[1:]) - 1)
        reach = min(most, 2 ** self.number(2, int(element[1:]) + 4))
        x = self.rng.integers(self.one(0, -reach, -reach), reach, shape)
        return np.where(self.rng.random(shape) < self.one(0, 0, 0, 0.02, 1), self.one(-most, most - 1), x)

    def zero_point(self, element):
        value = self.one(0, -128, 127, self.number(-128, 127)) if element in ("i8", "ui8") else 0
        return np.array([value]).astype(DTYPES[element])

    def broadcasting(self, *elements):
        shape = self.shape()
        shapes = [self.one(shape, [self.one(size, 1) for size in shape]) for _ in elements]
        return list(map(self.array, elements, shapes))


def listed(**attributes):
    return ", ".join(f"{name} = array<i64: {', '.join(map(str, values))}>" for name, values in attributes.items())


def unary_operand(draw, elements):
    element = draw.one(*elements)
    x = draw.array(element, draw.shape())
    if x.itemsize == 2 and draw.number(0, 5) == 0:
        return draw.rng.integers(0, 2**16, EVERY_SHORT, np.uint16).view(x.dtype), element
    if element == "f32":
        x = np.where(draw.rng.random(x.shape) < draw.one(0, 0.3), draw.rng.choice(np.float32(SPECIAL), x.shape), x)
    return x, element


def unary(elements, draw):
    x, element = unary_operand(draw, elements)
    return [x], "", element


def negate(draw):
    x, element = unary_operand(draw, INTEGERS + FLOATS)
    return [x, draw.zero_point(element), draw.zero_point(element)], "", element


def clamp(draw):
    x, element = unary_operand(draw, FLOATS)
    limits = f"min_val = -1.5 : {element}, max_val = 6.0 : {element}"
    return [x], f"{limits}, nan_mode = {draw.one('IGNORE', 'PROPAGATE')}", element


def cast(draw):
    x, element = unary_operand(draw, [*INTEGERS, *FLOATS, "f8E5M2"])
    targets = FLOATS if element == "f8E5M2" else INTEGERS + FLOATS
    return [x], "", draw.one(*(name for name in targets if name != element and {name, element} != {"f16", "bf16"}))


def binary(elements, draw, out=None, attributes=("",)):
    element = draw.one(*elements)
    return draw.broadcasting(element, element), draw.one(*attributes), out or element


def power(draw):
    (x, y), _, element = binary(FLOATS, draw)
    return [draw.one(x, np.abs(x)), y], "", element


def shift(draw, attributes=("",)):
    (x, amount), attribute, element = binary(INTEGERS, draw, attributes=attributes)
    return [x, draw.one(amount, amount & (8 * x.itemsize - 1))], attribute, element


def intdiv(draw):
    x, y = draw.broadcasting("i32", "i32")
    return [x, draw.one(y, y | 1, np.full_like(y, -1))], "", "i32"


def mul(draw):
    operands, _, element = binary([*INTEGERS, "i32", "i32", *FLOATS], draw)
    amount = draw.one(0, 1, 31, 62, 63, 64, draw.number(1, 40), draw.number(1, 40)) if element == "i32" else 0
    return [*operands, np.int8([amount])], "", "i32" if element in INTEGERS else element


def select(draw):
    element = draw.one("i1", *INTEGERS, *FLOATS)
    return draw.broadcasting("i1", element, element), "", element


def table(draw):
    x, element = unary_operand(draw, ["i8", "i16"])
    entries = draw.array(element, [(256 if element == "i8" else 513) - (draw.number(0, 9) == 0)])
    return [x, entries], "", "i8" if element == "i8" else "i32"


def reduction(integers, draw):
    element = draw.one(*FLOATS, *integers)
    x = draw.array(element, draw.one(draw.shape(), (2, draw.number(20, 300), draw.number(1, 9))))
    return [x], f"axis = {draw.number(0, x.ndim - 1)} : i32", element


def rescale(draw):
    source, target = draw.one(*INTEGERS, "i32", "i48"), draw.one(*INTEGERS)
    x, wide, per_channel = (
        draw.array(source, draw.shape()),
        source != "i48" and draw.number(0, 3) > 0,
        draw.number(0, 1),
    )
    count, bits, least = x.shape[-1] if per_channel else 1, 31 if wide else 15, draw.one(1, 2, 10, 20, 30, 32, 40, 52)
    # A power of two makes ties common.
    multiplier = draw.one(
        draw.rng.integers(draw.one(0, 0, -(2**bits)), 2**bits, count), np.full(count, 2 ** (bits - 1))
    )
    shifts = np.int8(draw.numbers(count, least, least + draw.one(0, 3, 11)))
    unsigned = draw.one(None, None, "input", "output") if {source, target} <= {"i8", "i16"} else None
    flags = {"scale32": wide, "per_channel": per_channel}
    flags |= {f"{side}_unsigned": side == unsigned for side in ("input", "output")}
    attributes = [f"{name} = {str(bool(value)).lower()}" for name, value in flags.items()]
    attributes.append(f"rounding_mode = {draw.one('SINGLE_ROUND', 'DOUBLE_ROUND' if wide else 'INEXACT_ROUND')}")
    factors = multiplier.astype(np.int32 if wide else np.int16), shifts
    return [x, *factors, draw.zero_point(source), draw.zero_point(target)], ", ".join(attributes), target


def geometry(draw, kernel, dilation, pad):
    """A stride, and the sizes of an input that it divides."""
    stride, sizes = draw.numbers(len(kernel), 1, 3), []
    for taps, gap, step, before, after in zip(kernel, dilation, stride, pad[::2], pad[1::2]):
        size = (taps - 1) * gap + 1 + draw.number(0, 24 // len(kernel)) * step - before - after
        sizes.append(size if size > 0 else size % step + step)
    return stride, sizes


def convolution(rank, depthwise, draw):
    types = [("i8", "i8", "i32", "i32")] * 3 + [
        ("i16", "i8", "i48", "i48"),
        ("ui8", "ui8", "i32", "i32"),
        *((name,) * 3 + ("f32",) for name in FLOATS),
    ]
    source, weights, out, accumulator = draw.one(*types)
    kernel, dilation, pad = (
        draw.numbers(rank, 1, 3),
        draw.numbers(rank, 1, 2),
        draw.numbers(2 * rank, 0, draw.one(0, 4)),
    )
    stride, sizes = geometry(draw, kernel, dilation, pad)
    channels, filters = draw.one(1, 2, 5, 70 if depthwise else 300 // rank**2 * 2), draw.number(1, 3)
    weight = draw.array(weights, (*kernel, channels, filters) if depthwise else (filters, *kernel, channels))
    bias = draw.array(out, [draw.one(1, filters * channels if depthwise else filters)])
    operands = [draw.array(source, (draw.number(1, 3), *sizes, channels)), weight, bias]
    attributes = f"acc_type = {accumulator}, {listed(pad=pad, stride=stride, dilation=dilation)}"
    return [*operands, draw.zero_point(source), draw.zero_point(weights)], attributes, out


def matmul(draw):
    source, out = draw.one(("i8", "i32"), ("i8", "i32"), ("i16", "i48"), ("f16", "f32"), ("f16", "f16"), ("f32", "f32"))
    batch, sizes = draw.number(1, 3), draw.numbers(3, 1, 6)
    sizes[draw.number(0, 2)] = draw.one(2, 700, 1300)
    height, terms, width = (2, 140_000, 1) if draw.number(0, 9) == 0 else sizes
    operands = [draw.array(source, (batch, height, terms)), draw.array(source, (batch, terms, width))]
    return [*operands, draw.zero_point(source), draw.zero_point(source)], "", out


def matmul_t(draw):
    (a, b, *zero_points), attributes, out = matmul(draw)
    return [a, b.swapaxes(1, 2).copy(), *zero_points], attributes, out


def avg_pool2d(draw):
    element, kernel = draw.one("i8", "i8", "ui8", "i16", "i16", *FLOATS), draw.numbers(2, 1, draw.one(3, 6, 20, 60))
    pad = [draw.number(0, draw.one(0, taps - 1)) for taps in np.repeat(kernel, 2)]
    stride, sizes = geometry(draw, kernel, (1, 1), pad)
    if draw.number(0, 4) == 0:
        sizes, pad = kernel, [0] * 4
    x = draw.array(element, (draw.number(1, 3), *sizes, draw.number(1, 4)))
    attributes = f"acc_type = {'f32' if element in FLOATS else 'i32'}, {listed(kernel=kernel, stride=stride, pad=pad)}"
    return [x, draw.zero_point(element), draw.zero_point(element)], attributes, element


CASES = {
    "matmul_t": matmul_t,
    **dict.fromkeys(
        ["ceil", "cos", "erf", "exp", "floor", "log", "reciprocal", "rsqrt", "sigmoid", "sin", "tanh"],
        partial(unary, FLOATS),
    ),
    **dict.fromkeys(["add", "sub"], partial(binary, ["i32", "i32", *FLOATS])),
    **dict.fromkeys(["maximum", "minimum"], partial(binary, FLOATS, attributes=("", "nan_mode = IGNORE"))),
    **dict.fromkeys(["equal", "greater", "greater_equal"], partial(binary, FLOATS, out="i1")),
    **dict.fromkeys(["logical_left_shift", "logical_right_shift"], shift),
    "arithmetic_right_shift": partial(shift, attributes=("round = true", "round = false")),
    "abs": partial(unary, ["i32", *FLOATS]),
    "clz": partial(unary, ["i32"]),
    "pow": power,
    "reduce_sum": partial(reduction, ["i32"] * 2),
    **dict.fromkeys(["reduce_max", "reduce_min"], partial(reduction, INTEGERS)),
    "conv2d": partial(convolution, 2, False),
    "conv3d": partial(convolution, 3, False),
    "depthwise_conv2d": partial(convolution, 2, True),
    **{f.__name__: f for f in (avg_pool2d, cast, clamp, intdiv, matmul, mul, negate, rescale, select, table)},
}


def program_of(name, operands, attributes, out):
    """One operation on arguments. Its rules work out the result's shape."""
    types = [f"tensor<{''.join(f'{size}x' for size in x.shape)}{ELEMENTS[x.dtype]}>" for x in operands]
    names, result = [f"%a{n}" for n in range(len(types))], f"tensor<*x{out}>"
    return f"""func.func @main({", ".join(map(": ".join, zip(names, types)))}) -> {result} {{
      %r = {name} {", ".join(names)} {f"{{{attributes}}}" if attributes else ""} : ({", ".join(types)}) -> {result}
      return %r : {result}
    }}"""


def outcome(text, operands, allow_unpredictable, release=None):
    program = tosaref.parse(text, release=release, allow_unpredictable=allow_unpredictable)
    for x in operands:
        x.flags.writeable = False
    try:
        (result,) = program.run(*operands)
    except UnpredictableError as error:
        return str(error)
    if result.dtype.kind not in "iub":
        # Which NaN an operation on NaNs gives is up to the processor.
        result = np.where(result != result, result.dtype.type(np.nan), result)
    return result.dtype, result.shape, zlib.crc32(result.tobytes()), list(program.function.machine.notes)


def set_block(monkeypatch, size):
    for name, module in list(sys.modules.items()):
        if name.startswith("tosaref.dialects.tosa.") and hasattr(module, "BLOCK"):
            monkeypatch.setattr(module, "BLOCK", size)


def set_shortcuts(monkeypatch, name, shortcuts):
    monkeypatch.setitem(vars(installed()[name]), "shortcuts", shortcuts)


EVERY = [(spec.name, entry.function) for spec in installed() for entry in getattr(spec, "shortcuts", ())]


@pytest.mark.parametrize(("name", "function"), EVERY, ids=lambda value: getattr(value, "__name__", value))
def test_a_shortcut_agrees_with_its_operator(name, function, monkeypatch):
    taken = []

    @wraps(function)
    def watched(*operands, **keywords):
        result = function(*operands, **keywords)
        taken.append(result is not None)
        return result

    case, block = CASES[name.removeprefix("tosa.")], blocks.BLOCK
    wanted = {"narrow_floats_by_table": 2, "narrow_integers_by_table": 10, "rescale_by_table": 5}.get(function.__name__)
    wanted = wanted or (20 if function.__name__.endswith("in_blocks") else 60)
    for seed in range(1000):
        draw = Draw(seed)
        operands, attributes, out = case(draw)
        text, lax = program_of(name, operands, attributes, out), draw.one(False, False, True)
        release = draw.one(22, 22, 15, 14) if name == "tosa.rescale" else None
        set_block(monkeypatch, draw.one(50, 300, block) if max(x.size for x in operands) < 2**16 else block)
        set_shortcuts(monkeypatch, name, [Shortcut(watched, least=0)])
        fast = outcome(text, operands, lax, release)
        set_shortcuts(monkeypatch, name, [])
        assert fast == outcome(text, operands, lax, release), f"seed {seed}: {text}"
        if sum(taken) >= wanted and seed >= 12:
            return
    pytest.fail("the cases hardly reach this shortcut")


@pytest.mark.parametrize("element", ["i8", "i16", "i32", "f16", "bf16", "f32", "f64"])
def test_choosing_by_bits_agrees_with_where(element):
    draw = Draw(0)
    shapes = [(3, 2500), (1, 2500), (3, 1), ()]
    for _ in range(12):
        x, y = (draw.array(element, (1, *draw.one(*shapes))) for _ in "xy")
        condition = draw.array("i1", draw.one(*shapes[:2]))
        assert chosen(condition, x, y).tobytes() == np.where(condition, x, y).tobytes()


def test_windows_are_those_of_numpy():
    for seed in range(50):
        draw = Draw(seed)
        kernel, stride, dilation = (draw.numbers(2, 1, 3) for _ in range(3))
        x = draw.array("i16", (2, *draw.numbers(2, 7, 12), 3))
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation)]
        every = np.moveaxis(np.lib.stride_tricks.sliding_window_view(x, spans, (1, 2)), 3, -1)
        wanted = every[:, *(slice(None, None, step) for step in stride + dilation)]
        assert np.array_equal(windows(x, kernel, stride, dilation), wanted)


@pytest.mark.parametrize("kernel", [(2, 3), (7, 7), (10, 30), (46, 44)])
def test_the_mean_of_every_i8_sum_agrees_with_reciprocal_scale(kernel, monkeypatch):
    count = np.prod(kernel)
    ties = (np.arange(-128, 127) * count + count // 2)[:, None] + [-1, 0, 1]
    x = ((ties.ravel() + np.arange(count)[:, None]) // count).astype(np.int8).reshape(1, *kernel, -1)
    operands = [x, np.int8([0]), np.int8([0])]
    attributes = f"acc_type = i32, {listed(kernel=kernel, stride=(1, 1), pad=(0,) * 4)}"
    text = program_of("tosa.avg_pool2d", operands, attributes, "i8")
    fast = outcome(text, operands, False)
    set_shortcuts(monkeypatch, "tosa.avg_pool2d", [])
    assert fast == outcome(text, operands, False)


def test_a_product_one_short_of_a_tie_is_not_rounded_up_to_it():
    """The product is 2**54 - 1, which an f64 does not hold."""
    value, multiplier = 2**27 - 1, 2**27 + 1
    operands = [np.full(100, value, np.int32), np.int32([multiplier]), np.int8([55]), np.int32([0]), np.int8([0])]
    flags = "scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false"
    text = program_of("tosa.rescale", operands, f"{flags}, rounding_mode = SINGLE_ROUND", "i8")
    assert tosaref.parse(text).run(*operands)[0].tolist() == [(value * multiplier + 2**54) >> 55] * 100


def test_a_failure_in_a_later_block_is_reported_at_its_place_in_the_tensor():
    x = np.zeros((40, 5000), np.int32)
    x[33, 17] = x[38, 2] = 2**30
    with pytest.raises(UnpredictableError, match=r"element \[33, 17\]"):
        tosaref.parse(program_of("tosa.add", [x, x], "", "i32")).run(x, x)


def test_new_sizes_are_checked_after_legal_ones():
    program = tosaref.parse("""func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
      %r = tosa.add %x, %y : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %r : tensor<?xf32>
    }""")
    assert program.run(np.ones(2), np.ones(2))[0].tolist() == [2, 2]
    with pytest.raises(IllegalError, match="do not broadcast"):
        program.run(np.ones(2), np.ones(3))


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize(
    ("name", "image", "weight", "terms"),
    [
        ("tosa.conv2d", (1, 64, 64, 16), (1, 48, 48, 16), 48 * 48 * 16),
        ("tosa.depthwise_conv2d", (1, 1, 4000, 16), (1, 127, 16, 1), 127),
    ],
)
def test_the_memory_of_a_convolution_follows_its_tensors(name, image, weight, terms, shortcuts, monkeypatch):
    if not shortcuts:
        set_shortcuts(monkeypatch, name, [])
    zero = np.float32([0])
    operands = [np.ones(image, np.float32), np.ones(weight, np.float32), zero, zero, zero]
    attributes = f"acc_type = f32, {listed(pad=(0,) * 4, stride=(1, 1), dilation=(1, 1))}"
    program = tosaref.parse(program_of(name, operands, attributes, "f32"))
    tracemalloc.start()
    try:
        (result,) = program.run(*operands)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result == terms).all()
    assert peak < 16 * sum(x.nbytes for x in operands)


def test_a_convolution_in_groups_of_filters_gives_the_same(monkeypatch):
    set_block(monkeypatch, 1)
    for seed in range(30):
        operands, attributes, out = CASES["conv2d"](Draw(seed))
        text = program_of("tosa.conv2d", operands, attributes, out)
        with monkeypatch.context() as patch:
            set_shortcuts(patch, "tosa.conv2d", [])
            plain = outcome(text, operands, False)
        assert outcome(text, operands, False) == plain, f"seed {seed}: {text}"
