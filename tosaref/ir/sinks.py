"""The made-up operations with which MLIR's tests give and take values: `"test.use"(%x)`, `"some_def"()`.

No pass knows them, so each must treat one as a call to code that it cannot see.
"""

from __future__ import annotations

from tosaref.ir.operations import Operation
from tosaref.ir.types import ShapeType, has_values

SINK = "func.<sink>"
"""The name of every sink in canonical form. Its own is `Operation.spelled`."""

_MLIR = """acc affine amdgpu amx arith arm_neon arm_sme arm_sve async avx512 bufferization builtin cf complex dlti emitc
func gpu index irdl linalg llvm loop math memref mesh ml_program mpi nvgpu nvvm omp pdl pdl_interp polynomial ptr quant
rocdl scf shape shard smt sparse_tensor spirv spv std tensor tosa transform ub vcix vector wasmssa x86 x86vector xegpu
xevm"""
_IREE = "check flow hal hal_inline hal_loader io_parameters iree linalg_ext pcf stream tm_tensor util vm vmvx"
_FRONT_ENDS = "chlo lmhlo mhlo onnx stablehlo tf tfl torch torch_c vhlo"
_REAL_DIALECTS = frozenset(f"{_MLIR} {_IREE} {_FRONT_ENDS}".split())

_REGISTERED_TESTS = "addi cast increment passthrough_fold type_changer type_consumer type_producer"
_REGISTERED = frozenset(f"test.{name}" for name in _REGISTERED_TESTS.split())
"""Operations of MLIR's test dialect with a meaning of their own, which passes fold or rewrite."""
_REGISTERED_FAMILIES = ("iree_", "test.op_", "test.tiling_", "test.illegal_op", "test.legal_op", "test.side_effect_op")
_PLACEHOLDERS = frozenset(("test", "foo", "bar", "some", "dummy", "prevent", "unregistered"))


def is_sink(op: Operation) -> bool:
    """Of an operation that has no declaration and ends no block but a sink's. Only a registered one has properties."""
    if op.successors or op.unread or op.has_properties or any(len(region) > 1 for region in op.regions):
        return False
    if ("." in op.name and op.dialect in _REAL_DIALECTS) or (op.regions and not is_placeholder(op.name)):
        return False
    if op.name in _REGISTERED or op.name.startswith(_REGISTERED_FAMILIES):
        return False
    values = (*op.operands, *op.results, *(v for region in op.regions for block in region for v in block.arguments))
    return all(has_values(v.type) and not isinstance(v.type, ShapeType) for v in values)


def is_placeholder(name: str) -> bool:
    """Whether a sink's name is plainly made up. Another may belong to a dialect that only its own compiler knows."""
    return "." not in name or name.partition(".")[0] in _PLACEHOLDERS
