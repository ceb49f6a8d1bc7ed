"""arith, math, index and ub, against mlir-opt's constant folder and exact arithmetic."""

import itertools
import subprocess
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from tools import mlir_opt

import tosaref
from tosaref.ir import DialectAttribute, IllegalError, UnpredictableError

FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
}


def opt(release, text, *options):
    done = subprocess.run([mlir_opt(release), *options], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:1000]
    return done.stdout


def width(type_):
    return np.dtype(FLOATS[type_]).itemsize * 8 if type_ in FLOATS else 64 if type_ == "index" else int(type_[1:])


def edges(type_):
    """Bit patterns: the extremes and their neighbours, and a few at random."""
    bits = width(type_)
    half = 2 ** (bits - 1)
    found = [0, 1, -1, half, half - 1, *np.random.default_rng(bits).integers(2**63, size=2).tolist()]
    if type_ in FLOATS:
        values = np.array([1, -2.5, 0.3, np.inf, -np.inf]).astype(FLOATS[type_])
        found += values.view(f"u{bits // 8}").tolist()
    else:
        found += [3, -7, bits - 1, half + 1, 2**60 + 2**36 + 1, 2**30 + 2**22 + 1]
    return sorted({value % 2**bits for value in found})


def literal(pattern, type_):
    if type_ == "i1":
        return "true" if pattern else "false"
    return f"{hex(pattern) if type_ in FLOATS else signed(pattern, type_)} : {type_}"


def signed(pattern, type_):
    return pattern - 2 ** width(type_) * (pattern >> (width(type_) - 1))


def elements(patterns, type_):
    if type_ in FLOATS:
        return np.array(patterns, f"u{width(type_) // 8}").view(FLOATS[type_])
    return np.array(patterns, bool) if type_ == "i1" else np.array([signed(p, type_) for p in patterns])


def function(body, operands, result):
    arguments = ", ".join(f"%{name}: {type_}" for name, type_ in zip("abc", operands))
    return tosaref.parse(f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}")


def spelled(values):
    return [repr(float(v)) if v.dtype.kind not in "ib" else int(v) for v in values]


def assert_as_folded(templates, operands, result, defined=lambda *row: True):
    """Each template gives what the folder gives, on scalars and on a vector of all rows."""
    rows = [row for row in itertools.product(*map(edges, operands)) if defined(*row)]
    lines, names = [], []
    for position, type_ in enumerate(operands):
        lines += [f"%x{position}_{p} = arith.constant {literal(p, type_)}" for p in edges(type_)]
    for template, row in itertools.product(templates, rows):
        n = len(names)
        uses = ", ".join(f"%x{position}_{p}" for position, p in enumerate(row))
        lines.append(template.format(x=uses, t=operands[0], r=result, n=n))
        names.append(f"%r{n}")
    types = ", ".join([result] * len(names))
    text = "\n".join([f"func.func @main() -> ({types}) {{", *lines, f"return {', '.join(names)} : {types}", "}"])
    folded = tosaref.parse(opt(22, text, "--canonicalize"))
    terminator = next(op for op in folded.module.walk() if op.name == "func.return")
    known = np.array([value.owner.name == "arith.constant" for value in terminator.operands])
    assert known.any()
    vectors = [f"vector<{len(rows)}x{type_}>" for type_ in (*operands, result)]
    columns = [elements(column, type_) for column, type_ in zip(zip(*rows), operands)]
    uses = ", ".join(["%a", "%b", "%c"][: len(operands)])
    bodies = [template.format(x=uses, t=vectors[0], r=vectors[-1], n="") for template in templates]
    whole = [value for body in bodies for value in function(body, vectors[:-1], vectors[-1]).run(*columns)[0]]
    expected = spelled(folded.run())
    for actual in (spelled(tosaref.parse(text).run()), spelled(whole)):
        cases = zip(itertools.product(templates, rows), expected, actual, known)
        assert [(case, want, got) for case, want, got, sure in cases if sure and want != got] == []


def same_type(names):
    return [f"%r{{n}} = {name} {{x}} : {{t}}" for name in names]


