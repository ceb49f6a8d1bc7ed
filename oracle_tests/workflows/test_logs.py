import subprocess

import pytest
from command import reported, said
from tools import mlir_opt

from tosaref.workflows.bisect.logs import UNNAMED, stages

T = "tensor<4xi32>"


def function(name="main", op="addi", callee=None):
    line = f"call @{callee}(%arg0) : ({T}) -> {T}" if callee else f"arith.{op} %arg0, %arg0 : {T}"
    return f"func.func @{name}(%arg0: {T}) -> {T} {{\n  %0 = {line}\n  return %0 : {T}\n}}\n"


def module(*functions):
    return "module {\n" + "".join(f"  {line}\n" for line in "".join(functions).splitlines()) + "}\n\n"


def dump(name, text, when="After"):
    return f"// -----// IR Dump {when} {name.title()} ({name}) //----- //\n{text}\n"


RIGHT, WRONG = function(), function(op="subi")
CRASH = "PLEASE submit a bug report\nStack dump:\n0.\tProgram arguments: opt\n #0 0x00007f main\n"


@pytest.fixture
def bisected(tmp_path):
    def run(log, before=None, *options):
        (tmp_path / "dump.log").write_bytes(log.encode())
        (tmp_path / "before.mlir").write_text(before or "")
        source = [tmp_path / "before.mlir"] if before else []
        _, report = reported("bisect", *source, "--log", tmp_path / "dump.log", "--runs", 3, *options)
        return report["verdict"], report.get("pass")

    return run


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("CSE", "CSE"),
        ("CSE (cse)", "cse"),
        ("CSEPass: cse", "cse"),
        ("Canonicalizer: canonicalize{top-down=true  max-iterations=10}", "canonicalize"),
        ("(anonymous namespace)::Mine (my-pass) ('func.func' operation: @main)", "my-pass"),
        ("mlir::Mine ('builtin.module' operation)", "mlir::Mine"),
        ("TosaToArith Failed (tosa-to-arith)", "tosa-to-arith"),
    ],
)
def test_the_pass_is_named_by_its_argument_or_else_its_class(title, name):
    assert [stage.name for stage in stages(f"// -----// IR Dump After {title} //----- //\n{RIGHT}\n", RIGHT)] == [name]


@pytest.mark.parametrize("before", [None, RIGHT])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_other_output_between_dumps_is_passed_over(bisected, before, newline):
    noise = "a.mlir:2:3: warning: odd {\n  %0 = foo {\n  ^\n}\n"
    log = noise + dump("a", RIGHT) + noise + dump("b", module(RIGHT)) + dump("c", WRONG) + noise + dump("d", WRONG)
    assert bisected(log.replace("\n", newline), before) == ("mismatch", "c")


def test_only_a_source_shows_that_the_first_pass_is_wrong(bisected):
    log = dump("a", WRONG) + dump("b", module(WRONG))
    assert bisected(log, RIGHT) == ("mismatch", "a")
    assert bisected(log) == ("ok", None)


def test_a_lone_dump_is_not_compared_with_itself(bisected):
    assert bisected(dump("a", RIGHT)) == ("inconclusive", None)


@pytest.mark.parametrize("with_source", [False, True])
def test_functions_that_go_through_a_pipeline_in_turn_make_one_stage_for_each_pass(bisected, with_source):
    caller, right, wrong = function(callee="f"), function("f"), function("f", "subi")
    log = "".join(dump(*each) for each in zip("abcabc", [caller] * 3 + [right, wrong, wrong]))
    assert [stage.name for stage in stages(log)] == ["a", "b", "c"]
    assert bisected(log, f"// func.func @f(\n{caller}{right}" if with_source else None) == ("mismatch", "b")


def test_a_dump_before_a_pass_shows_the_work_of_the_last(bisected):
    log = dump("a", module(RIGHT), "Before") + dump("b", RIGHT, "Before") + dump("c", WRONG, "Before")
    assert bisected(log) == ("mismatch", "b")


def test_a_change_between_dumped_passes_is_blamed_on_none_of_them(bisected):
    log = dump("a", RIGHT, "Before") + dump("a", RIGHT) + dump("c", WRONG, "Before") + dump("c", WRONG)
    assert [stage.name for stage in stages(log)] == ["a", UNNAMED, "c"]
    assert bisected(log) == ("mismatch", None)


def test_a_log_that_is_cut_off_is_never_ok_but_shows_an_earlier_fault(bisected):
    cut = dump("c", RIGHT)[:-20]
    assert bisected(dump("a", RIGHT) + dump("b", RIGHT) + cut) == ("inconclusive", None)
    assert bisected(dump("a", RIGHT) + dump("b", WRONG) + cut) == ("mismatch", "b")


def test_a_crash_is_blamed_only_on_a_pass_that_is_known_to_have_begun(bisected):
    assert bisected(dump("a", RIGHT) + CRASH) == ("compiler-crash", None)
    assert bisected(dump("a", RIGHT, "Before") + dump("b", RIGHT, "Before") + CRASH) == ("compiler-crash", "b")


def test_the_ir_that_a_failed_pass_leaves_is_not_held_against_it(bisected):
    failed = f"a.mlir:1:1: error: failed to legalize\n// -----// IR Dump After B Failed (b) //----- //\n{WRONG}\n"
    assert bisected(dump("a", RIGHT) + failed, RIGHT) == ("declined", None)


