"""The share of faults planted in release 22's lowering of generated programs that `tosaref diff` catches.

    python benchmarks/mutation_score.py [--mutants 1000] [--keep DIR]

docs/figures.md has the method.
"""

import argparse
import random
import time
from collections import Counter, defaultdict
from itertools import count, islice
from pathlib import Path

import numpy as np
from confirm import identical
from distinguishing import Trials
from floats import RELEASE, compiled
from lowering_faults import LOWERING_FAULTS
from mutations import mutants
from peers import FAILURES, OPT, lower_and_run_all, optimized

from tosaref.compare.comparison import compare
from tosaref.compare.outputs import Criteria
from tosaref.compare.refinement import Pair
from tosaref.compare.search import Search, is_wrong
from tosaref.compare.trial import Trial
from tosaref.compilers.pipelines import lowering
from tosaref.files import parse
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.generate.programs.builder import ANY_RANK, Builder
from tosaref.generate.programs.families import FAMILIES
from tosaref.generate.programs.graphs import Tensor
from tosaref.generate.programs.refusals import is_lowered
from tosaref.ir import Error, InconclusiveError, LimitError
from tosaref.report import WRONG
from tosaref.runtime import Limits

ROWS = [
    (name, [element for element in elements if is_lowered(name, element, RELEASE)] or elements)
    for name, elements in Recipe(RELEASE, strict=True).rows
]
CANDIDATES, MOST_JUDGED, MOST_STEPS = 30, 16, 200_000
CAUGHT, MISSED, UNJUDGED, SAME = "caught", "missed", "differs, not judged wrong", "no difference found"


class OpenBuilder(Builder):
    def shape(self, ranks=ANY_RANK, sizes=(1, 2, 3, 4)):
        """Sizes of 1 come from broadcasting alone, since most faults in their indexing change nothing."""
        return super().shape(ranks, [size for size in sizes if size > 1] or sizes)

    def leaf(self, element, shape, *domain):
        """Mostly an argument, since a constant leaves nothing to search for."""
        return self.constant(element, shape, *domain) if self.one_in(8) else Tensor(shape, element)


def generated(seed):
    """Each operator in turn leads a chain of one to three, whose later steps can mask a fault."""
    choices = RandomChoices(seed)
    builder = OpenBuilder(choices, RELEASE)
    builder.daring = False
    name, elements = ROWS[seed % len(ROWS)]
    FAMILIES[name].add(builder, name, elements)
    for _ in range(choices.pick([0, 1, 2])):
        builder.wanted = last = builder.offered[-1]
        name, elements = choices.pick([row for row in ROWS if last.element in row[1]] or ROWS)
        FAMILIES[name].add(builder, name, [last.element] if last.element in elements else elements)
    return spelled(builder.graph, RELEASE), {node.name for node in builder.graph.nodes}


def report_on(before, after):
    """The default search. Shrinking comes after the verdict, so it is left out."""
    return compare(before, after, Trial(search=Search(shrink=False))).report


def is_endless(trials, text):
    """The search takes many seconds to call an endless loop inconclusive, so such a mutant is not given to it."""
    if "scf.while" not in text:
        return False
    function = parse(text, release=RELEASE, limits=Limits(loop_steps=MOST_STEPS)).function
    for inputs, _ in islice(trials, 4):
        try:
            function.run(inputs)
        except (InconclusiveError, LimitError):
            return True
        except Error:
            pass
    return False


def fate_of_survivor(trials, mutant, seconds):
    """Also the inputs that show it."""
    pairs = [Pair(trials.source, function, Criteria()) for function in (mutant, trials.unmutated)]
    fate = SAME, None
    for inputs in islice(trials.telling(mutant, seconds), MOST_JUDGED):
        try:
            if is_wrong(pairs[1].judge(inputs).findings):
                continue
            if is_wrong(pairs[0].judge(inputs).findings):
                return MISSED, inputs
        except Error:
            pass
        fate = UNJUDGED, inputs
    return fate


def runner_says(unmutated, mutant, inputs):
    try:
        same = identical(*lower_and_run_all([(unmutated, inputs), (mutant, inputs)], timeout=10))
    except FAILURES:
        return "gives no result"
    return "sees no difference" if same else "sees the difference"


