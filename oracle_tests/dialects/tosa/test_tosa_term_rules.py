"""Every rule on terms against its operator: the same result, and conditions that fail just where a `REQUIRE` does."""

from functools import partial

import numpy as np
import pytest

import tosaref
from tosaref.dialects import installed
from tosaref.ir import FLOAT_DTYPES, IllegalError, UnpredictableError, storage_of
from tosaref.runtime import data_of
from tosaref.terms import Algebra, NotModelledError
from tosaref.terms.machine import TermMachine

INTEGERS, FLOATS = ["i8", "i16", "i32"], ["f32", "f16", "bf16"]
DTYPES = {"i1": bool, "ui8": np.uint8, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i48": np.int64, **FLOAT_DTYPES}
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 0.5, -1.5, 2.5, 127.5, 2.0**31, -(2.0**31), 1e-40, 3.3]


def one(rng, *options):
    return options[rng.integers(len(options))]


def array(rng, element, shape, low=None, high=None):
    if element in FLOAT_DTYPES:
        values = rng.choice(SPECIAL, shape)
    elif low is not None or element in ("i1", "ui8"):
        values = rng.integers(low or 0, high or (2 if element == "i1" else 256), shape)
    else:
        reach = 2 ** (one(rng, 3, 8, int(element[1:]), int(element[1:])) - 1)
        values = np.where(
            rng.random(shape) < 0.2, rng.choice([-reach, reach - 1], shape), rng.integers(-reach, reach, shape)
        )
    with np.errstate(all="ignore"):
        return element, values.astype(DTYPES[element])


def zero_point(rng, element):
    return array(rng, element, [1]) if element.endswith("i8") else (element, np.zeros(1, DTYPES[element]))


def listed(**attributes):
    return ", ".join(f"{name} = array<i64: {', '.join(map(str, values))}>" for name, values in attributes.items())


def simple(count, elements, rng, out=None, attributes=("",), shape=(2, 3)):
    element = one(rng, *elements)
    return [array(rng, element, shape) for _ in range(count)], one(rng, *attributes), out or element


def shift(rng, attributes=("",)):
    element = one(rng, *INTEGERS)
    amount = array(rng, element, [3], one(rng, 0, 0, -1), int(element[1:]) + 1)
    return [array(rng, element, [3]), amount], one(rng, *attributes), element


def mul(rng):
    operands, _, element = simple(2, [*INTEGERS, "i32"], rng)
    return [*operands, array(rng, "i8", [1], 0, one(rng, 1, 66) if element == "i32" else 1)], "", "i32"


def apply_scale(rng):
    operands = [array(rng, one(rng, "i32", "i48"), [2]), array(rng, "i16", [2]), array(rng, "i8", [2], -1, 65)]
    return operands, f"rounding_mode = {one(rng, 'SINGLE_ROUND', 'DOUBLE_ROUND')}", "i32"


def table(rng):
    element, size, out = one(rng, ("i8", 256, "i8"), ("i16", 513, "i32"))
    return [array(rng, element, [3]), array(rng, element, [size])], "", out


def negate(rng):
    (x,), _, element = simple(1, INTEGERS + FLOATS, rng)
    return [x, zero_point(rng, element), zero_point(rng, element)], "", element


def clamp(rng):
    operands, _, element = simple(1, ["i8", "i16", *FLOATS], rng)
    low, high = (-1.5, 6.0) if element in FLOATS else (-3, 90)
    return operands, f"min_val = {low} : {element}, max_val = {high} : {element}, {one(rng, *NANS)}", element


def cast(rng):
    source, target = rng.choice(["i1", *INTEGERS, "f32", "f16"], 2, replace=False)
    return [array(rng, source, [3])], "", target


def select(rng):
    operands, _, element = simple(2, INTEGERS + FLOATS, rng)
    return [array(rng, "i1", (2, 1)), *operands], "", element