def test_the_module_of_a_kernel_is_not_compared_with_the_source(bisected):
    log = dump("a", module(RIGHT)) + dump("b", module(function("kernel", "subi"))) + dump("c", module(RIGHT))
    assert bisected(log) == ("ok", None)


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        (dump("a", RIGHT.replace("arith.addi %arg0, %arg0", "arith.constant dense_resource<__elided__>")), "elide-"),
        (RIGHT, "--mlir-print-ir-after-all"),
    ],
)
def test_a_log_that_cannot_serve_says_how_to_dump_again(tmp_path, log, advice):
    (tmp_path / "dump.log").write_text(log)
    status, text = said("bisect", "--log", tmp_path / "dump.log")
    assert status == 2
    assert advice in text


NEGATE = """
func.func @other(%x: tensor<2xi32>) -> tensor<2xi32> {
  %0 = "tosa.add"(%x, %x) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}
func.func @main(%x: tensor<64xi16>) -> tensor<64xi16> {
  %0 = "tosa.negate"(%x) : (tensor<64xi16>) -> tensor<64xi16>
  return %0 : tensor<64xi16>
}"""


@pytest.mark.parametrize(
    "flags",
    [
        "after-all",
        "before-all",
        "before-all after-all",
        "after-all after-change",
        "after-all module-scope",
    ],
)
@pytest.mark.parametrize("release", [13, 14, 15, 16, 19])
def test_real_logs_show_the_pass_that_wraps_a_negation(bisected, release, flags):
    old = release < 15
    source = NEGATE.replace("func.func", "func") if old else NEGATE
    lowering = "tosa-to-linalg-on-tensors" if release == 13 else "tosa-to-linalg"
    anchor = {13: "func", 14: "builtin.func"}.get(release, "func.func")
    pipeline = f"{anchor}(cse,{lowering},canonicalize),symbol-dce"
    command = [mlir_opt(release), f"--pass-pipeline={pipeline if release < 16 else f'builtin.module({pipeline})'}"]
    command += [f"--{'' if old else 'mlir-'}print-ir-{flag}" for flag in flags.split()]
    command += ["--mlir-disable-threading"] if "scope" in flags else ["--mlir-print-debuginfo"]
    done = subprocess.run(
        command, input=source, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True
    )
    name = {13: "TosaToLinalgOnTensors", 14: "TosaToLinalg"}.get(release, lowering)
    assert bisected(done.stdout, source, "--runs", 30) == ("mismatch", name)
    if "change" not in flags:
        assert bisected(done.stdout, None, "--runs", 30) == ("mismatch", name)


@pytest.mark.parametrize(
    "form",
    [
        "2026-01-02T03:04:{n:02}.1234567Z {}",
        "# | {}",
        "12: {}",
        "E   {}",
        "    {}",
        "[{n:3}.5] {}",
        "\x1b[1m{}\x1b[0m\r",
    ],
)
@pytest.mark.parametrize("stray", ["", "[ 50%] Building a.o {\n", "a.mlir:2:3: warning: odd\n  %0 = foo\n  ^\n"])
def test_a_prefixed_log_with_stray_lines_gives_the_same_stages(form, stray):
    log = dump("first", RIGHT) + dump("second", stray + module(WRONG).replace("    return", f"{stray}    return"))
    saved = "".join(form.format(line, n=n).rstrip(" ") + "\n" for n, line in enumerate(log.splitlines()))
    assert [(stage.name, stage.text.strip()) for stage in stages(saved, RIGHT)] == [
        ("first", RIGHT.strip()),
        ("second", module(WRONG).strip()),
    ]


def test_the_first_header_may_follow_the_name_of_an_exception(bisected):
    lines = (dump("first", WRONG) + dump("second", WRONG)).splitlines()
    assert bisected("E   RuntimeError: " + "\nE     ".join(lines) + "\n", RIGHT) == ("mismatch", "first")


BLOB = '{-#\n  dialect_resources: { builtin: { w: "0x0400000001000000020000000300000004000000" } }\n#-}\n'


def weighted(op):
    constant = f"  %w = arith.constant dense_resource<w> : {T}\n"
    return function(op=op).replace("  %0", constant + "  %0", 1).replace("%arg0, %arg0", "%arg0, %w")


@pytest.mark.parametrize("wrap", [str, module])
@pytest.mark.parametrize("given", [True, False])
def test_resources_come_from_the_source_or_an_earlier_dump(bisected, wrap, given):
    log = dump("second", wrap(weighted("addi"))) + dump("third", wrap(weighted("subi")))
    earlier = "" if given else dump("first", module(weighted("addi")) + BLOB)
    assert bisected(earlier + log, weighted("addi") + BLOB if given else None) == ("mismatch", "third")


def test_a_log_cut_off_in_its_resources_is_not_ok(bisected):
    log = dump("first", module(weighted("addi")) + BLOB[:60])
    assert bisected(log, weighted("addi") + BLOB)[0] == "inconclusive"


def test_the_aliases_of_a_replaced_function_do_not_pile_up():
    found = stages(dump("cse", "#map = affine_map<(d0) -> (d0)>\n" + RIGHT) * 3, RIGHT)
    assert [stage.text.count("affine_map") for stage in found] == [1, 1, 1]
