"""What AffineOps.td leaves undefined, and what MLIR's verifier refuses as a dimension or symbol."""

import numpy as np
import pytest

import tosaref
from tosaref.ir import IllegalError, UnpredictableError

APPLY = "%r = affine.apply affine_map<(a, b) -> (a * 4 + b)>(%x, %y)"
LINEARIZE = "%r = affine.linearize_index [%x, %y] by (4, 4) : index"
DISJOINT = LINEARIZE.replace("[", "disjoint [")
DELINEARIZE = "%r, %q = affine.delinearize_index %x into (%y, 4) : index, index"


def program(body, **options):
    return tosaref.parse(f"func.func @main(%x: index, %y: index) -> index {{ {body}\nreturn %r : index }}", **options)


def run(body, x, y, **options):
    return program(body, **options).run(np.asarray(x, np.int64), np.asarray(y, np.int64))[0]


@pytest.mark.parametrize(
    ("body", "x", "y", "result"),
    [
        (APPLY, 2**61 - 1, 3, 2**63 - 1),
        (APPLY, -(2**61), 0, -(2**63)),
        (LINEARIZE, 9, 5, 41),
        (DISJOINT, -1, 3, -1),
        (DELINEARIZE, 7, 2, 1),
        (DELINEARIZE, -1, 2, -1),
    ],
)
def test_an_index_at_the_edge_of_a_promise_is_defined(body, x, y, result):
    assert run(body, x, y) == result


@pytest.mark.parametrize(
    ("body", "x", "y"),
    [
        (APPLY, 2**61, -1),
        (APPLY, 2**61 - 1, 4),
        (LINEARIZE, 2**61, 0),
        (DISJOINT, 0, 4),
        (DISJOINT, 0, -1),
        (DISJOINT, 4, 0),
        (DELINEARIZE, 8, 2),
        (DELINEARIZE, -1, 1),
        (DELINEARIZE, 0, 2**61),
    ],
)
def test_a_broken_promise_gives_poison(body, x, y):
    with pytest.raises(UnpredictableError, match="poison"):
        run(body, x, y)


def test_the_outer_size_promises_nothing_up_to_release_19():
    assert run(DELINEARIZE, 8, 2, release=19) == 2


@pytest.mark.parametrize(
    ("outer", "bound", "legal"),
    [
        ("affine.for %i = 0 to 4", "affine_map<(d) -> (d)>(%i)", True),
        ("affine.for %i = 0 to 4", "%i", False),
        ("scf.for %i = %x to %y step %y", "affine_map<(d) -> (d)>(%i)", False),
        ("scf.for %i = %x to %y step %y", "%x", True),
    ],
)
def test_a_bound_takes_only_valid_dimensions_and_symbols(outer, bound, legal):
    errors = program(f"{outer} {{ affine.for %j = 0 to {bound} {{ }} }} {APPLY}").verify()
    assert [type(error) for error in errors] == ([] if legal else [IllegalError])
