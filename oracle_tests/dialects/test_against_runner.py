"""The lowered evaluator gives what mlir-runner gives, on generated programs."""

import re
import subprocess

import linalg_programs as linalg
import numpy as np
import pytest
from linalg_programs import OLD_NAMES
from lowered_programs import FLOATS, float_lines, integer_lines, over_arrays, over_scalars, scaling_lines
from native import run_all_natively
from tools import mlir_opt

import tosaref
from tosaref.dialects import installed
from tosaref.dialects.linalg.bodies import ARITY
from tosaref.dialects.linalg.named import NAMED
from tosaref.ir import IllegalError
from tosaref.runtime import Shadowed, data_of

SEED = 0
GONE_BY_22 = re.compile(r"_transpose_[ab]$|matmul_unsigned")
SCRIPT = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["NAME"]} in %root : (!transform.any_op) -> !transform.op<"NAME">
    STEP
    transform.yield
  }
}"""
DECOMPOSITIONS = {
    "linalg.softmax": '%r = transform.structured.decompose_interface %op : (!transform.op<"NAME">) -> '
    "!transform.any_op",
    "linalg.pack": '%r:3 = transform.structured.lower_pack %op : (!transform.op<"NAME">) -> '
    '(!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">, !transform.op<"linalg.transpose">)',
    "linalg.unpack": '%r:4 = transform.structured.lower_unpack %op : (!transform.op<"NAME">) -> '
    '(!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">, !transform.op<"tensor.collapse_shape">, '
    '!transform.op<"tensor.extract_slice">)',
}


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def evaluated(text, inputs):
    function = tosaref.parse(text).function
    return function.evaluate(function.inputs(inputs))


def differing(ours, theirs, ulps=0):
    """Where two values differ. Poison permits anything, and one NaN is as good as another."""
    data, theirs = np.asarray(data_of(ours)), np.asarray(theirs)
    assert (data.dtype, data.shape) == (theirs.dtype, theirs.shape)
    if data.dtype.kind in "biu":
        wrong = data != theirs
    else:
        a, b = (x.view(f"u{x.itemsize}") for x in (data, theirs))
        with np.errstate(invalid="ignore"):
            wrong = np.where(np.isnan(data), ~np.isnan(theirs), np.maximum(a, b) - np.minimum(a, b) > ulps)
    return wrong & (ours.shadow == 0) if type(ours) is Shadowed else wrong


def assert_agree(pairs, compiled=None, ulps=0):
    """`compiled` has texts for the runner to take in place of those of `pairs`."""
    natives = run_all_natively([(text, inputs) for text, (_, inputs) in zip(compiled, pairs)] if compiled else pairs)
    for (text, inputs), outputs in zip(pairs, natives, strict=True):
        for ours, theirs in zip(evaluated(text, inputs), outputs, strict=True):
            assert type(ours) is not Shadowed or "quant." in text, text
            wrong = differing(ours, theirs, ulps)
            assert not wrong.any(), f"{text}\ngives {np.asarray(data_of(ours))[wrong]}, not {theirs[wrong]}"


def optimised(release, texts, *flags):
    command = [mlir_opt(release), "--split-input-file", "--mlir-print-local-scope", *flags]
    done = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:2000]
    return [
        f"module {part}" for part in re.split(r"^module ", done.stdout.replace("// -----", ""), flags=re.MULTILINE)[1:]
    ]


def scalar_faults(rng, operands, lines, natives):
    """Compare on whole arrays, and on some elements as scalars, for which tosaref has other paths."""
    text, inputs = over_arrays(operands, lines)
    scalars = tosaref.parse(over_scalars(operands, lines)).function
    runs = [(..., evaluated(text, inputs))]
    runs += [(n, scalars.evaluate([x[n] for x in inputs])) for n in rng.integers(inputs[0].size, size=20)]
    sources, faults = [line for line in lines for _ in line.types], {}
    for place, outputs in runs:
        for line, ours, theirs in zip(sources, outputs, natives, strict=True):
            wrong = differing(ours, theirs[place], line.ulps)
            if "numf" in line.text:
                # maxnumf and minnumf may give either of two zeros.
                wrong = wrong & (data_of(ours) != theirs[place])
            if wrong.any():
                shown = [
                    np.asarray(x)[wrong][:3] for x in (inputs[0][place], inputs[1][place], data_of(ours), theirs[place])
                ]
                faults.setdefault(line.text, "{} of {} and {} gives {}, not {}".format(line.text, *shown))
    return list(faults.values())


@pytest.mark.parametrize(
    ("types", "share"),
    [
        pytest.param([f"i{width}" for width in (1, 2, 8, 16, 32, 33, 48, 63, 64)], 1, id="telling widths"),
        pytest.param([f"i{width}" for width in range(1, 65)], 0.15, id="every width"),
        pytest.param(["index"], 1, id="index"),
        pytest.param(FLOATS, 1, id="floats"),
    ],
)
def test_scalar_operations_agree_on_edge_values(rng, types, share):
    cases = [(float_lines if type_ in FLOATS else integer_lines)(rng, type_) for type_ in types]
    cases = [(operands, [lines[0], *(x for x in lines[1:] if rng.random() < share)]) for operands, lines in cases]
    natives = run_all_natively([over_arrays(*case) for case in cases])
    faults = [fault for case, outputs in zip(cases, natives) for fault in scalar_faults(rng, *case, outputs)]
    assert not faults, "\n".join(faults)


def test_scaling_casts_agree_with_their_expansion(rng):
    text, inputs = over_arrays(*scaling_lines(rng))
    assert_agree([(text, inputs)], optimised(22, [text], "--arith-expand=include-f8e8m0"))


def test_every_scalar_operation_is_generated(rng):
    cases = [integer_lines(rng, "i32"), integer_lines(rng, "index"), float_lines(rng, "f32"), scaling_lines(rng)]
    generated = {line.text.split()[0] for _, lines in cases for line in lines}
    known = {name for name in (spec.name for spec in installed()) if name.startswith(("arith.", "math.", "index."))}
    absent_from_22 = {
        f"arith.{op}" for op in ("convertf", "flush_denormals", "maximumnumf", "minimumnumf", "subui_extended")
    }
    # Release 22 cannot lower the first two, and its expansion of clampf swaps the bounds.
    assert known - generated == absent_from_22 | {"math.isinf", "math.isnormal", "math.clampf", "arith.constant"}


def test_generics_with_random_maps_and_bodies_agree(rng):
    assert_agree([linalg.generic(rng) for _ in range(100)])


def test_named_operations_agree(rng):
    names = [name for name in NAMED if name not in OLD_NAMES and not GONE_BY_22.search(name)]
    approximate = [name for name in names if name.removeprefix("linalg.") in linalg.APPROXIMATE]
    assert_agree([linalg.named(rng, name) for name in names * 2 if name not in approximate])
    pairs = [linalg.named(rng, name) for name in approximate]
    assert_agree(pairs + [linalg.elementwise(rng, function) for function in sorted(linalg.APPROXIMATE)], ulps=4)


def test_operations_with_maps_or_axes_in_attributes_agree(rng):
    contractions = ["linalg.contract", *(name for name, definition in NAMED.items() if definition.user_maps)]
    pairs = [linalg.with_user_maps(rng, name) for name in contractions * 6]
    pairs += [linalg.elementwise(rng, function) for function in ARITY if function not in linalg.APPROXIMATE]
    pairs += [linalg.rearrangement(rng, f"linalg.{name}") for name in ("transpose", "broadcast", "reduce", "map") * 6]
    assert_agree(pairs + [linalg.random_fill(rng) for _ in range(4)])


@pytest.mark.parametrize("name", DECOMPOSITIONS)
def test_operations_that_mlir_decomposes_agree(rng, name):
    pairs = [linalg.softmax(rng) if name == "linalg.softmax" else linalg.repacking(rng, name) for _ in range(15)]
    script = SCRIPT.replace("STEP", DECOMPOSITIONS[name]).replace("NAME", name)
    flags = "--transform-interpreter", "--canonicalize"
    decomposed = optimised(22, [text + script for text, _ in pairs], *flags)
    compiled = [text.partition("  module attributes")[0] + "}" for text in decomposed]
    assert_agree(pairs, compiled, ulps=8 if name == "linalg.softmax" else 0)


def test_quantizing_casts_agree(rng):
    assert_agree([linalg.quantization(rng) for _ in range(12)])


def assert_mean_their_generics(release, pairs):
    """For operations that the runner's release lacks: their generics are covered above."""
    generics = optimised(release, [text for text, _ in pairs], "--linalg-generalize-named-ops")
    for (text, inputs), generic in zip(pairs, generics, strict=True):
        assert "linalg.generic" in generic
        for ours, theirs in zip(evaluated(text, inputs), evaluated(generic, inputs), strict=True):
            assert not differing(ours, theirs).any(), f"{text}\n{generic}"


