"""A dispatch is judged against its own first dump."""

import numpy as np
import pytest
from tools import tool

import tosaref
from tosaref.compare.comparison import compare
from tosaref.compare.trial import Trial
from tosaref.compilers.runner import Runner
from tosaref.files.units import Units
from tosaref.ir import UnsupportedError
from tosaref.workflows.bisect.printouts import dumps

LAYOUT = "layout(<constants = 2, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>]>)"
SPACE = "#hal.descriptor_type<storage_buffer>"
IN, OUT = (f"!iree_tensor_ext.dispatch.tensor<{access}:tensor<8xi32>>" for access in ("readonly", "writeonly"))
SHIFTED = f"memref<8xi32, strided<[1], offset: ?>, {SPACE}>"

FIRST = f"""
func.func @d() {{
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %in = hal.interface.binding.subspan {LAYOUT} binding(0) alignment(64) offset(%c0) flags(ReadOnly) : {IN}
  %out = hal.interface.binding.subspan {LAYOUT} binding(1) alignment(64) offset(%c64) : {OUT}
  %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [6], strides = [1] : {IN} -> tensor<6xi32>
  %y = arith.addi %x, %x {{lowering_config = #iree_cpu.lowering_config<distribution = [1]>}} : tensor<6xi32>
  iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0], sizes = [6], strides = [1] : tensor<6xi32> -> {OUT}
  return
}}
"""
DISTRIBUTED = f"""
func.func @d() {{
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %in = hal.interface.binding.subspan {LAYOUT} binding(0) offset(%c0) flags(ReadOnly) : memref<8xi32, {SPACE}>
  %out = hal.interface.binding.subspan {LAYOUT} binding(1) offset(%c64) : {SHIFTED}
  %id = hal.interface.workgroup.id[0] upper_bound 6 : index
  %x = memref.load %in[%id] : memref<8xi32, {SPACE}>
  %y = arith.addi %x, %x : i32
  memref.store %y, %out[%id] : {SHIFTED}
  return
}}
"""
COUNT = """
  %n = arith.constant 6 : index
  %one = arith.constant 1 : index
  YIELD %n, %one, %one : index, index, index
"""
HINTED = DISTRIBUTED.replace("  return", "  iree_codegen.workgroup_count_hint(6)\n  return")
CONFIGURED = f"""module {{ {DISTRIBUTED}
  iree_codegen.dispatch_config @d workgroup_size = [1, 1, 1] {{
  ^bb0(%device: !hal.device): {COUNT.replace("YIELD", "iree_codegen.yield")} }}
}}"""
EXPORTED = f"""hal.executable private @e {{
  hal.executable.variant public @v target(<"llvm-cpu", "embedded-elf-x86_64">) {{
    hal.executable.export public @d ordinal(0) {LAYOUT} count(%device: !hal.device) -> (index, index, index) {{
      {COUNT.replace("YIELD", "hal.return")}
    }} <workgroup_size = [1 : index, 1 : index, 1 : index]>
    builtin.module {{ {DISTRIBUTED} }}
  }}
}}"""


def units_of(*texts):
    programs = [tosaref.parse(text) for text in texts]
    units = Units(programs[0].settings)
    return [units.of(program)["d"] for program in programs]


def verdict(*texts):
    first, *_, last = units_of(*texts)
    return compare(first, last, Trial().searching(runs=3, shrink=False, proving=False)).report.verdict


def test_a_dispatch_gives_what_it_writes_and_keeps_the_rest():
    for unit in units_of(FIRST, HINTED):
        [result] = unit.run(np.arange(8, dtype=np.int32), np.full(8, -1, np.int32))
        assert result.tolist() == [0, 2, 4, 6, 8, 10, -1, -1]


@pytest.mark.parametrize("dump", [HINTED, CONFIGURED, EXPORTED], ids=["hint", "config", "export"])
def test_every_workgroup_is_run_and_no_other(dump):
    assert verdict(FIRST, dump) == "ok"
    for count in "57":
        wrong = dump.replace("hint(6)", f"hint({count})").replace("constant 6 ", f"constant {count} ")
        assert verdict(FIRST, wrong) == "mismatch"


