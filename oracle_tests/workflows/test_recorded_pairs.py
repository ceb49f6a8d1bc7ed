"""Both evaluators give identical results on recorded compilations, whatever the inputs. No compiler is needed."""

import json
from pathlib import Path

import numpy as np
import pytest
from agreement import Disagreement, assert_agreement
from hypothesis import Phase, assume, find, given, settings

import tosaref
from tosaref.generate.programs import RandomChoices
from tosaref.generate.programs.arrays import array
from tosaref.generate.values import Source
from tosaref.ir import I32, Domain
from tosaref.strategies import inputs

FIXTURES = Path(__file__).parents[2] / "fixtures"
LOWERINGS = sorted(f"lowerings/{folder.name}" for folder in (FIXTURES / "lowerings").iterdir())
FAULTS = {
    "select-broadcast-rank": ({"invalid-ir"}, "linalg.generic"),
    "mul-zero-fold-shape": ({"invalid-ir"}, "tosa.const"),
    "vectorize-broadcast-shape": ({"invalid-ir"}, "vector.broadcast"),
    "table-i8-offset": ({"values", "undefined-behavior"}, ""),
    "table-i8-offset-long-table": ({"values", "undefined-behavior"}, ""),
    "reshape-quantized-type-dropped": ({"invalid-ir"}, "!quant.uniform"),
}
ZERO_FOLD = pytest.mark.xfail(raises=Disagreement, reason="float x * 0 is folded to 0, also for NaN and infinity")


def check(case, compiled, only=lambda arrays: True):
    release = json.loads((FIXTURES / case / "case.json").read_text())["release"]
    before, after = (tosaref.load(FIXTURES / case / name, release=release) for name in ("before.mlir", compiled))

    @settings(phases=[Phase.generate, Phase.shrink], report_multiple_bugs=False)
    @given(inputs(before))
    def compiling_kept_the_meaning(arrays):
        assume(only(arrays))
        assert_agreement(before, after, arrays)

    compiling_kept_the_meaning()


@pytest.mark.parametrize("case", LOWERINGS)
def test_a_right_lowering_gives_identical_results(case):
    check(case, "after.mlir")


@pytest.mark.parametrize("case", sorted({*FAULTS, "reshape-quantized-fold"} - {"mul-zero-fold-shape"}))
def test_the_fix_of_a_founding_bug_gives_identical_results(case):
    check(case, "fixed.mlir")


def test_the_fixed_fold_of_a_product_with_zero_is_right_for_finite_positive_factors():
    check("mul-zero-fold-shape", "fixed.mlir", lambda arrays: (np.isfinite(arrays) & ~np.signbit(arrays)).all())


@ZERO_FOLD
@pytest.mark.parametrize(
    ("case", "compiled"), [("mul-zero-fold-shape", "fixed.mlir"), ("miscompiles/mul-zero-fold", "after.mlir")]
)
def test_a_folded_product_with_zero_gives_identical_results(case, compiled):
    # The sign of a zero is left out, so that only a lost NaN can fail.
    check(case, compiled, lambda arrays: not np.signbit(arrays).any())


@pytest.mark.parametrize("case", FAULTS)
def test_a_founding_bug_is_found_and_its_inputs_shrink(case):
    with pytest.raises(Disagreement) as caught:
        check(case, "after.mlir")
    kinds, culprit = FAULTS[case]
    assert caught.value.kind in kinds and culprit in caught.value.detail
    assert all(len(np.unique(first)) <= 2 for first in caught.value.inputs[:1])


@pytest.mark.parametrize("wanted", [np.isnan, np.isneginf, lambda x: (x == 0) & np.signbit(x)])
def test_inputs_hold_special_floats(wanted):
    program = tosaref.load(FIXTURES / "lowerings/mul-bf16/before.mlir")
    find(inputs(program), lambda arrays: wanted(arrays[0]).any())


def test_inputs_keep_a_shift_in_its_legal_range():
    @given(inputs(tosaref.load(FIXTURES / "lowerings/mul-run-time-shift/before.mlir")))
    def legal(arrays):
        assert 0 <= arrays[2].item() <= 63

    legal()


def test_indices_that_must_be_distinct_are():
    source = Source(I32, Domain(0, 4, distinct=True), np.zeros(1), finite=False)
    rows = [row for seed in range(20) for row in array(RandomChoices(seed), source, (2, 4)).tolist()]
    assert all(len(set(row) & set(range(5))) == 4 for row in rows)
