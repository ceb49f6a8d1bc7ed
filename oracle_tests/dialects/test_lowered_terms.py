"""Each rule of a lowered operation, held to its kernel: the same values, poison and undefined behaviour."""

import re
from typing import get_args

import numpy as np
import pytest

import tosaref
from tosaref.dialects import installed
from tosaref.dialects.arith.flags import FloatPredicate, IntegerPredicate
from tosaref.ir import FloatType, IntegerType, UnpredictableError, dtype_of, shape_of, storage_of
from tosaref.ir.types import bit_width
from tosaref.runtime import Shadowed, data_of
from tosaref.terms import Algebra, NotModelledError
from tosaref.terms.machine import TermMachine

INTEGERS, FLOATS = ("i1", "i8", "i48", "i64"), ("f16", "bf16", "f32")
OVERFLOWS = ("", "overflow<nsw>", "overflow<nuw>")
SPECIAL = (0.0, -0.0, 0.5, 1.5, 2.5, -0.75, -1, 127.5, 128, -128.5, -129, 255.5, 256, 2**31, np.inf, -np.inf, np.nan)


def function(arguments, results, body):
    """`body` defines %r0, %r1... from %a, %b, %c."""
    names = ", ".join(f"%r{n}" for n in range(len(results)))
    parameters = ", ".join(f"%{name}: {type_}" for name, type_ in zip("abc", arguments))
    return f"func.func @f({parameters}) -> ({', '.join(results)}) {{\n{body}\nreturn {names} : {', '.join(results)}\n}}"


def lanes(element, count=96):
    return f"vector<{count}x{element}>"


def uniform(text, arity, elements, flags=("",), result=None, count=96):
    operands = ", ".join(["%a", "%b"][:arity])
    return [
        function(
            [lanes(t, count)] * arity,
            [lanes(result or t, count)],
            f"%r0 = {text} {operands} {flag} : {lanes(t, count)}",
        )
        for t in elements
        for flag in flags
    ]


def casts(name, pairs, flags=("",)):
    body = "%r0 = {} %a {} : {} to {}"
    return [
        function([lanes(a)], [lanes(b)], body.format(name, flag, lanes(a), lanes(b)))
        for a, b in pairs
        for flag in flags
    ]


def extended(name, carries):
    return [
        function(
            [lanes(t)] * 2,
            [lanes(t), lanes("i1" if carries else t)],
            f"%r0, %r1 = {name} %a, %b : {lanes(t)}" + f", {lanes('i1')}" * carries,
        )
        for t in INTEGERS
    ]


def each(dialect, names, programs):
    return {f"{dialect}.{name}": programs(f"{dialect}.{name}") for name in names.split()}