def rescale(rng):
    source, target = one(rng, *INTEGERS, "i48"), one(rng, *INTEGERS)
    wide, count = source != "i48" and one(rng, True, True, False), one(rng, 1, 3)
    unsigned = one(rng, None, "input", "output") if {source, target} <= {"i8", "i16"} else None
    flags = {"scale32": wide, "per_channel": count > 1} | {
        f"{side}_unsigned": side == unsigned for side in ("input", "output")
    }
    attributes = [f"{name} = {str(value).lower()}" for name, value in flags.items()]
    attributes.append(f"rounding_mode = {one(rng, 'SINGLE_ROUND', 'DOUBLE_ROUND' if wide else 'INEXACT_ROUND')}")
    most = 2 ** (31 if wide else 15)
    multiplier = array(
        rng, "i32" if wide else "i16", [count], *one(rng, (0, most), (most // 2, most // 2 + 1), (-2, 9))
    )
    shifts = array(rng, "i8", [count], *one(rng, (1, 64), (31, 34), (16, 20)))
    operands = [array(rng, source, (2, 3)), multiplier, shifts, zero_point(rng, source), zero_point(rng, target)]
    return operands, ", ".join(attributes), target


def contraction(shapes, attributes, rng):
    source, weight, out = one(rng, ("i8", "i8", "i32"), ("i16", "i8", "i48"))
    operands = list(map(partial(array, rng), (source, weight, out), shapes))
    attributes = f"acc_type = {out}, {attributes}" if attributes else ""
    return [*operands, zero_point(rng, source), zero_point(rng, weight)], attributes, out


def avg_pool2d(rng):
    (x,), _, element = simple(1, ["i8", "i16"], rng, shape=(1, 4, 3, 2))
    return [x, zero_point(rng, element), zero_point(rng, element)], f"acc_type = i32, {POOL}", element


def indexed(updates, rng):
    operands = [array(rng, "i8", (2, 7, 2)), array(rng, "i32", (2, 2), 0, 8), array(rng, "i8", (2, 2, 2))]
    return operands[: 2 + updates], "", "i8"


def adaptive(plain, attributes, rng):
    operands, _, out = plain(rng)
    return [*operands, [3, 2], [1, 1], [1, 2, 0, 1]], attributes, out


def resize(rng):
    mode, out = one(rng, ("BILINEAR", "i32"), ("NEAREST_NEIGHBOR", "i8"))
    return [array(rng, "i8", (1, 3, 2, 2)), [4, 2, 3, 1], [-1, 0], [1, 2]], f"mode = {mode}", out


def moved(rest, attributes, rng):
    return (
        [array(rng, "i8", (2, 3)), *(array(rng, "i8", x) if isinstance(x, tuple) else x for x in rest)],
        attributes,
        "i8",
    )


NANS = ("nan_mode = PROPAGATE", "nan_mode = IGNORE")
AXES = ("axis = 0 : i32", "axis = 1 : i32")
NAN_AXES = [f"{axis}, {mode}" for axis in AXES for mode in NANS]
POOL = listed(kernel=(3, 2), stride=(2, 1), pad=(1, 2, 0, 1))
WINDOW = listed(pad=(1, 0, 2, 1), stride=(2, 1), dilation=(1, 2))
CASES = {
    **dict.fromkeys(["add", "sub", "intdiv"], partial(simple, 2, ["i32"])),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], partial(simple, 2, [*INTEGERS, "ui8"])),
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor"], partial(simple, 2, ["i1"])),
    **dict.fromkeys(["maximum", "minimum"], partial(simple, 2, ["i32", *FLOATS], attributes=NANS)),
    **dict.fromkeys(["equal", "greater", "greater_equal"], partial(simple, 2, ["i32", *FLOATS], out="i1")),
    **dict.fromkeys(["logical_left_shift", "logical_right_shift"], shift),
    **dict.fromkeys(["ceil", "floor", "identity"], partial(simple, 1, FLOATS)),
    **dict.fromkeys(["reduce_all", "reduce_any"], partial(simple, 1, ["i1"], attributes=AXES)),
    **dict.fromkeys(["reduce_sum", "reduce_product", "reverse"], partial(simple, 1, ["i32"], attributes=AXES)),
    **dict.fromkeys(["reduce_max", "reduce_min"], partial(simple, 1, ["i8", "f32"], attributes=NAN_AXES)),
    "arithmetic_right_shift": partial(shift, attributes=("round = true", "round = false")),
    "abs": partial(simple, 1, ["i32", "f32"]),
    "bitwise_not": partial(simple, 1, [*INTEGERS, "ui8"]),
    "logical_not": partial(simple, 1, ["i1"]),
    "clz": partial(simple, 1, ["i32"]),
    **dict.fromkeys(["argmax", "argmin"], partial(simple, 1, ["i8", "f32"], out="i32", attributes=NAN_AXES)),
    "matmul_t": partial(contraction, [(2, 2, 3), (1, 2, 3)], ""),
    "avg_pool2d_adaptive": partial(adaptive, avg_pool2d, "acc_type = i32"),
    "max_pool2d_adaptive": partial(adaptive, partial(simple, 1, ["i8", "f32"], shape=(1, 4, 3, 1)), NANS[1]),
    "conv2d": partial(contraction, [(1, 3, 2, 2), (2, 2, 2, 2), [2]], WINDOW),
    "conv3d": partial(
        contraction, [(1, 2, 2, 2, 1), (2, 2, 1, 2, 1), [1]], listed(pad=(1, 0) * 3, stride=(1,) * 3, dilation=(1,) * 3)
    ),
    "depthwise_conv2d": partial(contraction, [(1, 3, 2, 2), (2, 2, 2, 2), [4]], WINDOW),
    "transpose_conv2d": partial(
        contraction, [(1, 2, 2, 2), (2, 2, 3, 2), [2]], listed(out_pad=(-1, 1, 1, -2), stride=(2, 1))
    ),
    "matmul": partial(contraction, [(2, 2, 3), (2, 3, 2)], ""),
    "max_pool2d": partial(
        simple, 1, ["i8", "f32"], attributes=[f"{POOL}, {mode}" for mode in NANS], shape=(1, 4, 3, 1)
    ),
    "gather": partial(indexed, False),
    "row_gather": lambda rng: ([*indexed(False, rng)[0], 2], "", "i8"),
    "scatter": partial(indexed, True),
    "concat": partial(moved, [(1, 3)], AXES[0]),
    "pad": partial(moved, [[1, 0, 0, 2], (1,)], ""),
    "reshape": partial(moved, [[3, 2]], ""),
    "slice": partial(moved, [[1, 1], [1, 2]], ""),
    "tile": partial(moved, [[2, 1]], ""),
    "transpose": partial(moved, [], "perms = array<i32: 1, 0>"),
    **{f.__name__: f for f in (apply_scale, avg_pool2d, cast, clamp, mul, negate, rescale, resize, select, table)},
}
NOT_DRAWN = {"const", "const_shape", "dim", "cond_if", "fully_connected"}
RULES = sorted(
    {spec.name.removeprefix("tosa.") for spec in installed() if spec.name.startswith("tosa.") and spec.on_terms}
    - NOT_DRAWN
)


