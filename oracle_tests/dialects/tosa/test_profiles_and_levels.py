"""What `verify` says a program needs, and its checks of a level. Expected values are the specification's."""

import pytest
from command import reported, said, written

pytestmark = pytest.mark.quick


def program(name, operands, results, attributes=""):
    """One operation on line 2 or later. An operand is an argument's type, or a constant's values and type."""
    arguments, lines, types = [], [], []
    for n, operand in enumerate(operands):
        values, type_ = operand if isinstance(operand, tuple) else (None, operand)
        if type_ == "shape":
            type_, dense = f"!tosa.shape<{len(values)}>", f"dense<{values}> : tensor<{len(values)}xindex>"
            lines.append(f'%v{n} = "tosa.const_shape"() {{values = {dense}}} : () -> {type_}')
        elif values is None:
            arguments.append(f"%v{n}: {(type_ := f'tensor<{type_}>')}")
        else:
            type_ = f"tensor<{type_}>"
            lines.append(f'%v{n} = "tosa.const"() {{values = dense<{values}> : {type_}}} : () -> {type_}')
        types.append(type_)
    names, outs = ", ".join(f"%v{n}" for n in range(len(types))), [f"tensor<{r}>" for r in results.split()]
    lines.append(
        f'%r:{len(outs)} = "tosa.{name}"({names}) {{{attributes}}} : ({", ".join(types)}) -> ({", ".join(outs)})'
    )
    return "\n".join([f"func.func @main({', '.join(arguments)}) {{", *lines, "return", "}"])


def arrays(**entries):
    return ", ".join(f"{name} = array<i64: {str(values)[1:-1]}>" for name, values in entries.items())


def rescale(mode, shift=(30, "1xi8")):
    flags = "scale32 = true, per_channel = false, input_unsigned = false, output_unsigned = false"
    operands = ["2xi8", (1, "1xi32"), shift, (0, "1xi8"), (0, "1xi8")]
    return program("rescale", operands, "2xi8", f"{flags}, rounding_mode = #tosa.rounding_mode<{mode}>")


def convolution(name, weight, **entries):
    rank = len(entries["stride"])
    operands = [f"{'1x' * (rank - 1)}20000x1x1xf16", f"{weight}xf16", "1xf16", ("0.0", "1xf16"), ("0.0", "1xf16")]
    return program(name, operands, f"{'?x' * (rank + 2)}f16", f"acc_type = f32, {arrays(**entries)}")


def pool(kernel, stride=1):
    attributes = arrays(kernel=[kernel, 1], stride=[1, stride], pad=[0] * 4)
    return program("max_pool2d", [f"1x{kernel}x1x1xi8"], "1x1x1x1xi8", attributes)


def resize(ratio):
    operands = ["1x1x1x1xi8", ([1, 1, ratio, 1], "shape"), ([0, 0], "shape"), ([0, 0], "shape")]
    return program("resize", operands, "1x1x1x1xi8", "mode = #tosa.resize_mode<NEAREST_NEIGHBOR>")


def nested(depth, inside=""):
    for _ in range(depth):
        end = '"tosa.yield"() : () -> ()'
        inside = f'"tosa.cond_if"(%c) ({{\n{inside}\n{end}}}, {{{end}}}) : (tensor<i1>) -> ()'
    return inside


def branching(depth):
    return f"func.func @main(%c: tensor<i1>) {{\n{nested(depth)}\nreturn\n}}"


def calling(depth):
    call = "func.call @inner(%c) : (tensor<i1>) -> ()"
    return branching(3).replace("@main", "@inner") + branching(0).replace(
        "return", f"{nested(depth - 3, call)}\nreturn"
    )


def variable(type_):
    return f"tosa.variable @v : tensor<{type_}>\nfunc.func @main(%x: tensor<{type_}>) {{\n" + (
        f"tosa.variable_write @v, %x : tensor<{type_}>\nreturn\n}}"
    )


def unary(name, source, target=None):
    return program(name, [source], target or source)


def verified(folder, text, *options):
    return reported("verify", *written(folder, model=text), *options)


@pytest.mark.parametrize(
    ("text", "profiles", "extensions"),
    [
        (unary("abs", "2xi32"), "INT", ""),
        (unary("abs", "2xf16"), "FP", ""),
        (unary("abs", "2xbf16"), "FP", "BF16"),
        (unary("identity", "2xi48"), "INT", "INT16"),
        (unary("identity", "2xi4"), "INT", "INT4"),
        (unary("cast", "2xbf16", "2xf8E5M2"), "FP", "BF16 FP8E5M2"),
        (unary("logical_not", "2xi1"), "INT", ""),
        (program("mul", ["2xf32", "2xf32", (0, "1xi8")], "2xf32"), "FP", ""),
        (program("mul", ["2xf32", "2xf32", "1xi8"], "2xf32"), "FP", "DYNAMIC"),
        (rescale("SINGLE_ROUND"), "INT", ""),
        (rescale("DOUBLE_ROUND"), "INT", "DOUBLEROUND"),
        (rescale("INEXACT_ROUND", "1xi8"), "INT", "DYNAMIC INEXACTROUND"),
        (program("rfft2d", ["1x2x2xf32"], "1x2x2xf32 1x2x2xf32"), "FP", "FFT"),
        (branching(1), "INT", "CONTROLFLOW"),
        (variable("2xf32"), "FP", "VARIABLE"),
        (variable("2xi8"), "INT", "VARIABLE"),
        (unary("abs", "2xi32") + "\n// -----\n" + unary("abs", "2xf32"), "INT FP", ""),
    ],
    ids=lambda value: value if len(value) < 30 else "program",
)
def test_verify_lists_the_least_profiles_and_extensions(tmp_path, text, profiles, extensions):
    status, report = verified(tmp_path, text, "--strict")
    assert (status, report["notes"]) == (0, [])
    assert report["profiles"] == [f"PRO-{name}" for name in profiles.split()]
    assert report["extensions"] == [f"EXT-{name}" for name in extensions.split()]