@pytest.mark.parametrize("type_", ["i1", "i5", "i8", "i32", "i48", "i64"])
def test_integer_operations_agree_with_the_folder(type_):
    bits, two = width(type_), [type_] * 2
    total = ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "maxui", "minsi", "minui"]
    highs = [f"%l{{n}}, %r{{n}} = arith.mul{sign}i_extended {{x}} : {{t}}" for sign in "su"]
    assert_as_folded(same_type(f"arith.{name}" for name in total) + highs, two, type_)
    quotients = ["divsi", "divui", "ceildivsi", "ceildivui", "floordivsi", "remsi", "remui"]
    overflow = (2 ** (bits - 1), 2**bits - 1)
    assert_as_folded(same_type(f"arith.{q}" for q in quotients), two, type_, lambda *row: row[1] and row != overflow)
    assert_as_folded(same_type(["arith.shli", "arith.shrsi", "arith.shrui"]), two, type_, lambda a, b: b < bits)
    tests = same_type(f"arith.cmpi {p}," for p in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"))
    assert_as_folded([*tests, "%l{n}, %r{n} = arith.addui_extended {x} : {t}, {r}"], two, "i1")
    assert_as_folded(same_type(["math.absi", "math.ctlz", "math.cttz", "math.ctpop"]), [type_], type_)


@pytest.mark.parametrize("type_", FLOATS)
def test_float_operations_agree_with_the_folder(type_):
    names = ["addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf"]
    assert_as_folded(same_type([*(f"arith.{name}" for name in names), "math.copysign"]), [type_] * 2, type_)
    orders = [order + test for order in "ou" for test in ("eq", "gt", "ge", "lt", "le", "ne")]
    assert_as_folded(same_type(f"arith.cmpf {p}," for p in [*orders, "ord", "uno", "true", "false"]), [type_] * 2, "i1")
    unary = ["arith.negf", "math.absf", "math.ceil", "math.floor", "math.round", "math.roundeven", "math.trunc"]
    assert_as_folded(same_type(unary), [type_], type_)


@pytest.mark.parametrize(
    ("names", "source", "target"),
    [
        ("extsi extui", "i1", "i5"),
        ("extsi extui", "i8", "i48"),
        ("trunci", "i64", "i5"),
        ("trunci", "i8", "i1"),
        ("index_cast index_castui", "i32", "index"),
        ("sitofp uitofp", "i64", "f32"),
        ("sitofp uitofp", "i32", "bf16"),
        ("sitofp uitofp", "i1", "f16"),
        ("bitcast", "bf16", "i16"),
    ],
)
def test_conversions_agree_with_the_folder(names, source, target):
    assert_as_folded([f"%r{{n}} = arith.{name} {{x}} : {{t}} to {{r}}" for name in names.split()], [source], target)


@pytest.mark.parametrize(
    ("mode", "x", "expected"),
    [
        ("", 1 + 2**-8 + 2**-40, 1 + 2**-7),
        ("", 1 + 2**-8, 1),
        ("to_nearest_away", 1 + 2**-8, 1 + 2**-7),
        ("upward", 1 + 2**-40, 1 + 2**-7),
        ("downward", -1 - 2**-40, -1 - 2**-7),
        ("toward_zero", 1e300, (2 - 2**-7) * 2.0**127),
        ("upward", 1e300, np.inf),
    ],
)
def test_truncf_rounds_once_in_its_mode(mode, x, expected):
    assert float(function(f"%r = arith.truncf %a {mode} : f64 to bf16", ["f64"], "bf16").run(x)[0]) == expected


def test_fma_rounds_once():
    rng = np.random.default_rng(0)
    a, b = np.ldexp(rng.normal(size=(2, 500)), rng.integers(-530, 500, (2, 500)))
    c = -a * b * rng.choice([1, 1 + 2**-30, 2**53], 500)
    t = "tensor<500xf64>"
    expected = [float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c)]
    assert function(f"%r = math.fma %a, %b, %c : {t}", [t] * 3, t).run(a, b, c)[0].tolist() == expected
    single = function("%r = math.fma %a, %b, %c : f32", ["f32"] * 3, "f32")
    assert single.run(1 + 2**-12, 1 + 2**-12, 2**-100)[0] == 1 + 2**-11 + 2**-23


@pytest.mark.parametrize("shaped", ["{}", "vector<1x{}>"])
@pytest.mark.parametrize(
    ("text", "type_", "fine", "wrong", "message"),
    [
        ("arith.shli %a, %b", "i8", (1, 7), (1, 8), "shift by 8"),
        ("arith.shrsi %a, %b", "i48", (1, 47), (1, -1), "shift by 48"),
        ("arith.shli %a, %b overflow<nsw>", "i8", (-1, 7), (1, 7), "nsw"),
        ("arith.addi %a, %b overflow<nsw>", "i64", (2**63 - 2, 1), (2**63 - 1, 1), "nsw"),
        ("arith.subi %a, %b overflow<nuw>", "i5", (-1, 1), (1, -1), "nuw"),
        ("arith.muli %a, %b overflow<nuw>", "i64", (2**32, 2**31), (2**32, 2**32), "nuw"),
        ("arith.shrui %a, %b exact", "i8", (-4, 2), (-4, 3), "exact"),
        ("arith.divsi %a, %b exact", "i8", (-9, 3), (-8, 3), "exact"),
        ("arith.divui %a, %b", "i8", (-128, -1), (1, 0), "division by zero"),
        ("arith.divsi %a, %b", "i5", (-15, -1), (-16, -1), "division overflow"),
        ("math.ipowi %a, %b", "i8", (-1, -3), (0, -1), "negative power"),
        ("arith.divf %a, %b fastmath<nnan>", "f32", (1, 0), (0, 0), "nnan"),
        ("arith.divf %a, %b fastmath<fast>", "f32", (1, 2), (1, 0), "ninf"),
    ],
)
def test_a_broken_promise_is_undefined(shaped, text, type_, fine, wrong, message):
    t, shape = shaped.format(type_), (2,) if shaped == "{}" else (2, 1)
    program = function(f"%r = {text} : {t}", [t, t], t)
    program.run(*np.reshape(fine, shape))
    with pytest.raises(UnpredictableError, match=message):
        program.run(*np.reshape(wrong, shape))


