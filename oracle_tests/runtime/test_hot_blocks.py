"""A compiled block gives what the plain loop over its operations does: values, poison and faults."""

from random import Random

import numpy as np
import pytest

import tosaref
from tosaref.dialects.arith.formulas import FORMULAS
from tosaref.runtime import Shadowed, blocks

INTEGERS = {"i1": bool, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
OVERFLOWS = ["", "overflow<nsw>", "overflow<nuw>", "overflow<nsw, nuw>"]
FLAGS = {
    **dict.fromkeys(("addi", "subi", "muli", "shli", "trunci"), OVERFLOWS),
    **{name: ["", "exact"] for name in ("shrsi", "shrui", "divsi", "divui")},
    **{name: ["", "fastmath<nnan,ninf>"] for name in ("addf", "divf", "maximumf")},
}
PREDICATES = {
    "cmpi": ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"],
    "cmpf": ["oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno"],
}
CASTS = {
    **{name: [("i1", "i8"), ("i8", "i32"), ("i32", "i64")] for name in ("extsi", "extui")},
    "trunci": [("i8", "i1"), ("i32", "i8"), ("i64", "i32")],
    **{
        name: [("i1", "index"), ("i8", "index"), ("i64", "index"), ("index", "i16")]
        for name in ("index_cast", "index_castui")
    },
}


@pytest.fixture(autouse=True)
def always_hot(monkeypatch):
    monkeypatch.setattr(blocks, "COLD_PASSES", 0)
    monkeypatch.setattr(blocks, "PASSES_AFTER_HANDING_BACK", 0)


def outcome(function, machine, inputs):
    """With the steps that it spent and the passes through each block, which a comparison's report depends on."""
    machine.coverage.passes.clear()
    return result(function, machine, inputs), machine.budget.spent, dict(machine.coverage.passes)


def result(function, machine, inputs):
    def shown(value):
        if type(value) is not Shadowed:
            return value.dtype, value.tobytes()
        causes = [str(machine.causes[handle][1]) if handle else None for handle in np.ravel(value.shadow)]
        return causes, np.asarray(value.data)[np.asarray(value.shadow) == 0].tobytes()

    try:
        return [shown(value) for value in function.evaluate(inputs, machine)]
    except tosaref.Error as error:
        return type(error), str(error)


def agreed(text, input_sets):
    """The outcomes, which are the same on a machine with an observer. That compiles nothing."""
    function = tosaref.parse(text).function.verified()
    plain = function.watched(lambda op, kernel: kernel)
    found = []
    for inputs in input_sets:
        found.append(outcome(function, function.machine, inputs))
        assert found[-1] == outcome(function, plain, inputs), (text, inputs)
    return [each for each, _, _ in found]


def corners(type_):
    if type_ in FLOATS:
        return np.array([0.0, -0.0, 1.0, -3.3, 6e4, 1e-7, np.inf, np.nan], FLOATS[type_])
    if type_ == "i1":
        return np.array([False, True])
    info = np.iinfo(INTEGERS.get(type_, np.int64))
    return np.array([0, 1, -1, 3, -7, info.bits - 1, info.bits, info.min, info.max], info.dtype)


def spellings(name):
    """Each as its text, the type of its operands, their number, and the type of its result."""
    for flags in FLAGS.get(name, [""]):
        for source, target in CASTS.get(name, ()):
            yield f"%a0 {flags} : {source} to {target}", source, 1, target
        for type_ in () if name in CASTS else FLOATS if name.endswith("f") else ("i1", "i8", "i64"):
            if name == "negf":
                yield f"%a0 : {type_}", type_, 1, type_
            elif name in PREDICATES:
                yield from ((f"{each}, %a0, %a1 : {type_}", type_, 2, "i1") for each in PREDICATES[name])
            else:
                yield f"%a0, %a1 {flags} : {type_}", type_, 2, type_


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_agrees_with_its_kernel_at_the_corners(name):
    for text, source, count, target in spellings(name.removeprefix("arith.")):
        arguments = ", ".join(f"%a{n}: {source}" for n in range(count))
        program = f"func.func @main({arguments}) -> {target} {{\n%r = {name} {text}\nreturn %r : {target} }}"
        values = corners(source)
        agreed(program, [[values[n] for n in point] for point in np.ndindex((len(values),) * count)])


LOOP = """
func.func @main(%m: memref<4x3xi32>, %t: tensor<5xi32>, %f: memref<4xf32>, %n: index) -> i32 {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1 : i32
  %fresh = memref.alloc() : memref<4xi32>
  memref.store %one, %fresh[%c1] : memref<4xi32>
  %sum = affine.for %i = 0 to 4 iter_args(%v0 = %one) -> i32 {{
    {body}
    affine.yield %v{last} : i32
  }}
  return %sum : i32
}}"""
LINES = [
    "{v} = arith.addi {a}, {b} : i32",
    "{v} = arith.muli {a}, {b} overflow<nsw> : i32",
    "{v} = arith.shli {a}, {b} : i32",
    "{v} = arith.remsi {a}, {b} : i32",
    "{v} = math.ctpop {a} : i32",
    "{v}l, {v} = arith.mulsi_extended {a}, {b} : i32",
    "{v} = memref.load %m[%i, %n] : memref<4x3xi32>",
    "{v} = memref.load %fresh[%i] : memref<4xi32>",
    "{v} = affine.load %m[(%i + symbol(%n)) mod 4, %i floordiv 2] : memref<4x3xi32>",
    "{v}i = affine.apply affine_map<(d0)[s0] -> (d0 * 2 - s0 ceildiv 3)>(%i)[%n]\n"
    "{v}j = affine.min affine_map<(d0) -> (d0, 4)>({v}i)\n{v} = tensor.extract %t[{v}j] : tensor<5xi32>",
    "memref.store {a}, %m[%i, %n] : memref<4x3xi32>\n{v} = arith.xori {a}, {b} : i32",
    "affine.store {a}, %fresh[3 - %i] : memref<4xi32>\n{v} = arith.subi {a}, {b} : i32",
    "{v}c = arith.cmpi slt, {a}, {b} : i32\n{v} = arith.select {v}c, {b}, %one : i32",
    "{v}c = arith.cmpi ugt, {a}, %one : i32\n"
    "{v} = scf.if {v}c -> i32 {{ scf.yield {b} : i32 }} else {{ scf.yield {a} : i32 }}",
    "{v}x = memref.load %f[%i] : memref<4xf32>\n{v}y = arith.sitofp {a} : i32 to f32\n"
    "{v}z = arith.mulf {v}x, {v}y : f32\nmemref.store {v}z, %f[%c0] : memref<4xf32>\n{v} = arith.ori {a}, {b} : i32",
    "{v} = scf.for {v}k = %c0 to %n step %c1 iter_args({v}s = {a}) -> i32 {{\n"
    "{v}e = memref.load %m[{v}k, %c1] : memref<4x3xi32>\n{v}n = arith.addi {v}s, {v}e overflow<nsw> : i32\n"
    "memref.store {b}, %fresh[{v}k] : memref<4xi32>\nscf.yield {v}n : i32 }}",
]


def test_random_loops_agree_in_values_poison_and_faults():
    choices, rng, kinds = Random(0), np.random.default_rng(0), set()
    for _ in range(50):
        count = choices.randint(1, 6)
        lines = [
            choices.choice(LINES).format(v=f"%v{n + 1}", a=f"%v{n}", b=f"%v{choices.randint(0, n)}")
            for n in range(count)
        ]
        sets = [
            [
                rng.integers(-size, size, (4, 3), np.int32),
                rng.integers(-size, size, 5, np.int32),
                rng.standard_normal(4, np.float32),
                np.int64(n),
            ]
            for size, n in ((9, 0), (2**31, 2), (9, 2), (9, -1), (9, 5))
        ]
        for found in agreed(LOOP.format(body="\n".join(lines), last=count), sets):
            kinds.add("fault" if type(found) is tuple else "poison" if type(found[0][0]) is list else "value")
    assert kinds == {"fault", "poison", "value"}


@pytest.mark.parametrize(("type_", "dtype"), [("i8", np.int8), ("f32", np.float32)])
def test_a_compiled_parallel_loop_finds_the_same_races(type_, dtype):
    text = f"""
    func.func @main(%m: memref<4x{type_}>, %from: tensor<3xindex>, %to: tensor<3xindex>) {{
      scf.forall (%i) in (3) {{
        %j = tensor.extract %from[%i] : tensor<3xindex>
        %k = tensor.extract %to[%i] : tensor<3xindex>
        %x = memref.load %m[%j] : memref<4x{type_}>
        memref.store %x, %m[%k] : memref<4x{type_}>
      }}
      return
    }}"""
    rng, elements = np.random.default_rng(0), [0, 1] if type_ == "i8" else [0.0, -0.0, np.nan, 1.0]
    sets = [[rng.choice(elements, 4).astype(dtype), *rng.integers(0, 4, (2, 3))] for _ in range(150)]
    assert {type(found) for found in agreed(text, sets)} == {tuple, list}


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("%m = memref.alloc() : memref<2xi8>\nmemref.dealloc %m : memref<2xi8>", "writes to a buffer that was"),
        ("%m = memref.get_global @fixed : memref<2xi8>", "writes to a buffer that is constant"),
        ("%m = memref.alloc() : memref<2xi8>", "a race"),
    ],
)
def test_a_compiled_store_still_meets_the_rules_of_its_buffer(setting, words):
    text = f"""
    memref.global constant @fixed : memref<2xi8> = dense<1>
    func.func @main() {{
      %c0 = arith.constant 0 : index
      {setting}
      scf.forall (%i) in (2) {{
        %x = arith.index_cast %i : index to i8
        memref.store %x, %m[%c0] : memref<2xi8>
      }}
      return
    }}"""
    ((_, message),) = agreed(text, [[]])
    assert words in message
