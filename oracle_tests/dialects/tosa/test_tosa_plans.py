"""Planned chains against the operators run one by one: the same bits, failed `REQUIRE`s, notes and work."""

import numpy as np
import pytest
from test_tosa_fast_paths import DTYPES, ELEMENTS, Draw, avg_pool2d, convolution, listed, matmul, rescale, set_block

import tosaref
from tosaref.dialects.tosa.plans import chains, plan
from tosaref.ir import UnpredictableError
from tosaref.runtime.work import METER


class Graph:
    """A function of one argument. The rules work out the shapes, so a value is its name and its element type."""

    def __init__(self, draw, x):
        self.draw, self.x, self.lines, self.types = draw, x, [], {"%x": self.type_of(x)}
        self.last, self.also = "%x", []

    @staticmethod
    def type_of(x):
        return f"tensor<{''.join(f'{size}x' for size in x.shape)}{ELEMENTS[x.dtype]}>"

    def define(self, text, type_):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text} {type_}")
        self.types[name] = type_
        return name

    def constant(self, x):
        values = f"dense<{x.tolist()}> : {self.type_of(x)}"
        return self.define(f'"tosa.const"() <{{values = {values}}}> : () ->', self.type_of(x))

    def op(self, name, operands, attributes, out):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        types = ", ".join(self.types[x] for x in names)
        attributes = f"{{{attributes}}}" if attributes else ""
        self.last = self.define(f"tosa.{name} {', '.join(names)} {attributes} : ({types}) ->", f"tensor<*x{out}>")
        if self.draw.number(0, 14) == 0:
            self.also.append(self.last)
        return self.last

    def reshape(self, x, shape, out):
        values = f"dense<{list(shape)}> : tensor<{len(shape)}xindex>"
        sizes = self.define(f"tosa.const_shape {{values = {values}}} : () ->", f"!tosa.shape<{len(shape)}>")
        return self.op("reshape", [x, sizes], "", out)

    def rescale(self, x, source, target, shifts, channels=None):
        draw, wide, count = self.draw, source != "i48", channels or 1
        bits = 31 if wide else 15
        multiplier = draw.one(draw.rng.integers(2 ** (bits - 1), 2**bits, count), np.full(count, 2 ** (bits - 1)))
        shift = np.int8(draw.numbers(count, *shifts)) - (31 - bits)
        flags = f"scale32 = {wide}, per_channel = {bool(channels)}, input_unsigned = false, output_unsigned = false"
        mode = draw.one("SINGLE_ROUND", *["DOUBLE_ROUND"] * 2 * wide)
        factors = multiplier.astype(np.int32 if wide else np.int16), shift
        operands = [x, *factors, draw.zero_point(source), draw.zero_point(target)]
        return self.op("rescale", operands, f"{flags.lower()}, rounding_mode = {mode}", target)

    def clamp(self, x, element):
        low, high = self.draw.one((-128, 127), (0, 127), sorted(self.draw.numbers(2, -128, 127)))
        return self.op("clamp", [x], f"min_val = {low} : {element}, max_val = {high} : {element}", element)

    def text(self):
        results = [self.last, *self.also]
        types, body = ", ".join(self.types[x] for x in results), "\n".join(self.lines)
        return (
            f"func.func @f(%x: {self.types['%x']}) -> ({types}) {{\n{body}\nreturn {', '.join(results)} : {types}\n}}"
        )


def integer_case(case, draw):
    while True:
        operands, attributes, out = case(draw)
        if operands[0].dtype.kind == "i" and max(x.size for x in operands[1:]) < 3000 and operands[0].size < 40_000:
            return operands, attributes, out


def started(draw, x):
    """Either the argument itself or the result of a table, which a plan holds in another form."""
    graph = Graph(draw, x)
    if x.dtype == np.int8 and draw.number(0, 1):
        graph.op("table", ["%x", draw.array("i8", [256])], "", "i8")
    return graph


