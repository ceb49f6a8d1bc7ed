import numpy as np
import pytest

from tosaref.accuracy.radii import Ball
from tosaref.runtime import MemRef, rearranged
from tosaref.runtime.shadows import HANDLE

RADII = np.array([0, 5e-324, 1e-7, 0.1, 3, 1e300, np.inf, 0])
NAN, COMPOUND = np.array([[0, 0, 1, 0, 1, 0, 1, 1], [0, 0, 0, 1, 1, 0, 1, 0]], bool)


@pytest.mark.parametrize("flip", [lambda x: rearranged(np.flip, x), lambda x: MemRef.holding(x).read(np.s_[::-1])])
def test_radii_and_poison_move_with_their_elements_and_no_radius_shrinks(flip):
    poison = np.array([7, 0, 0, 0, 0, 0, 0, 0], HANDLE)
    moved = Ball.of(flip(Ball(np.arange(8.0), RADII, NAN, COMPOUND, poison).marked()))
    _, radius, nan, compound, found = (part[::-1] for part in moved)
    assert (radius >= RADII).all()
    np.testing.assert_allclose(radius, RADII, rtol=2**-18, atol=1e-300)
    assert (nan.tolist(), compound.tolist(), found.tolist()) == (NAN.tolist(), COMPOUND.tolist(), poison.tolist())
