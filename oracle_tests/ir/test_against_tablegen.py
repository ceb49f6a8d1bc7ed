"""Each declaration names every attribute that MLIR 22's own definitions give the operation."""

import re
import subprocess
from pathlib import Path
from pkgutil import iter_modules

import pytest
from tools import tool

from tosaref import dialects
from tosaref.dialects import installed

DEFINITIONS = {
    "affine": ["Dialect/Affine/IR/AffineOps.td"],
    "arith": ["Dialect/Arith/IR/ArithOps.td"],
    "bufferization": ["Dialect/Bufferization/IR/BufferizationOps.td"],
    "builtin": ["IR/BuiltinOps.td"],
    "cf": ["Dialect/ControlFlow/IR/ControlFlowOps.td"],
    "complex": ["Dialect/Complex/IR/ComplexOps.td"],
    "func": ["Dialect/Func/IR/FuncOps.td"],
    "index": ["Dialect/Index/IR/IndexOps.td"],
    "linalg": [f"Dialect/Linalg/IR/Linalg{part}Ops.td" for part in ("", "Relayout", "Structured")],
    "math": ["Dialect/Math/IR/MathOps.td"],
    "memref": ["Dialect/MemRef/IR/MemRefOps.td"],
    "ml_program": ["Dialect/MLProgram/IR/MLProgramOps.td"],
    "quant": ["Dialect/Quant/IR/QuantOps.td"],
    "scf": ["Dialect/SCF/IR/SCFOps.td"],
    "tensor": ["Dialect/Tensor/IR/TensorOps.td"],
    "tosa": ["Dialect/Tosa/IR/TosaOps.td"],
    "ub": ["Dialect/UB/IR/UBOps.td"],
    "vector": ["Dialect/Vector/IR/VectorOps.td"],
}
CLASS = re.compile(
    r'getAttributeNames\(\) \{(.*?)\}.*?getOperationName\(\) \{\s*return [\w:]+\("([\w.]+)"\)', re.DOTALL
)


def defined_attributes(files):
    """The names of each operation's attributes, from the C++ class that TableGen writes for it."""
    tblgen = Path(tool("mlir-tblgen-22")).resolve()
    include = tblgen.parent.parent / "include"
    if not (include / "mlir" / "IR" / "OpBase.td").exists():
        pytest.skip("libmlir-22-dev is not installed")
    command = [tblgen, "--gen-op-decls", "-I", include]
    text = "".join(subprocess.check_output([*command, include / "mlir" / file], text=True) for file in files)
    return {name: set(re.findall(r'"(\w+)"', listed)) for listed, name in CLASS.findall(text)}


@pytest.mark.parametrize("dialect", DEFINITIONS)
def test_every_attribute_that_mlir_defines_is_declared(dialect):
    registry = installed()
    defined = {name: names for name, names in defined_attributes(DEFINITIONS[dialect]).items() if name in registry}
    assert defined
    lacking = {
        name: names - registry[name].attributes.names() - {"operandSegmentSizes"} for name, names in defined.items()
    }
    assert {name: names for name, names in lacking.items() if names} == {}


def test_every_dialect_of_mlir_is_held_to_its_definitions():
    # MLIR does not install the definitions of its test dialect, and a plug-in's are not MLIR's.
    built_in = {module.name for module in iter_modules(dialects.__path__)}
    assert ({spec.name.partition(".")[0] for spec in installed()} & built_in) - {"test"} == set(DEFINITIONS)


def test_the_definitions_are_read_whole():
    defined = defined_attributes(DEFINITIONS["tosa"])
    assert defined["tosa.add"] == set()
    assert defined["tosa.conv2d"] == {"pad", "stride", "dilation", "acc_type", "local_bound"}