def layer(draw):
    name, case = draw.one(
        ("conv2d", lambda draw: convolution(2, False, draw)),
        ("depthwise_conv2d", lambda draw: convolution(2, True, draw)),
        ("matmul", matmul),
    )
    (x, weight, *others), attributes, out = integer_case(case, draw)
    if name == "matmul":
        x, weight = x[:1], weight[:1]
    else:
        others[0] = others[0] >> draw.one(0, 12, 20, 20)
    channels = {"conv2d": len(weight), "matmul": weight.shape[-1]}.get(name, int(np.prod(weight.shape[2:])))
    graph, target = started(draw, x), draw.one("i8", "i8", "i8", "i16", "i32")
    sums = graph.op(name, [graph.last, weight, *others], attributes, out)
    if draw.number(0, 3) == 0:
        sums = graph.reshape(sums, (-1, channels), out)
    least = draw.one(18, 30, 32, 35, 38, 42, 50)
    scaled = graph.rescale(sums, out, target, (least, least + draw.one(0, 3, 12)), draw.one(None, channels))
    if target != "i32":
        graph.clamp(draw.one(scaled, graph.reshape(scaled, (-1,), target)), target)
        graph.rescale(graph.last, target, "i8", (30, 33)) if draw.number(0, 1) else None
    return graph


def pool(draw):
    (x, *zero_points), attributes, out = integer_case(avg_pool2d, draw)
    if draw.number(0, 1):
        kernel = draw.numbers(2, 1, 5)
        x = draw.array(out, (2, kernel[0] * draw.number(1, 3), kernel[1] * draw.number(1, 3), 3))
        attributes = f"acc_type = i32, {listed(kernel=kernel, stride=kernel, pad=[0] * 4)}"
    graph = started(draw, x)
    graph.clamp(graph.op("avg_pool2d", [graph.last, *zero_points], attributes, out), out)
    return graph


def any_rescale(draw):
    (x, *constants), attributes, out = rescale(draw)
    graph = started(draw, x)
    graph.op("identity", [graph.op("rescale", [graph.last, *constants], attributes, out)], "", out)
    return graph


def residual(draw):
    graph = started(draw, draw.array("i8", draw.one((3, 5), (20, 30))))
    sides = draw.one(*[(graph.last, graph.op("reverse", [graph.last], "axis = 1 : i32", "i8"))] * 3, ("%x", "%x"))
    a, b = (graph.rescale(x, "i8", "i32", draw.one((10, 12), (10, 12), (7, 9))) for x in sides)
    total = graph.op(draw.one("add", "sub", "maximum"), draw.one([a, b], [b, a]), "", "i32")
    total = graph.op("sub", draw.one([b, total], [total, a]), "", "i32") if draw.number(0, 1) else total
    graph.clamp(graph.rescale(total, "i32", "i8", (49, 52)), "i8")
    return graph


def arithmetic(draw):
    """What softmax is made of, in any order."""
    source = draw.one("i8", "i8", "i16", "i32")
    graph = Graph(draw, draw.array(source, (draw.one(1, 1, 3), draw.one(1, 4, 40))))
    values = [graph.rescale("%x", source, "i32", draw.one((30, 31), (16, 31), (32, 40)))]
    for _ in range(draw.number(1, 6)):
        x, number = draw.one(*values), draw.array("i32", (1, 1))
        y, amount = draw.one(number, *values), draw.one(np.int32([[draw.number(0, 32)]]), values[-1])
        choice = draw.one(
            (draw.one("add", "sub"), draw.one([x, y], [y, x]), ""),
            ("mul", [x, y, np.int8([draw.one(0, 1, 31, 31, 62, 63)])], ""),
            ("logical_left_shift", [x, amount], ""),
            ("arithmetic_right_shift", [x, amount], f"round = {draw.one('true', 'false')}"),
            (draw.one("clz", "clz", "abs"), [x], ""),
            (draw.one("reduce_max", "reduce_min", "reduce_sum"), [x], f"axis = {draw.number(0, 1)} : i32"),
        )
        values.append(graph.op(*choice, "i32"))
    if draw.number(0, 1):
        graph.op("table", [graph.rescale(graph.last, "i32", "i16", (30, 40)), draw.array("i16", [513])], "", "i32")
    return graph


def outcome(program, x):
    before = METER.done
    x.flags.writeable = False
    try:
        found = [(y.dtype, y.shape, y.tobytes()) for y in program.run(x)]
    except UnpredictableError as error:
        found = str(error)
    return found, list(program.function.machine.notes), METER.done - before


