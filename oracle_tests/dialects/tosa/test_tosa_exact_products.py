"""A product that its type holds has no rounding error."""

import numpy as np
from command import reported


def test_a_tie_after_an_exact_product_goes_to_even(tmp_path):
    (tmp_path / "p.mlir").write_text("""func.func @main(%x: tensor<1xf32>) -> tensor<1xi8> {
      %s = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
      %c = "tosa.const"() <{values = dense<4.0> : tensor<1xf32>}> : () -> tensor<1xf32>
      %m = tosa.mul %x, %c, %s : (tensor<1xf32>, tensor<1xf32>, tensor<1xi8>) -> tensor<1xf32>
      %r = tosa.cast %m : (tensor<1xf32>) -> tensor<1xi8>
      return %r : tensor<1xi8>
    }""")
    np.save(tmp_path / "x.npy", np.float32([0.625]))
    for actual, status in ((2, 0), (3, 1)):
        np.save(tmp_path / "y.npy", np.int8([actual]))
        assert (
            reported("check", tmp_path / "p.mlir", "-i", tmp_path / "x.npy", "--actual", tmp_path / "y.npy")[0]
            == status
        )
