"""Chains that have been staged, held to the plain kernels: their values, their faults and their cost."""

from unittest.mock import patch

import numpy as np
import pytest
from lowered_programs import shaped

import tosaref
from tosaref.dialects.staging import chains, tape
from tosaref.runtime.warm_up import WarmUp
from tosaref.runtime.work import METER

BINARY = ["addi", "subi", "muli", "maxsi", "minsi"] * 3 + ["shli", "shrsi", "shrsi", "shrui", "andi", "divsi"]
WIDTHS = [8, 16, 32, 32, 48, 64, 64]


def numbers(rng, width, shape=()):
    """Of any magnitude, and often at an end."""
    half = 2 ** (int(rng.choice([2, 4, width, rng.integers(1, width + 1)]) if width > 4 else width) - 1)
    values = rng.integers(-half, half, shape)
    return np.where(rng.random(shape) < 0.15, rng.choice([-half, half - 1, 0, -1], shape), values)


class Chain:
    """Writes a function of one tensor. `x`, `shape` and `width` are those of its latest result."""

    def __init__(self, rng, shape, width):
        self.rng, self.lines, self.count = rng, [], 0
        self.x, self.shape, self.width = "%x", list(shape), width
        self.argument = self.type

    @property
    def type(self):
        return shaped(self.shape, f"i{self.width}")

    def emit(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def scalar(self, value, width):
        return self.emit(f"arith.constant {int(value)} : i{width}")

    def tensor(self, values, width):
        type_ = shaped(values.shape, f"i{width}")
        return self.emit(f"arith.constant dense<{values.tolist()}> : {type_}"), type_

    def program(self):
        body = "\n".join(self.lines)
        return f"func.func @main(%x: {self.argument}) -> {self.type} {{\n{body}\nreturn {self.x} : {self.type}\n}}"

    def resized(self, value, old, new, extend="extsi"):
        return (
            value if old == new else self.emit(f"arith.{extend if new > old else 'trunci'} {value} : i{old} to i{new}")
        )

    def generic(self, per_channel, width, body):
        """`body` takes the element and those of the constants, which are i64."""
        constants = [self.tensor(values, 64) for values in per_channel]
        loops = ", ".join(f"d{n}" for n in range(len(self.shape)))
        maps = [loops, *[loops.split(", ")[-1]] * len(constants), loops]
        maps = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps)
        names, types = (", ".join(column) for column in zip((self.x, self.type), *constants))
        arguments = [f"%c{n}" for n in range(len(constants))]
        block = ", ".join([f"%a: i{self.width}", *(f"{name}: i64" for name in arguments), f"%o: i{width}"])
        result, kinds = shaped(self.shape, f"i{width}"), ", ".join(['"parallel"'] * len(self.shape))
        out = self.emit(f"tensor.empty() : {result}")
        self.x = self.emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"ins({names} : {types}) outs({out} : {result}) {{\n^bb0({block}):"
        )
        self.lines.append(f"linalg.yield {body('%a', *arguments)} : i{width}\n}} -> {result}")
        self.width = width

    def arithmetic(self):
        rng, width = self.rng, int(self.rng.choice(WIDTHS))

        def body(a, factor, amount):
            values, now = [(a, self.width)], self.width

            def operand(shifts=False):
                kind = rng.random()
                if kind < 0.4:
                    return self.scalar(rng.integers(now) if shifts else numbers(rng, now), now)
                if kind < (0.96 if shifts else 0.6):
                    return self.resized(amount if shifts else factor, 64, now)
                return self.resized(*values[rng.integers(len(values))], now)

            for _ in range(rng.integers(1, 9)):
                now = int(rng.choice(WIDTHS)) if rng.random() < 0.3 else now
                last = self.resized(*values[-1], now, rng.choice(["extsi", "extsi", "extui"]))
                if rng.random() < 0.2:
                    predicate = rng.choice(["slt", "sle", "sgt", "sge", "eq", "ult"])
                    test = self.emit(f"arith.cmpi {predicate}, {rng.choice([last, operand()])}, {operand()} : i{now}")
                    text = f"select {test}, {rng.choice([last, operand()])}, {operand()}"
                else:
                    name = rng.choice(BINARY)
                    pair = [last, operand(name.startswith("sh"))][
                        :: -1 if rng.random() < 0.15 and name[:2] != "sh" else 1
                    ]
                    text = f"{name} {', '.join(pair)}" + " overflow<nsw>" * (name == "addi" and rng.random() < 0.1)
                values.append((self.emit(f"arith.{text} : i{now}"), now))
            return self.resized(*values[-1], width)

        self.generic([numbers(rng, 32, self.shape[-1]), rng.integers(0, 8, self.shape[-1])], width, body)

    def rescale(self):
        """As TOSA's lowering writes it, with double rounding."""
        rng, width, channels = self.rng, int(self.rng.choice([8, 8, 16])), self.shape[-1]
        shifts, half = rng.integers(0, 4, channels) + rng.choice([20, 30, 36, 40, 47]), 2 ** (width - 1)

        def body(a, multiplier, shift):
            def op(name, *operands):
                operands = [x if isinstance(x, str) else self.scalar(x, 64) for x in operands]
                return self.emit(f"arith.{name} {', '.join(operands)} : i64")

            x = self.resized(a, self.width, 64)
            once = op("addi", op("muli", x, multiplier), op("shrui", op("shli", 1, shift), 1))
            twice = op("addi", once, op("select", op("cmpi sge,", x, 0), 2**30, -(2**30)))
            y = op("shrsi", op("select", op("cmpi sgt,", shift, 31), twice, once), shift)
            y = op("addi", y, rng.choice([-half, 1 - half, 0, 5]))
            return self.resized(op("minsi", op("maxsi", y, -half), half - 1), 64, width)

        self.generic([rng.choice([2**30, 2**31 - 1, *rng.integers(2**30, 2**31, 3)], channels), shifts], width, body)

    def pad(self):
        low, high = ([0, *self.rng.integers(0, 3, 2).tolist(), 0] for _ in "lh")
        before, filler = self.type, self.scalar(self.rng.choice([-128, 0, 7]), self.width)
        self.shape = list(map(sum, zip(low, self.shape, high)))
        self.x = self.emit(
            f"tensor.pad {self.x} low{low} high{high} {{\n^bb0(%i: index, %j: index, %k: index, %l: index):\n"
            f"tensor.yield {filler} : i{self.width}\n}} : {before} to {self.type}"
        )

    def window(self):
        if self.width > 32:
            self.rescale()
        rng, (n, *sides, c), source = self.rng, self.shape, (self.x, self.type)
        taps, stride = [int(rng.integers(1, min(side, 3) + 1)) for side in sides], int(rng.integers(1, 3))
        features = int(rng.integers(1, 6))
        name, weights, last = [
            ("conv_2d_nhwc_fhwc_q", [features, *taps, c], [features]),
            ("depthwise_conv_2d_nhwc_hwc_q", [*taps, c], [c]),
            ("depthwise_conv_2d_nhwc_hwcm_q", [*taps, c, 1 + features % 2], [c, 1 + features % 2]),
            (f"pooling_nhwc_{rng.choice(['sum', 'max', 'min'])}", taps, [c]),
        ][rng.integers(4)]
        width = int(rng.choice([8, 8, 16]))
        ins = [source, self.tensor(numbers(rng, width, weights), width)]
        ins += [(self.scalar(rng.choice([0, -128, 9]), 32), "i32") for _ in "xw" * name.endswith("_q")]
        self.shape, self.width = [n, *((side - k) // stride + 1 for side, k in zip(sides, taps)), *last], 32
        out, _ = self.tensor(np.broadcast_to(numbers(rng, 32, last), self.shape), 32)
        names, types = (", ".join(column) for column in zip(*ins))
        self.x = self.emit(
            f"linalg.{name} {{strides = dense<{stride}> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}} "
            f"ins({names} : {types}) outs({out} : {self.type}) -> {self.type}"
        )
        if len(last) == 2:
            before, self.shape[3:] = self.type, [last[0] * last[1]]
            self.x = self.emit(f"tensor.collapse_shape {self.x} [[0], [1], [2], [3, 4]] : {before} into {self.type}")

    def transpose(self):
        order, before = self.rng.permutation(4).tolist(), self.type
        self.shape = [self.shape[axis] for axis in order]
        out = self.emit(f"tensor.empty() : {self.type}")
        self.x = self.emit(f"linalg.transpose ins({self.x} : {before}) outs({out} : {self.type}) permutation = {order}")

    def rows(self):
        """Reads rows at indices that follow from the loops, and now and then beyond the end."""
        source, (_, h, _, _) = self.type, self.shape

        def body(a, x=self.x):
            n, i, j, c = (self.emit(f"linalg.index {loop} : index") for loop in range(4))
            size = self.emit(f"arith.constant {h + (self.rng.random() < 0.1)} : index")
            row = self.emit(f"arith.remui {self.emit(f'arith.addi {i}, {j} : index')}, {size} : index")
            return self.emit(f"tensor.extract {x}[{n}, {row}, {j}, {c}] : {source}")

        self.generic([], self.width, body)

    def fused(self):
        """A sum over the channels, of terms that the body makes from two operands and an index."""
        rng, t, source, (n, h, w, c) = self.rng, f"i{self.width}", self.type, self.shape
        (bias, row), (weights, matrix) = (self.tensor(numbers(rng, 8, s), self.width) for s in ([c], [3, c]))
        self.shape = [n, h, w, 3]
        out = self.emit(f"arith.constant dense<1> : {self.type}")
        subscripts = "n, h, w, c", "c", "f, c", "n, h, w, f"
        maps = ", ".join(f"affine_map<(n, h, w, f, c) -> ({each})>" for each in subscripts)
        first, second = rng.choice(["addi", "maxsi", "muli", "divsi"]), rng.choice(["muli", "muli", "subi"])
        self.x = self.emit(f"""linalg.generic {{indexing_maps = [{maps}],
              iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]}}
              ins({self.x}, {bias}, {weights} : {source}, {row}, {matrix}) outs({out} : {self.type}) {{
            ^bb0(%a: {t}, %b: {t}, %k: {t}, %o: {t}):
              %0 = linalg.index {rng.integers(5)} : index
              %1 = arith.index_cast %0 : index to {t}
              %2 = arith.{first} %a, %b : {t}
              %3 = arith.addi %2, {rng.choice(["%1", "%b"])} : {t}
              %4 = arith.{second} %3, %k : {t}
              %5 = arith.{rng.choice(["addi", "addi", "maxsi"])} %o, %4 : {t}
              linalg.yield %5 : {t}
            }} -> {self.type}""")

    def gram(self):
        """A product of two operands that both vary."""
        if self.width > 32:
            self.rescale()
        source, (n, h, w, _) = self.type, self.shape
        self.shape, self.width = [n, h, w, w], 32
        maps = ", ".join(f"affine_map<(n, h, i, j, k) -> (n, h, {each})>" for each in ("i, k", "j, k", "i, j"))
        out = self.emit(f"arith.constant dense<1> : {self.type}")
        self.x = self.emit(
            f"linalg.contract indexing_maps = [{maps}] ins({self.x}, {self.x} : {source}, {source}) "
            f"outs({out} : {self.type}) -> {self.type}"
        )


def outcome(program, x):
    """The result or the fault, and the work that was counted."""
    before = METER.done
    try:
        result = program.run(x)[0]
        return result.dtype, result.shape, result.tobytes(), METER.done - before
    except tosaref.Error as error:
        return type(error), str(error)


def compare(text, inputs):
    """Gives how many runs came from a tape."""
    with patch.object(chains, "PLAIN_RUNS", 99), patch.object(chains, "WORK_PER_STAGED_OPERATION", np.inf):
        plain = tosaref.parse(text)
        expected = [outcome(plain, x) for x in inputs]
    replays, by_plan = [], WarmUp._by_plan

    def counted(*arguments):
        replays.append(by_plan(*arguments))
        return replays[-1]

    with patch.object(chains, "PLAIN_RUNS", 1), patch.object(WarmUp, "_by_plan", counted):
        staged = tosaref.parse(text)
        assert [outcome(staged, x) for x in inputs] == expected, text
    return sum(replay is not None for replay in replays)


def random_chain(seed, layers):
    rng = np.random.default_rng(seed)
    shape, width = rng.integers(1, [3, 7, 7, 6]).tolist(), int(rng.choice([8, 8, 16, 32]))
    chain = Chain(rng, shape, width)
    for layer in [*rng.choice(layers, rng.integers(0, 5)), layers[0]]:
        getattr(chain, layer)()
    return chain.program(), [numbers(rng, width, shape).astype(f"int{width}") for _ in range(6)]


LAYERS = {
    "arithmetic": ["arithmetic"],
    "network": ["rescale", "window", "window", "pad"],
    "mixed": ["window", "arithmetic", "rescale", "pad", "transpose", "gram", "rows", "fused", "fused"],
}


@pytest.mark.parametrize("tile", [tape.TILE, 8])
@pytest.mark.parametrize("kind", LAYERS)
def test_a_staged_chain_gives_the_results_faults_and_work_of_its_operations(kind, tile):
    with patch.object(tape, "TILE", tile), patch("tosaref.dialects.staging.sums.TILE", tile):
        replays = [compare(*random_chain([seed, tile], LAYERS[kind])) for seed in range(16)]
    assert sum(count > 0 for count in replays) >= 8


@pytest.mark.parametrize("least", [0, -5])
@pytest.mark.parametrize("name", ["maxui", "minui", "shrui", "extui", "index_castui"])
def test_an_unsigned_operation_is_staged_as_its_signed_twin_only_where_they_agree(name, least):
    chain = Chain(np.random.default_rng(0), (3, 2), 32)
    wide, back = ("i64", "") if name == "extui" else ("index", "index_cast")

    def body(a):
        a = chain.emit(f"arith.maxsi {a}, {chain.scalar(least, 32)} : i32")
        if name in ("extui", "index_castui"):
            a = chain.emit(f"arith.{name} {a} : i32 to {wide}")
            return chain.emit(f"arith.{back} {a} : {wide} to i64") if back else a
        return chain.resized(chain.emit(f"arith.{name} {a}, {chain.scalar(3, 32)} : i32"), 32, 64)

    chain.generic([], 64, body)
    x = np.array([[-(2**31), -1], [0, 2], [4, 2**31 - 1]], np.int32)
    assert compare(chain.program(), [x, x, x]) == 2


@pytest.mark.parametrize("seed", range(8))
def test_a_staged_rescale_rounds_every_value_as_its_operations_do(seed):
    rng = np.random.default_rng(seed)
    chain = Chain(rng, (2**15, 2), 32)
    chain.rescale()
    x = np.arange(-(2**14), 2**14, dtype=np.int32).repeat(2).reshape(-1, 2)
    assert compare(chain.program(), [x, x, x << 9]) == 2


def test_a_fault_whose_result_is_not_used_is_found_after_staging():
    chain = Chain(None, [4], 32)
    chain.generic([], 32, lambda a: (chain.emit(f"arith.divsi {a}, {a} : i32"), a)[1])
    good, bad = np.int32([1, 2, 3, 4]), np.int32([1, 2, 0, 4])
    assert compare(chain.program(), [good, good, bad, good]) == 2


def test_a_result_does_not_share_memory_with_the_next_run():
    chain = Chain(np.random.default_rng(0), [1, 4, 4, 3], 8)
    chain.window()
    program, x = tosaref.parse(chain.program()), np.ones((1, 4, 4, 3), np.int8)
    first = program.run(x)[0].copy()
    for _ in range(2 * chains.PLAIN_RUNS):
        result = program.run(x)[0]
        np.testing.assert_array_equal(result, first)
        result[...] = 77


def test_a_value_worked_out_in_staging_is_not_handed_to_the_caller():
    program = tosaref.parse("""func.func @main(%x: tensor<2xi32>, %n: index, %c: i1) -> tensor<2xi32> {
      %k = arith.index_cast %n : index to i32
      %pair = tensor.from_elements %k, %k : tensor<2xi32>
      %kept = arith.addi %pair, %pair : tensor<2xi32>
      %square = linalg.mul ins(%x, %x : tensor<2xi32>, tensor<2xi32>) outs(%x : tensor<2xi32>) -> tensor<2xi32>
      %y = arith.select %c, %kept, %square : tensor<2xi32>
      return %y : tensor<2xi32>
    }""")
    for _ in range(2 * chains.PLAIN_RUNS):
        (result,) = program.run(np.int32([1, 2]), np.int64(3), np.True_)
        assert result.tolist() == [6, 6]
        result[...] = 77


def test_five_runs_of_a_small_chain_stage_nothing():
    program = tosaref.parse(BY_BATCH)
    with patch.object(chains, "recorded", wraps=chains.recorded) as recorded:
        counts = [(program.run(np.ones((2, 3), np.int32)), recorded.call_count)[1] for _ in range(7)]
    assert counts == [0, 0, 0, 0, 0, 1, 1]


BY_BATCH = """func.func @main(%x: tensor<?x3xi32>) -> tensor<?x3xi32> {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %n = tensor.dim %x, %0 : tensor<?x3xi32>
  %e = tensor.empty(%n) : tensor<?x3xi32>
  %single = arith.cmpi eq, %n, %1 : index
  %y = scf.if %single -> tensor<?x3xi32> {
    %square = linalg.mul ins(%x, %x : tensor<?x3xi32>, tensor<?x3xi32>) outs(%e : tensor<?x3xi32>) -> tensor<?x3xi32>
    scf.yield %square : tensor<?x3xi32>
  } else {
    scf.yield %x : tensor<?x3xi32>
  }
  %z = linalg.add ins(%x, %y : tensor<?x3xi32>, tensor<?x3xi32>) outs(%e : tensor<?x3xi32>) -> tensor<?x3xi32>
  return %z : tensor<?x3xi32>
}"""


def test_each_shape_is_staged_with_its_own_branches():
    rng = np.random.default_rng(0)
    assert compare(BY_BATCH, [rng.integers(-99, 99, (n, 3), np.int32) for n in [1, 2, 5] * 3]) == 6


def test_a_search_sees_every_comparison_and_branch_of_a_staged_chain():
    program, x = tosaref.parse(BY_BATCH), np.ones((1, 3), np.int32)
    coverage = program.function.machine.coverage
    for _ in range(2 * chains.PLAIN_RUNS):
        coverage.passes.clear()
        program.run(x)
        assert all(block in coverage.passes for block in list(coverage.blocks)[:2])
    coverage.meetings = {}
    program.run(x)
    assert [op.name for op in coverage.meetings] == ["arith.cmpi"]


WITH_AN_EMPTY_PART = """
func.func @main(%x: tensor<4xi32>, %n: index) -> tensor<4xi32> {
  %c = arith.constant 3 : i32
  %k = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %e = MAKE
  %y = linalg.add ins(%e, %e : tensor<?xi32>, tensor<?xi32>) outs(%e : tensor<?xi32>) -> tensor<?xi32>
  %w = tensor.concat dim(0) %y, %x : (tensor<?xi32>, tensor<4xi32>) -> tensor<4xi32>
  %z = linalg.add ins(%w, %k : tensor<4xi32>, tensor<4xi32>) outs(%x : tensor<4xi32>) -> tensor<4xi32>
  return %z : tensor<4xi32>
}"""


@pytest.mark.parametrize(
    "make", ["tensor.extract_slice %k[0][%n][1] : tensor<4xi32> to", "tensor.splat %c[%n] :", "tensor.empty(%n) :"]
)
def test_a_chain_may_make_a_tensor_without_elements(make):
    program = tosaref.parse(WITH_AN_EMPTY_PART.replace("MAKE", f"{make} tensor<?xi32>"))
    for _ in range(2 * chains.PLAIN_RUNS):
        assert program.run(np.arange(4, dtype=np.int32), np.int64(0))[0].tolist() == [1, 3, 5, 7]
