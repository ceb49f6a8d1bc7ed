"""The bugs that the fuzzer found stay found."""

from command import FIXTURES, said
from tools import mlir_opt

BUGS = FIXTURES / "bugs"


def test_each_recorded_output_is_judged_wrong():
    status, text = said("replay", BUGS)
    assert status == 0, text
    assert text.count("mismatch") >= 25


def test_release_22_still_has_its_bugs():
    # A crash may come from corrupted memory, and then depends on the machine.
    cases = [case for case in BUGS.iterdir() if not case.name.startswith("iree-") and not case.name.endswith("-crash")]
    status, text = said("replay", *cases, "--opt", mlir_opt(22))
    assert status == 0, text
    assert f"all {len(cases)} verdicts" in text