SMALL = """%m = arith.constant 5 : i8
  %low = arith.remsi %b, %m : i8
  %i = arith.index_cast %low : i8 to index
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
"""
"""An index from -4 to 4."""
WIDENED = [("i1", "i8"), ("i8", "i48"), ("i32", "i64")]
PROGRAMS = {
    **each("arith", "andi ori xori maxsi maxui minsi minui", lambda name: uniform(name, 2, INTEGERS)),
    **each("arith", "addi subi muli shli", lambda name: uniform(name, 2, INTEGERS, OVERFLOWS)),
    **each("arith", "shrsi shrui", lambda name: uniform(name, 2, INTEGERS, ("", "exact"))),
    **each("arith", "divsi divui", lambda name: uniform(name, 2, INTEGERS, ("", "exact"), count=1)),
    **each("arith", "ceildivsi ceildivui floordivsi remsi remui", lambda name: uniform(name, 2, INTEGERS, count=1)),
    **each("arith", "addui_extended subui_extended", lambda name: extended(name, True)),
    **each("arith", "mulsi_extended mului_extended", lambda name: extended(name, False)),
    **each("arith", "addf subf mulf divf maximumf minimumf", lambda name: uniform(name, 2, FLOATS)),
    **each("arith", "sitofp uitofp", lambda name: casts(name, [("i1", "f32"), ("i32", "f16"), ("i64", "bf16")])),
    **each("arith", "fptosi fptoui", lambda name: casts(name, [("f32", "i32"), ("f16", "i8"), ("f32", "i64")])),
    **each("arith", "index_cast index_castui", lambda name: casts(name, [("i8", "index"), ("index", "i8")])),
    **each("math", "ctlz cttz ctpop absi", lambda name: uniform(name, 1, INTEGERS)),
    **each("math", "ceil floor roundeven trunc absf", lambda name: uniform(name, 1, FLOATS)),
    **each("math", "isnan isinf", lambda name: uniform(name, 1, FLOATS, result="i1")),
    "arith.negf": uniform("arith.negf", 1, FLOATS),
    "arith.cmpi": [
        p for x in get_args(IntegerPredicate) for p in uniform(f"arith.cmpi {x},", 2, ("i1", "i8"), result="i1")
    ],
    "arith.cmpf": [p for x in get_args(FloatPredicate) for p in uniform(f"arith.cmpf {x},", 2, ["f16"], result="i1")],
    "arith.extsi": casts("arith.extsi", WIDENED),
    "arith.extui": casts("arith.extui", WIDENED, ("", "nneg")),
    "arith.trunci": casts("arith.trunci", [pair[::-1] for pair in WIDENED], OVERFLOWS),
    "arith.extf": casts("arith.extf", [("f16", "f32"), ("bf16", "f64")]),
    "arith.truncf": casts("arith.truncf", [("f32", "f16"), ("f32", "bf16")]),
    "arith.convertf": casts("arith.convertf", [("f16", "bf16"), ("bf16", "f16")]),
    "builtin.unrealized_conversion_cast": casts("builtin.unrealized_conversion_cast", [("i8", "ui8"), ("ui8", "i8")]),
    "arith.select": [
        function(
            [lanes("i8")] * 2,
            [lanes("i8")],
            f"""%p = arith.addi %a, %b overflow<nsw> : {lanes("i8")}
            %q = arith.trunci %a overflow<nuw> : {lanes("i8")} to {lanes("i1")}
            %r0 = arith.select %q, %p, %b : {lanes("i1")}, {lanes("i8")}""",
        )
    ],
    "tensor.extract": [
        function(["tensor<2x4xi8>", "i8"], ["i8"], f"{SMALL} %r0 = tensor.extract %a[{indices}] : tensor<2x4xi8>")
        for indices in ("%c1, %i", "%i, %i", "%i, %c0")
    ],
    "memref.load": [
        function(
            ["tensor<4xi8>", "i8"],
            ["i8"],
            f"""{SMALL} %t = bufferization.to_buffer %a : tensor<4xi8> to memref<4xi8>
            %r0 = memref.load %t[%i] : memref<4xi8>""",
        )
    ],
    "tensor.insert_slice": [
        function(
            ["tensor<4x2xi8>", "i8", "tensor<2xi8>"],
            ["tensor<4x2xi8>"],
            f"{SMALL} %r0 = tensor.insert_slice %c into %a[%i, 0] [1, 2] [1, 1] : tensor<2xi8> into tensor<4x2xi8>",
        )
    ],
    "vector.gather": [
        function(
            ["tensor<2x3xi8>", "i8", "vector<2xi8>"],
            ["vector<2xi8>"],
            f"""{SMALL} %o = vector.broadcast %low : i8 to vector<2xi8>
            %mask = arith.constant dense<[true, false]> : vector<2xi1>
            %r0 = vector.gather %a[%c1, %c0][%o], %mask, %c
              : tensor<2x3xi8>, vector<2xi8>, vector<2xi1>, vector<2xi8> into vector<2xi8>""",
        )
    ],
    "scf.if": [
        function(
            ["i8", "i8", "i1"],
            ["i8"],
            """%r0 = scf.if %c -> i8 { %q = arith.divsi %a, %b : i8
              scf.yield %q : i8 } else { %s = arith.shli %a, %b : i8
              scf.yield %s : i8 }""",
        )
    ],
}
RULES = sorted({spec.name for spec in installed() if spec.on_terms and not spec.name.startswith("tosa.")})


