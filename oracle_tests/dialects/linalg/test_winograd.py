"""Winograd's transforms, with a product between them, are a convolution."""

import numpy as np
import pytest

import tosaref

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(("m", "r"), [(2, 3), (4, 3), (2, 5)])
@pytest.mark.parametrize("flat", [False, True])
def test_the_transforms_give_the_convolution(m, r, flat):
    (across, taps), n = (1, 1) if flat else (m, r), m + r - 1
    shapes = [(1, 2 * m + r - 1, across + taps - 1, 1), (1, r, taps, 1), (1, 2 * m, across, 1)]
    x, w, y = (f"tensor<{'x'.join(map(str, shape))}xf64>" for shape in shapes)
    u, v = (f"tensor<{n}x{across + taps - 1}x{rest}xf64>" for rest in ("1x1", "2x1x1x1"))
    program = tosaref.parse(f"""
    func.func @main(%x: {x}, %w: {w}, %y: {y}) -> {y} {{
      %e = tensor.empty() : {u}
      %f = tensor.empty() : {v}
      %u = linalg.winograd_filter_transform fmr(F_{m}_{r}) ins(%w : {w}) outs(%e : {u}) -> {u}
      %v = linalg.winograd_input_transform fmr(F_{m}_{r}) ins(%x : {x}) outs(%f : {v}) -> {v}
      %b = linalg.broadcast ins(%u : {u}) outs(%f : {v}) dimensions = [2, 3]
      %p = arith.mulf %b, %v : {v}
      %r = linalg.winograd_output_transform fmr(F_{m}_{r}) ins(%p : {v}) outs(%y : {y}) -> {y}
      return %r : {y}
    }}""")
    image, filter_, start = map(np.random.default_rng(0).random, shapes)
    windows = np.lib.stride_tricks.sliding_window_view(image[0, ..., 0], (r, taps))
    expected = start + (windows * filter_[0, ..., 0]).sum((2, 3))[None, ..., None]
    np.testing.assert_allclose(program.run(image, filter_, start)[0], expected, rtol=1e-9)