def test_select_drops_the_poison_of_the_other_arm_and_andi_does_not():
    t, floats, mask = "vector<2xi8>", "vector<2xf32>", "vector<2xi1>"
    start = f"%p = arith.fptosi %a : {floats} to {t}\n%z = arith.constant dense<0> : {t}\n"
    inputs = [-128.5, 128], [True, False]
    chosen = function(f"{start}%r = arith.select %b, %p, %z : {mask}, {t}", [floats, mask], t)
    assert chosen.run(*inputs)[0].tolist() == [-128, 0]
    with pytest.raises(UnpredictableError, match=r"element \[1\].*arith.fptosi"):
        function(f"{start}%r = arith.andi %p, %z : {t}", [floats, mask], t).run(*inputs)


def test_dynamic_sizes_do_not_broadcast():
    t = "tensor<?xi8>"
    with pytest.raises(UnpredictableError, match="shapes differ"):
        function(f"%r = arith.addi %a, %b : {t}", [t, t], t).run([1], [1, 2])


def test_a_cast_of_signedness_keeps_the_bits():
    assert function("%r = builtin.unrealized_conversion_cast %a : i8 to ui8", ["i8"], "ui8").run(-2)[0] == 254


@pytest.mark.parametrize(
    ("body", "result", "message"),
    [
        ("%r = arith.addf %a, %a : i8", "i8", "takes floats"),
        ("%r = arith.extsi %a : i8 to i8", "i8", "must be wider"),
        ('%r = "arith.addi"(%a, %a) : (i8, i8) -> vector<2xi8>', "vector<2xi8>", "one shape"),
        ('%r = "arith.constant"() {value = dense<0> : tensor<1xi8>} : () -> tensor<2xi8>', "tensor<2xi8>", "1xi8"),
    ],
)
def test_verification_shows_what_disagrees(body, result, message):
    (error,) = function(body, ["i8"], result).verify()
    assert isinstance(error, IllegalError)
    assert message in error.message


SPELLINGS = [
    (13, 13, "constant 2.5 : f32; addi %i, %i : i8; shift_right_signed %i, %i : i8; cmpf olt, %f, %f : f32"),
    (13, 13, "sexti %i : i8 to i32; fmaf %f, %f, %f : f32; unrealized_conversion_cast %i : i8 to ui8"),
    (13, 14, "select %b, %i, %i : i8; splat %f : vector<2xf32>; splat %f : tensor<2xf32>"),
    (13, 22, "math.powf %f, %f : f32"),
    (14, 15, "math.abs %f : f32"),
    (14, 16, "arith.maxf %f, %f : f32"),
    (14, 22, "arith.constant -1 : i8; arith.cmpi uge, %i, %i : i8; builtin.unrealized_conversion_cast %i : i8 to ui8"),
    (15, 22, "arith.select %b, %f, %f : f32; arith.index_cast %n : index to i8"),
    (16, 22, "arith.addf %f, %f fastmath<nnan,nsz> : f32; math.fpowi %f, %i : f32, i8; index.add %n, %n"),
    (16, 22, "index.cmp ult(%n, %n); index.constant 3; index.bool.constant true; index.sizeof"),
    (16, 22, "index.castu %n : index to i8; arith.mulsi_extended %i, %i : i8; arith.addui_extended %i, %i : i8, i1"),
    (19, 22, "arith.muli %i, %i overflow<nsw, nuw> : i8; arith.truncf %f upward : f32 to f16; ub.poison : i8"),
    (22, 22, "arith.divsi %i, %i exact : i8; math.clampf %f to [%f, %f] : f32; math.isnan %f : f32"),
    (22, 22, "math.sincos %f : f32; arith.trunci %i overflow<nuw> : i8 to i4"),
]


def outline(text):
    program = tosaref.parse(text)
    assert program.verify() == []
    return [
        (
            op.name,
            [value.type for value in (*op.operands, *op.results)],
            {k: v for k, v in op.attributes.items() if not (isinstance(v, DialectAttribute) and v.body == "none")},
        )
        for op in program.module.walk()
        if not op.regions
    ]


@pytest.mark.parametrize("release", [13, 14, 15, 16, 19, 22])
def test_custom_generic_and_reprinted_syntax_mean_the_same(release):
    lines = [line for first, last, group in SPELLINGS if first <= release <= last for line in group.split("; ")]
    lines = [f"%r{n}{':2' * ('extended' in line or 'sincos' in line)} = {line}" for n, line in enumerate(lines)]
    head = f"{'func.' * (release > 14)}func @main(%i: i8, %f: f32, %b: i1, %n: index) {{"
    custom = opt(release, "\n".join([head, *lines, "return", "}"]))
    expected = outline(opt(release, custom, "--mlir-print-op-generic"))
    assert outline(custom) == expected
    reprinted = str(tosaref.parse(custom))
    assert outline(opt(release, reprinted) if release == 22 else reprinted) == expected
