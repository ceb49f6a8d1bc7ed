"""Feeds damaged programs to tosaref's parser, verifier and evaluators. Only diagnostics may come out.

    python benchmarks/mutated.py [--seconds 600] [--seed 0] [-o DIR] [FOLDER...]

The originals are the fixtures, generated programs in several releases' spellings, and the small `.mlir` files under
each FOLDER. A fault is any exception but `tosaref.Error`, five seconds of CPU on one text, or 2 GB of memory.
"""

import argparse
import random
import re
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import tosaref
from tosaref.generate.inputs import Inputs
from tosaref.generate.kernels import Kernels
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.ir import OpaqueType, Value
from tosaref.text import text_of
from tosaref.workflows.verify import verify

FIXTURES = Path(__file__).parent.parent / "fixtures"
LIMITS = tosaref.Limits(tensor_bytes=2**20, loop_steps=20_000)
LONGEST = 5000

TOKEN = re.compile(r'"[^"\n]*"|[%@#!^]?[\w.$]+|->|\S')
NUMBER = re.compile(r"(?<![%\d.a-wyzA-Z_])-?\d+(?:\.\d*(?:e[-+]?\d+)?)?")
ELEMENT = re.compile(r"(?<![a-wyz%_])(?:[su]?i\d+|b?f\d+\w*|index)\b")
TYPE = re.compile(r"(?:tensor|memref|vector|!tosa\.shape)<(?:[^<>]|<[^<>]*>)*>|\b(?:i\d+|f\d+|index)\b")
SHAPE = re.compile(r"(?<=<)(?:[\d?]+x)+")
NAME = re.compile(r"\b[a-z_]+\.[a-z_]\w+")
VALUE = re.compile(r"%\w+")
GROUP = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|<[^<>]*>")
ITEM = re.compile(r", [^,()\[\]{}<>:\n]+")

NUMBERS = [*range(-2, 6), 0, 1, 7, 33, 64, 65, 256, 70_000, 10**9, 2**31, -(2**31), 2**62, 2**63 - 1, -(2**63), 2**64]
NUMBERS += ["?", "1.5", "1.0e400", "0x7FC00000", "9" * 5000]
ELEMENTS = ["i0", "i1", "i4", "i8", "ui8", "si16", "i32", "i48", "i64", "ui64", "i128", "index", "f16", "bf16", "f32"]
ELEMENTS += ["f64", "f8E5M2", "f80", "complex<f32>", "vector<2xf32>", "tensor<2xi8>", "!tosa.shape<2>"]
ELEMENTS += ["!quant.uniform<i8:f32, 0.5:3>", "!quant.uniform<u8:f32:1, {0.5, 2.0}>", "!quant.uniform<i99:i8, 0.0>"]
SHAPES = ["", "*x", "?x", "0x", "1x", "2x3x", "?x?x", "0x4x", "?x?x?x?x", "1x" * 40, "1x" * 70, "[4]x", "99999x" * 3]
TYPES = ["none", "() -> ()", "!tosa.shape<0>", "!tosa.shape<-1>", "!tosa.shape<99999999999>", "!acme.thing"]
TYPES += ["memref<4xf32, strided<[]>>", "memref<2x2xi8, strided<[?, -1], offset: ?>>"]
TYPES += ["memref<4xi32, affine_map<(d0, d1)[s0] -> (d1 mod s0)>>"]
ATTRIBUTES = ["unit", "true", '""', '"x"', "@main", "@a::@b", "[]", "[[]]", "[0, 0]", '["a", 1.5]', "[[0], [5]]", "{}"]
ATTRIBUTES += ["-1", "0", "3 : i32", "2.5", "0x7FC00000 : f32", "9223372036854775807", "i32", "() -> ()", "#acme.a"]
ATTRIBUTES += ["#acme.a<b>", "array<i64>", "array<i32: 1, 0>", "array<i64: -1, 9, 0>", "array<f32: 1.5>", "[true]"]
ATTRIBUTES += ["dense<1> : tensor<2xi64>", "dense<1.5> : tensor<f32>", "dense<> : tensor<0xi32>", "{a = 1}"]
ATTRIBUTES += ["dense<1> : tensor<99999999999xi32>", "dense<1> : vector<2x2xi128>", "dense_resource<x> : tensor<1xi8>"]
ATTRIBUTES += ["affine_map<() -> ()>", "affine_map<(d0)[s0] -> (d0 floordiv 0, s0)>", "[affine_map<(d0) -> (d0)>]"]
ATTRIBUTES += ["affine_set<(d0) : (d0 >= 0)>", "sparse<[[9]], [1]> : tensor<2xi32>", "strided<[1]>"]
STRAYS = [*'()[]{}<>,:=-*?#%@^!"\\\0\n²é', "\ud800", "// -----\n", "{-#", "loc(", "^bb1:", "(" * 2000, " + 1" * 2000]