def test_a_dump_of_the_function_alone_keeps_the_last_count():
    assert verdict(FIRST, CONFIGURED, DISTRIBUTED) == "ok"


def test_a_count_that_no_dump_gives_is_not_guessed():
    assert isinstance(units_of(FIRST, DISTRIBUTED)[1], UnsupportedError)


def test_any_count_does_for_a_loop_that_strides_by_it():
    loop = """%n = hal.interface.workgroup.count[0] : index
      %c6 = arith.constant 6 : index
      scf.for %i = %id to %c6 step %n {
      %x ="""
    strided = DISTRIBUTED.replace("%x =", loop).replace("[%id]", "[%i]").replace("  return", "}\n return")
    assert verdict(FIRST, strided) == "ok"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("constant 64", "constant 60", "mismatch"),
        ("%out[%id]", "%out[%c0]", "undefined-behavior"),
        ("  return", f"  memref.store %y, %in[%id] : memref<8xi32, {SPACE}>\n  return", "undefined-behavior"),
    ],
    ids=["offset", "race", "read-only"],
)
def test_a_write_to_the_wrong_place_is_found(old, new, expected):
    assert verdict(FIRST, HINTED.replace(old, new)) == expected


def test_a_binding_may_be_flattened_and_seen_as_another_type():
    flat = HINTED.replace(f"offset(%c64) : {SHIFTED}", "offset(%c0) : memref<24xf32>").replace(
        f"memref.store %y, %out[%id] : {SHIFTED}",
        """%at = affine.apply affine_map<(d0) -> (d0 + 16)>(%id)
        %bits = arith.bitcast %y : i32 to f32
        memref.store %bits, %out[%at] : memref<24xf32>""",
    )
    [result] = units_of(FIRST, flat)[1].run(np.arange(8, dtype=np.int32), np.full(8, -1, np.int32))
    assert result.tolist() == [0, 2, 4, 6, 8, 10, -1, -1]


CALLED_TWICE = f"""
func.func @d() {{
  %word = hal.interface.constant.load {LAYOUT} ordinal(0) : i32
  %free = hal.interface.constant.load {LAYOUT} ordinal(1) : i32
  %index = arith.index_castui %word : i32 to index
  %size = util.assume.int %index[<umin = 2, umax = 2, udiv = 2>, <umin = 5, umax = 5, udiv = 5>] : index
  %out = hal.interface.binding.subspan {LAYOUT} binding(0) : memref<?xi32>{{%size}}
  linalg.fill ins(%free : i32) outs(%out : memref<?xi32>)
  return
}}
"""


def test_bounded_constants_take_each_calls_values_and_others_are_arguments():
    [unit] = units_of(CALLED_TWICE)
    results = unit.run(np.zeros(2, np.int32), np.zeros(5, np.int32), np.array(7, np.int32))
    assert [result.tolist() for result in results] == [[7] * 2, [7] * 5]


def test_map_store_moves_the_elements_that_its_mask_keeps():
    program = tosaref.parse("""
    func.func @main(%x: tensor<2x2xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
      %c2 = arith.constant 2 : index
      %r = iree_linalg_ext.map_store %x into %y {
      ^bb0(%i: index, %j: index):
        %at = affine.linearize_index disjoint [%j, %i] by (2, 2) : index
        %kept = arith.cmpi ne, %at, %c2 : index
        iree_linalg_ext.yield %at, %kept : index, i1
      } : tensor<2x2xi32> into tensor<4xi32> -> tensor<4xi32>
      return %r : tensor<4xi32>
    }""")
    [result] = program.run(np.array([[1, 2], [3, 4]], np.int32), np.full(4, 9, np.int32))
    assert result.tolist() == [1, 3, 9, 4]