def drawn(rng, type_):
    """Half of the elements are at or near an edge."""
    element, shape, dtype = storage_of(type_), shape_of(type_), dtype_of(type_)
    width = bit_width(element)
    bits = rng.integers(0, 2**width, shape, np.uint64)
    if isinstance(element, FloatType):
        with np.errstate(over="ignore"):
            special = np.asarray(rng.choice(SPECIAL, shape)).astype(dtype)
        return np.where(rng.random(shape) < 0.5, special, np.asarray(bits).astype(f"u{dtype.itemsize}").view(dtype))[()]
    edges = np.array([edge % 2**width for edge in (0, 1, 2, 3, -1, -2, width - 1, width, 2 ** (width - 1))], np.uint64)
    bits = np.where(rng.random(shape) < 0.5, rng.choice(edges, shape), bits)
    return (bits if width == 1 else (bits << np.uint64(64 - width)).view(np.int64) >> (64 - width)).astype(dtype)[()]


def as_bits(type_):
    element = storage_of(type_)
    return IntegerType(bit_width(element)) if isinstance(element, FloatType) else element


def on_terms(text):
    subject, algebra = tosaref.parse(text).function, Algebra()
    types = [argument.type for argument in subject.op.body.arguments]
    variables = [algebra.variables(shape_of(type_), as_bits(type_)) for type_ in types]
    arguments = [algebra.value(terms, storage_of(type_)) for terms, type_ in zip(variables, types)]
    return subject, algebra, variables, TermMachine(subject.machine, algebra).run(subject.op, arguments)


def expect_agreement(text, trials):
    subject, algebra, variables, results = on_terms(text)
    types, rng = [argument.type for argument in subject.op.body.arguments], np.random.default_rng(0)
    for _ in range(trials):
        inputs, assignment = [drawn(rng, type_) for type_ in types], {}
        for terms, value, type_ in zip(variables, inputs, types):
            assignment |= algebra.assignment(terms, np.asarray(value).view(dtype_of(as_bits(type_))), as_bits(type_))
        forbidden = any(algebra.evaluate(algebra.terms(algebra.forbidden), assignment))
        try:
            expected = subject.machine.run(subject.op, inputs)
        except UnpredictableError:
            assert forbidden, (text, inputs)
            continue
        assert not forbidden, (text, inputs)
        for result, wanted, value in zip(results, expected, subject.op.body.operations[-1].operands, strict=True):
            terms = algebra.lift(result, storage_of(value.type))
            poison = np.asarray(wanted.shadow != 0 if type(wanted) is Shadowed else np.zeros(wanted.shape, bool))
            assert np.array_equal(algebra.evaluate(terms.is_poison(), assignment), poison), text
            found = np.asarray(algebra.concrete(terms.defined(), assignment, storage_of(value.type)))
            found, wanted = found[~poison], np.asarray(data_of(wanted))[~poison]
            assert list(map(str, found)) == list(map(str, wanted)), text


@pytest.mark.parametrize("name", RULES)
def test_a_rule_agrees_with_its_kernel(name):
    for text in PROGRAMS[name]:
        expect_agreement(text, trials=1 if "<96x" in text else 40)


