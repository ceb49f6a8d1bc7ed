"""Checks the finding of every case folder against Arm's model, `mlir-runner-22` and the compiler's own exit status.

    python benchmarks/confirm.py DIR...

A wrong value is confirmed if a peer agrees with tosaref on the source, and a peer gives the wrong value for the output.
"upgraded" marks IR that release 22 cannot read as written, so that tosaref respelled it. Exits 1 on a contradiction.
"""

import argparse
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from peers import FAILURES, RELEASE, NativeError, has_tosa, lower_and_run, optimized, run_in_arms_model

from tosaref.compare.comparison import compare
from tosaref.compare.device_outputs import check_outputs
from tosaref.compare.outputs import Criteria
from tosaref.compare.trial import Trial
from tosaref.compilers.opt import Exit
from tosaref.files import load
from tosaref.files.case_folder import Case
from tosaref.files.folders import numbered
from tosaref.files.given import given_inputs
from tosaref.ir import Error, UnpredictableError
from tosaref.text import text_of
from tosaref.workflows.replay import case_folders

CONFIRMED, CONTRADICTED, UNKNOWN = "confirmed", "contradicted", "cannot run"
TIMEOUT = 30


@dataclass(frozen=True)
class Evidence:
    status: str
    reason: str


def cause(error):
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line.partition("error: ")[2] for line in lines if "error: " in line), lines[0])[:90]


def for_release_22(program):
    """The text, and a remark if tosaref had to respell it."""
    try:
        return optimized(program.source.text), ""
    except NativeError:
        if program.release >= RELEASE:
            raise
        return optimized(text_of(program.module, program.registry)), " (upgraded)"


def identical(first, second):
    """Bit for bit, but for the payloads of NaNs."""

    def bits(array):
        return np.where(array != array, np.full_like(array, np.nan), array) if array.dtype.kind in "fV" else array

    return len(first) == len(second) and all(
        a.shape == b.shape and bits(a).tobytes() == bits(b).tobytes() for a, b in zip(first, second)
    )


def peer_results(program, inputs, like):
    """(peer, outputs or the error, whether it has the last word). Release 22's lowering of TOSA is itself a suspect."""
    try:
        text, remark = for_release_22(program)
    except FAILURES as error:
        yield "mlir-opt", error, False
        return
    peers = {"Arm": lambda: run_in_arms_model(text, inputs, like)} if has_tosa(text) and like else {}
    peers["runner"] = lambda: lower_and_run(text, inputs, timeout=TIMEOUT)
    for name, run in peers.items():
        try:
            yield name + remark, run(), name == "Arm" or not has_tosa(text)
        except (*FAILURES, Error) as error:
            yield name + remark, error, False


def value_evidence(program, inputs, rejected=None):
    """Does a peer give what tosaref gives? With `rejected`, it must also be a value that the source does not permit."""
    ours, remarks, status = program.function.run(inputs), [], UNKNOWN
    for peer, theirs, decisive in peer_results(program, inputs, ours):
        if isinstance(theirs, Exception):
            remarks.append(f"{peer} cannot: {cause(theirs)}")
            continue
        same = identical(ours, theirs)
        if not same and check_outputs(program.function, inputs, theirs).verdict != "ok":
            remarks.append(f"{peer} disagrees")
        elif rejected and not rejected(ours, theirs):
            remarks.append(f"{peer} gives a value that is not known to be wrong")
            continue
        else:
            agrees = f"{peer} agrees{'' if same else ' within the accuracy rules'}"
            return Evidence(CONFIRMED, "; ".join([*remarks, agrees]))
        if decisive:
            status = CONTRADICTED
            break
    return Evidence(status, "; ".join(remarks))


def undefined_evidence(after, inputs, rejected):
    """Undefined behaviour may give the right value by luck, so nothing contradicts it."""
    text, remark = for_release_22(after)
    for level in (0, 3):
        try:
            outputs = lower_and_run(text, inputs, optimization=level, timeout=TIMEOUT)
        except NativeError as error:
            if isinstance(error.__cause__, UnpredictableError):
                return Evidence(CONFIRMED, f"runner{remark} crashes at -O{level}")
            raise
        if rejected(None, outputs):
            return Evidence(CONFIRMED, f"runner{remark} gives a wrong value at -O{level}")
    return Evidence(UNKNOWN, f"the undefined behaviour does not show in the runner{remark}")


