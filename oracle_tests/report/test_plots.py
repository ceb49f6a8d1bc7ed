"""`--plot`, on faults planted in a known layer."""

import subprocess
import sys

import numpy as np
import pytest
from command import FIXTURES, reported, written

import tosaref
from tosaref.compare.comparison import compare
from tosaref.compare.trial import Trial

matplotlib = pytest.importorskip("matplotlib")
from matplotlib.figure import Figure  # noqa: E402
from matplotlib.image import imread  # noqa: E402


def network(element, *steps):
    """Each step is an operation on the value before it, which it calls `$`."""
    type_ = f"tensor<12x16x{element}>"
    lines = [f"%{n} = {step}".replace("$", f"%{n - 1}" if n else "%x") for n, step in enumerate(steps)]
    body = "\n".join(lines).replace("T", type_).replace("HALF", "tensor<12x16xf16>")
    return f"func.func @main(%x: {type_}) -> {type_} {{\n{body}\nreturn %{len(steps) - 1} : {type_}\n}}"


FLOAT = network("f32", "tosa.exp $ : (T) -> T", "tosa.add $, %x : (T, T) -> T", "tosa.tanh $ : (T) -> T")
LOWERED = network("f32", "math.exp $ : T", "arith.addf $, %x : T", "math.tanh $ : T")
NARROWING = "arith.truncf $ : T to HALF", "arith.extf $ : HALF to T"
NARROWED = network("f32", "math.exp $ : T", "arith.addf $, %x : T", *NARROWING, "math.tanh $ : T")
INTEGER = network("i32", "tosa.abs $ : (T) -> T", "tosa.add $, %x : (T, T) -> T", "tosa.bitwise_not $ : (T) -> T")
X = np.random.default_rng(0).normal(0, 1, (12, 16)).astype(np.float32)


def survey(before, after, x):
    trial = Trial([x])
    comparison = compare(tosaref.parse(before), tosaref.parse(after), trial)
    comparison.pinpointed()
    return comparison.survey(trial.search)


def red_pixels(path):
    red, green, blue = imread(path)[..., :3].transpose(2, 0, 1)
    return np.count_nonzero((red - green > 0.3) & (red - blue > 0.3))


def test_every_layer_of_a_right_lowering_is_within_its_bound():
    found = survey(FLOAT, LOWERED, X)
    assert found.bounded and [0 < layer.error <= 1 for layer in found.layers] == [True] * 3
    assert 0 < found.tensors[0].shares.max() == found.layers[-1].error


def test_only_the_faulty_layer_is_outside_its_bound():
    layers = survey(FLOAT, LOWERED.replace("addf", "subf"), X).layers
    assert [(layer.op.name, layer.error > 1) for layer in layers] == [
        ("tosa.exp", False),
        ("tosa.add", True),
        ("tosa.tanh", False),
    ]


def test_integer_layers_differ_from_the_faulty_one_on():
    x = np.arange(-92, 100, dtype=np.int32).reshape(12, 16)
    found = survey(INTEGER, INTEGER.replace("tosa.add", "tosa.maximum"), x)
    assert not found.bounded and [layer.error for layer in found.layers] == [0, 99, 99]
    assert found.layers[1].differing == 191 / 192


@pytest.mark.parametrize(("after", "status"), [(LOWERED, 0), (NARROWED, 1)], ids=["right", "wrong"])
def test_a_plot_of_a_search_has_red_only_if_something_is_wrong(tmp_path, after, status):
    paths, plot = written(tmp_path, before=FLOAT, after=after), tmp_path / "plot.png"
    settings = dict(dict.items(matplotlib.rcParams))
    found, report = reported("diff", *paths, "--runs", 3, "--plot", plot)
    assert (found, report["plot"], red_pixels(plot) > 0) == (status, str(plot), bool(status))
    assert dict(dict.items(matplotlib.rcParams)) == settings


@pytest.fixture
def checking(tmp_path):
    """The command that checks this output of `tosa.abs`, whose name is not to be read as mathematics."""

    def command(actual):
        [program] = written(tmp_path, **{"$^$": network("f32", "tosa.abs $ : (T) -> T")})
        np.save(tmp_path / "x.npy", X)
        np.save(tmp_path / "y.npy", actual)
        return "check", program, "-i", tmp_path / "x.npy", "--actual", tmp_path / "y.npy", "--plot", tmp_path / "p.png"

    return command


@pytest.mark.parametrize(("actual", "status"), [(np.abs(X), 0), (X, 1), (X * np.nan, 1)], ids=["right", "wrong", "NaN"])
def test_check_plots_the_outputs(tmp_path, checking, actual, status):
    assert reported(*checking(actual))[0] == status
    assert (red_pixels(tmp_path / "p.png") > 0) == bool(status)


@pytest.mark.parametrize(("actual", "status"), [(np.abs(X), 2), (X, 1)], ids=["right", "wrong"])
def test_a_full_disk_costs_neither_the_old_plot_nor_a_failure(tmp_path, checking, monkeypatch, actual, status):
    def half_written(self, path, **options):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    command = checking(actual)
    (tmp_path / "p.png").write_bytes(b"Plotted by tosaref")
    files = set(tmp_path.iterdir())
    monkeypatch.setattr(Figure, "savefig", half_written)
    found, report = reported(*command)
    assert found == status and "No space left" in report["findings"][-1]["message"]
    assert (tmp_path / "p.png").read_bytes() == b"Plotted by tosaref" and set(tmp_path.iterdir()) == files


@pytest.mark.parametrize("name", ["p.png", "p.svg", "p.pdf"])
def test_a_plot_replaces_only_an_earlier_plot(tmp_path, checking, name):
    command = [*checking(np.abs(X)), "--plot", tmp_path / name]
    assert [reported(*command)[0] for _ in range(2)] == [0, 0]
    (tmp_path / name).write_bytes(b"mine")
    assert (reported(*command)[0], (tmp_path / name).read_bytes()) == (2, b"mine")


def test_with_no_values_to_draw_the_verdict_stands(tmp_path):
    case = FIXTURES / "table-i8-offset"
    status, report = reported("diff", case / "before.mlir", case / "after.mlir", "--plot", tmp_path / "p.png")
    assert (status, report["plot"], list(tmp_path.iterdir())) == (1, None, [])
    assert "was not written" in report["notes"][-1]


@pytest.mark.parametrize(("name", "words"), [("plot.mlir", ".png"), ("missing/plot.png", "does not exist")])
def test_a_bad_name_is_refused_before_any_work(tmp_path, name, words):
    status, report = reported("diff", "unread.mlir", "unread.mlir", "--plot", tmp_path / name)
    assert status == 2 and words in report["findings"][0]["message"]


def test_without_matplotlib_only_the_plot_is_refused(checking):
    script = "import sys; sys.modules['matplotlib'] = None; from tosaref.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, *checking(np.abs(X))]
    assert subprocess.run(command[:-2], capture_output=True).returncode == 0
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "pip install matplotlib" in done.stderr