def test_names_of_release_13_mean_what_it_generalizes_them_to(rng):
    pairs = []
    for old, (new, _) in OLD_NAMES.items():
        elements = re.findall(r"(?<=_)i\d+", old) or (["i8", "i8", "i32"] if old.endswith("_q") else ["f32"] * 3)
        text, inputs = linalg.named(rng, old, NAMED[new], elements, steps="input" in old or old.endswith("2d_nchw"))
        pairs.append((re.sub(r"-> \((\S+)\)\n", r"-> \1\n", text.replace("func.func", "func")), inputs))
    assert_mean_their_generics(13, pairs)


@pytest.mark.parametrize("type_", ["tensor<3xf32>", "vector<3xf32>"])
def test_the_splat_of_release_13_fills_a_tensor_or_a_vector(type_):
    text = f"func @main(%x: f32) -> {type_} {{\n%0 = splat %x : {type_}\nreturn %0 : {type_}\n}}"
    assert tosaref.parse(text).run(np.float32(2))[0].tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("linalg.index 0 : index", "must stand in the body of a structured operation"),
        ("linalg.softmax dimension(1) ins(%x : !f) outs(%x : !f) -> !f", "below the rank"),
        ("quant.qcast %x : !f to tensor<2x!quant.uniform<i8:f16, 2.0>>", "expresses f16, not f32"),
        ("quant.qcast %x : !f to tensor<2x!quant.uniform<i8:f32:0, {2.0, 3.0, 4.0}>>", "3 channels"),
        ("quant.scast %x : !f to tensor<2x!quant.uniform<i8:f32, 2.0>>", "stored as i8, not as f32"),
    ],
)
def test_what_mlir_refuses_fails_verification(operation, message):
    text = f"!f = tensor<2xf32>\nfunc.func @main(%x: !f) {{\n%0 = {operation}\nreturn\n}}"
    (error,) = tosaref.parse(text).verify()
    assert isinstance(error, IllegalError) and message in str(error)
