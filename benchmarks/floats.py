"""Counts the float judge's false alarms and misses on generated programs, beside those of `allclose`.

    python benchmarks/floats.py [--programs 1000] [--keep DIR]

Release 22 compiles each program with and without elementwise fusion. Each compilation is judged on normally distributed
inputs, on inputs in one of the search's harsher styles, and with one planted fault on the first inputs. The faults that
`permitted.py` excuses are counted apart.
"""

import argparse
import random
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np
from mutations import FAULTS, mutants
from permitted import Reach, change, differ, excuse, opened

from tosaref.compare.outputs import Criteria
from tosaref.compare.refinement import Pair
from tosaref.compare.search import is_wrong
from tosaref.compilers.pipelines import lowering, parse_pipeline, pipeline_text
from tosaref.files import parse
from tosaref.generate import values
from tosaref.generate.inputs import Inputs
from tosaref.generate.programs import RandomChoices, Recipe, spelled
from tosaref.generate.programs.builder import Builder
from tosaref.generate.programs.families import FAMILIES
from tosaref.ir import Error, widened

RELEASE = 22
OPERATORS = """abs add argmax avg_pool2d cast ceil clamp concat conv2d cos depthwise_conv2d equal erf exp floor greater
greater_equal log matmul max_pool2d maximum minimum mul negate pad pow reciprocal reduce_max reduce_min reduce_product
reduce_sum reshape reverse rsqrt select sigmoid sin slice sub tanh tile transpose"""
RECIPES = [Recipe(RELEASE, OPERATORS.split(), [name], strict=True) for name in ("f32", "f16", "f32", "bf16")]
PIPELINES = {
    "plain": lowering(RELEASE),
    "fused": [*lowering(RELEASE), *parse_pipeline("linalg-fuse-elementwise-ops,canonicalize,cse")],
}
HARSH = (values.edges, values.few_edges, values.sprinkled, values.uniform, values.magnitudes, values.near_constants)
TOLERANCES = (1e-3, 1e-5)
BATCH, MOST_PLANTINGS = 50, 4
SEPARATOR = "// -----\n"
CORRECT = ("normal inputs", "harsh inputs")
EXCUSES = ("in bounds", "masked", "within reach")


class StaticBuilder(Builder):
    def parameter(self, constant):
        """Release 22 cannot lower zero points that come at run time."""
        return constant

    def one_in(self, count):
        """Rare forms, such as parameters that do nothing, have no rounding to measure."""
        return False


def generated(seed):
    recipe, choices = RECIPES[seed % len(RECIPES)], RandomChoices(seed)
    builder = StaticBuilder(choices, RELEASE)
    for _ in range(2 + seed % 19):
        name, elements = choices.pick(recipe.rows)
        FAMILIES[name].add(builder, name, elements)
    return spelled(builder.graph, RELEASE)


def compiled(tool, passes, texts):
    """The output for each text, which is blank where the compiler refuses it or crashes."""
    command = [tool, "--split-input-file", f"--pass-pipeline={pipeline_text(passes, RELEASE)}"]
    done = subprocess.run(command, input=SEPARATOR.join(texts), capture_output=True, text=True, check=False)
    if done.returncode >= 0 and len(outputs := done.stdout.split(SEPARATOR)) == len(texts):
        return outputs
    half = len(texts) // 2
    return compiled(tool, passes, texts[:half]) + compiled(tool, passes, texts[half:]) if half else [""]


def function_of(text):
    return parse(text, release=RELEASE).function.verified()


def outputs_of(function, inputs):
    """None if they are not defined."""
    try:
        return function.run(inputs)
    except Error:
        return None


@dataclass(frozen=True)
class Case:
    name: str
    before: str
    after: str
    inputs: list

    def save(self, folder, findings):
        folder = folder / self.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "before.mlir").write_text(self.before)
        (folder / "after.mlir").write_text(self.after)
        (folder / "findings.txt").write_text("".join(f"{f.kind}: {f.op}: {f.message}\n" for f in findings))
        for n, array in enumerate(self.inputs):
            np.save(folder / f"input_{n}.npy", array)


def excuse_for(case, source, actual, kind, fault, open_text):
    """Looks for the same fault in the compilation that returns everything, and asks whether it is permitted there."""
    for _, text in mutants(open_text, random.Random(0), {kind: FAULTS[kind]}):
        if change(open_text, text) == fault:
            values = outputs_of(function_of(text), case.inputs)
            if values and not differ(values, actual):
                with suppress(Error):
                    return excuse(source, case.inputs, actual, values[len(actual) :])
    return None


