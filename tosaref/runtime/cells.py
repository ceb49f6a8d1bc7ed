"""A memref's elements as formulas reach them."""

from __future__ import annotations

from operator import mul
from typing import TYPE_CHECKING, Any

from tosaref.ir import UnpredictableError

if TYPE_CHECKING:
    from tosaref.runtime.values import MemRef


class Cells:
    """`integers` and `shadow` are memoryviews, which give and take Python's ints in half the time that NumPy does."""

    __slots__ = ("allocation", "data", "dtype", "integers", "odd", "offset", "shadow", "strides")

    def __init__(self, memref: MemRef) -> None:
        self.allocation, self.data, self.dtype = memref.allocation, memref.data, memref.data.dtype
        self.offset, self.strides = memref.offset, memref.strides
        self.odd = bool(memref.lens or memref.overhangs or 0 in memref.shape)
        """Whether only the memref's own methods can reach its elements."""
        self.shadow: Any = None if self.odd else memoryview(memref.shadow)
        self.integers: Any = None if self.odd or self.dtype.kind not in "bi" else memoryview(self.data)

    def touches(self, index: tuple[int, ...], changes: bool | None = None) -> bool:
        """Tell the open parallel loops of an access in bounds. False leaves a race for the kernel to report."""
        position = self.offset + sum(map(mul, index, self.strides))
        try:
            for loop, marks in self.allocation.loops.items():
                loop.touches(marks, position, changes)
        except UnpredictableError:
            return False
        return True

    def writes(self, index: tuple[int, ...], value: Any) -> bool:
        if self.shadow[index]:
            return self.touches(index, True)
        if self.integers is not None:
            return self.touches(index, self.integers[index] != value)
        old = self.data[index]
        # Zeros that are equal, and NaNs that are not, may or may not have the same bits.
        return self.touches(index, bool(old < value or old > value) or old.tobytes() != value.tobytes())
