"""Nests that run over lanes give what they give point by point: values, poison, errors and coverage."""

import random
import subprocess
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.dialects.nests import execution, lanes, nest
from tosaref.ir import UnpredictableError
from tosaref.runtime import HANDLE, Allocation, MemRef

SIZE = 12
FORMS = ("scf", "affine", "cf", "while", "parallel", "forall")
COMBINERS = {"i32": ("addi", "addi", "muli", "maxsi", "subi", "xori", "shli", "divsi"), "f16": ("addf", "mulf", "subf")}


class Writer:
    """Writes a random nest over three buffers and a view that overlaps the first. Many have dependences or faults."""

    def __init__(self, seed):
        self.rng, self.lines, self.count = random.Random(seed), [], 0
        self.form, self.type = FORMS[seed % len(FORMS)], self.rng.choice(["i32", "i32", "f16"])
        self.buffer = f"memref<{SIZE}x{SIZE}x{self.type}>"
        self.view = f"memref<{SIZE - 1}x{SIZE}x{self.type}, strided<[{SIZE}, 1], offset: {SIZE}>>"

    def name(self, sigil="%"):
        self.count += 1
        return f"{sigil}v{self.count}"

    def add(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def index(self, counters):
        a, b = self.rng.choice(counters), self.rng.choice(counters)
        if self.rng.random() < 0.75:
            return self.rng.choice([a, a, a, "%c0"])
        formula = self.rng.choice(["d0 + d1", "d0 + 1", "d0 * 2 + d1", "5 - d0", "d0 floordiv 2", "d0 mod 3"])
        return self.add(f"affine.apply affine_map<(d0, d1) -> ({formula})>({a}, {b})")

    def place(self, counters, buffers):
        buffer = self.rng.choice(buffers)
        type_ = self.view if buffer == "%view" else self.buffer
        return f"{buffer}[{self.index(counters)}, {self.index(counters)}] : {type_}"

    def access(self, text):
        return f"{'affine' if self.form == 'affine' else 'memref'}.{text}"

    def combined(self, a, b):
        a, b = self.rng.sample([a, b], 2)
        return self.add(f"arith.{self.rng.choice(COMBINERS[self.type])} {a}, {b} : {self.type}")

    def term(self, counters, depth):
        kind = self.rng.random()
        if kind < 0.2 and depth < 3:
            return self.loop(counters, depth, self.term(counters, 3))
        if kind < 0.35 and depth < 3:
            return self.choice(counters, lambda: self.term(counters, depth + 1))
        if 0.35 < kind < 0.5:
            return self.combined(self.term(counters, 3), self.term(counters, 3))
        return self.add(self.access(f"load {self.place(counters, ['%c'] * 12 + ['%a', '%b', '%view'])}"))

    def choice(self, counters, arm):
        a, b = self.rng.choice(counters), self.rng.choice([*counters, "%c2"])
        result = self.name()
        if self.form == "affine":
            head = f"affine.if affine_set<(d0, d1) : (d1 - d0 - 1 >= 0)>({a}, {b})"
        else:
            head = f"scf.if {self.add(f'arith.cmpi slt, {a}, {b} : index')}"
        if self.form == "cf":
            labels = [self.name("^") for _ in range(3)]
            self.lines.append(f"cf.cond_br {head.split()[1]}, {labels[0]}, {labels[1]}")
            for label in labels[:2]:
                self.lines.append(f"{label}:")
                self.lines.append(f"cf.br {labels[2]}({arm()} : {self.type})")
            self.lines.append(f"{labels[2]}({result}: {self.type}):")
            return result
        self.lines.append(f"{result} = {head} -> {self.type} {{")
        for end in ("} else {", "}"):
            self.lines.append(f"{head.split('.')[0]}.yield {arm()} : {self.type} {end}")
        return result

    def statement(self, counters, depth):
        kind = self.rng.random()
        if kind < 0.55 and depth < 3:
            self.loop(counters, depth)
        elif kind < 0.62 and depth < 3:
            self.choice(counters, lambda: self.statement(counters, depth + 1))
        else:
            place, value = self.place(counters, ["%a", "%b", "%b", "%view"]), self.term(counters, depth)
            if self.rng.random() < 0.6:
                value = self.combined(self.add(self.access(f"load {place}")), value)
            self.lines.append(self.access(f"store {value}, {place}"))
        return self.term(counters, 3)

    def loop(self, counters, depth, initial=None):
        """A loop of statements or, from an `initial` value, one that carries a total."""
        rng, t = self.rng, self.type
        i, total, result = self.name(), self.name(), self.name()
        low, step = rng.choice([0, 0, 0, 1]), rng.choice([1, 1, 1, 2])
        high = rng.choice(counters) if counters and rng.random() < 0.1 else f"%c{rng.choice([1, 2, 3, 4, 4, 5])}"
        start = f"%c{low}"
        if counters and rng.random() < 0.2:
            start = rng.choice(counters)
            high = self.add(f"affine.apply affine_map<(d0) -> (d0 + 2)>({start})")

        def body():
            if initial:
                return self.combined(total, self.term([*counters, i], depth + 1))
            for _ in range(rng.choice([1, 1, 1, 2])):
                self.statement([*counters, i], depth + 1)
            return None

        if self.form in ("cf", "while"):
            return self.unstructured(i, total, initial, (start, high, step), body)
        dialect = "affine" if self.form == "affine" else "scf"
        head = f"scf.for {i} = {start} to {high} step %c{step}"
        if self.form == "affine":
            head = f"affine.for {i} = affine_map<(d0) -> (d0)>({start}) to affine_map<(d0) -> (d0)>({high}) step {step}"
        elif self.form != "scf" and not initial and rng.random() < 0.6:
            word = "in" if self.form == "forall" and start == "%c0" and step == 1 else None
            bounds = f"in ({high})" if word else f"= ({start}) to ({high}) step (%c{step})"
            head = f"scf.{self.form} ({i}) {bounds}"
        self.lines.append(f"{result} = {head} iter_args({total} = {initial}) -> {t} {{" if initial else f"{head} {{")
        new = body()
        self.lines.append(f"{dialect}.yield {new} : {t} }}" if initial else "}")
        return result

    def unstructured(self, i, total, initial, bounds, body):
        (low, high, step), t = bounds, self.type
        initial, header, inside, after = initial or "%zero", *(self.name("^") for _ in range(3))
        result, j, sum_ = self.name(), self.name(), self.name()
        if self.form == "cf":
            self.lines += [f"cf.br {header}({initial}, {low} : {t}, index)", f"{header}({total}: {t}, {i}: index):"]
            self.lines += [f"cf.cond_br {self.add(f'arith.cmpi slt, {i}, {high} : index')}, {inside}, {after}"]
            self.lines.append(f"{inside}:")
        else:
            self.lines.append(
                f"{result}:2 = scf.while ({sum_} = {initial}, {j} = {low}) : ({t}, index) -> ({t}, index) {{"
            )
            self.lines.append(
                f"scf.condition({self.add(f'arith.cmpi slt, {j}, {high} : index')}) {sum_}, {j} : {t}, index"
            )
            self.lines.append(f"}} do {{ {inside}({total}: {t}, {i}: index):")
        onward = f"{body() or '%zero'}, {self.add(f'arith.addi {i}, %c{step} : index')} : {t}, index"
        self.lines.append(f"cf.br {header}({onward})\n{after}:" if self.form == "cf" else f"scf.yield {onward} }}")
        return total if self.form == "cf" else f"{result}#0"

    def program(self):
        self.lines += [f"%c{n} = arith.constant {n} : index" for n in range(6)]
        self.lines.append(f"%zero = arith.constant {'0' if self.type == 'i32' else '0.0'} : {self.type}")
        self.lines.append(f"%view = memref.subview %a[1, 0] [{SIZE - 1}, {SIZE}] [1, 1] : {self.buffer} to {self.view}")
        self.loop([], 0)
        total = self.loop([], 0, "%zero")
        arguments = ", ".join(f"%{name}: {self.buffer}" for name in "abc")
        return "\n".join(
            [f"func.func @main({arguments}) -> {self.type} {{", *self.lines, f"return {total} : {self.type} }}"]
        )

    def inputs(self):
        data = np.random.default_rng(0).integers(1, 9, (3, SIZE, SIZE))
        return list(data.astype(np.int32) if self.type == "i32" else (data / 7).astype(np.float16))


def outcome(text, inputs):
    program = tosaref.parse(text)
    try:
        outputs = [np.where(x != x, 0, x).astype(x.dtype).tobytes() for x in program.run(*inputs)]
    except UnpredictableError as error:
        return str(error)
    passes = program.function.machine.coverage.passes
    operations = (op for op in program.function.machine.module.walk() if op.name.endswith("store"))
    homes = {op: block for block in passes for op in block.operations}
    return outputs, [passes[homes[op]] if op in homes else 0 for op in operations]


@contextmanager
def counted_runs():
    """Has an entry for each loop that has run over lanes."""
    runs, loop = [], execution.Execution.loop
    with patch.object(execution.Execution, "loop", lambda self, node: (loop(self, node), runs.append(node))[0]):
        yield runs


@contextmanager
def eager(most_lanes):
    """Every nest that can run over lanes does, however small."""
    with patch.object(nest, "LEAST_GAIN", -(10**6)), patch.object(lanes, "MOST_LANES", most_lanes):
        yield


def point_by_point():
    return patch.object(nest.Nest, "run", return_value=None)


@pytest.mark.parametrize("first", range(len(FORMS)), ids=FORMS)
def test_random_nests_give_over_lanes_what_they_give_point_by_point(first, programs=30):
    taken = 0
    for seed in range(first, programs * len(FORMS), len(FORMS)):
        writer = Writer(seed)
        text, inputs = writer.program(), writer.inputs()
        with point_by_point():
            expected = outcome(text, inputs)
        with eager(writer.rng.choice([3, 8, 20, 1000, 1000])), counted_runs() as runs:
            assert outcome(text, inputs) == expected, text
        taken += bool(runs)
    assert taken > programs // 2


class ScratchWriter(Writer):
    """Its nests keep values in one element of the second buffer, and most write that before they read it."""

    def place(self, counters, buffers):
        if self.rng.random() < 0.45:
            return f"%b[%c1, %c2] : {self.buffer}"
        return f"{'%c' if '%c' in buffers else '%a'}[{counters[0]}, {counters[-1]}] : {self.buffer}"

    def statement(self, counters, depth):
        if depth == self.home and self.rng.random() < 0.9:
            value = self.add(self.access(f"load %c[{counters[0]}, {counters[-1]}] : {self.buffer}"))
            self.lines.append(self.access(f"store {value}, %b[%c1, %c2] : {self.buffer}"))
        if depth < self.home:
            self.loop(counters, depth)
            return self.add(self.access(f"load %c[%c0, %c0] : {self.buffer}"))
        return super().statement(counters, depth)


def test_each_lane_has_its_own_scratch_element_only_where_nothing_can_tell(programs=60):
    taken, in_scratch = set(), execution.Execution._in_scratch
    for seed in range(programs):
        writer = ScratchWriter(seed)
        writer.home = writer.rng.choice([1, 2])
        text, inputs = writer.program(), writer.inputs()
        with point_by_point():
            expected = outcome(text, inputs)
        spy = patch.object(execution.Execution, "_in_scratch", lambda *a, n=seed: taken.add(n) or in_scratch(*a))
        with eager(writer.rng.choice([3, 8, 1000, 1000])), spy:
            assert outcome(text, inputs) == expected, text
    assert len(taken) > programs // 10


def test_fused_loops_need_far_fewer_steps_than_they_have_points():
    text = """func.func @main(%a: memref<40x30xi32>, %b: memref<30x20xi32>, %c: memref<40x20xi32>) {
      %sums = memref.alloc() : memref<40x20xi32>
      %zero = arith.constant 0 : i32
      linalg.fill ins(%zero : i32) outs(%sums : memref<40x20xi32>)
      linalg.matmul ins(%a, %b : memref<40x30xi32>, memref<30x20xi32>) outs(%sums : memref<40x20xi32>)
      linalg.mul ins(%sums, %sums : memref<40x20xi32>, memref<40x20xi32>) outs(%c : memref<40x20xi32>)
      return
    }"""
    passes = "--pass-pipeline=builtin.module(func.func(convert-linalg-to-affine-loops,affine-loop-fusion))"
    text = subprocess.check_output([mlir_opt(22), passes], input=text, text=True)
    assert "memref<1x1xi32>" in text
    a, b, c = (np.random.default_rng(0).integers(-9, 9, shape, np.int32) for shape in ((40, 30), (30, 20), (40, 20)))
    program = tosaref.parse(text, limits=tosaref.Limits(loop_steps=5000))
    assert program.run(a, b, c)[2].tolist() == ((a @ b) ** 2).tolist()


MATMUL = """func.func @main(%a: memref<20x30xT>, %b: memref<30x10xT>, %c: memref<20x10xT>) {
  linalg.matmul ins(%a, %b : memref<20x30xT>, memref<30x10xT>) outs(%c : memref<20x10xT>)
  return
}"""
PIPELINES = {
    "hoisted": "convert-linalg-to-loops,loop-invariant-code-motion,cse",
    "parallel": "convert-linalg-to-parallel-loops",
    "while": "convert-linalg-to-loops,scf-for-to-while",
    "cf": "convert-linalg-to-loops,convert-scf-to-cf,canonicalize",
    "tiled": "convert-linalg-to-affine-loops,affine-loop-tile{tile-size=16}",
    "coalesced": "convert-linalg-to-affine-loops,affine-loop-coalescing",
    "affine-parallel": "convert-linalg-to-affine-loops,affine-parallelize",
}


@pytest.mark.parametrize("passes", PIPELINES.values(), ids=PIPELINES)
def test_a_lowered_matmul_needs_far_fewer_steps_than_it_has_points(passes):
    command = [mlir_opt(22), f"--pass-pipeline=builtin.module(func.func({passes}))"]
    text = subprocess.check_output(command, input=MATMUL.replace("T", "i32"), text=True)
    a, b, c = (np.random.default_rng(0).integers(-99, 99, shape, np.int32) for shape in ((20, 30), (30, 10), (20, 10)))
    program = tosaref.parse(text, limits=tosaref.Limits(loop_steps=3000))
    assert program.run(a, b, c)[2].tolist() == (c + a @ b).tolist()


def test_an_iteration_sees_what_the_last_one_stored_through_an_overlapping_argument():
    text = """func.func @main(%a: memref<999xi32>, %b: memref<999xi32>) {
      affine.for %i = 0 to 999 {
        %x = affine.load %a[%i] : memref<999xi32>
        affine.store %x, %b[%i] : memref<999xi32>
      }
      return
    }"""
    function, data, shadow = tosaref.parse(text).function, np.arange(7, 1007, dtype=np.int32), np.zeros(1000, HANDLE)
    function.machine.run(function.op, [MemRef(Allocation(data[n:], shadow[n:]), 0, [999], [1]) for n in (0, 1)])
    assert data.tolist() == [7] * 1000
