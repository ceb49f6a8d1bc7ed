"""Views of an allocation that has no elements."""

import numpy as np
import pytest

from tosaref.ir import UnpredictableError
from tosaref.runtime import MemRef


@pytest.mark.parametrize("access", [lambda view: view.read(), lambda view: view.write(np.int8(1), (0,))])
def test_no_element_of_an_empty_allocation_can_be_accessed(access):
    view = MemRef.holding(np.zeros(0, np.int8)).viewed(0, [4], [1])
    with pytest.raises(UnpredictableError, match="outside its allocation of 0 elements"):
        access(view)
