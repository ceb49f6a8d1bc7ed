"""The stand-in for Arm's Python module, against that module."""

import ml_dtypes
import numpy as np
import pytest

import tosaref
from tosaref import reference_model
from tosaref.files.converters import serialized


@pytest.fixture(scope="module")
def arm():
    return pytest.importorskip("tosa_tools.tosa_reference_model")


def graph(op, types, operands=1):
    """Applies `op` to each argument."""
    tensors = [f"tensor<{type_}>" for type_ in types]
    arguments = ", ".join(f"%x{n}: {tensor}" for n, tensor in enumerate(tensors))
    body = "\n".join(
        f'%y{n} = "tosa.{op}"({", ".join([f"%x{n}"] * operands)}) : ({", ".join([tensor] * operands)}) -> {tensor}'
        for n, tensor in enumerate(tensors)
    )
    results, listed = ", ".join(f"%y{n}" for n in range(len(tensors))), ", ".join(tensors)
    return serialized(f"func.func @main({arguments}) -> ({listed}) {{\n{body}\nreturn {results} : {listed}\n}}")


@pytest.fixture(scope="module")
def doubling(arm):
    return graph("add", ["2xi32"], operands=2)


def described(outputs, status):
    return [(array.dtype, array.shape, array.tobytes()) for array in outputs], status.name, int(status)


def test_arrays_go_in_and_come_out_in_arms_encodings(arm):
    inputs = {
        "2xi1": np.array([True, False]),
        "2xi8": np.array([255, 3], np.uint8),
        "2x2xi32": np.arange(4, dtype=np.int32).reshape(2, 2).T,
        "2x3xi16": np.arange(6, dtype=np.int16),
        "f32": np.ones(1, np.float32),
        "2xf16": np.array([1.5, -2], np.float16),
        "bf16": np.array(1.5, ml_dtypes.bfloat16).view(np.uint16),
        "2xf8E4M3FN": np.array([0x38, 0xC0], np.uint8),
        "2xf8E5M2": np.array([0x38, 0xC0], np.uint8),
    }
    given = graph("identity", inputs), list(inputs.values())
    assert described(*reference_model.run(*given, verbosity="INFO")) == described(*arm.run(*given))


@pytest.mark.parametrize("first", [5, 2**31 - 1], ids=["valid", "overflow"])
def test_the_status_and_outputs_are_arms(arm, doubling, first):
    given = doubling, [np.array([first, 1], np.int32)]
    found = reference_model.run(*given, initialize_variable_tensor_from_numpy=True)
    assert described(*found) == described(*arm.run(*given))


@pytest.mark.parametrize("inputs", [[], [np.ones(3, np.int32)], [np.ones(2, np.int64)]])
def test_inputs_that_do_not_fit_are_a_value_error_as_with_arm(arm, doubling, inputs):
    for module in (arm, reference_model):
        with pytest.raises(ValueError, match="Invalid inputs"):
            module.run(doubling, inputs)


def test_a_graph_outside_tosa_is_a_value_error(arm):
    for wrong in (b"x" * 40, graph("add", ["2xi8"], operands=2)):
        with pytest.raises(ValueError, match="Invalid TOSA graph"):
            reference_model.run(wrong, [np.ones(2, np.int8)])


@pytest.mark.parametrize("option", ["precise_mode", "bounds_mode", "dump_intermediates"])
def test_an_option_that_is_not_implemented_raises(option):
    with pytest.raises(NotImplementedError, match=option):
        reference_model.run(b"", [], **{option: 1})


def test_a_program_gives_the_names_shapes_and_dtypes_of_its_inputs_and_outputs():
    program = tosaref.parse("""func.func @main(%x: tensor<?x4xbf16> {tosa.tensor_name = "image"}, %y: tensor<i1>)
        -> (tensor<i1> {tosa.tensor_name = "flag"}) { return %y : tensor<i1> }""")
    found = [(port.name, port.shape, port.dtype) for port in program.inputs + program.outputs]
    assert found == [("image", (None, 4), ml_dtypes.bfloat16), ("%y", (), bool), ("flag", (), bool)]