def elementwise(body):
    return f"""func.func @d() {{
      %in = hal.interface.binding.subspan {LAYOUT} binding(0) flags(ReadOnly) : memref<16xf32>
      %out = hal.interface.binding.subspan {LAYOUT} binding(1) : memref<16xf32>
      %x = iree_codegen.load_from_buffer %in : memref<16xf32> -> tensor<16xf32>
      {body} : tensor<16xf32>
      iree_codegen.store_to_buffer %y, %out : tensor<16xf32> into memref<16xf32>
      return
    }}"""


@pytest.mark.parametrize(("least", "expected"), [("1.17549435E-38", "ok"), ("0.5", "mismatch")])
def test_a_logarithm_may_be_wrong_for_subnormals_alone(least, expected):
    clamped = f"""%least = arith.constant dense<{least}> : tensor<16xf32>
      %zero = arith.constant dense<0.0> : tensor<16xf32>
      %positive = arith.cmpf ogt, %x, %zero : tensor<16xf32>
      %raised = arith.maximumf %x, %least : tensor<16xf32>
      %z = arith.select %positive, %raised, %x : tensor<16xi1>, tensor<16xf32>
      %y = math.log %z"""
    first, last = units_of(elementwise("%y = math.log %x"), elementwise(clamped))
    inputs = [np.float32([1e-45, 1e-40, 0, -1, 0.25, 3, np.inf, np.nan] * 2), np.zeros(16, np.float32)]
    assert compare(first, last, Trial(inputs=inputs)).report.verdict == expected


def test_a_multiply_and_an_add_may_be_fused():
    apart = elementwise("%p = arith.mulf %x, %x : tensor<16xf32>\n %y = arith.addf %p, %x")
    assert verdict(apart, elementwise("%y = math.fma %x, %x, %x")) == "ok"


def test_each_workgroup_has_its_own_stack():
    scratch = HINTED.replace(
        "iree_codegen.workgroup_count_hint(6)", "} {mapping = [#iree_codegen.workgroup_mapping<x>]}"
    )
    scratch = scratch.replace(
        "%id = hal.interface.workgroup.id[0] upper_bound 6 : index",
        "%stack = memref.alloca() : memref<i32>\n scf.forall (%id) in (6) {",
    ).replace(
        "%y = arith.addi %x, %x",
        "memref.store %x, %stack[] : memref<i32>\n %z = memref.load %stack[] : memref<i32>\n %y = arith.addi %x, %z",
    )
    assert verdict(FIRST, scratch) == "ok"


def test_a_vector_runs_on_into_the_next_row():
    [unit] = units_of(f"""func.func @d() {{
      %c0 = arith.constant 0 : index
      %out = hal.interface.binding.subspan {LAYOUT} binding(0) : memref<2x2xi32>
      %v = arith.constant dense<[1, 2, 3]> : vector<3xi32>
      vector.store %v, %out[%c0, %c0] : memref<2x2xi32>, vector<3xi32>
      return
    }}""")
    assert unit.run(np.zeros((2, 2), np.int32))[0].tolist() == [[1, 2], [3, 0]]


def test_a_tiled_map_store_updates_the_shared_tensor_in_place():
    [unit] = units_of(f"""func.func @d() {{
      %true = arith.constant true
      %out = hal.interface.binding.subspan {LAYOUT} binding(0) : memref<2xindex>
      %empty = tensor.empty() : tensor<2xindex>
      %all = scf.forall (%i) in (2) shared_outs(%shared = %empty) -> tensor<2xindex> {{
        %tile = tensor.from_elements %i : tensor<1xindex>
        %r = iree_linalg_ext.map_store %tile into %shared {{
        ^bb0(%j: index):
          iree_linalg_ext.yield %i, %true : index, i1
        }} : tensor<1xindex> into tensor<2xindex> -> tensor<2xindex>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %r into %shared[0] [2] [1] : tensor<2xindex> into tensor<2xindex>
        }}
      }}
      iree_codegen.store_to_buffer %all, %out : tensor<2xindex> into memref<2xindex>
      return
    }}""")
    assert unit.run(np.full(2, 7, np.int64))[0].tolist() == [0, 1]