@pytest.fixture
def finished(monkeypatch):
    """Has an entry for each run that a plan has taken to its end."""
    runs, program = [], plan.Plan.program

    def watched(*arguments):
        run = program(*arguments)
        return lambda values: (run(values), runs.append(True))[0]

    monkeypatch.setattr(plan.Plan, "program", watched)
    return runs


def set_patience(monkeypatch, runs):
    monkeypatch.setattr(chains, "PATIENCE", runs)
    monkeypatch.setattr(chains, "PATIENCE_WITH_WEIGHTS", runs)


@pytest.mark.parametrize(
    ("case", "count"), [(layer, 70), (pool, 20), (any_rescale, 50), (residual, 20), (arithmetic, 90)]
)
def test_a_plan_agrees_with_its_operators(case, count, finished, monkeypatch):
    for seed in range(count):
        draw = Draw(seed)
        graph = case(draw)
        text, lax = graph.text(), draw.one(False, False, True)
        inputs = [graph.x, *(draw.array(ELEMENTS[graph.x.dtype], graph.x.shape) for _ in range(2))]
        inputs.insert(0, np.zeros_like(graph.x))  # A plan follows only a run that has no fault.
        set_block(monkeypatch, draw.one(300, 2**15))
        monkeypatch.setattr(plan, "KEPT_BYTES", draw.one(0, 2**20))
        outcomes = []
        for patience in (1, 99):
            set_patience(monkeypatch, patience)
            program = tosaref.parse(text, allow_unpredictable=lax)
            outcomes.append([outcome(program, x) for x in inputs])
        assert outcomes[0] == outcomes[1], f"seed {seed}: {text[-3000:]}"
    assert len(finished) >= count


def test_every_sum_near_a_tie_is_rounded_as_the_specification_says(finished, monkeypatch):
    set_patience(monkeypatch, 1)
    for seed in range(20):
        draw = Draw(seed)
        multiplier, shift, zero = (
            draw.one(2**30, draw.number(2**30, 2**31 - 1)),
            draw.number(32, 50),
            draw.number(-99, 99),
        )
        ties = [((2 * n + 1 << shift - 1) + nudge) // multiplier for n in range(-99, 99) for nudge in (-(2**30), 2**30)]
        x = (np.array(ties)[:, None] + [-1, 0, 1]).astype(np.int32)
        graph, flags = Graph(draw, x), "scale32 = true, per_channel = false, rounding_mode = DOUBLE_ROUND"
        operands = ["%x", np.int32([multiplier]), np.int8([shift]), np.int32([0]), np.int8([zero])]
        graph.op("rescale", operands, f"{flags}, input_unsigned = false, output_unsigned = false", "i8")
        graph.op("identity", [graph.last], "", "i8")
        wanted = (x.astype(object) * multiplier + 2 ** (shift - 1) + np.where(x < 0, -(2**30), 2**30)) >> shift
        program = tosaref.parse(graph.text())
        program.run(x)
        assert program.run(x)[0].tolist() == (wanted + zero).clip(-128, 127).tolist()
    assert len(finished) == 20


def test_a_plan_is_for_the_shapes_that_keep_coming_and_shares_nothing_between_runs(finished, monkeypatch):
    set_patience(monkeypatch, 1)
    program = tosaref.parse("""func.func @f(%x: tensor<?xi32>) -> tensor<?xi32> {
      %a = tosa.add %x, %x : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
      %b = tosa.add %a, %x : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
      return %b : tensor<?xi32>
    }""")
    inputs = [np.full(size, n, DTYPES["i32"]) for n, size in enumerate([2, 2, 2, 1, 2, 1, 1, 2])]
    results = [program.run(x)[0] for x in inputs]
    assert [y.tolist() for y in results] == [(3 * x).tolist() for x in inputs]
    assert len(finished) == 6


def test_a_network_is_planned_on_its_third_run_and_costs_the_same_work_in_each(finished):
    draw = Draw(0)
    graph = Graph(draw, draw.array("i8", (1, 3, 40)))
    graph.op("matmul", ["%x", draw.array("i8", (1, 40, 40)), np.int8([3]), np.int8([0])], "", "i32")
    graph.rescale(graph.last, "i32", "i8", (38, 40), 40)
    program = tosaref.parse(graph.text())
    first, *others = (outcome(program, graph.x) for _ in range(4))
    assert others == [first] * 3
    assert len(finished) == 2