def some_type(rng):
    shaped = f"{rng.choice(['tensor', 'tensor', 'memref', 'vector'])}<{rng.choice(SHAPES)}{rng.choice(ELEMENTS)}>"
    return rng.choice([shaped, shaped, shaped, rng.choice(ELEMENTS), rng.choice(TYPES)])


def replaced(rng, text, pattern, new):
    """Replaces one match, or all that read the same, which keeps types consistent and so gets past the parser."""
    found = list(pattern.finditer(text))
    if not found:
        return text
    one = rng.choice(found)
    new = str(rng.choice([new(one[0]), new(one[0]), rng.choice(found)[0]]))
    if pattern in (NUMBER, ELEMENT, TYPE, SHAPE) and rng.random() < 0.6:
        return pattern.sub(lambda match: new if match[0] == one[0] else match[0], text)
    return text[: one.start()] + new + text[one.end() :]


def with_text_changed(rng, text, other):
    """`other` is another program, which lends its pieces."""

    def lent(pattern):
        return rng.choice(pattern.findall(other) or [""])

    changes = [
        (TOKEN, lambda old: rng.choice(["", f"{old} {old}", lent(TOKEN), rng.choice(STRAYS) + old])),
        *[(NUMBER, lambda old: rng.choice(NUMBERS))] * 3,
        (ELEMENT, lambda old: rng.choice(ELEMENTS)),
        (TYPE, lambda old: some_type(rng)),
        (SHAPE, lambda old: rng.choice([rng.choice(SHAPES), old + "1x", re.sub(r"\d+", "?", old)])),
        (NAME, lambda old: lent(NAME)),
        (VALUE, lambda old: rng.choice([f"{old}, {old}", f"{old}#1"])),
        (GROUP, lambda old: rng.choice(["", old[0] + old[-1], lent(GROUP)])),
        (ITEM, lambda old: rng.choice(["", old + old])),
    ]
    if rng.random() < 0.9:
        return replaced(rng, text, *rng.choice(changes))
    lines = text.split("\n")
    line = lines.pop(at := rng.randrange(len(lines)))
    lines[at:at] = rng.choice([[], [line, line], [rng.choice(other.split("\n")), line]])
    return rng.choice(["\n".join(lines), "\n".join(lines), text[: rng.randrange(len(text) + 1)]])