def test_a_copy_of_a_buffer_to_itself_is_no_race():
    copy = f"""linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
        iterator_types = ["parallel"]}} ins(%out : {SHIFTED}) outs(%out : {SHIFTED}) {{
      ^bb0(%a: i32, %b: i32):
        linalg.yield %a : i32
      }}
      return"""
    assert verdict(FIRST, HINTED.replace("  return", copy)) == "ok"


STATE = "!llvm.struct<(i32, i32, i16, i16, i32, i32, i16, i8, i8, ptr, ptr, ptr)>"
IN_LLVM = f"""module {{
  llvm.func @d(%arg0: !llvm.ptr, %arg1: !llvm.ptr {{llvm.align = 16 : i64}}, %arg2: !llvm.ptr) -> i32 {{
    %zero = llvm.mlir.constant(0 : i32) : i32
    %state = llvm.load %arg1 : !llvm.ptr -> {STATE}
    %bindings = llvm.extractvalue %state[10] : {STATE}
    %in = llvm.load %bindings : !llvm.ptr -> !llvm.ptr
    %second = llvm.getelementptr %bindings[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %base = llvm.load %second : !llvm.ptr -> !llvm.ptr
    %out = llvm.getelementptr %base[64] : (!llvm.ptr) -> !llvm.ptr, i8
    %id = llvm.load %arg2 : !llvm.ptr -> i32
    %from = llvm.getelementptr %in[%id] : (!llvm.ptr, i32) -> !llvm.ptr, i32
    %to = llvm.getelementptr %out[%id] : (!llvm.ptr, i32) -> !llvm.ptr, i32
    %x = llvm.load %from <alignment = 4> : !llvm.ptr -> i32 loc(callsite(callsite("a (1)":1:1 at "b":1:1) at "c":1:1))
    %y = llvm.add %x, %x : i32
    llvm.store %y, %to : i32, !llvm.ptr
    llvm.return %zero : i32
  }}
}}"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", "ok"),
        ("llvm.add", "llvm.sub", "mismatch"),
        ("llvm.return", "llvm.store %y, %base : i32, !llvm.ptr\n llvm.return", "undefined-behavior"),
    ],
    ids=["right", "wrong value", "stray write"],
)
def test_a_runner_runs_every_workgroup_of_a_dispatch_in_the_llvm_dialect(old, new, expected):
    first, _, last = units_of(FIRST, HINTED, IN_LLVM.replace(old, new))
    trial = Trial(runner=Runner(tool("mlir-runner-22"))).searching(runs=3, shrink=False, proving=False)
    assert compare(first, last, trial).report.verdict == expected


def test_a_dispatch_in_the_llvm_dialect_is_passed_over_without_a_runner_or_with_an_environment():
    assert verdict(FIRST, HINTED, IN_LLVM) == "unsupported"
    assert isinstance(units_of(FIRST, HINTED, IN_LLVM.replace("load %arg2", "load %arg0"))[2], UnsupportedError)


def test_an_alias_of_several_lines_does_not_hide_a_dump():
    text = "#c = #util.composite<2xi8, [\n    dense<1> : tensor<2xi8>,\n]>\nmodule {\n}\n"
    [dump], _ = dumps(f"// -----// IR Dump After CSE (cse) //----- //\n{text}")
    assert dump.is_module
    assert dump.text.split("\n").index("module {") == 3


def test_a_wrong_dispatch_is_not_laid_to_an_operation_that_its_dump_lacks():
    first, last = units_of(FIRST, HINTED.replace("arith.addi", "arith.subi"))
    findings = compare(first, last, Trial().searching(runs=3, shrink=False, proving=False)).report.findings
    assert findings
    assert all(finding.op in last.source.text for finding in findings if finding.op)