def wrong_value(folder, case):
    options = {"entry": case.entry, "release": case.release}
    options["allow_unpredictable"] = "--allow-unpredictable" in case.flags
    before, after = (load(folder / name, **options) for name in ("before.mlir", "after.mlir"))
    criteria = Criteria("--ignore-types" in case.flags, case.number("--rtol"), case.number("--atol"))
    paths = numbered(folder, "input")
    comparison = compare(before, after, Trial(paths or None, criteria=criteria))
    if comparison.report.verdict == "invalid-ir":
        return {"invalid output": failed_compilation(folder, case)}
    if comparison.report.status != 1:
        return {"tosaref": Evidence(UNKNOWN, f"its verdict is {comparison.report.verdict}")}
    inputs = given_inputs(before.function, paths or comparison.inputs or [])
    expected = before.function.run(inputs)

    def rejected(ours, theirs):
        if len(theirs) != len(expected) or identical(expected, theirs):
            return False
        if ours and identical(ours, theirs):
            return True
        return check_outputs(before.function, inputs, theirs, criteria).verdict == "mismatch"

    source = value_evidence(before, inputs)
    try:
        output = value_evidence(after, inputs, rejected)
    except UnpredictableError:
        output = attempt(undefined_evidence, after, inputs, rejected)
    except Error as error:
        output = Evidence(UNKNOWN, cause(error))
    return {"source": source, "output": output}


def failed_compilation(folder, case):
    if case.release is None or case.pipeline is None:
        return Evidence(UNKNOWN, "the case names no release or no pipeline")
    tool, source = f"mlir-opt-{case.release}", (folder / "before.mlir").read_text("utf-8-sig")

    def call(text, *options):
        done = subprocess.run(
            [tool, *options], input=text, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT, check=False
        )
        return Exit(done.returncode, done.stdout, done.stderr)

    if (read := call(source)).status and not read.crashed:
        return Evidence(UNKNOWN, f"{tool} refuses the source: {cause(read.first_error)}")
    pipeline = f"--pass-pipeline={case.pipeline}"
    if (done := call(source, pipeline)).crashed:
        return Evidence(CONFIRMED, f"{tool} crashes with status {done.status}")
    if done.status and call(source, pipeline, "--verify-each=false").status == 1:
        return Evidence(UNKNOWN, f"{tool} fails without its verifier too, as if declining: {cause(done.first_error)}")
    if case.kind == "crash":
        return Evidence(CONTRADICTED, f"{tool} does not crash")
    if done.status or (done := call(done.out)).status:
        return Evidence(CONFIRMED, f"{tool} refuses its own output: {cause(done.first_error)}")
    return later_refusal(tool, case.release, folder)


def later_refusal(tool, release, folder):
    """A verifier accepts much that is illegal. Release 22's is stricter, and so is Arm's model."""
    before, after = (load(folder / name, release=release) for name in ("before.mlir", "after.mlir"))
    source, _ = for_release_22(before)
    try:
        output, _ = for_release_22(after)
    except NativeError as error:
        if not re.search(r"error: '[\w.]+' op ", str(error)):
            return Evidence(UNKNOWN, f"{tool} succeeds, and release 22 cannot read its output: {cause(error)}")
        return Evidence(CONFIRMED, f"{tool} succeeds; release 22 takes the source but not the output: {cause(error)}")
    if inputs := numbered(folder, "input"):
        inputs = given_inputs(before.function, inputs)
        like = before.function.run(inputs)
        if has_tosa(output) and run_in_arms_model(source, inputs, like):
            try:
                run_in_arms_model(output, inputs, like)
            except FAILURES as error:
                return Evidence(CONFIRMED, f"{tool} succeeds; Arm runs the source but not the output: {cause(error)}")
    return Evidence(UNKNOWN, f"{tool} succeeds, and no verifier refuses its output")


def attempt(check, *arguments):
    try:
        return check(*arguments)
    except (*FAILURES, Error, OSError) as error:
        return Evidence(UNKNOWN, cause(error))


def evidence(folder):
    case = Case.read(folder)
    if case.kind in ("invalid-ir", "crash"):
        return failed_compilation(folder, case)
    parts = wrong_value(folder, case)
    status = next(s for s in (CONTRADICTED, UNKNOWN, CONFIRMED) if s in {part.status for part in parts.values()})
    return Evidence(status, ". ".join(f"{name}: {part.reason}" for name, part in parts.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("roots", nargs="+", type=Path, metavar="DIR")
    try:
        folders = case_folders(parser.parse_args().roots)
    except Error as error:
        parser.error(error.message)
    counts = Counter()
    print("| case | evidence | result |\n|---|---|---|")
    for folder in folders:
        found = attempt(evidence, folder)
        counts[found.status] += 1
        print(f"| {folder.absolute().name} | {found.reason} | {found.status} |", flush=True)
    print("\n" + ", ".join(f"{counts[status]} {status}" for status in (CONFIRMED, CONTRADICTED, UNKNOWN)))
    return int(counts[CONTRADICTED] > 0)


if __name__ == "__main__":
    sys.exit(main())
