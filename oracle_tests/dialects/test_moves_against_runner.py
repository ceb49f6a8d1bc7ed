"""Operations on vectors, tensors and memrefs mean what MLIR's compiled code does, and what its documentation says."""

import re
import subprocess

import numpy as np
import pytest
from moves import FAMILIES, generated
from native import run_all_natively
from tools import mlir_opt

import tosaref
from tosaref.dialects import installed
from tosaref.ir import IllegalError, UnpredictableError, UnsupportedError

SEEDS = range(14)
SPLIT = "\n// -----\n"
TO_LOOPS = "one-shot-bufferize,func.func(lower-vector-mask,lower-vector-multi-reduction,convert-vector-to-scf)"
# No pass lowers a scan.
LOWER_SCAN = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    transform.apply_patterns to %root { transform.apply_patterns.vector.lower_scan } : !transform.any_op
    transform.yield
  }
}"""


def compiled(texts, passes, *flags):
    command = [mlir_opt(22), "--split-input-file", f"--pass-pipeline=builtin.module({passes})", *flags]
    done = subprocess.run(command, input=SPLIT.join(texts), text=True, capture_output=True, check=False)
    assert not done.returncode, done.stderr[:2000]
    return done.stdout.split(SPLIT.strip())


@pytest.mark.parametrize("name", FAMILIES)
def test_programs_and_their_lowerings_give_what_the_runner_gives(name, tmp_path):
    texts, inputs = zip(*(generated(name, seed) for seed in SEEDS))
    runnable = texts
    if name == "scans":
        (library := tmp_path / "scan.mlir").write_text(LOWER_SCAN)
        runnable = compiled(
            texts, f"transform-preload-library{{transform-library-paths={library}}},transform-interpreter"
        )
    expected = run_all_natively(list(zip(runnable, inputs)))
    for stage in texts, compiled(texts, f"{TO_LOOPS},expand-strided-metadata", "--mlir-print-op-generic"):
        for text, arrays, wanted in zip(stage, inputs, expected, strict=True):
            for found, output in zip(tosaref.parse(text).run(*arrays), wanted, strict=True):
                np.testing.assert_array_equal(found, output, err_msg=text, strict=True)


def program(body, result):
    """A function of a 2x3 tensor and an index, which returns `%r`."""
    return f"""func.func @main(%t: tensor<2x3xi32>, %i: index) -> {result} {{
      %zero = arith.constant 0 : index  %seven = arith.constant 7 : i32
      {body}
      return %r : {result}
    }}"""


def run(body, result, index=0):
    return tosaref.parse(program(body, result)).run(np.arange(6, dtype=np.int32).reshape(2, 3), np.int64(index))[0]


def gather(coordinates, shape, rest):
    return f"""%at = arith.constant dense<{coordinates}> : tensor<{shape}xindex>
      %r = tensor.gather %t[%at] {rest.replace("$", f"(tensor<2x3xi32>, tensor<{shape}xindex>)")}"""


def scatter(coordinates):
    return f"""%at = arith.constant dense<{coordinates}> : tensor<2x1xindex>
      %new = arith.constant dense<[[10, 11], [12, 13]]> : tensor<2x2xi32>
      %r = tensor.scatter %new into %t[%at] scatter_dims([1]) unique
        : (tensor<2x2xi32>, tensor<2x3xi32>, tensor<2x1xindex>) -> tensor<2x3xi32>"""


BUFFER = "%m = bufferization.to_buffer %t : tensor<2x3xi32> to memref<2x3xi32>"
LOAD_PAST_THE_END = f"""{BUFFER}
      %v = vector.load %m[%zero, %zero] : memref<2x3xi32>, vector<4xi32>
      %r = vector.extract %v[%i] : i32 from vector<4xi32>"""
HALF_WRITTEN = """%pool = memref.alloc() : memref<8xi8>
      %narrow = memref.view %pool[%zero][] : memref<8xi8> to memref<2xi32>
      memref.store %seven, %narrow[%zero] : memref<2xi32>"""
BYTE = f"{HALF_WRITTEN}\n%r = memref.load %pool[%i] : memref<8xi8>"

# MLIR cannot compile these, or leaves a part of the result open. The values follow from its documentation.
DOCUMENTED = [
    (gather([[1, 2], [0, 1]], "2x2", "gather_dims([0, 1]) : $ -> tensor<2xi32>"), "tensor<2xi32>", [5, 1]),
    (gather([[2], [2]], "2x1", "gather_dims([1]) : $ -> tensor<2x2x1xi32>"), "tensor<2x2x1xi32>", [[[2], [5]]] * 2),
    (scatter([[2], [0]]), "tensor<2x3xi32>", [[12, 1, 10], [13, 4, 11]]),
    (
        "%one = arith.constant dense<1.0> : tensor<1xf32>\n%r = tensor.bitcast %one : tensor<1xf32> to tensor<1xi32>",
        "tensor<1xi32>",
        [0x3F800000],
    ),
    (
        """%v = vector.splat %seven : vector<2xi32>
        vector.print %v : vector<2xi32> punctuation <comma>
        vector.print str "done"
        %r = vector.reduction <add>, %v : vector<2xi32> into i32""",
        "i32",
        14,
    ),
    (
        """%r = scf.forall (%row) in (2) shared_outs(%out = %t) -> tensor<2x3xi32> {
          %part = tensor.splat %seven : tensor<1xi32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %part into %out[%row, %row] [1, 1] [1, 1] : tensor<1xi32> into tensor<2x3xi32>
          }
        }""",
        "tensor<2x3xi32>",
        [[7, 1, 2], [3, 7, 5]],
    ),
    (LOAD_PAST_THE_END.replace("%v[%i]", "%v[2]"), "i32", 2),
    (BYTE, "i8", 7),
    # No pass lowers a DMA.
    (
        f"""{BUFFER}
        %r = memref.alloc() : memref<2xi32>
        %tag = memref.alloc() : memref<1xi32>
        %one = arith.constant 1 : index  %two = arith.constant 2 : index
        memref.dma_start %m[%one, %one], %r[%zero], %two, %tag[%zero] : memref<2x3xi32>, memref<2xi32>, memref<1xi32>
        memref.dma_wait %tag[%zero], %two : memref<1xi32>""",
        "memref<2xi32>",
        [4, 5],
    ),
    # LLVM has no scalable vectors on x86. These results hold at any vscale.
    (
        """%all = vector.broadcast %seven : i32 to vector<[4]xi32>
        %part = arith.constant dense<[1, 2]> : vector<2xi32>
        %v = vector.scalable.insert %part, %all[2] : vector<2xi32> into vector<[4]xi32>
        %r = vector.scalable.extract %v[0] : vector<4xi32> from vector<[4]xi32>""",
        "vector<4xi32>",
        [7, 7, 1, 2],
    ),
    (
        """%ones = arith.constant dense<1> : vector<[4]xindex>
        %lanes = vector.reduction <add>, %ones : vector<[4]xindex> into index
        %vscale = vector.vscale
        %r = arith.divui %lanes, %vscale : index""",
        "index",
        4,
    ),
]


@pytest.mark.parametrize(("body", "result", "expected"), DOCUMENTED, ids=range(len(DOCUMENTED)))
def test_what_the_runner_cannot_show_follows_the_documentation(body, result, expected):
    assert run(body, result).tolist() == expected


def test_every_operation_of_these_dialects_is_executed():
    texts = [generated(name, seed)[0] for name in FAMILIES for seed in SEEDS]
    texts += [program(body, result) for body, result, _ in DOCUMENTED]
    used = {op.name for text in texts for op in tosaref.parse(text).module.walk()}
    known = {
        name
        for name in (spec.name for spec in installed())
        if name.split(".")[0] in ("vector", "tensor", "memref", "bufferization")
    }
    assert known - used == set()


UNDEFINED = {
    "a lane past the end": (LOAD_PAST_THE_END, "i32", 3, r"poison \(a lane out of bounds\) from vector.load at .*4:"),
    "a position past the end": (LOAD_PAST_THE_END, "i32", 4, r"outside the shape \[4\]\) from vector.extract at .*5:"),
    "a byte that no view wrote": (BYTE, "i8", 4, r"uninitialised data from memref.alloc at .*3:"),
    "an element with unwritten bytes": (
        f"""{HALF_WRITTEN}
        %wide = memref.view %pool[%zero][] : memref<8xi8> to memref<i64>
        %r = memref.load %wide[] : memref<i64>""",
        "i64",
        0,
        "uninitialised data from memref.alloc",
    ),
    "a view past the end": (
        f"{HALF_WRITTEN}\n%r = memref.view %pool[%i][] : memref<8xi8> to memref<i32>",
        "memref<i32>",
        5,
        "memref.view.*4 bytes at offset 5 are out of bounds for 8 bytes",
    ),
    "a view of a freed buffer": (
        f"{HALF_WRITTEN}\nmemref.dealloc %pool : memref<8xi8>\n%r = memref.load %narrow[%i] : memref<2xi32>",
        "i32",
        0,
        "memref.load.*freed by memref.dealloc at .*6:",
    ),
    "a buffer that left its scope": (
        """%m = memref.alloca_scope -> (memref<i32>) {
          %a = memref.alloca() : memref<i32>
          memref.store %seven, %a[] : memref<i32>
          memref.alloca_scope.return %a : memref<i32>
        }
        %r = memref.load %m[] : memref<i32>""",
        "i32",
        0,
        "memref.load.*freed by memref.alloca_scope at .*3:",
    ),
    "an element that a masked write left out": (
        """%e = tensor.empty() : tensor<2x3xi32>
        %v = vector.broadcast %seven : i32 to vector<2x3xi32>
        %mask = vector.create_mask %i, %i : vector<2x3xi1>
        %r = vector.transfer_write %v, %e[%zero, %zero], %mask : vector<2x3xi32>, tensor<2x3xi32>""",
        "tensor<2x3xi32>",
        2,
        r"element \[0, 2\] of .*2 of 6 elements.*uninitialised data from tensor.empty at .*3:",
    ),
    "poison that a transpose moved": (
        """%v = vector.transfer_read %t[%zero, %zero], %seven : tensor<2x3xi32>, vector<2x2xi32>
        %s = vector.shuffle %v, %v [0, -1, 1] : vector<2x2xi32>, vector<2x2xi32>
        %w = vector.transpose %s, [1, 0] : vector<3x2xi32> to vector<2x3xi32>
        %r = vector.transfer_write %w, %t[%zero, %zero] : vector<2x3xi32>, tensor<2x3xi32>""",
        "tensor<2x3xi32>",
        0,
        r"element \[0, 1\] of .*from vector.shuffle at .*4:",
    ),
    "a store past the end": (
        f"{LOAD_PAST_THE_END}\nvector.store %v, %m[%zero, %zero] : memref<2x3xi32>, vector<4xi32>",
        "i32",
        0,
        r"vector.store.*index \[0, 3\] is outside the shape \[2, 3\]",
    ),
    "a negative coordinate": (
        gather([[0, -1]], "1x2", "gather_dims([0, 1]) : $ -> tensor<1xi32>"),
        "tensor<1xi32>",
        0,
        r"tensor.gather.*index \[0, -1\] is out of bounds",
    ),
    "coordinates that collide": (scatter([[1], [1]]), "tensor<2x3xi32>", 0, r"tensor.scatter.*\[1\] are not unique"),
}


@pytest.mark.parametrize(("body", "result", "index", "message"), UNDEFINED.values(), ids=UNDEFINED)
def test_undefined_behaviour_names_the_operation_the_element_and_the_origin(body, result, index, message):
    with pytest.raises(UnpredictableError) as caught:
        run(body, result, index)
    assert re.search(message, str(caught.value)), str(caught.value)


CELL = "%cell = memref.alloca() : memref<vector<2x4xi32>>\n"
REFUSED = [
    (gather([[0, 1]], "1x2", "gather_dims([1, 0]) : $ -> tensor<1xi32>"), "tensor<1xi32>", IllegalError, "rising"),
    (gather([[0]], "1x1", "gather_dims([0]) : $ -> tensor<1x2xi32>"), "tensor<1x2xi32>", IllegalError, r"\[1, 3\]"),
    (f"{BUFFER}\n%r = memref.view %m[%i][] : memref<2x3xi32> to memref<i32>", "memref<i32>", IllegalError, "row of i8"),
    (
        CELL + "%r = vector.type_cast %cell : memref<vector<2x4xi32>> to memref<4x2xi32>",
        "memref<4x2xi32>",
        IllegalError,
        "shapes .* differ",
    ),
    (CELL + "%r = memref.rank %cell : memref<vector<2x4xi32>>", "index", UnsupportedError, "can only allocate"),
]


@pytest.mark.parametrize(("body", "result", "error", "message"), REFUSED, ids=range(len(REFUSED)))
def test_what_is_illegal_or_not_handled_is_refused(body, result, error, message):
    with pytest.raises(error, match=message):
        run(body, result)
