"""Checks the finding of every case folder without tosaref's evaluators: under lit, and against Arm's model.

    python benchmarks/confirm.py [--write] DIR...

A wrong value is confirmed if the case's test fails on what it executes, and the source gives the expected values: in
Arm's model, or under the same driver without the passes. A crash or invalid IR is confirmed if the test fails on the
compiler's own word. Exits 1 on a contradiction.
"""

import argparse
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from peers import FAILURES, has_tosa, lit, optimized, run_in_arms_model

from tosaref import parse
from tosaref.compare.device_outputs import check_outputs
from tosaref.compilers import Compiler
from tosaref.files.case_folder import Case
from tosaref.ir import Error
from tosaref.report import WRONG
from tosaref.runtime import Settings
from tosaref.text import text_of
from tosaref.workflows.golden.formats.portable import portable
from tosaref.workflows.lit.case_test import TEST, case_test, control_test
from tosaref.workflows.lit.driver import signless
from tosaref.workflows.replay import Replay, case_folders, confined, judged_case

CONFIRMED, CONTRADICTED, UNKNOWN = "confirmed", "contradicted", "cannot run"
IREE_RELEASE = 24
RUNNERS = ("mlir-runner", "mlir-cpu-runner", "iree-run-module")


def arms_verdict(comparison, text):
    """Whether Arm's model gives for this text what the source permits. None if it cannot run it."""
    function = comparison.function
    with suppress(*FAILURES, Error):
        if has_tosa(text):
            inputs = function.inputs(comparison.inputs or [])
            like = function.run(inputs)
            outputs = run_in_arms_model(optimized(text), list(map(signless, inputs)), list(map(signless, like)))
            return check_outputs(function, inputs, [a.view(b.dtype) for a, b in zip(outputs, like)]).verdict == "ok"
    return None


def for_arm(comparison):
    """The source in release 22's spelling with signless integers, if it gives the same bits so."""
    function = comparison.function
    with suppress(Error):
        text, inputs = text_of(portable(function)[0]), function.inputs(comparison.inputs or [])
        outputs = parse(text, entry=function.name).run(*map(signless, inputs))
        if all(a.tobytes() == b.tobytes() for a, b in zip(outputs, function.run(inputs))):
            return text
    return comparison.before.source.text


def of_source(comparison, compiler):
    """The lowering folds, and lowers TOSA, so it may have the fault too. Only Arm's model can contradict."""
    if (right := arms_verdict(comparison, for_arm(comparison))) is not None:
        return (CONFIRMED, "Arm agrees") if right else (CONTRADICTED, "Arm disagrees")
    control = lit(control_test(comparison, compiler))
    return (CONFIRMED, "the runner agrees") if control.passed else (UNKNOWN, f"the runner fails: {control.complaint}")


def of_output(comparison, test):
    outcome = lit(test)
    if outcome.passed:
        return CONTRADICTED, "the test passes"
    tool, executes = outcome.failed_command[0], any(name in test for name in RUNNERS)
    if comparison.report.verdict in ("mismatch", "undefined-behavior"):
        # Output that is still TOSA goes through a lowering, which must not take the blame.
        if (right := arms_verdict(comparison, comparison.after)) is not None:
            return (CONTRADICTED, "Arm gives the right value") if right else (CONFIRMED, "Arm gives a wrong value")
        shown = executes and tool in ("FileCheck", "env", *RUNNERS) and "error: " not in outcome.complaint
    else:
        shown = tool != "not"
    if shown:
        return CONFIRMED, outcome.complaint or "it crashes"
    return UNKNOWN, "only its text is checked" if tool == "not" else outcome.complaint


def evidence(folder, write):
    case = Case.read(folder)
    compiler = Compiler(f"mlir-opt-{case.release}" if (case.release or 0) < IREE_RELEASE else "iree-opt")
    comparison = judged_case(folder, case, Replay(Settings(), compiler), None)
    if comparison.report.status != WRONG:
        return UNKNOWN, f"its verdict is {comparison.report.verdict}"
    with confined(compiler, case, folder) as within:
        test = case_test(comparison, within, within.passes(case.pipeline))
        if write:
            (folder / TEST).write_text(test)
        parts = {"output": of_output(comparison, test)}
        if parts["output"][0] == CONFIRMED and comparison.report.verdict in ("mismatch", "undefined-behavior"):
            parts["source"] = of_source(comparison, within)
    status = next(s for s in (CONTRADICTED, UNKNOWN, CONFIRMED) if s in {status for status, _ in parts.values()})
    return status, "; ".join(f"{name}: {reason[:90]}" for name, (_, reason) in parts.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("roots", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--write", action="store_true", help=f"also save each {TEST}")
    options, counts = parser.parse_args(), Counter()
    try:
        folders = case_folders(options.roots)
    except Error as error:
        parser.error(error.message)
    print("| case | evidence | result |\n|---|---|---|")
    for folder in folders:
        try:
            status, reason = evidence(folder, options.write)
        except Error as error:
            status, reason = UNKNOWN, error.message
        counts[status] += 1
        print(f"| {folder.absolute().name} | {reason} | {status} |", flush=True)
    print("\n" + ", ".join(f"{counts[status]} {status}" for status in (CONFIRMED, CONTRADICTED, UNKNOWN)))
    return int(counts[CONTRADICTED] > 0)


if __name__ == "__main__":
    sys.exit(main())
