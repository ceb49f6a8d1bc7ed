"""MLIR's canonicalizer reorders the terms of an affine map with no regard for overflow."""

import pytest
from command import said, written

BIG = 2**63 - 1


def program(first, second):
    return f"""func.func @main(%a: index, %b: index, %c: index) -> index {{
      %0 = affine.apply affine_map<(d0, d1, d2) -> ({first})>(%a, %b, %c)
      %1 = affine.apply affine_map<(d0, d1, d2) -> ({second})>(%0, %b, %c)
      return %1 : index
    }}"""


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [("d0 + d2", "d0 + d1", 0), ("d0 + d2", "d0 - d1", 1), (f"d0 + {BIG}", f"d0 - {BIG} + d1 + d2", 1)],
)
def test_only_overflow_that_needs_huge_indices_is_excused(tmp_path, first, second, status):
    files = written(tmp_path, before=program("d0 + d1", "d0 + d2"), after=program(first, second))
    assert said("diff", *files, "--runs", 100)[0] == status
