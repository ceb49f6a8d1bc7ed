import subprocess

import pytest
from command import reported, said
from tools import mlir_opt, tool
from workflows.test_logs import RIGHT, WRONG, dump, function, module

from tosaref.workflows.bisect.dump_files import read_dumps
from tosaref.workflows.bisect.printouts import dumps

UNKNOWN, OTHER = (RIGHT.replace("arith.addi %arg0, %arg0 :", f"{name} %arg0 :") for name in ("my.double", "my.twice"))
CPU = (
    "--iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu --iree-llvmcpu-target-cpu=generic"
)
MODEL = """func.func @main(%a: tensor<4x8xi32>, %b: tensor<4x8xi32>) -> tensor<4x8xi32> {
  %0 = "tosa.maximum"(%a, %b) : (tensor<4x8xi32>, tensor<4x8xi32>) -> tensor<4x8xi32>
  return %0 : tensor<4x8xi32>
}
"""


@pytest.fixture
def bisected(tmp_path):
    def run(before, files, *logs):
        for name, text in {"before.mlir": before, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        given = [word for name in logs or files for word in ("--log", tmp_path / name)]
        return reported("bisect", tmp_path / "before.mlir", *given, "--runs", 2)[1]

    return run


def test_every_dump_is_judged_unchanged_or_passed_over_with_a_reason(bisected):
    texts = [module(RIGHT), module(RIGHT), function("stranger"), module(UNKNOWN), module(OTHER)]
    report = bisected(RIGHT, {"log": "".join(map(dump, "abcde", texts))})
    assert [(stage["pass"], stage["verdict"], "reason" in stage) for stage in report["stages"]] == [
        ("a", "ok", False),
        ("b", "unchanged", False),
        ("c", "skipped", True),
        ("d", "unsupported", True),
        ("e", "unsupported", True),
    ]
    assert [(each["from"], each["to"]) for each in report["unseen"]] == [("c", "e")]
    assert "my.double" in report["findings"][0]["message"]


def test_a_source_that_cannot_be_run_gives_way_to_the_first_dump_that_can(bisected):
    start = dump("a", OTHER) + dump("b", RIGHT)
    assert bisected(UNKNOWN, {"log": start + dump("c", WRONG)})["pass"] == "c"
    report = bisected(UNKNOWN, {"log": start + dump("c", module(RIGHT))})
    assert report["verdict"] == "unsupported"
    assert [stage["verdict"] for stage in report["stages"]] == ["unsupported", "reference", "ok"]


def test_a_dump_that_has_no_place_in_the_module_stays_a_suspect(bisected):
    log = dump("a", "my.setup {\n}\n") + dump("b", RIGHT.replace("%0", "%1")) + dump("c", module(WRONG))
    assert bisected(RIGHT, {"log": log})["suspects"] == ["a", "c"]


def test_a_tree_of_dumps_is_read_in_the_order_of_its_counts(bisected):
    files = {
        "tree/builtin_module_m/9_a.mlir": dump("a", module(RIGHT)),
        "tree/builtin_module_m/func_func_main/9_9_b.mlir": dump("b", RIGHT),
        "tree/builtin_module_m/func_func_main/9_10_c.mlir": dump("c", WRONG),
        "tree/builtin_module_m/10_d.mlir": dump("d", module(WRONG)),
    }
    report = bisected(RIGHT, files, "tree")
    assert ([stage["pass"] for stage in report["stages"]], report["pass"]) == (list("abcd"), "c")


def test_a_real_tree_has_the_order_of_the_log(tmp_path):
    pipeline = "builtin.module(func.func(cse),symbol-dce,func.func(canonicalize,sccp),inline,func.func(cse))"
    command = [mlir_opt(22), f"--pass-pipeline={pipeline}", "--mlir-print-ir-after-all"]
    log = subprocess.run(command, input=RIGHT, text=True, capture_output=True, check=True).stderr
    subprocess.run([*command, f"--mlir-print-ir-tree-dir={tmp_path}"], input=RIGHT, text=True, check=True)
    assert [each.name for each in read_dumps([tmp_path], True)[0]] == [each.name for each in dumps(log)[0]]


def test_phases_are_read_by_their_numbers_or_as_given(bisected):
    files = {"p/m.10.hal.mlir": module(WRONG), "p/m.2.abi.mlir": module(RIGHT), "p/m.6.flow.mlir": module(WRONG)}
    assert bisected(RIGHT, files, "p")["pass"] == "flow"
    assert bisected(RIGHT, files)["pass"] == "hal"


def test_a_fault_in_a_dispatch_is_traced_to_its_pass_and_its_source_operator(bisected):
    flags = [f"--mlir-print-{flag}" for flag in ("ir-after-all", "ir-after-change", "debuginfo")]
    command = [tool("iree-compile"), "-", *CPU.split(), *flags, "--compile-to=executable-targets"]
    log = subprocess.run(command, input=MODEL, text=True, capture_output=True, check=True).stderr
    right, title, rest = log.partition(": iree-codegen-generic-vectorization")
    report = bisected(MODEL, {"log": right + title + rest.replace("arith.maxsi", "arith.minsi")})
    assert report["pass"] == report["stages"][report["position"] - 1]["pass"] == title[2:]
    assert report["dispatch"].startswith("main_dispatch_0")
    assert [each["op"] for each in report["operators"]] == ["tosa.maximum"]
    assert len(report["stages"]) == log.count("IR Dump")


def test_iree_compile_is_run_for_its_log_and_a_bad_flag_is_the_users(tmp_path):
    (tmp_path / "model.mlir").write_text(MODEL)
    run = ("bisect", tmp_path / "model.mlir", "--runs", 2, "--opt")
    _, report = reported(*run, f"{tool('iree-compile')} --compile-to=input")
    assert report["verdict"] == "ok"
    assert "tosa-to-linalg" in [stage["pass"] for stage in report["stages"]]
    assert said(*run, f"{tool('iree-compile')} --no-such-flag")[0] == 2
