"""Named linalg operations, held to what mlir-opt says that they are."""

import subprocess

import numpy as np
import pytest
from linalg_programs import OLD_NAMES
from tools import mlir_opt

import tosaref
from tosaref.dialects.linalg.named import NAMED
from tosaref.ir import Dense, dtype_of, plain

GONE_BY_22 = {name for name in NAMED if "transpose" in name} | {"linalg.matmul_unsigned"}
INTEGER_ONLY = ("_q", "quantized", "unsigned")
SIZES = dict(zip("bcdfghkmnwxyzDHW", (2, 3, 2, 5, 2, 3, 4, 2, 3, 4, 3, 2, 2, 2, 3, 2)))


def opt(release, text, *flags):
    done = subprocess.run([mlir_opt(release), *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def function(name, head, ins, out, tail=None):
    """A function that applies one operation to its arguments."""
    arguments = ", ".join(f"%a{n}: {type_}" for n, type_ in enumerate([*ins, out]))
    values = ", ".join(f"%a{n}" for n in range(len(ins)))
    return f"""func.func @{name}({arguments}) -> {out} {{
      %0 = {head} ins({values} : {", ".join(ins)}) outs(%a{len(ins)} : {out}) {tail or f"-> {out}"}
      return %0 : {out}
    }}"""


def instance(spelled, name, floats=False):
    row = NAMED[name]
    if not row.loops:
        element = "i32" if "unsigned" in name else "f32"
        ins = [tensor((2, 3), element) if subscript else element for subscript in row.operands[:-1]]
        if name == "linalg.select":
            ins[0] = tensor((2, 3), "i1")
        return function(spelled[7:], spelled, ins, tensor((2, 3), element))
    narrow, wide = ("f32", "f32") if floats and not any(mark in name for mark in INTEGER_ONLY) else ("i8", "i32")
    shapes = [[SIZES[letter] for letter in subscript] for subscript in row.operands]
    count, head = len(row.windows), spelled
    shapes[0] = [size + 12 * (letter.upper() in row.windows) for letter, size in zip(row.operands[0], shapes[0])]
    if count and "c" in row.loops:
        type_ = f"tensor<{count}xi64>"
        head += f" {{strides = dense<{[2, 1, 3][:count]}> : {type_}, dilations = dense<{[3, 2, 1][:count]}> : {type_}}}"
    ins = [tensor(shape, narrow) if shape else wide for shape in shapes[:-1]]
    return function(spelled[7:], head, ins, tensor(shapes[-1], wide))


def outputs(text):
    """The bytes that each function of a module gives on seeded inputs."""
    results = {}
    for _, each in tosaref.parse(text).functions:
        random = np.random.default_rng(0)
        inputs = [
            random.uniform(-120, 120, getattr(value.type, "shape", ())).astype(dtype_of(value.type))
            for value in each.op.body.arguments
        ]
        results[each.name] = each.run(each.inputs(inputs))[0].tobytes()
    return results


def outline(program):
    """The canonical operations and how they are wired, without flags that say nothing."""
    numbers, rows = {}, []
    for op in program.functions[0][1].module.walk():
        for value in (*op.results, *(v for region in op.regions for block in region for v in block.arguments)):
            numbers[value] = len(numbers)
        attributes = {
            name: value if isinstance(value, Dense) else plain(value)
            for name, value in op.attributes.items()
            if isinstance(value, Dense) or plain(value) != "none"
        }
        rows.append((op.name, [numbers[v] for v in op.operands], [v.type for v in op.results], attributes))
    return rows


def others():
    matrix, vector, cube = tensor((3, 3), "f32"), tensor((3,), "f32"), tensor((3, 3, 3), "f32")
    narrow, wide, bits = tensor((3, 3), "i8"), tensor((3, 3), "i32"), tensor((3, 3), "i1")
    maps = ", ".join(f"affine_map<(m, n, k) -> ({result})>" for result in ("k, m", "n, k", "m, n"))
    unsigned = "{cast = #linalg.type_fn<cast_unsigned>}"
    return [
        function("user_maps", f"linalg.matmul indexing_maps = [{maps}] {unsigned}", [narrow] * 2, wide),
        function("contract", f"linalg.contract indexing_maps = [{maps}]", [narrow] * 2, matrix),
        function("booleans", "linalg.matmul", [bits] * 2, bits),
        function("cast_is_ignored", f"linalg.dot {unsigned}", [tensor((3,), "i8")] * 2, "tensor<i32>"),
        function("unsigned_copy", f"linalg.copy {unsigned}", [narrow], matrix),
        function("kind", "linalg.elementwise kind=#linalg.elementwise_kind<max_unsigned>", [wide] * 2, wide),
        function("map", "linalg.map { arith.subf }", [matrix] * 2, matrix, " "),
        function("reduce", "linalg.reduce { arith.subf }", [cube], vector, "dimensions = [0, 2]"),
        function("transpose", "linalg.transpose", [cube], cube, "permutation = [1, 2, 0]"),
        function("broadcast", "linalg.broadcast", [matrix], cube, "dimensions = [1]"),
    ]


def module_for_22(floats):
    names = [name for name in NAMED if name not in GONE_BY_22 and name not in OLD_NAMES]
    return "\n".join([instance(name, name, floats) for name in names] + others())


@pytest.mark.parametrize("floats", [False, True])
def test_named_operations_equal_their_generalization(floats):
    text = module_for_22(floats)
    general = opt(22, text, "--linalg-generalize-named-ops")
    assert "linalg.conv" not in general
    assert outputs(text) == outputs(general)


def test_operations_that_release_22_lacks_equal_their_generalization():
    for name in sorted(GONE_BY_22):
        text, release = instance(name, name), 16 if name == "linalg.matmul_unsigned" else 19
        assert outputs(text) == outputs(opt(release, text, "--linalg-generalize-named-ops"))


@pytest.mark.parametrize("flags", [(), ("--linalg-generalize-named-ops",)])
def test_custom_generic_and_reprinted_syntax_give_one_canonical_form(flags):
    custom = opt(22, module_for_22(floats=False), *flags)
    expected = outline(tosaref.parse(opt(22, custom, "--mlir-print-op-generic")))
    assert outline(tosaref.parse(custom)) == expected
    assert outline(tosaref.parse(opt(22, str(tosaref.parse(custom))))) == expected


def test_a_body_that_is_written_out_wins_over_the_name():
    text = function("main", "linalg.add", ["tensor<1xi32>"] * 2, "tensor<1xi32>")
    generic = opt(22, text, "--mlir-print-op-generic").replace("arith.addi", "arith.subi")
    assert tosaref.parse(generic).run(*np.int32([[7], [2], [0]]))[0].tolist() == [5]


@pytest.mark.parametrize("dialect", ["linalg", "tensor"])
def test_pack_tiles_and_pads_and_unpack_undoes_it(dialect):
    tiling = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [2, %n]"
    program = tosaref.parse(f"""
    func.func @main(%x: tensor<3x3xi8>, %p: i8, %n: index) -> (tensor<2x1x2x?xi8>, tensor<3x3xi8>) {{
      %e = tensor.empty(%n) : tensor<2x1x2x?xi8>
      %0 = {dialect}.pack %x padding_value(%p : i8) {tiling} into %e : tensor<3x3xi8> -> tensor<2x1x2x?xi8>
      %f = tensor.empty() : tensor<3x3xi8>
      %1 = {dialect}.unpack %0 {tiling} into %f : tensor<2x1x2x?xi8> -> tensor<3x3xi8>
      return %0, %1 : tensor<2x1x2x?xi8>, tensor<3x3xi8>
    }}""")
    x = np.arange(9, dtype=np.int8).reshape(3, 3)
    packed, unpacked = program.run(x, np.int8(-1), np.int64(3))
    assert packed.tolist() == [[[[0, 3, 6], [1, 4, 7]]], [[[2, 5, 8], [-1, -1, -1]]]]
    assert unpacked.tolist() == x.tolist()
    with pytest.raises(tosaref.ir.UnpredictableError, match="1 tiles of 2 do not fit"):
        program.run(x, np.int8(-1), np.int64(2))