@pytest.mark.parametrize(
    ("name", "image", "kernel", "output", "zero_points"),
    [
        ("conv_2d_nhwc_fhwc_q", "2x4x3x2", "3x2x2x2", "2x3x2x3", True),
        ("depthwise_conv_2d_nhwc_hwcm_q", "1x4x3x2", "2x2x2x3", "1x3x2x2x3", True),
        ("batch_matmul", "2x3x4", "2x4x5", "2x3x5", False),
        ("pooling_nhwc_sum", "1x4x3x2", "2x2", "1x3x2x2", False),
        ("pooling_nhwc_max", "1x4x3x2", "2x2", "1x3x2x2", False),
    ],
)
def test_a_reduction_on_terms_agrees_with_its_kernel(name, image, kernel, output, zero_points):
    types = [f"tensor<{image}xi8>", f"tensor<{kernel}xi8>", f"tensor<{output}xi32>"]
    body = f"""%z = arith.constant -7 : i32
    %r0 = linalg.{name} ins(%a, %b {", %z, %z" * zero_points} : {types[0]}, {types[1]} {", i32, i32" * zero_points})
      outs(%c : {types[2]}) -> {types[2]}"""
    expect_agreement(function(types, types[2:], body), trials=2)


def test_a_vector_contraction_on_terms_agrees_with_its_kernel():
    types = ["vector<2x3xi8>", "vector<4x3xi8>", "vector<4x2xi32>"]
    maps = ", ".join(f"affine_map<(i, j, k) -> ({dims})>" for dims in ("i, k", "j, k", "j, i"))
    body = f"""%r0 = vector.contract
      {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]}}
      %a, %b, %c : {types[0]}, {types[1]} into {types[2]}"""
    expect_agreement(function(types, types[2:], body), trials=2)


def test_a_lookup_in_a_body_takes_each_lane_from_its_own_row():
    body = """%r0 = linalg.generic
      {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%b : tensor<2x3xi8>) { ^bb0(%x: i8):
      %m = arith.constant 3 : i8
      %low = arith.andi %x, %m : i8
      %i = arith.index_cast %low : i8 to index
      %j = linalg.index 1 : index
      %y = tensor.extract %a[%i, %j] : tensor<4x3xi8>
      linalg.yield %y : i8 } -> tensor<2x3xi8>"""
    expect_agreement(function(["tensor<4x3xi8>", "tensor<2x3xi8>"], ["tensor<2x3xi8>"], body), trials=4)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%r0 = math.ipowi %a, %b : i8", "no rule for math.ipowi"),
        ("%k = arith.constant 1.0 : f32\n%e = math.exp %k : f32\n%r0 = arith.fptosi %e : f32 to i8", "is approximate"),
        ("vector.print %a : i8\n%r0 = arith.addi %a, %b : i8", "shows values to the outside"),
        (
            f"{SMALL} %r0 = scf.for %n = %c0 to %i step %c1 iter_args(%x = %a) -> i8 {{ scf.yield %b : i8 }}",
            "depends on",
        ),
        (
            "%t = tensor.empty() : tensor<i8>\n%u = tensor.extract %t[] : tensor<i8>\n%r0 = arith.andi %u, %a : i8",
            "uninitialised data meets",
        ),
        (
            """%t = memref.alloc() : memref<i8>
            %p = arith.cmpi eq, %a, %b : i8
            scf.if %p { memref.store %a, %t[] : memref<i8> }
            %r0 = memref.load %t[] : memref<i8>""",
            "an arm has effects",
        ),
        (
            f"""{SMALL} %t = memref.alloc() : memref<2xi8>
            %v = memref.view %t[%c0][] : memref<2xi8> to memref<i16>
            %r0 = memref.load %t[%c0] : memref<2xi8>""",
            "memref.view shows bytes",
        ),
    ],
)
def test_what_is_not_modelled_is_refused(body, reason):
    with pytest.raises(NotModelledError, match=re.escape(reason)):
        on_terms(function(["i8", "i8"], ["i8"], body))


def test_parallel_stores_of_different_terms_race():
    body = f"""{SMALL} %t = memref.alloc() : memref<i8>
    %c2 = arith.constant 2 : index
    scf.parallel (%n) = (%c0) to (%c2) step (%c1) {{
      %first = arith.cmpi eq, %n, %c0 : index
      %x = arith.select %first, %a, %b : i8
      memref.store %x, %t[] : memref<i8>
    }}
    %r0 = memref.load %t[] : memref<i8>"""
    with pytest.raises(UnpredictableError):
        on_terms(function(["i8", "i8"], ["i8"], body))