class Tally:
    def __init__(self, keep):
        self.keep, self.programs, self.rows, self.left_out = keep, 0, defaultdict(Counter), Counter()

    def program(self, seed, text, source, open_text, compilations):
        if not all(output.strip() for output in compilations.values()):
            self.left_out["programs that the compiler refused or crashed on"] += 1
            return
        stream = Inputs(source, seed)
        drawn = (stream.in_style(style, 0) for style in (values.realistic, HARSH[seed // len(RECIPES) % len(HARSH)]))
        trials = {row: (inputs, outputs_of(source, inputs)) for row, inputs in zip(CORRECT, drawn)}
        if trials[CORRECT[0]][1] is None:
            self.left_out["programs that are undefined on their normal inputs"] += 1
            return
        self.programs += 1
        reach = Reach(source, trials[CORRECT[0]][0])
        for pipeline, output in compilations.items():
            after = function_of(output)
            for row, (inputs, expected) in trials.items():
                if expected is None:
                    self.left_out["cases that are undefined on their harsh inputs"] += 1
                    continue
                case, actual = Case(f"{seed}-{pipeline}", text, output, inputs), outputs_of(after, inputs)
                verdict = self.judge(row, case, Pair(source, after, Criteria()), expected, actual)
                if row == CORRECT[0] and verdict != "alarm" and actual:
                    self.plant(case, source, open_text, reach, expected, actual)

    def plant(self, case, source, open_text, reach, expected, unharmed):
        for kind, text in islice(mutants(case.after, random.Random(case.name)), MOST_PLANTINGS):
            mutant = function_of(text)
            actual = outputs_of(mutant, case.inputs)
            if actual is None or differ(unharmed, actual):
                faulty = Case(case.name, case.before, text, case.inputs)
                excused = actual and excuse_for(case, source, actual, kind, change(case.after, text), open_text)
                excused = excused or (actual and reach.holds(actual) and "within reach")
                self.judge(excused or kind, faulty, Pair(source, mutant, Criteria()), expected, actual)
                return
            self.left_out["faults that changed no output"] += 1

    def judge(self, row, case, pair, expected, actual):
        findings = pair.judge(case.inputs).findings
        verdict = "alarm" if is_wrong(findings) else "inconclusive" if findings else "ok"
        self.rows[row].update(["cases", verdict, *(t for t in TOLERANCES if not is_close(expected, actual, t))])
        if self.keep and verdict != ("alarm" if row in FAULTS else "ok"):
            case.save(self.keep / f"{row.replace(' ', '-')}-{verdict}", findings)
        return verdict

    def show(self):
        faults = {kind: self.rows[kind] for kind in FAULTS}
        faults["all"] = sum(faults.values(), Counter())
        for title, rows in (("unharmed", CORRECT), ("permitted fault", EXCUSES)):
            verdicts = {verdict: verdict for verdict in ("ok", "inconclusive", "alarm")}
            show_table(title, {row: self.rows[row] for row in rows}, verdicts)
        show_table("fault", faults, {"alarm": "caught", "inconclusive": "inconclusive", "ok": "missed"})
        for reason, number in sorted(self.left_out.items()):
            print(f"left out: {number} {reason}")


def is_close(expected, actual, tolerance):
    with np.errstate(all="ignore"):
        return actual is not None and all(
            np.allclose(widened(a), widened(e), tolerance, tolerance, equal_nan=True) for e, a in zip(expected, actual)
        )


def show_table(title, rows, headings):
    headings = headings | {tolerance: f"`allclose` {tolerance:.0e} fails" for tolerance in TOLERANCES}
    print(f"| {title} | cases | {' | '.join(headings.values())} |\n|{'---|' * (2 + len(headings))}")
    for name, row in rows.items():
        cells = (f"{row[key]} ({row[key] / max(row['cases'], 1):.1%})" for key in headings)
        print(f"| {name} | {row['cases']} | {' | '.join(cells)} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--opt", default=f"mlir-opt-{RELEASE}", help="the compiler")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each alarm, miss and inconclusive case here")
    options = parser.parse_args()
    tally, seeds = Tally(options.keep), count(options.seed)
    while wanted := min(BATCH, options.programs - tally.programs):
        batch = list(islice(seeds, wanted))
        texts = list(map(generated, batch))
        outputs = [compiled(options.opt, passes, texts) for passes in PIPELINES.values()]
        sources = list(map(function_of, texts))
        open_texts = compiled(options.opt, PIPELINES["plain"], list(map(opened, texts, sources)))
        for seed, text, source, open_text, *compilations in zip(batch, texts, sources, open_texts, *outputs):
            tally.program(seed, text, source, open_text, dict(zip(PIPELINES, compilations)))
        if not tally.programs and batch[-1] >= options.seed + BATCH:
            parser.error(f"{options.opt} compiled none of the programs")
    tally.show()
    print(f"{time.process_time():.0f} s of CPU time, not counting the compiler")


if __name__ == "__main__":
    main()
