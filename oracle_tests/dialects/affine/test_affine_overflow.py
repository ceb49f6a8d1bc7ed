"""A single point and an array of points overflow in the same places."""

from itertools import product

import numpy as np
import pytest

from tosaref.dialects.affine.maps import overflow_test
from tosaref.ir import AffineMap, Binary, Dim, Sym

EDGES = [0, 1, -1, 3, 2**31, 2**32, 2**61, -(2**61), 2**62, 2**63 - 1, -(2**63)]
X, Y = Dim(0), Sym(0)


@pytest.mark.parametrize(
    ("expr", "steps"),
    [
        (Binary("+", Binary("*", X, 4), Y), lambda x, y: (x * 4, x * 4 + y)),
        (Binary("+", X, Binary("*", Y, -1)), lambda x, y: (-y, x - y)),
        (Binary("mod", Binary("*", X, Y), 7), lambda x, y: (x * y,)),
        (Binary("*", Binary("ceildiv", X, 2), Y), lambda x, y: (-(-x // 2) * y,)),
    ],
)
def test_a_map_overflows_where_one_of_its_steps_leaves_64_bits(expr, steps):
    overflows, points = overflow_test(AffineMap(1, 1, (expr,))), list(product(EDGES, EDGES))
    expected = [any(not -(2**63) <= step < 2**63 for step in steps(*point)) for point in points]
    assert [bool(overflows(tuple(map(np.int64, point)))) for point in points] == expected
    assert overflows(list(np.array(points, np.int64).T)).tolist() == expected