def program_of(name, operands, attributes, out):
    """One operation. A list is a constant shape, an integer an i32 constant, and the rest are arguments."""
    types, arguments, shapes = [], [], []
    for n, operand in enumerate(operands):
        if isinstance(operand, list):
            types.append(f"!tosa.shape<{len(operand)}>")
            values = f"dense<{operand}> : tensor<{len(operand)}xindex>"
            shapes.append(f"%a{n} = tosa.const_shape {{values = {values}}} : () -> {types[-1]}")
        elif isinstance(operand, int):
            types.append("tensor<1xi32>")
            shapes.append(f"%a{n} = tosa.const {{values = dense<{operand}> : {types[-1]}}} : () -> {types[-1]}")
        else:
            types.append(f"tensor<{''.join(f'{size}x' for size in operand[1].shape)}{operand[0]}>")
            arguments.append(f"%a{n}: {types[-1]}")
    names, result = ", ".join(f"%a{n}" for n in range(len(types))), f"tensor<*x{out}>"
    return f"""func.func @main({", ".join(arguments)}) -> {result} {{ {" ".join(shapes)}
      %r = tosa.{name} {names} {f"{{{attributes}}}" if attributes else ""} : ({", ".join(types)}) -> {result}
      return %r : {result}
    }}"""


def on_terms(program, arrays, symbolic):
    """The result, by way of variables for the `symbolic` arguments, or None if a condition fails or it is poison."""
    algebra, assignment, arguments = Algebra(), {}, list(arrays)
    function = program.function
    body = function.op.regions[0][0]
    for n in np.flatnonzero(symbolic):
        element = storage_of(body.arguments[n].type)
        variables = algebra.variables(arrays[n].shape, element)
        assignment |= algebra.assignment(variables, arrays[n], element)
        arguments[n] = algebra.value(variables, element)
    (value,) = TermMachine(function.machine, algebra).run(function.op, arguments)
    out = storage_of(body.operations[-1].operands[0].type)
    result = algebra.lift(value, out)
    holds = all(algebra.evaluate(algebra.terms([condition]), assignment).all() for condition in algebra.required)
    if not holds or algebra.evaluate(result.is_poison(), assignment).any():
        return None
    assert np.shape(data_of(value)) == result.shape
    return algebra.concrete(result.defined(), assignment, out)