def with_ir_changed(rng, text, other):
    """Changes one operation and prints the generic form, which can say what custom syntax cannot."""
    module = tosaref.parse(text).parts[0]
    ops = list(module.walk())
    op = rng.choice(ops)
    blocks = [block for each in ops for region in each.regions for block in region]
    values = [value for each in ops for value in each.results] + [v for block in blocks for v in block.arguments]
    roll = rng.random()
    # An opaque type is printed as it is, so it carries any text.
    if roll < 0.4 and op.attributes and not op.unread:
        key = rng.choice(list(op.attributes))
        op.attributes[key] = OpaqueType(rng.choice(ATTRIBUTES))
        if rng.random() < 0.15:
            del op.attributes[key]
    elif roll < 0.6 and values:
        rng.choice(values).type = rng.choice([OpaqueType(some_type(rng)), rng.choice(values).type])
        for function in (each for each in ops if "function_type" in each.attributes and each.body.operations):
            sides = function.body.arguments, function.body.operations[-1].operands
            signature = " -> ".join(f"({', '.join(str(value.type) for value in side)})" for side in sides)
            function.attributes["function_type"] = OpaqueType(signature)
    elif roll < 0.7:
        op.name = rng.choice([name for name in NAME.findall(other) if name.startswith(op.dialect)] or [op.name])
    elif blocks:
        block, value = rng.choice(blocks), rng.choice(values or [Value(OpaqueType("i1"))])
        items, new = rng.choice(
            [
                *[(op.operands, value)] * 3,
                (op.results, Value(value.type)),
                (op.regions, []),
                (block.arguments, Value(value.type)),
                (block.operations, op.clone()),
            ]
        )
        at = rng.randrange(len(items) + 1)
        items[at : at + rng.randrange(2)] = [new] * rng.randrange(2)
    with suppress(KeyError):  # A branch whose block is gone cannot be printed.
        return text_of(module)
    return text


def originals(generated, folders=()):
    """Lists of texts, one for each operation's name, so that a rare operation is damaged as often as a common one."""
    paths = [path for folder in (FIXTURES, *folders) for path in sorted(folder.rglob("*.mlir"))]
    texts = [path.read_text() for path in paths if path.stat().st_size < LONGEST]
    choices = RandomChoices(0)
    for release in (16, 19, 22):
        recipe = Recipe(release)
        texts += [spelled(recipe.graph(choices), release) for _ in range(generated)]
    kernels = Kernels(22)
    texts += [kernels.function(choices) for _ in range(generated)]
    by_name = {}
    for text in texts:
        with suppress(tosaref.Error):
            for name in sorted({op.name for part in tosaref.parse(text).parts for op in part.walk()}):
                by_name.setdefault(name, []).append(text)
    return [sorted(found, key=len)[:40] for found in by_name.values()]


def mutant(rng, groups):
    text = rng.choice(rng.choice(groups))
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        change = with_ir_changed if rng.random() < 0.4 else with_text_changed
        with suppress(tosaref.Error):
            text = change(rng, text, rng.choice(rng.choice(groups)))
    return text


def outcome(text):
    """Parses, verifies and runs a text as far as it goes, and gives the verdict."""
    try:
        program = tosaref.parse(text, limits=LIMITS)
        report = verify(program, "8K")
        if program.verify():
            return report.verdict
        for function in program.verified_functions:
            function.run(next(iter(Inputs(function, 0))))
    except tosaref.Error as error:
        assert str(error)
        return error.verdict
    return "ok"


def _hung(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=600, help="Of CPU time.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", type=Path, help="Keep a text for each fault in this folder.")
    given = parser.parse_args()
    groups, rng = originals(200, given.folders), random.Random(given.seed)
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    signal.signal(signal.SIGPROF, _hung)
    warnings.simplefilter("error")
    verdicts, faults, end = Counter(), set(), time.process_time() + given.seconds
    while time.process_time() < end:
        text = ""
        signal.setitimer(signal.ITIMER_PROF, 5)
        try:
            text = mutant(rng, groups)
            verdicts[outcome(text)] += 1
        except Exception as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            verdicts["fault"] += 1
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/tosaref/" in frame.filename]
            places = [f"{frame.filename.rpartition('/tosaref/')[2]}:{frame.lineno}" for frame in frames[:-4:-1]]
            if (kind := (type(error), *places[:2])) not in faults:
                print(f"{len(faults)}: {repr(error)[:100]} at {' < '.join(places)}", flush=True)
                if given.o:
                    given.o.mkdir(exist_ok=True)
                    (given.o / f"{len(faults)}.mlir").write_text(text, errors="surrogatepass")
                faults.add(kind)
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{verdicts.total():,} texts, from originals with {len(groups)} operations: {dict(verdicts)}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