def test_the_text_says_when_either_profile_would_do(tmp_path):
    either, integer = written(tmp_path, either=unary("logical_not", "2xi1"), integer=unary("abs", "2xi32"))
    assert "PRO-INT (PRO-FP would do as well)" in said("verify", either)[1]
    assert "PRO-FP" not in said("verify", integer)[1]


def test_entry_leaves_other_functions_out(tmp_path):
    text = unary("abs", "2xi32") + unary("abs", "2xf32").replace("@main", "@other")
    assert verified(tmp_path, text, "--entry", "other")[1]["profiles"] == ["PRO-FP"]


def test_what_no_profile_has_is_named(tmp_path):
    text = unary("abs", "2xf64").replace("return", "%e = tensor.empty() : tensor<2xf32>\nreturn")
    status, report = verified(tmp_path, text)
    assert (status, report["profiles"]) == (0, [])
    assert "tosa.abs as it is used at" in report["notes"][-2] and "tensor.empty" in report["notes"][-1]


def test_an_illegal_program_has_no_profiles(tmp_path):
    status, report = verified(tmp_path, unary("abs", "2xi32", "3xi32"), "--level", "8K")
    assert (status, report["profiles"], report["extensions"]) == (3, None, None)


@pytest.mark.parametrize(
    ("make", "most", "name", "limit"),
    [
        (lambda n: unary("abs", "1x" * n + "f32"), 6, "abs", "MAX_RANK"),
        (lambda n: unary("abs", f"{n}xf32"), 2**29 - 1, "abs", "MAX_LOG2_SIZE"),
        (lambda n: unary("identity", f"{n}xi4"), 2**31 - 1, "identity", "MAX_LOG2_SIZE"),
        (pool, 8192, "max_pool2d", "MAX_KERNEL"),
        (lambda n: pool(1, n), 8192, "max_pool2d", "MAX_STRIDE"),
        (resize, 256, "resize", "MAX_SCALE"),
        (lambda n: program("concat", ["1xi8"] * n, f"{n}xi8", "axis = 0 : i32"), 64, "concat", "MAX_TENSOR_LIST_SIZE"),
        (lambda n: program("rfft2d", [f"1x{2**n}x2xf32"], f"1x{2**n}x2xf32 " * 2), 13, "rfft2d", "MAX_KERNEL"),
        (branching, 6, "cond_if", "MAX_NESTING"),
        (calling, 6, "cond_if", "MAX_NESTING"),
    ],
)
def test_level_8k_allows_its_limit_and_no_more(tmp_path, make, most, name, limit):
    assert verified(tmp_path, make(most), "--level", "8K")[0] == 0
    assert verified(tmp_path, make(most + 1))[0] == 0
    assert verified(tmp_path, make(most + 1), "--level", "none")[0] == 0
    status, report = verified(tmp_path, make(most + 1), "--level", "8K")
    finding = report["findings"][0]
    assert (status, finding["op"]) == (3, f"tosa.{name}")
    assert limit in finding["message"] and "model.mlir:" in finding["location"]


@pytest.mark.parametrize(
    ("name", "weight", "entries", "passed"),
    [
        ("conv2d", "1x2x1x1", {"dilation": [4097, 1], "pad": [0] * 4}, "axis 1 times dilation[0] is 8194"),
        ("conv2d", "1x1x1x1", {"dilation": [1, 1], "pad": [0, 0, 0, 8193]}, "pad[3] is 8193"),
        ("depthwise_conv2d", "2x1x1x1", {"dilation": [4097, 1], "pad": [0] * 4}, "axis 0 times dilation[0] is 8194"),
        ("conv3d", "1x1x2x1x1", {"dilation": [1, 4097, 1], "pad": [0] * 6}, "axis 2 times dilation[1] is 8194"),
        ("transpose_conv2d", "1x1x8193x1", {"out_pad": [0] * 4}, "axis 2 is 8193"),
        ("transpose_conv2d", "1x1x1x1", {"out_pad": [8193, 0, 0, 0]}, "out_pad[0] is 8193"),
    ],
)
def test_level_8k_limits_the_windows_of_convolutions(tmp_path, name, weight, entries, passed):
    text = convolution(name, weight, stride=[1] * (weight.count("x") - 1), **entries)
    status, report = verified(tmp_path, text, "--level", "8K")
    assert status == 3 and f"{passed}, above MAX_KERNEL = 8192" in report["findings"][0]["message"]


def test_a_level_cannot_be_confirmed_for_a_dynamic_size(tmp_path):
    assert verified(tmp_path, unary("abs", "?xf32"))[0] == 0
    assert verified(tmp_path, unary("abs", "?xf32"), "--level", "8K")[1]["verdict"] == "inconclusive"
