"""Runs a program without tosaref's evaluators: compiled by release 22 for `mlir-runner`, or in Arm's model."""

import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tosaref.compilers.pipelines import lowering, pipeline_text

sys.path.append(str(Path(__file__).resolve().parents[1] / "oracle_tests"))

from arm import Model, RefusedError
from lit_runs import lit as lit
from native import NativeError, run_all_natively

RELEASE = 22
OPT = f"mlir-opt-{RELEASE}"
LOWERING = f"--pass-pipeline={pipeline_text(lowering(RELEASE), RELEASE)}"
SEPARATOR = "// -----\n"
FAILURES = (NativeError, RefusedError, subprocess.TimeoutExpired)
"""What is raised when a peer gives no result."""


def has_tosa(text):
    """Shape constants do not count, since lowering leaves dead ones behind."""
    return bool(re.search(r'[\s"]tosa\.(?!const_shape)\w', text))


def optimized(text, *options, timeout=60):
    """What release 22 prints for this text."""
    done = subprocess.run([OPT, *options], input=text, capture_output=True, text=True, timeout=timeout, check=False)
    if done.returncode:
        raise NativeError(f"{OPT} exited {done.returncode}\n{done.stderr[:2000]}")
    return done.stdout


def lower_and_run(text, inputs, **options):
    """The outputs of the function, lowered to LLVM by release 22 and run by `mlir-runner`. It may hold TOSA."""
    return lower_and_run_all([(text, inputs)], **options)[0]


def lower_and_run_all(pairs, optimization=0, timeout=60):
    """`lower_and_run` for each pair of a text and its inputs, with one start of each tool. One failure fails all."""
    texts = [text for text, _ in pairs]
    if any("tosa." in text for text in texts):
        texts = optimized(f"\n{SEPARATOR}".join(texts), "--split-input-file", LOWERING, timeout=timeout)
        texts = texts.split(SEPARATOR)
    return run_all_natively(list(zip(texts, (inputs for _, inputs in pairs), strict=True)), optimization, timeout)


def run_in_arms_model(text, inputs, like):
    """The results of a TOSA program in release 22's spelling, in the dtypes and shapes of the arrays `like`."""
    if re.search(r"[x<](f64|i64)>", text):
        raise RefusedError("the model has no 64-bit types")
    with closing(Model()) as model:
        graph = model.serialized(optimized(text, "--mlir-print-op-generic"))
        try:
            return model.run(graph, inputs, like, odd_widths=bool(re.search(r"i48?>", text)))
        except (AssertionError, ValueError):
            raise RefusedError("the model's results have other types than the program's") from None
