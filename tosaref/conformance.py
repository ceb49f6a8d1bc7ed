"""tosaref as a system under test for Arm's conformance runner: `--sut-module tosaref.conformance`."""

from __future__ import annotations

from pathlib import Path

from tosa_tools.runner.tosa_test_runner import TosaTestRunner

from tosaref.files import load
from tosaref.files.arrays import write_array
from tosaref.files.descriptions import read_description
from tosaref.files.given import given_inputs
from tosaref.files.names import output_names
from tosaref.ir import Error, UsageError

_Result = TosaTestRunner.TosaGraphResult
_RESULTS = {"source-error": _Result.TOSA_ERROR, "source-unpredictable": _Result.TOSA_UNPREDICTABLE}


class TosaSUTRunner(TosaTestRunner):  # type: ignore[misc]
    """The runner makes one for each test, and judges the files that it writes with Arm's own verifier."""

    def runTestGraph(self) -> tuple[int, str | None]:
        try:
            _run(self.descFilePath)
        except Error as error:
            return _RESULTS.get(error.verdict, _Result.OTHER_ERROR), f"{error.verdict}: {error}"
        return _Result.TOSA_VALID, None


def _run(test: Path) -> None:
    files = read_description(test).outputs
    function = load(test, spec="1.1", strict=True).function
    outputs = function.run(given_inputs(function, [test]))
    by_name = {name: output for names, output in zip(output_names(function), outputs) for name in names}
    for name, file in files.items():
        if name not in by_name:
            raise UsageError(f"{test} names the output {name!r}, which the graph lacks")
        write_array(file, by_name[name])
