"""The tensor operators that TOSA 1.1 adds or changes. Expected values are worked from the draft's pseudocode."""

import numpy as np
import pytest

import tosaref
from tosaref.compare.device_outputs import check_outputs
from tosaref.ir import UnpredictableError

NAN, INF = np.nan, np.inf
ZERO = ("0.0", "1xf32")


def program(name, operands, result, attributes="", **options):
    """An operand is an argument's type, a constant with its type, or the list of a shape."""
    arguments, lines, types = [], [], []
    for n, operand in enumerate(operands):
        if isinstance(operand, str):
            types.append(f"tensor<{operand}>")
            arguments.append(f"%v{n}: {types[-1]}")
        elif isinstance(operand, tuple):
            types.append(f"tensor<{operand[1]}>")
            lines.append(f'%v{n} = "tosa.const"() {{values = dense<{operand[0]}> : {types[-1]}}} : () -> {types[-1]}')
        else:
            types.append(f"!tosa.shape<{len(operand)}>")
            values = f"dense<{operand}> : tensor<{len(operand)}xindex>"
            lines.append(f'%v{n} = "tosa.const_shape"() {{values = {values}}} : () -> {types[-1]}')
    uses = ", ".join(f"%v{n}" for n in range(len(operands)))
    lines.append(f'%r = "tosa.{name}"({uses}) {{{attributes}}} : ({", ".join(types)}) -> tensor<{result}>')
    head = f"func.func @main({', '.join(arguments)}) -> tensor<{result}> {{"
    text = "\n".join([head, *lines, f"return %r : tensor<{result}>", "}"])
    return tosaref.parse(text, **{"spec": "1.1", "strict": True} | options)


def result(case, *inputs):
    return program(*case).run(*inputs)[0].tolist()


def complaints(case, **options):
    return " ".join(map(str, program(*case, **options).verify()))


def pool(kernel=(1, 2), stride=(1, 1), pad=(0, 0, 1, 0), out="1x1x3x1xf32", zero=ZERO):
    window = [list(kernel), list(stride), list(pad)]
    return "avg_pool2d_adaptive", ["1x1x3x1xf32", zero, ZERO, *window], out, "acc_type = f32"


def rows(count=2, out="1x4x1xi8"):
    return "row_gather", ["1x4x1xi8", "1x2xi64", (count, "1xi32")], out


def product(a, b, out, name="matmul_t"):
    zeros = [("0" if "xi" in x else "0.0", "1x" + x.rpartition("x")[2]) for x in (a, b)]
    return name, [a, b, *zeros], out


@pytest.mark.parametrize(("mode", "expected"), [("PROPAGATE", [1, 0, 0, 1]), ("IGNORE", [2, 1, 0, 1])])
def test_argmin_gives_the_first_least_and_places_nan_by_its_mode(mode, expected):
    x = np.array([[2, NAN, -INF], [NAN, INF, INF], [NAN, NAN, NAN], [1, 0, 0]], np.float32)
    assert result(("argmin", ["4x3xf32"], "4xi32", f"axis = 1 : i32, nan_mode = #tosa.nan_mode<{mode}>"), x) == expected


def test_argmin_finds_the_least_integer_of_the_type():
    assert result(("argmin", ["3xi64"], "i64", "axis = 0 : i32"), np.array([1 - 2**63, -(2**63), 0])) == 1


def test_an_adaptive_mean_leaves_padding_out_of_the_count():
    assert result(pool(), np.float32([2, 4, 8]).reshape(1, 1, 3, 1)) == [[[[2], [3], [6]]]]


def test_an_adaptive_maximum_can_ignore_nan():
    operands = ["1x1x3x1xf32", [1, 2], [1, 1], [0, 0, 0, 0]]
    case = ("max_pool2d_adaptive", operands, "1x1x2x1xf32", "nan_mode = #tosa.nan_mode<IGNORE>")
    assert result(case, np.float32([-2, NAN, 8]).reshape(1, 1, 3, 1)) == [[[[-2], [8]]]]


def test_matmul_t_takes_zero_points_and_shares_one_b_between_batches():
    case = ("matmul_t", ["2x1x2xi8", "1x2x2xi8", (1, "1xi8"), (-1, "1xi8")], "2x1x2xi32")
    assert result(case, np.int8([[[2, 3]], [[0, 1]]]), np.int8([[[0, 1], [2, 3]]])) == [[[5, 11]], [[-1, -3]]]


def test_row_gather_takes_consecutive_rows():
    assert result(rows(), np.int8([[[5], [6], [7], [8]]]), np.array([[2, 0]])) == [[[7], [8], [5], [6]]]


@pytest.mark.parametrize("index", [-1, 3, 2**63 - 1])
def test_row_gather_requires_every_row_to_exist(index):
    with pytest.raises(UnpredictableError, match="from 0 to 2"):
        result(rows(), np.zeros((1, 4, 1), np.int8), np.array([[0, index]]))


