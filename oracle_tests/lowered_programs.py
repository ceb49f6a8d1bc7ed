"""Generated programs of arith, math, index, quant and linalg, with inputs on which their behaviour is defined."""

from itertools import product
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tosaref.ir import INDEX, FloatType, IntegerType, dtype_of, integer_range

FLOATS = ("f16", "bf16", "f32", "f64")
_INTEGER_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
_FLOAT_PREDICATES = [
    "false",
    "oeq",
    "ogt",
    "oge",
    "olt",
    "ole",
    "one",
    "ord",
    "ueq",
    "ugt",
    "uge",
    "ult",
    "ule",
    "une",
    "uno",
    "true",
]
_APPROXIMATE = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cbrt",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "log",
    "log10",
    "log1p",
    "log2",
    "rsqrt",
    "sin",
    "sinh",
    "tan",
    "tanh",
]


class Line(NamedTuple):
    """An operation on the scalars %a, %b, ..., the types of its results, and how far they may be off."""

    text: str
    types: tuple
    ulps: int = 0


def type_named(name):
    return FloatType(name) if name in FLOATS else INDEX if name == "index" else IntegerType(int(name[1:]))


def width_of(name):
    return 64 if name == "index" else int(name.lstrip("bfi"))


def shaped(shape, element, kind="tensor"):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