def check(program, arrays, symbolic):
    """Gives whether there was a result to compare."""
    try:
        (wanted,) = program.run(*arrays)
    except (UnpredictableError, IllegalError):
        wanted = None
    found = on_terms(program, arrays, symbolic)
    assert (found is None) == (wanted is None), (arrays, wanted, found)
    if wanted is not None:
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_array_equal(found.astype(np.float64), wanted.astype(np.float64), str(arrays))
    return wanted is not None


@pytest.mark.parametrize("name", RULES)
def test_a_rule_on_terms_agrees_with_its_operator(name):
    compared = 0
    for seed in range(80 if name in ("rescale", "cast") else 12):
        rng = np.random.default_rng(seed)
        operands, attributes, out = CASES[name](rng)
        arrays, waived = [x[1] for x in operands if isinstance(x, tuple)], seed % 4 == 3
        release = one(rng, 22, 22, 15, 14) if name == "rescale" else None
        try:
            program = tosaref.parse(
                program_of(name, operands, attributes, out), release=release, allow_unpredictable=waived
            )
            compared += check(program, arrays, [True, *(rng.random(len(arrays) - 1) < 0.6)])
        except NotModelledError:
            assert waived
        except IllegalError:
            assert name == "cast"
    assert compared >= 3


def test_the_conditions_of_a_branch_count_only_where_it_is_taken():
    program = tosaref.parse("""func.func @main(%c: tensor<i1>, %x: tensor<1xi32>) -> tensor<1xi32> {
      %r = "tosa.cond_if"(%c, %x) ({
      ^bb0(%a: tensor<1xi32>):
        %s = tosa.add %a, %a : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
        tosa.yield %s : tensor<1xi32>
      }, {
      ^bb0(%a: tensor<1xi32>):
        tosa.yield %a : tensor<1xi32>
      }) : (tensor<i1>, tensor<1xi32>) -> tensor<1xi32>
      return %r : tensor<1xi32>
    }""")
    cases = [(True, 5), (False, 5), (True, 2**30), (False, 2**30)]
    assert [check(program, [np.array(c), np.int32([x])], [True, True]) for c, x in cases] == [True, True, False, True]
