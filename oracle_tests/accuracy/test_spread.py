"""Outputs alone, from networks too deep for an enclosure. The device is NumPy in f32."""

import numpy as np
import pytest
from command import reported

import tosaref
from tosaref.accuracy.appendix_a import set_data
from tosaref.accuracy.enclosure import Enclosure
from tosaref.compare.device_outputs import check_outputs
from tosaref.compare.outputs import Criteria
from tosaref.compare.statistical import STATISTICAL

X, W, Z, S = "tensor<1x1x64xf32>", "tensor<1x64x64xf32>", "tensor<1xf32>", "tensor<1x1x1xf32>"
ZERO = f'%z = "tosa.const"() {{values = dense<0.0> : {Z}}} : () -> {Z}'
SOFTMAX = f"""
    %shift = "tosa.const"() {{values = dense<0> : tensor<1xi8>}} : () -> tensor<1xi8>
    %e = tosa.exp %l12 : ({X}) -> {X}
    %s = tosa.reduce_sum %e {{axis = 2 : i32}} : ({X}) -> {S}
    %r = tosa.reciprocal %s : ({S}) -> {S}
    %y = tosa.mul %e, %r, %shift : ({X}, {S}, tensor<1xi8>) -> {X}"""


def network_text(head=SOFTMAX, result=X):
    layers = "\n".join(f"%l{k + 1} = tosa.matmul %l{k}, %w, %z, %z : ({X}, {W}, {Z}, {Z}) -> {X}" for k in range(12))
    return f"func.func @main(%l0: {X}, %w: {W}) -> {result} {{\n{ZERO}\n{layers}\n{head}\nreturn %y : {result}\n}}"


def network(*ending):
    return tosaref.parse(network_text(*ending)).function


def device(seed=0):
    random = np.random.default_rng(seed)
    x, w = random.normal(size=(1, 1, 64)).astype("f4"), (random.normal(size=(1, 64, 64)) / 8).astype("f4")
    y = x
    for _ in range(12):
        y = y @ w
    return [x, w], y


def softmax(y):
    return np.exp(y) / np.exp(y).sum()


@pytest.mark.parametrize("seed", range(3))
def test_a_right_device_is_ok_by_a_statistical_bound(seed):
    inputs, y = device(seed)
    report = check_outputs(network(), inputs, [softmax(y)])
    assert report.verdict == "ok"
    assert STATISTICAL in report.notes


def test_one_element_that_is_off_by_a_hundredth_is_a_mismatch():
    inputs, y = device()
    scores = softmax(y)
    scores[0, 0, 5] *= 1.01
    report = check_outputs(network(), inputs, [scores])
    assert (report.verdict, report.findings[0].element) == ("mismatch", (0, 0, 5))


def test_an_index_of_a_maximum_may_go_either_way_only_in_a_near_tie():
    (x, w), _ = device()
    index = "tensor<1x1xi32>"
    head = f"%v = tosa.matmul %l12, %w, %z, %z : ({X}, {W}, {Z}, {Z}) -> {X}\n"
    function = network(f"{head}%y = tosa.argmax %v {{axis = 2 : i32}} : ({X}) -> {index}", index)
    # With equal columns, every vector has equal elements from the first layer on.
    tied = np.repeat(np.abs(w[..., :1]) / 6, 64, axis=2)
    assert check_outputs(function, [x, tied], [np.array([[40]], "i4")]).verdict != "mismatch"
    (best,) = function.run([x, w])
    assert check_outputs(function, [x, w], [(best + 1) % 64]).verdict == "mismatch"


def test_the_enclosure_of_a_softmax_is_never_negative():
    (enclosed,) = Enclosure(network()).run(device()[0])
    assert enclosed.vague.all()
    assert (enclosed.low >= 0).all()


@pytest.mark.parametrize(
    ("first", "bias", "scatter", "verdict"),
    [(15, 0, 0, "ok"), (15, 3, 0, "mismatch"), (15, 0, 15, "mismatch"), (15, 0, 8, "ok"), (40, 3, 15, "ok")],
)
def test_bias_and_variance_are_bounded_on_the_specifications_data_alone(first, bias, scatter, verdict):
    """For 64 terms and 1,024 sums, the specification permits a mean error of 1 unit, and a deviation of 10.1."""
    a, b, out = "tensor<1x32x64xf32>", "tensor<1x64x32xf32>", "tensor<1x32x32xf32>"
    body = f"{ZERO}\n%y = tosa.matmul %a, %b, %z, %z : ({a}, {b}, {Z}, {Z}) -> {out}\nreturn %y : {out}"
    function = tosaref.parse(f"func.func @main(%a: {a}, %b: {b}) -> {out} {{\n{body}\n}}").function
    x, w = (set_data(first + p, 2048).astype("f4").reshape(1, n, -1) * 2.0**61 for p, n in enumerate((32, 64)))
    unit = np.abs(x).astype("f8") @ np.abs(w) * 2.0**-24
    actual = x.astype("f8") @ w + unit * (bias + scatter * (-1) ** np.arange(32))
    assert check_outputs(function, [x, w], [actual.astype("f4")]).verdict == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(1, "ok"), (1.01, "mismatch")])
def test_a_layer_far_from_the_last_and_golden_values_need_no_tolerance(factor, verdict, tmp_path):
    (x, w), y = device()
    y = y * np.float32(factor)
    program, scores, golden = tmp_path / "p.mlir", tmp_path / "y.npy", tmp_path / "golden"
    program.write_text(network_text())
    np.savez(tmp_path / "inputs.npz", x, w)
    np.savez(tmp_path / "layers.npz", l1=x @ w, l12=y)
    np.save(scores, softmax(y))
    given = (program, "-i", tmp_path / "inputs.npz")
    assert reported("check", *given, "--actual", scores, "--layers", tmp_path / "layers.npz")[1]["verdict"] == verdict
    assert STATISTICAL in reported("golden", *given, "-o", golden)[1]["notes"]
    assert reported("check", "--golden", golden, "--actual", scores)[1]["verdict"] == verdict


def test_a_device_in_f16_is_right_only_at_that_precision():
    (x, w), _ = device()
    y = x.astype("f2")
    for _ in range(12):
        y = y @ w.astype("f2")
    actual = [softmax(y).astype("f4")]
    assert check_outputs(network(), [x, w], actual).verdict == "mismatch"
    assert check_outputs(network(), [x, w], actual, Criteria(precision="f16")).verdict == "ok"
