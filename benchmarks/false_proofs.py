"""Counts the faults planted in lowered integer programs that `tosaref diff` calls proved. There must be none.

    python benchmarks/false_proofs.py [--seconds 60] [--seed 0]

docs/figures.md has the method.
"""

import argparse
import random
import re
import sys
import time
from collections import Counter
from itertools import count, islice

from distinguishing import Trials
from floats import RELEASE, compiled
from lowering_faults import LOWERING_FAULTS
from mutation_score import MISSED, fate_of_survivor, generated, is_endless
from mutations import mutants
from peers import OPT, optimized

from tosaref.compare.comparison import compare
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial
from tosaref.compilers.pipelines import lowering
from tosaref.files import parse
from tosaref.report import WRONG

EACH, TRIALS, SECONDS_EACH = 8, 300, 0.3
FALSE = "false proofs"
_FLOAT = re.compile(r"[x<]b?f\d")


def report_on(before, after, proving=True):
    """A search of one input set, so that as many faults as possible reach the prover."""
    return compare(before, after, Trial(search=Search(runs=1, shrink=False, proving=proving))).report


def fate(before, mutant, trials):
    if report_on(before, mutant, proving=False).status == WRONG:
        return "caught before the prover"
    report = report_on(before, mutant)
    if not report.details.get("proved"):
        return "refuted in the attempt at a proof" if report.status == WRONG else "not proved"
    found, _ = fate_of_survivor(trials, mutant.function, SECONDS_EACH)
    return FALSE if found == MISSED else f"proved, {found}"


def fates(seed):
    text, _ = generated(seed)
    if _FLOAT.search(text) or not (output := compiled(OPT, lowering(RELEASE), [text])[0]).strip():
        return
    output = optimized(output, "--mlir-print-local-scope")
    planted = [mutant for _, mutant in islice(mutants(output, random.Random(seed), LOWERING_FAULTS), EACH)]
    before, after = parse(text, release=RELEASE), parse(output, release=RELEASE)
    if not planted or not report_on(before, after).details.get("proved"):
        return
    yield "programs"
    trials = Trials(before.function, after.function, output, TRIALS, seed)
    for faulty, printed in zip(planted, compiled(OPT, [], planted)):
        if printed.strip() and not is_endless(trials, faulty):
            found = fate(before, parse(faulty, release=RELEASE), trials)
            if found == FALSE:
                print(f"// A false proof, from seed {seed}:\n{text}\n// -----\n{faulty}")
            yield found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60, help="wall time after which no program is begun")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts, end = Counter({FALSE: 0}), time.monotonic() + options.seconds
    for seed in count(options.seed):
        counts.update(fates(seed))
        if time.monotonic() > end:
            break
    print(f"seeds {options.seed} to {seed}:", *(f"{number:6} {what}" for what, number in counts.items()), sep="\n")
    return 1 if counts[FALSE] else 0


if __name__ == "__main__":
    sys.exit(main())
