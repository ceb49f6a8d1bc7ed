"""`tosaref.testing`, as a user's test suite meets it."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from command import FIXTURES
from tools import mlir_opt

import tosaref
from tosaref.testing import assert_as_recorded, assert_case_preserved, assert_preserves, assert_refines, each_case

TABLE = FIXTURES / "table-i8-offset"
FOLD = FIXTURES / "bugs" / "cast-fold-bool-to-float"


def python(*arguments, folder=None):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def test_plain_import_reaches_testing_and_strategies_but_loads_neither():
    done = python(
        "-c",
        "import sys, tosaref\n"
        "assert not {'pytest', 'hypothesis', 'tosaref.testing'} & set(sys.modules)\n"
        "tosaref.testing.assert_preserves\n"
        "assert 'pytest' not in sys.modules\n"
        "tosaref.strategies.inputs\n"
        "assert not hasattr(tosaref, 'tests')",
    )
    assert done.returncode == 0, done.stderr


def test_a_correct_pair_passes_and_a_wrong_one_fails_with_the_whole_report():
    assert assert_refines(TABLE / "before.mlir", TABLE / "fixed.mlir").verdict == "ok"
    with pytest.raises(AssertionError, match=r"^undefined-behavior") as failure:
        assert_refines(TABLE / "before.mlir", TABLE / "after.mlir")
    assert str(failure.value) == str(tosaref.diff(TABLE / "before.mlir", TABLE / "after.mlir"))


def test_given_inputs_are_the_only_ones_tried():
    # With a constant table and no negative index, the missing offset cannot show.
    assert_refines(TABLE / "before.mlir", TABLE / "after.mlir", [np.arange(6), np.zeros(256)])


def test_what_cannot_be_judged_fails_too():
    unknown = tosaref.parse('func.func @main() -> i8 { %0 = "onnx.Size"() : () -> i8\n return %0 : i8 }')
    with pytest.raises(AssertionError, match=r"^unsupported"):
        assert_refines(unknown, unknown)
    with pytest.raises(AssertionError, match=r"^usage: cannot find the compiler"):
        assert_preserves(TABLE / "before.mlir", opt="no-such-opt")
    with pytest.raises(AssertionError, match=r"^usage: cannot find the compiler"):
        assert_case_preserved(TABLE, opt="no-such-opt")


def test_only_the_pipeline_with_the_bug_fails():
    opt = mlir_opt(22)
    assert_preserves(FOLD / "before.mlir", opt=opt, pipeline="cse")
    assert_case_preserved(FOLD, opt=opt, pipeline="cse")
    with pytest.raises(AssertionError, match=r"^mismatch"):
        assert_preserves(FOLD / "before.mlir", opt=opt, pipeline="canonicalize")
    with pytest.raises(AssertionError, match=r"^mismatch"):
        assert_case_preserved(FOLD, opt=opt)


def test_a_case_that_is_not_as_recorded_or_has_nothing_to_judge_fails(tmp_path):
    case = shutil.copytree(TABLE, tmp_path / "case")
    assert_as_recorded(case)
    (case / "case.json").write_text(json.dumps({"release": 13, "pipeline": None, "kind": "allowed"}))
    with pytest.raises(AssertionError, match="should be not wrong"):
        assert_as_recorded(case)
    (case / "before.mlir").unlink()
    with pytest.raises(AssertionError, match=r"^inconclusive"):
        assert_as_recorded(case)


def test_pytest_gets_one_test_for_each_case_named_by_its_path(tmp_path):
    shutil.copytree(FOLD, tmp_path / "cases" / "folds" / "cast")
    shutil.copytree(FIXTURES / "lowerings" / "mul-shift", tmp_path / "cases" / "mul")
    (tmp_path / "test_mine.py").write_text(
        "import tosaref\n"
        "@tosaref.testing.each_case('cases')\n"
        "def test_case(case):\n"
        f"    tosaref.testing.assert_case_preserved(case, opt={mlir_opt(22)!r})\n"
    )
    shown = python("-m", "pytest", "-v", folder=tmp_path).stdout
    assert "test_case[folds/cast] FAILED" in shown and "test_case[mul] PASSED" in shown
    assert "AssertionError: mismatch" in shown and "testing.py" not in shown


def test_a_folder_without_cases_is_an_error(tmp_path):
    with pytest.raises(tosaref.Error, match=r"there is no case\.json"):
        each_case(tmp_path)
    with pytest.raises(tosaref.Error, match="is not a folder"):
        each_case(tmp_path / "missing")