def test_a_nearest_resize_must_be_exact_from_1_1_on():
    case = ("resize", ["1x1x1x1xf32", [1] * 4, [0, 0], [0, 0]], "1x1x1x1xf32", 'mode = "NEAREST_NEIGHBOR"')
    x = np.ones((1, 1, 1, 1), np.float32)
    verdicts = [check_outputs(program(*case, spec=spec).function, [x], [x + 2**-20]).verdict for spec in ("1.0", "1.1")]
    assert verdicts == ["ok", "mismatch"]


AFTER_EXP = """func.func @main(%x: tensor<1x1x3x1xf32>) -> (tensor<1x1x2x1xf32>, tensor<1x1x1xi32>) {
  %z = tosa.const {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %k = tosa.const_shape {values = dense<[1, 2]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %s = tosa.const_shape {values = dense<1> : tensor<2xindex>} : () -> !tosa.shape<2>
  %p = tosa.const_shape {values = dense<0> : tensor<4xindex>} : () -> !tosa.shape<4>
  %e = tosa.exp %x : (tensor<1x1x3x1xf32>) -> tensor<1x1x3x1xf32>
  %m = tosa.avg_pool2d_adaptive %e, %z, %z, %k, %s, %p {acc_type = f32} : (tensor<1x1x3x1xf32>, tensor<1xf32>,
    tensor<1xf32>, !tosa.shape<2>, !tosa.shape<2>, !tosa.shape<4>) -> tensor<1x1x2x1xf32>
  %i = tosa.argmin %e {axis = 2 : i32} : (tensor<1x1x3x1xf32>) -> tensor<1x1x1xi32>
  return %m, %i : tensor<1x1x2x1xf32>, tensor<1x1x1xi32>
}"""


@pytest.mark.parametrize(
    ("error", "index", "wrong"), [(2**-23, 0, False), (0, 1, False), (0, 2, True), (1e-3, 0, True)]
)
def test_bounds_carry_through_an_adaptive_mean_and_argmin(error, index, wrong):
    x = np.float32([1, 1 + 2**-23, 2]).reshape(1, 1, 3, 1)
    powers = np.exp(x.astype(np.float64))
    outputs = [np.float32((powers[:, :, 1:] + powers[:, :, :-1]) / 2 * (1 + error)), np.int32([[[index]]])]
    assert (check_outputs(tosaref.parse(AFTER_EXP).function, [x], outputs).verdict == "mismatch") == wrong


ILLEGAL = {
    "not an axis": ("argmin", ["3xi8"], "i32", "axis = 1 : i32"),
    "kernel must be at least 1": pool(kernel=(0, 2)),
    "stride must be at least 1": pool(stride=(1, 0)),
    "pad must be at least 0": pool(pad=(0, 0, -1, 0)),
    "less than the kernel": pool(pad=(0, 0, 2, 0), out="1x1x4x1xf32"),
    "does not divide": pool(stride=(1, 3)),
    "must have 2 entries": pool(kernel=(1, 2, 1)),
    "must be 0 for f32": pool(zero=("1.0", "1xf32")),
    "row_count must be at least 1": rows(count=0),
    "has shape [1, 4, 1]": rows(out="1x2x1xi8"),
    "last sizes": product("1x2x3xf32", "1x3x2xf32", "1x2x2xf32"),
    "do not broadcast": product("3x2x2xf32", "2x2x2xf32", "3x2x2xf32"),
    "rank of at least 2": product("1x2x2xf32", "2xf32", "1x2x2xf32"),
    "no such row": product("1x2x2xf16", "1x2x2xf16", "1x2x2xbf16"),
    "cannot give": ("resize", ["1x1x1x1xf8E5M2", [1] * 4, [0, 0], [0, 0]], "1x1x1x1xf8E4M3FN", 'mode = "BILINEAR"'),
}


@pytest.mark.parametrize("message", ILLEGAL)
def test_a_broken_error_if_is_illegal(message):
    assert message in complaints(ILLEGAL[message], strict=message == "no such row")


NEW = {
    "argmax to i64": ("argmax", ["3xi32"], "i64", "axis = 0 : i32"),
    "gather by i64": ("gather", ["1x2x1xf32", "1x1xi64"], "1x1x1xf32"),
    "scatter of booleans": ("scatter", ["1x2x1xi1", "1x1xi32", "1x1x1xi1"], "1x2x1xi1"),
    "mixed matmul": product("1x2x2xf8E5M2", "1x2x2xf8E4M3FN", "1x2x2xf32", "matmul"),
    "matmul of two ranks": product("3x1x2x2xf32", "4x2x2xf32", "3x4x2x2xf32", "matmul"),
    "mixed convolution": (
        "conv2d",
        ["1x1x1x1xf16", "1x1x1x1xf32", "1xf32", ("0.0", "1xf16"), ZERO],
        "1x1x1x1xf32",
        "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>, acc_type = f32",
    ),
    "adaptive pool": pool(),
    "row_gather": rows(),
}


@pytest.mark.parametrize("name", NEW)
def test_what_the_draft_adds_is_legal_in_1_1_alone(name):
    assert program(*NEW[name], release=24).verify() == []
    assert "TOSA 1.1 has it" in complaints(NEW[name], release=24, spec="1.0")
