"""False alarms and caught faults of `check` on the outputs alone of deep float networks, with no tolerance.

    python benchmarks/outputs_alone.py --torch PYTHON

PYTHON has PyTorch. Each device runs all the inputs of a network as one batch, and each input is judged by itself.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

import deep_networks
import numpy as np
from peers import lower_and_run

import tosaref
from tosaref.accuracy.enclosure import Enclosure
from tosaref.accuracy.spread import Sampler
from tosaref.compare.device_outputs import check_outputs

LEAST_MOVE = 0.01


def in_iree(text, x, folder):
    module, given, result = folder / "module.vmfb", folder / "given.npy", folder / "result.npy"
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    compiler = ["iree-compile", "-", *target, "--iree-llvmcpu-target-cpu=host", "-o", module]
    subprocess.run(compiler, input=text, text=True, check=True)
    np.save(given, x)
    files = [f"--module={module}", f"--input=@{given}", f"--output=@{result}"]
    subprocess.run(["iree-run-module", "--device=local-sync", "--function=main", *files], check=True, stdout=-1)
    return np.load(result)


def once(method):
    """Bounds depend on the input alone, so the outputs for one input share them."""
    known = {}

    def run(self, inputs, *more):
        if more not in known:
            known[more] = method(self, inputs, *more)
        return known[more]

    return run


def has_moved(right, faulty):
    """By a share of an element's size, or of the lower quartile of the sizes if that is more."""
    return (np.abs(faulty - right) >= LEAST_MOVE * np.maximum(np.abs(right), np.quantile(np.abs(right), 0.25))).any()


def measure(network, folder):
    x, torch = np.load(folder / f"{network.__name__}.npy"), np.load(folder / f"{network.__name__}.npz")
    text, function = (
        deep_networks.tosa_text(network, len(x)),
        tosaref.parse(deep_networks.tosa_text(network, 1)).function,
    )
    devices = {"IREE": in_iree(text, x, folder), "mlir-runner": lower_and_run(text, [x], timeout=300)[0]}
    devices["PyTorch"] = torch["right"]
    faults = torch["faulty"].reshape(-1, len(deep_networks.FAULTS), *torch["right"].shape[1:])
    verdicts = defaultdict(Counter)
    for row in range(len(x)):
        outputs = [(name, y[row]) for name, y in devices.items()]
        for y in faults[row] if row < len(faults) else ():
            outputs.append(("faults of 1%" if has_moved(devices["PyTorch"][row], y) else "smaller faults", y))
        with patch.object(Enclosure, "run", once(Enclosure.run)), patch.object(Sampler, "run", once(Sampler.run)):
            for name, y in outputs:
                verdicts[name][check_outputs(function, [x[row : row + 1]], [y[None]]).verdict] += 1
    for name, counts in verdicts.items():
        print(f"{network.__name__:14} {name:15} {dict(counts)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--inputs", type=int, default=112, help="For each network; at least 16.")
    given, random = parser.parse_args(), np.random.default_rng(2)
    with tempfile.TemporaryDirectory() as folder:
        for network, shape in deep_networks.NETWORKS.items():
            x = random.normal(size=(given.inputs, *shape)).astype("f4")
            x[1::4] = np.abs(x[1::4])
            x[2::4] *= 10
            x[3::8] = x[3::8, :1]
            np.save(Path(folder, f"{network.__name__}.npy"), x)
        subprocess.run([given.torch, deep_networks.__file__, folder], check=True)
        for network in deep_networks.NETWORKS:
            measure(network, Path(folder))


if __name__ == "__main__":
    main()
