"""Input sets that the search judges in a second of CPU time, with their making and the preparation of both sides.

    python benchmarks/input_sets.py [--runs 512] [--programs 40]

Each source is compared with what `mlir-opt-22` makes of it. The last row is for generated TOSA programs of any kind.
"""

import argparse
import time

from int8_networks import Network
from peers import OPT, RELEASE

import tosaref
from tosaref.compare.comparison import compare
from tosaref.compare.search import Search
from tosaref.compare.trial import Trial
from tosaref.compilers import Compiler
from tosaref.compilers.batches import compile_each
from tosaref.generate.programs import RandomChoices, Recipe, spelled

SCALARS = """func.func @main(%x: i32, %y: i32) -> i32 {
  %0 = arith.xori %x, %y : i32
  %1 = arith.andi %0, %x : i32
  %2 = arith.subi %x, %1 : i32
  %3 = arith.muli %2, %y : i32
  return %3 : i32
}"""
ELEMENTWISE = """func.func @main(%x: TYPE, %y: TYPE) -> TYPE {
  %0 = tosa.add %x, %y : (TYPE, TYPE) -> TYPE
  %1 = tosa.abs %0 : (TYPE) -> TYPE
  %2 = tosa.sub %1, %y : (TYPE, TYPE) -> TYPE
  return %2 : TYPE
}"""


def dense_layers():
    net = Network(0)
    return net.text(net.dense(net.dense(net.dense(net.argument("i8", 1, 32), 32, relu=True), 16, relu=True), 4))


def convolutions():
    net = Network(0)
    return net.text(net.pool(net.depthwise(net.conv(net.argument("i8", 1, 8, 8, 3), 8, (3, 3)))))


def rate(texts, runs):
    compiler = Compiler(OPT)
    pairs = zip(texts, compile_each(compiler, texts, compiler.passes(None)))
    programs = [(tosaref.parse(before), tosaref.parse(after)) for before, after in pairs if isinstance(after, str)]
    trial, started = Trial(search=Search(runs=runs, shrink=False, proving=False)), time.process_time()
    reports = [compare(before, after, trial).report for before, after in programs]
    return sum(report.details.get("inputs", {}).get("tried", 0) for report in reports) / (time.process_time() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=512)
    parser.add_argument("--programs", type=int, default=40)
    given = parser.parse_args()
    workloads = {
        "scalars": [SCALARS],
        "elementwise f32": [ELEMENTWISE.replace("TYPE", "tensor<4x8xf32>")],
        "the same, dynamic": [ELEMENTWISE.replace("TYPE", "tensor<?x8xf32>")],
        "int8 dense layers": [dense_layers()],
        "int8 convolutions": [convolutions()],
        "generated": [spelled(Recipe(RELEASE).graph(RandomChoices(n)), RELEASE) for n in range(given.programs)],
    }
    rate([SCALARS, dense_layers()], 30)  # For the imports.
    for name, texts in workloads.items():
        print(f"{name:20}{rate(texts, given.runs):8,.0f} sets a second")


if __name__ == "__main__":
    main()