def edges(name):
    type_ = type_named(name)
    dtype = dtype_of(type_)
    if name in FLOATS:
        info = ml_dtypes.finfo(dtype)
        limits = [info.eps, info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
        values = [0, 0.5, 1, 1.5, 2, 2.5, 3, 127.5, 128, 255.5, 2.0**31, 2.0**63, *map(float, limits)]
        with np.errstate(over="ignore"):
            return np.array([*values, *(-value for value in values[:-1])]).astype(dtype)
    (low, high), width = integer_range(type_), width_of(name)
    values = {low, low + 1, high, high - 1, high // 2 + 1, width, width - 1, 2 ** (width // 2), *range(-3, 4)}
    return np.array(sorted(value for value in values if low <= value <= high), dtype)


def random_values(rng, name, shape, special=0.0):
    type_ = type_named(name)
    if name in FLOATS:
        values = rng.normal(size=shape) * 2.0 ** rng.integers(-4, 6, shape)
    else:
        values = rng.integers(*integer_range(type_), shape, endpoint=True)
    values = np.asarray(values).astype(dtype_of(type_))
    return np.where(rng.random(shape) < special, rng.choice(edges(name), shape), values)


def operand_pairs(rng, name):
    """Every pair of edge values, then random pairs."""
    columns = np.array(list(product(edges(name), repeat=2))).T
    return [np.concatenate([column, random_values(rng, name, 200, 0.1)]) for column in columns]


def integer_lines(rng, t):
    """%n and %d can be divided."""
    a, b = operand_pairs(rng, t)
    d = np.where(b == 0, b.dtype.type(1), b)
    low, high = integer_range(type_named(t))
    # The lowering of index.ceildivs and index.floordivs divides a neighbour of the dividend, which can trap as well.
    overflows = np.True_ if t == "i1" else (d == -1) & np.isin(a, [low, low + 1, high] if t == "index" else [low])
    operands = {"a": (t, a), "b": (t, b), "n": (t, np.where(overflows, a.dtype.type(0), a)), "d": (t, d)}
    plain = [
        "addi",
        "subi",
        "muli",
        "andi",
        "ori",
        "xori",
        "shli",
        "shrsi",
        "shrui",
        "maxsi",
        "maxui",
        "minsi",
        "minui",
    ]
    texts = [f"arith.{op} %a, %b" for op in plain]
    texts += [
        f"arith.{op} %n, %d" for op in ["divsi", "divui", "ceildivsi", "ceildivui", "floordivsi", "remsi", "remui"]
    ]
    texts += [f"arith.{op} %a, %b overflow<{rng.choice(['nsw', 'nuw'])}>" for op in ("addi", "subi", "muli", "shli")]
    texts += [f"arith.{op} %n, %d exact" for op in ("divsi", "divui", "shrsi", "shrui")]
    if t != "index":
        texts += [f"math.{op} %a" for op in ("absi", "ctlz", "cttz", "ctpop")] + ["math.ipowi %d, %a"]
    lines = [Line(f"{text} : {t}", (t,)) for text in texts]
    lines += [Line(f"arith.cmpi {predicate}, %a, %b : {t}", ("i1",)) for predicate in _INTEGER_PREDICATES]
    lines += [Line(f"arith.{op}_extended %a, %b : {t}", (t, t)) for op in ("mulsi", "mului")]
    if t == "index":
        # The lowering of index.ceildivs negates the dividend, and so gets the sign wrong for the least index.
        operands["m"] = (t, np.where(a == low, 0, operands["n"][1]))
        return operands, lines + _index_lines()
    lines.append(Line(f"arith.addui_extended %a, %b : {t}, i1", (t, "i1")))
    width = width_of(t)
    casts = [(op, "index") for op in ("index_cast", "index_castui")]
    casts += [(op, f"i{rng.integers(width + 1, 65)}") for op in ("extsi", "extui") if width < 64]
    casts += [("trunci", f"i{rng.integers(1, width)}")] if width > 1 else []
    casts += [(op, rng.choice(FLOATS)) for op in ("sitofp", "uitofp")]
    casts += [("bitcast", name) for name in FLOATS if width_of(name) == width]
    return operands, lines + [_cast(op, t, target) for op, target in casts]


def _cast(op, source, target):
    # LLVM reaches bf16 by way of f32, and so rounds twice.
    twice = target == "bf16" and op != "bitcast" and source != "f32" and width_of(source) > 24
    return Line(f"arith.{op} %a : {source} to {target}", (target,), int(twice))


def _index_lines():
    texts = [
        f"index.{op} %a, %b"
        for op in ["add", "sub", "mul", "maxs", "maxu", "mins", "minu", "shl", "shrs", "shru", "and", "or", "xor"]
    ]
    texts += [f"index.{op} %n, %d" for op in ["divs", "divu", "ceildivu", "floordivs", "rems", "remu"]]
    texts.append("index.ceildivs %m, %d")
    lines = [Line(text, ("index",)) for text in (*texts, "index.sizeof", "index.constant -7")]
    lines += [Line(f"index.cmp {predicate}(%a, %b)", ("i1",)) for predicate in _INTEGER_PREDICATES]
    casts = product(("index.casts", "index.castu", "arith.index_cast", "arith.index_castui"), ("i1", "i13", "i64"))
    return [
        *lines,
        Line("index.bool.constant true", ("i1",)),
        *(Line(f"{op} %a : index to {t}", (t,)) for op, t in casts),
    ]


def float_lines(rng, t):
    a, b = operand_pairs(rng, t)
    operands = {"a": (t, a), "b": (t, b), "c": (t, rng.permutation(a)), "p": ("i1", rng.random(a.size) < 0.5)}
    operands["k"] = ("i32", rng.integers(0, 6, a.size, np.int32))
    texts = [
        f"arith.{op} %a, %b"
        for op in ["addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf", "maxnumf", "minnumf"]
    ]
    texts += [f"math.{op} %a" for op in ["absf", "ceil", "floor", "round", "roundeven", "trunc", "sqrt"]]
    texts += [
        "arith.negf %a",
        "math.copysign %a, %b",
        "arith.select %p, %a, %b",
        "arith.mulf %a, %b fastmath<nnan,ninf>",
    ]
    lines = [Line(f"{text} : {t}", (t,)) for text in texts]
    # LLVM computes a narrow fma in a wider type, and so rounds twice.
    lines.append(Line(f"math.fma %a, %b, %c : {t}", (t,), int(width_of(t) == 16)))
    lines += [Line(f"math.{op} %a : {t}", (t,), 4) for op in _APPROXIMATE]
    # MLIR computes expm1 as exp(x) - 1, which cancels near zero.
    operands["w"] = (t, np.where(abs(a.astype(np.float64)) < 1, a.dtype.type(1), a))
    lines.append(Line(f"math.expm1 %w : {t}", (t,), 4))
    lines += [Line(f"math.{op} %a, %b : {t}", (t,), 4) for op in ("atan2", "powf")]
    lines += [Line(f"math.sincos %a : {t}", (t, t), 4), Line(f"math.fpowi %a, %k : {t}, i32", (t,), 4)]
    lines += [Line(f"math.{op} %a : {t}", ("i1",)) for op in ("isnan", "isfinite")]
    lines += [Line(f"arith.cmpf {predicate}, %a, %b : {t}", ("i1",)) for predicate in _FLOAT_PREDICATES]
    width = width_of(t)
    casts = [("extf" if width_of(to) > width else "truncf", to) for to in FLOATS if width_of(to) != width]
    casts += product(("fptosi", "fptoui"), ("i1", "i8", "i32", "i64", f"i{rng.integers(2, 64)}"))
    return operands, lines + [_cast(op, t, target) for op, target in (*casts, ("bitcast", f"i{width}"))]


def scaling_lines(rng):
    """The scales are powers of two: MLIR's expansion cuts the mantissa off any other."""
    scales = (2.0 ** rng.integers(-20, 20, 200)).astype(np.float32)
    operands = {"h": ("f16", random_values(rng, "f16", 200, 0.1)), "a": ("f32", random_values(rng, "f32", 200, 0.1))}
    return operands | {"s": ("f32", scales)}, [
        Line("arith.scaling_extf %h, %s : f16, f32 to f32", ("f32",)),
        Line("arith.scaling_truncf %a, %s : f32, f32 to f16", ("f16",)),
    ]


def scalar_body(lines):
    """The operations, and their results with their types as a terminator lists them."""
    names = [[f"%r{n}_{k}" for k in range(len(line.types))] for n, line in enumerate(lines)]
    body = "\n".join(f"{', '.join(results)} = {line.text}" for results, line in zip(names, lines))
    types = [type_ for line in lines for type_ in line.types]
    return body, f"{', '.join(name for results in names for name in results)} : {', '.join(types)}", types


def over_scalars(operands, lines):
    body, results, types = scalar_body(lines)
    arguments = ", ".join(f"%{name}: {type_}" for name, (type_, _) in operands.items())
    return f"func.func @main({arguments}) -> ({', '.join(types)}) {{\n{body}\nreturn {results}\n}}"


def over_arrays(operands, lines):
    """One generic that applies all lines to each element, with its inputs."""
    body, results, types = scalar_body(lines)
    arrays = [array for _, array in operands.values()]
    ins = [shaped(array.shape, type_) for type_, array in operands.values()]
    outs = [shaped(arrays[0].shape, type_) for type_ in types]
    arguments = [f"%{name}: {type_}" for name, (type_, _) in operands.items()]
    arguments += [f"%o{n}: {type_}" for n, type_ in enumerate(types)]
    maps = ", ".join(["affine_map<(i) -> (i)>"] * len(arguments))
    head = f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}'
    region = f"{{\n^bb0({', '.join(arguments)}):\n{body}\nlinalg.yield {results}\n}}"
    return structured(head, ins, outs, region, empty=True), arrays


def structured(head, ins, outs, tail="", empty=False, arrow=True):
    """A function around one operation. The outputs are arguments too, unless they start `empty`."""
    names = [f"%x{n}" for n in range(len(ins) + len(outs))]
    typed = list(zip(names, ins + outs))
    arguments = ", ".join(f"{name}: {type_}" for name, type_ in (typed[: len(ins)] if empty else typed))
    starts = "".join(f"{name} = tensor.empty() : {type_}\n" for name, type_ in typed[len(ins) :] if empty)
    operands = f"ins({', '.join(names[: len(ins)])} : {', '.join(ins)}) " if ins else ""
    operation = f"{head} {operands}outs({', '.join(names[len(ins) :])} : {', '.join(outs)}) {tail}"
    if outs[0].startswith("memref"):
        return f"func.func @main({arguments}) {{\n{operation}\nreturn\n}}"
    results, types = ", ".join(f"%y{n}" for n in range(len(outs))), ", ".join(outs)
    operation += f" -> ({types})" if arrow else ""
    return (
        f"func.func @main({arguments}) -> ({types}) {{\n{starts}{results} = {operation}\nreturn {results} : {types}\n}}"
    )