class Score:
    def __init__(self, options):
        self.options, self.rows, self.left_out, self.operators = options, defaultdict(Counter), Counter(), set()
        self.programs, self.checks = 0, Counter()

    @property
    def total(self):
        return sum(self.rows.values(), Counter())

    def program(self, seed):
        text, names = generated(seed)
        (output,) = compiled(OPT, lowering(RELEASE), [text])
        if not output.strip():
            self.left_out["programs that the compiler refused or crashed on"] += 1
            return
        output = optimized(output, "--mlir-print-local-scope")
        planted = list(islice(mutants(output, random.Random(seed), LOWERING_FAULTS), CANDIDATES))
        verified = compiled(OPT, [], [mutant for _, mutant in planted]) if planted else []
        valid = [pair for pair, printed in zip(planted, verified) if printed.strip()][: self.options.each]
        before, after = parse(text, release=RELEASE), parse(output, release=RELEASE)
        if not valid or (verdict := report_on(before, after).verdict) != "ok":
            self.left_out[f"programs {f'whose unmutated output is {verdict}' if valid else 'with no mutant'}"] += 1
            return
        self.programs += 1
        self.operators |= names
        trials = Trials(before.function, after.function, output, self.options.trials, seed)
        for number, (kind, faulty) in enumerate(valid):
            if is_endless(trials, faulty):
                self.rows[kind][UNJUDGED] += 1
                print(f"{seed}-{number}: {UNJUDGED} ({kind}), an endless loop")
                continue
            mutant = parse(faulty, release=RELEASE)
            report = report_on(before, mutant)
            if report.status == WRONG:
                self.rows[kind][CAUGHT] += 1
                if mutant.function.errors:
                    self.checks["were caught without running, as invalid IR"] += 1
                elif next(trials.telling(mutant.function, self.options.seconds), None) is None:
                    self.checks["were caught, though the second search finds no difference"] += 1
                continue
            fate, inputs = MISSED, None
            if not mutant.function.errors:
                fate, inputs = fate_of_survivor(trials, mutant.function, self.options.seconds)
            self.rows[kind][fate] += 1
            if fate != SAME:
                runner = "" if inputs is None else f", mlir-runner {runner_says(output, faulty, inputs)}"
                print(f"{seed}-{number}: {fate} ({kind}, {report.verdict}){runner}: {' '.join(sorted(names))}")
            if self.options.keep:
                keep(self.options.keep / fate.split()[0].strip(",") / f"{seed}-{number}", text, output, faulty, inputs)

    def show(self):
        fates = (CAUGHT, MISSED, UNJUDGED, SAME)
        print(f"\n| fault | mutants | {' | '.join(fates)} | score |\n|{'---|' * 7}")
        for kind, row in {**{kind: self.rows[kind] for kind in LOWERING_FAULTS}, "all": self.total}.items():
            changed = row.total() - row[SAME]
            share = f"{row[CAUGHT] / changed:.1%}" if changed else ""
            print("|", " | ".join(map(str, [kind, row.total(), *(row[fate] for fate in fates), share])), "|")
        absent = sorted({name for name, _ in ROWS} - self.operators)
        print(f"\n{self.programs} programs with {len(self.operators)} operators; absent: {' '.join(absent) or 'none'}")
        for remark, number in sorted(self.checks.items()):
            print(f"{number} mutants {remark}")
        for reason, number in sorted(self.left_out.items()):
            print(f"left out: {number} {reason}")
        print(f"{time.process_time():.0f} s of CPU time, not counting MLIR's tools")


def keep(folder, source, unmutated, mutant, inputs):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {"before": source, "fixed": unmutated, "after": mutant}.items():
        (folder / f"{name}.mlir").write_text(text)
    for n, array in enumerate(inputs or []):
        np.save(folder / f"input_{n}.npy", array)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mutants", type=int, default=1000)
    parser.add_argument("--each", type=int, default=12, help="the most mutants of one program")
    parser.add_argument("--trials", type=int, default=2000, help="input sets for each survivor")
    parser.add_argument("--seconds", type=float, default=0.4, help="the most CPU time that a survivor runs for")
    parser.add_argument("--time", type=float, default=float("inf"), help="start no program after so many seconds")
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each survivor here")
    score = Score(options := parser.parse_args())
    deadline = time.monotonic() + options.time
    for seed in count(options.seed):
        if score.total.total() >= options.mutants or time.monotonic() > deadline:
            break
        if not score.programs and seed > options.seed + len(ROWS):
            parser.error(f"{OPT} compiled none of the programs")
        score.program(seed)
    score.show()


if __name__ == "__main__":
    main()
