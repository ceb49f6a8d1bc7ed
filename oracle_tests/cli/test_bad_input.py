"""Files as users save them give the same results. Bad ones, and programs past a limit, give a message."""

import io
import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
from command import FIXTURES, reported, said, written

import tosaref
from tosaref.runtime import budget

T = "tensor<2x3xi8>"
TEXT = f"""func.func @main(%x: {T}) -> {T} {{
  %c = "tosa.const"() {{values = dense_resource<w> : {T}}} : () -> {T}
  %0 = tosa.bitwise_xor %x, %c : ({T}, {T}) -> {T}
  return %0 : {T}
}}
{{-#
  dialect_resources: {{ builtin: {{ w: "0x01000000010101020202" }} }}
#-}}
"""
X = np.int8([[0, 1, 2], [3, 4, -5]])
EXPECTED = X ^ np.int8([[1], [2]])
CASE = FIXTURES / "mul-zero-fold-shape"
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("  ", "\t"),
    "comments": lambda text: f"// RUN: mlir-opt %s | FileCheck %s\n// Größe 形状\n{text}",
}


def stored(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


def header(text):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode()


def run(folder, program=None, array=None):
    (folder / "p.mlir").write_bytes(TEXT.encode() if program is None else program)
    (folder / "x.npy").write_bytes(stored(X) if array is None else array)
    return said("run", folder / "p.mlir", "-i", folder / "x.npy", "-o", folder / "out")


@pytest.mark.parametrize("way", SAVED)
def test_a_program_gives_the_same_result_however_it_is_saved(tmp_path, way):
    assert run(tmp_path, SAVED[way](TEXT).encode())[0] == 0
    assert np.array_equal(np.load(tmp_path / "out/output_0.npy"), EXPECTED)


@pytest.mark.parametrize("way", SAVED)
def test_a_log_names_the_same_pass_however_it_is_saved(tmp_path, way):
    (tmp_path / "log").write_bytes(SAVED[way]((CASE / "dump.log").read_text()).encode())
    status, report = reported("bisect", CASE / "before.mlir", "--log", tmp_path / "log", "--runs", 1)
    assert (status, report["pass"]) == (1, "canonicalize")


@pytest.mark.parametrize("array", [X.astype(">i4"), X.astype("f2"), X.astype(">f8"), np.asfortranarray(X)])
def test_an_array_gives_the_same_result_however_it_is_stored(tmp_path, array):
    assert run(tmp_path, array=stored(array))[0] == 0
    assert (tmp_path / "out/output_0.npy").read_bytes() == stored(EXPECTED)


BAD = {
    "empty program": (b"", None, "is empty"),
    "utf-16": (TEXT.encode("utf-16"), None, "UTF-16"),
    "utf-16 without a mark": (TEXT.encode("utf-16-be"), None, "UTF-16"),
    "latin-1": (f"// Größe\n{TEXT}".encode("latin-1"), None, "not UTF-8"),
    "no-break space": (TEXT.replace("  ", "\xa0").encode(), None, "U+00A0"),
    "empty array": (None, b"", "is empty"),
    "cut header": (None, stored(X)[:40], "not a whole .npy"),
    "cut data": (None, stored(X)[:-1], "not a whole .npy"),
    "cut archive": (None, stored(X, np.savez)[:-9], "not a whole .npz"),
    "unclosed header": (None, header("{'descr': ("), "not a whole .npy"),
    "petabytes": (None, header(f"{{'descr':'i1','fortran_order':False,'shape':({10**16},)}}"), "not a whole .npy"),
    "beyond 64 bits": (None, header(f"{{'descr':'i1','fortran_order':False,'shape':({10**30},)}}"), "not a whole .npy"),
    "shape": (None, stored(X.T), "shape [3, 2]"),
    "range": (None, stored(X.astype("i4") + 126), "128 at [0, 2]"),
    "fraction": (None, stored(X / 2), "0.5 at [0, 1]"),
    "pickle": (None, stored(X.astype(object)), "pickle"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_status_2_with_its_cause_and_no_output(tmp_path, name):
    program, array, words = BAD[name]
    status, text = run(tmp_path, program, array)
    assert (status, words in text, (tmp_path / "out").exists()) == (2, True, False), text


def test_a_program_that_is_cut_anywhere_is_said_to_be():
    for length in range(1, len(TEXT.rstrip())):
        with pytest.raises(tosaref.Error, match="cut short") as caught:
            tosaref.parse(TEXT[:length]).run(X)
        assert caught.value.verdict == "usage"


def test_a_log_that_is_cut_in_a_title_is_not_ok(tmp_path):
    log = (CASE / "dump.log").read_text()
    (tmp_path / "log").write_text(log[: log.index("Canonicalize")])
    status, text = said("bisect", CASE / "before.mlir", "--log", tmp_path / "log", "--runs", 1)
    assert (status, "cut off" in text) == (5, True)


def test_a_record_may_have_a_byte_order_mark_but_may_not_be_cut(tmp_path):
    record = shutil.copytree(CASE, tmp_path / "case") / "case.json"
    text = record.read_text()
    record.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert said("replay", tmp_path)[0] == 0
    record.write_text(text[:50])
    assert said("replay", tmp_path)[0] == 2


@pytest.mark.parametrize(("place", "words"), [("a/b", "does not exist"), ("a" * 300, "too long")], ids=["gone", "long"])
def test_a_folder_that_cannot_be_made_is_status_2(tmp_path, place, words):
    status, text = said("run", CASE / "before.mlir", "-o", tmp_path / place)
    assert (status, words in text) == (2, True)


def process(*arguments, stdout=subprocess.PIPE, encoding="utf-8", **options):
    environment = os.environ | {"PYTHONUNBUFFERED": "", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONIOENCODING": encoding}
    command = [sys.executable, "-m", "tosaref", *arguments]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=environment, text=True, **options)


@pytest.mark.parametrize("words", [("run", "-o"), ("run", "--trace"), ("golden", "-o"), ("diff", "after.mlir", "-o")])
def test_a_disk_that_fills_within_an_array_leaves_nothing(tmp_path, words):
    def nearly_full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (140, 140))

    done = process(words[0], "before.mlir", *words[1:], tmp_path / "out", cwd=CASE, preexec_fn=nearly_full)
    assert (done.returncode, "cannot write" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_full_standard_output_is_status_2():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = process("verify", CASE / "before.mlir", stdout=full)
    assert (done.returncode, done.stderr) == (2, "usage: cannot write the report: No space left on device\n")


def test_help_to_a_full_standard_output_is_status_2():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = process("--help", stdout=full)
    assert (done.returncode, done.stderr) == (2, "usage: No space left on device\n")


def test_a_closed_pipe_keeps_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    done = process("verify", CASE / "after.mlir", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (3, "")


def test_what_standard_output_cannot_encode_is_escaped(tmp_path):
    done = process("verify", *written(tmp_path, größe=TEXT), encoding="ascii")
    assert (done.returncode, r"gr\xf6\xdfe.mlir is legal" in done.stdout) == (0, True)


def function(result, body, arguments=""):
    start = "%0 = arith.constant 0 : index\n%1 = arith.constant 1 : index\n%n = arith.constant 1000000000 : index"
    return f"func.func @main({arguments}) -> {result} {{\n{start}\n{body}\nreturn %r : {result}\n}}"


def shape(*sizes):
    values = f"dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
    return f"%s = tosa.const_shape {{values = {values}}} : () -> !tosa.shape<{len(sizes)}>\n"


ANY, ONE, VAST = "tensor<?x?xf32>", "tensor<1x1xf32>", "1000000000x1000000xf32"
TOO_LARGE = {
    "splat": function(f"tensor<{VAST}>", f"%r = arith.constant dense<1.0> : tensor<{VAST}>"),
    "argument": function(f"tensor<{VAST}>", "", f"%r: tensor<{VAST}>"),
    "vector": function(f"vector<{VAST}>", f"%r = vector.broadcast %x : f32 to vector<{VAST}>", "%x: f32"),
    "tile": function(
        ANY, shape(10**8, 10**8) + f"%r = tosa.tile %x, %s : ({ONE}, !tosa.shape<2>) -> {ANY}", f"%x: {ONE}"
    ),
    "empty": function(ANY, f"%r = tensor.empty(%n, %n) : {ANY}"),
    "alloc": function("memref<?x?xf32>", "%r = memref.alloc(%n, %n) : memref<?x?xf32>"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_tensor_past_the_limit_is_refused_before_it_is_allocated(tmp_path, name):
    status, text = said("run", *written(tmp_path, p=TOO_LARGE[name]))
    assert (status, "raise it with --max-tensor-bytes" in text) == (2, True)


def test_the_limit_on_tensors_is_exact(tmp_path):
    [program] = written(tmp_path, p=TEXT)
    assert [said("run", program, "--max-tensor-bytes", limit)[0] for limit in (5, 6)] == [2, 0]


@pytest.mark.parametrize(("rank", "status"), [(32, 0), (33, 2), (70, 2)])
@pytest.mark.parametrize("element", ["i1", "f32"])
def test_a_rank_past_32_is_refused(tmp_path, rank, element, status):
    type_ = f"tensor<{'1x' * rank}{element}>"
    assert said("run", *written(tmp_path, p=function(type_, "", f"%r: {type_}")))[0] == status


def test_a_vast_shape_with_no_elements_is_refused(tmp_path):
    type_ = "tensor<0x1000000000x1000000000x2xf16>"
    text = function(type_, f"%r = tosa.ceil %x : ({type_}) -> {type_}", f"%x: {type_}")
    assert said("run", *written(tmp_path, p=text))[0] == 2


def test_endless_recursion_is_stopped_by_the_limit_on_nesting(tmp_path):
    status, text = said("run", *written(tmp_path, p=function("i1", "%r = call @main() : () -> i1")))
    assert (status, "--max-nesting" in text) == (2, True)


B = "tensor<i1>"
GRAPH = f"{{ ^bb0(%a: {B}): tosa.yield %a : {B} }}"
ENDLESS = {
    "tosa": function(
        B, f'%t = arith.constant dense<true> : {B}\n%r = "tosa.while_loop"(%t) ({GRAPH}, {GRAPH}) : ({B}) -> {B}'
    ),
    "scf": function("i1", "%r = arith.constant true\nscf.while : () -> () { scf.condition(%r) } do { scf.yield }"),
    "cf": "func.func @main() { cf.br ^again\n^again: cf.br ^again }",
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_loop_is_stopped(tmp_path, name):
    status, text = said("run", *written(tmp_path, p=ENDLESS[name]), "--max-steps", 10_000)
    assert (status, "raise it with --max-steps" in text) == (5, True)


@pytest.mark.parametrize(
    "loop",
    [
        "scf.for %i = %0 to %vast step %1 {}",
        "affine.for %i = 0 to %vast {}",
        "affine.for %i = 0 to 9999 { affine.for %j = 0 to 9999 { affine.for %k = 0 to 9999 {} } }",
        "scf.forall (%i, %j) in (1000000, 1000000) {}",
        "scf.parallel (%i) = (%0) to (%vast) step (%1) {}",
        "affine.parallel (%i) = (0) to (1000000000000) {}",
    ],
)
def test_a_loop_that_cannot_finish_is_stopped_early(monkeypatch, loop):
    monkeypatch.setattr(budget, "GRACE_SHARE", 50_000)
    vast = "%vast = arith.constant 1000000000000 : index"  # Too many turns even for a nest that runs over lanes.
    with pytest.raises(tosaref.Error, match="a loop that needs more than the budget"):
        tosaref.parse(function("i1", f"{vast}\n{loop}\n%r = arith.constant true")).run()


def test_a_loop_that_cannot_finish_still_shows_an_early_fault():
    body = "scf.for %i = %0 to %n step %1 { %v = memref.load %r[%i] : memref<9xi8> }"
    with pytest.raises(tosaref.Error) as caught:
        tosaref.parse(function("memref<9xi8>", body, "%r: memref<9xi8>")).run(np.zeros(9))
    assert caught.value.verdict == "source-unpredictable"


@pytest.mark.parametrize(("sign", "first", "pair"), [("!", "i8", "({0}) -> ({0})"), ("#", "1", "[{0}, {0}]")])
def test_aliases_that_double_at_each_level_are_refused(tmp_path, sign, first, pair):
    lines = [f"{sign}a0 = {first}", *(f"{sign}a{n + 1} = {pair.format(f'{sign}a{n}')}" for n in range(60))]
    [program] = written(tmp_path, p="\n".join([*lines, "func.func @main() { return }"]))
    status, text = said("verify", program)
    assert status == 2 and "expands to more than" in text
