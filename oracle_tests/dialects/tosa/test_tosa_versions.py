"""The version of the specification, and what TOSA 1.1 adds to older operators. Expectations are the draft's."""

import ml_dtypes
import numpy as np
import pytest

import tosaref
from tosaref.accuracy.enclosure import Enclosure
from tosaref.files.case_folder import Case
from tosaref.ir import IllegalError, UnpredictableError, UsageError
from tosaref.runtime import Settings
from tosaref.workflows.replay import recorded
from tosaref.workflows.verify import verify

LEAST, MOST = -(2**63), 2**63 - 1


def applying(name, element="i64", count=2, size=1, more=""):
    type_ = f"tensor<{size}x{element}>"
    names, types = [f"%x{n}" for n in range(count)], [type_] * count
    arguments = ", ".join(f"{x}: {type_}" for x in names)
    if name == "mul":
        names, types = [*names, "%shift"], [*types, "tensor<1xi8>"]
    return f"""func.func @main({arguments}) -> {type_} {{
      %shift = "tosa.const"() <{{values = dense<0> : tensor<1xi8>}}> : () -> tensor<1xi8>
      %0 = tosa.{name} {", ".join(names)} {more} : ({", ".join(types)}) -> {type_}
      return %0 : {type_}
    }}"""


def declaring(version, text):
    target = f'specification_version = "{version}", level = "8k", profiles = [pro_int], extensions = []'
    return f"module attributes {{tosa.target_env = #tosa.target_env<{target}>}} {{ {text} }}"


@pytest.mark.parametrize(
    ("declared", "spec", "legal"),
    [
        (None, None, False),
        (None, "1.1", True),
        ("1.0", None, False),
        ("1.1.draft", None, True),
        ("1.1.draft", "1.0", False),
    ],
)
def test_the_option_outranks_the_declared_version(declared, spec, legal):
    text = declaring(declared, applying("add")) if declared else applying("add")
    assert (not tosaref.parse(text, spec=spec, strict=True).verify()) == legal
    lenient = tosaref.parse(text, spec=spec)
    assert lenient.run(np.int64([2]), np.int64([3])) == [5]
    assert (not lenient.notes) == legal
    assert verify(lenient).details["extensions"] == ["EXT-INT64"] * legal


def test_an_unknown_version_is_refused():
    with pytest.raises(UsageError, match="spec must be"):
        tosaref.parse(applying("add"), spec=1.1)


@pytest.mark.parametrize("size", [1, 70_000])
@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("add", (MOST - 1, 1), MOST),
        ("add", (MOST, 1), None),
        ("sub", (LEAST, 1), None),
        ("mul", (2**62 + 1, 6), LEAST + 6),
        ("intdiv", (-MOST, 3), -(MOST // 3)),
        ("intdiv", (LEAST, -1), None),
        ("maximum", (MOST - 1, MOST), MOST),
        ("abs", (LEAST,), None),
        ("clz", (2**62 - 1,), 2),
        ("logical_right_shift", (-1, 1), MOST),
        ("logical_left_shift", (1, 63), LEAST),
        ("logical_left_shift", (1, 64), None),
        ("arithmetic_right_shift", (MOST, 63), 1),
    ],
)
def test_i64_is_exact_to_the_ends_of_its_range(name, operands, expected, size):
    text = applying(name, count=len(operands), size=size, more="{round = true}" * name.startswith("arith"))
    program, inputs = tosaref.parse(text, spec="1.1", strict=True), [np.full(size, x, np.int64) for x in operands]
    assert verify(program).details["extensions"] == ["EXT-INT64"]
    if expected is None:
        with pytest.raises(UnpredictableError):
            program.run(*inputs)
    else:
        assert set(program.run(*inputs)[0].tolist()) == {expected}


@pytest.mark.parametrize(("spec", "permitted"), [("1.0", False), ("1.1", True)])
@pytest.mark.parametrize(
    ("name", "x", "y", "truncated"),
    [("add", 1, 7 / 1024, 1), ("sub", 1, -7 / 1024, 1), ("mul", 1.0078125, 1.875, 1.8828125)],
)
def test_only_1_1_lets_bf16_arithmetic_truncate(name, x, y, truncated, spec, permitted):
    function = tosaref.parse(applying(name, "bf16"), spec=spec).function
    [result] = Enclosure(function).run([np.array([value], ml_dtypes.bfloat16) for value in (x, y)])
    assert (result.low.item() <= truncated) == permitted


def reshaping(operator, length=1):
    shape = f"!tosa.shape<{length}>"
    return f"""func.func @main(%x: tensor<4xi8>) -> tensor<4xi8> {{
      %n = tosa.dim %x {{axis = 0 : i32}} : (tensor<4xi8>) -> !tosa.shape<1>
      %0 = tosa.concat_shape {", ".join(["%n"] * length)} : ({", ".join(["!tosa.shape<1>"] * length)}) -> {shape}
      %1 = tosa.{operator}_shape %n, %n : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<1>
      %2 = tosa.reshape %x, %1 : (tensor<4xi8>, !tosa.shape<1>) -> tensor<4xi8>
      return %2 : tensor<4xi8>
    }}"""


def test_computed_shapes_need_their_extension_and_no_other():
    assert verify(tosaref.parse(reshaping("max"), spec="1.1", strict=True)).details["extensions"] == ["EXT-SHAPE"]


def test_verification_holds_a_computed_shape_to_the_rules():
    [error] = tosaref.parse(reshaping("add"), spec="1.1").verify()
    assert isinstance(error, IllegalError)
    assert error.op == "tosa.reshape"


@pytest.mark.parametrize(("length", "within"), [(16, True), (17, False)])
def test_level_8k_limits_the_length_of_a_shape(length, within):
    assert (not verify(tosaref.parse(reshaping("max", length), spec="1.1"), "8K").findings) == within


def test_a_case_is_replayed_in_the_version_that_it_records(tmp_path):
    Case("wrong-value", None, None, flags=["--spec=1.1"]).write(tmp_path / "case", applying("add"), None, [])
    before, _ = recorded(tmp_path / "case", Case.read(tmp_path / "case"), Settings(strict=True))
    assert not before.verify()
