"""The examples of "Add an operator", pasted into a copy of the package at the places that they name."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from command import written

import tosaref

GUIDE = (Path(__file__).parent.parent / "docs" / "guides" / "add-an-operator.md").read_text("utf-8")
T = "tensor<4xf32>"


@pytest.fixture(scope="module")
def verdict(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree(Path(tosaref.__file__).parent, folder / "tosaref")
    for path, text in re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL):
        with (folder / path).open("a", encoding="utf-8") as file:
            file.write(f"\n{text}")
    [project] = re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL)
    [(group, points)] = tomllib.loads(project)["project"]["entry-points"].items()
    (record := folder / "toy-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (record / "entry_points.txt").write_text("\n".join([f"[{group}]", *map(" = ".join, points.items())]))

    def verdict(*arguments):
        command = [sys.executable, "-m", "tosaref", *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
        return (done.stdout + done.stderr).partition(":")[0]

    return verdict


def function(*lines):
    return "\n".join([f"func.func @main(%x: {T}) -> {T} {{", *lines, f"return %y : {T}", "}"])


@pytest.mark.parametrize(("last", "expected"), [("mulf", "ok"), ("addf", "mismatch")])
def test_a_cube_may_become_two_products(verdict, tmp_path, last, expected):
    before = function(f'%y = "math.cube"(%x) : ({T}) -> {T}')
    after = function(f"%0 = arith.mulf %x, %x : {T}", f"%y = arith.{last} %0, %x : {T}")
    assert verdict("diff", *written(tmp_path, before=before, after=after), "--runs", 64) == expected


@pytest.mark.parametrize(("actual", "expected"), [(np.exp(np.arange(4) / 2), "ok"), ([-1000] * 4, "mismatch")])
def test_bounds_are_carried_through_the_square_root(verdict, tmp_path, actual, expected):
    text = function(f"%0 = tosa.exp %x : ({T}) -> {T}", f"%y = tosa.sqrt %0 : ({T}) -> {T}")
    np.save(x := tmp_path / "x.npy", np.arange(4, dtype=np.float32))
    np.save(y := tmp_path / "y.npy", np.asarray(actual, np.float32))
    assert verdict("check", *written(tmp_path, program=text), "-i", x, "--actual", y) == expected


def test_the_plug_in_rolls_a_tensor(verdict, tmp_path):
    text = function(f'%y = "toy.roll"(%x) {{by = 3}} : ({T}) -> {T}')
    np.save(x := tmp_path / "x.npy", np.float32([0, 1, 2, 3]))
    np.save(y := tmp_path / "y.npy", np.float32([1, 2, 3, 0]))
    assert verdict("check", *written(tmp_path, program=text), "-i", x, "--actual", y) == "ok"
