"""How an operator's result depends on its operands, which tells where a range of operands can take it."""

from enum import Enum, auto


class Form(Enum):
    MONOTONE = auto()
    """Elementwise, and monotone in each operand."""
    TURNING = auto()
    """The same, on each side of zero."""
    IRREGULAR = auto()
    """An elementwise function of integers with no useful shape."""
    PERIODIC = auto()
    """Elementwise, between -1 and 1, and no steeper than 1."""
    RISING = auto()
    """No result falls when an element of the first operand rises."""
    SUM = auto()
    """A sum of elements, with weights that are not negative."""
    BILINEAR = auto()
    """A sum of products. The operands are two factors, perhaps a bias, and the factors' zero points."""
    FOURIER = auto()
    MULTIPLICATION = auto()
    PRODUCT = auto()
    """Of the elements along an axis."""
    POWER = auto()
    CAST = auto()
    TO_BLOCKS = auto()
    """Elements, and the scale of each block of them."""
    FROM_BLOCKS = auto()
    """A sum of products, each of at most one element of each operand, such as a block's data and its scale."""
    EQUALITY = auto()
    ARGMAX = auto()
    ARGMIN = auto()
    UNKNOWN = auto()
    """An uncertain operand permits any result."""
