"""Runs a test under real lit, with the tools of release 22 and the substitutions of MLIR's integration tests."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import mlir_opt, tool

_LIBRARIES = ("mlir_runner_utils", "mlir_c_runner_utils")
_COMPLAINTS = (
    r"output \d+(?:\[[\d, ]*\])? is \S+, not \S+",
    r"element at index \d+ \(\S+\) does not match the expected \(\S+\)",
    r"out-of-bounds access detected|(?<=\| )result\[\d+\]: \w+=\S+",
    r"\^ \w.*",
    r"error: (?!command|no match|CHECK|'<).*",
)


@dataclass(frozen=True)
class Outcome:
    passed: bool
    log: str

    @property
    def failed_command(self):
        """The words of the first command that failed."""
        steps = self.log.split("# executed command: ")[1:]
        return next((step.partition("\n")[0].split() for step in steps if "# error: command failed" in step), [])

    @property
    def complaint(self):
        """What the driver, a check at run time or a tool said was wrong."""
        return next((found[0].strip() for pattern in _COMPLAINTS if (found := re.search(pattern, self.log))), "")


def lit(text, first=()):
    """Tools are looked for in the folders `first`, before those of release 22."""
    tool("FileCheck-22")
    tool("mlir-runner-22")
    root = Path(mlir_opt(22)).resolve().parents[1]
    libraries = [(f"%{name}", str(next(root.glob(f"lib/lib{name}.so*")))) for name in _LIBRARIES]
    path = os.pathsep.join(map(str, (*first, root / "bin", os.environ["PATH"])))
    with TemporaryDirectory() as folder:
        Path(folder, "test.mlir").write_text(text)
        Path(folder, "lit.cfg").write_text(
            "import lit.formats\n"
            "config.name, config.suffixes, config.test_format = 'case', ['.mlir'], lit.formats.ShTest()\n"
            f"config.environment['PATH'] = {path!r}\n"
            f"config.substitutions += {libraries!r}\n"
        )
        command = [sys.executable, tool(root / "bin/lit"), "-v", "-j1", "test.mlir"]
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, check=False).stdout
    assert re.search("^(PASS|FAIL): case", log, re.MULTILINE), log
    return Outcome("PASS: case" in log, log)
