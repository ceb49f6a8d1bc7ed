"""A memref's elements as formulas reach them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tosaref.runtime.values import MemRef


class Cells:
    """`integers` and `shadow` are memoryviews, which give and take Python's ints in half the time that NumPy does."""

    __slots__ = ("allocation", "data", "dtype", "integers", "odd", "shadow")

    def __init__(self, memref: MemRef) -> None:
        self.allocation, self.data, self.dtype = memref.allocation, memref.data, memref.data.dtype
        self.odd = bool(memref.lens or memref.overhangs or 0 in memref.shape)
        """Whether only the memref's own methods can reach its elements."""
        self.shadow: Any = None if self.odd else memoryview(memref.shadow)
        self.integers: Any = None if self.odd or self.dtype.kind not in "bi" else memoryview(self.data)
