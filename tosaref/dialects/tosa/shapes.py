"""What legality rules see of an operand, and the rules that many operators share.

Rules run during verification, where a size or value may be None, and again at run time if any was.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tosaref.dialects.tosa.context import error_if, error_if_value, lenient
from tosaref.dialects.tosa.numerics import width_of
from tosaref.ir import Array, FloatType, Shape, Type

Size: TypeAlias = int | None
NanMode: TypeAlias = Literal["PROPAGATE", "IGNORE"]


@dataclass(slots=True)
class Operand:
    name: str
    """That of the parameter of the operator's function."""
    shape: Shape | None
    element: Type
    """The storage type."""
    fetch: Callable[[], Array] | None = None
    missed: bool = False
    """Whether a rule asked for a value that is not known yet."""

    @property
    def value(self) -> Array | None:
        """The elements, if they are known."""
        self.missed = self.fetch is None
        return self.fetch() if self.fetch else None

    def sizes(self, rank: int) -> Shape:
        """The shape, which must have this rank."""
        if self.shape is None:
            return (None,) * rank
        error_if(len(self.shape) != rank, f"{self.name} must have rank {rank}, but has shape {spelled(self.shape)}")
        return self.shape

    def entries(self, count: int | None = None) -> Shape:
        """The numbers in a `!tosa.shape` operand, which must have `count` of them if that is given."""
        length = self.sizes(1)[0] or 0
        error_if(count not in (None, length), f"{self.name} must have {count} entries, but has {length}")
        return (None,) * length if (value := self.value) is None else tuple(value.tolist())


def spelled(shape: Shape | None) -> str:
    return "[*]" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def derived(formula: Callable[..., int], *sizes: Size) -> Size:
    """A size that follows from others, if they are all known."""
    return None if None in sizes else formula(*sizes)


def common(what: str, *sizes: Size) -> Size:
    """The one value of sizes that must be equal."""
    known = list(dict.fromkeys(size for size in sizes if size is not None))
    error_if(len(known) > 1, f"{what} must be equal, but are {' and '.join(map(str, known))}")
    return known[0] if known else None


def at_least(least: int, **attributes: Iterable[Size]) -> None:
    for name, values in attributes.items():
        values = tuple(values)
        low = any(value is not None and value < least for value in values)
        error_if(low, f"every entry of {name} must be at least {least}, but it is {spelled(values)}")


def same_shape(x: Operand, *_: Operand) -> Shape | None:
    """The result has the shape of the first operand."""
    return x.shape


def broadcast(*operands: Operand) -> Shape | None:
    """`broadcast_shape`. Operands of lower rank gain leading sizes of 1, as in `tosa-make-broadcastable`."""
    shapes = [operand.shape for operand in operands if operand.shape is not None]
    if len(set(shapes)) > 1:
        rank = max(map(len, shapes))
        columns = [set(column) - {1} for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes))]
        clash = any(len(column - {None}) > 1 for column in columns)
        error_if(clash, f"the shapes {' and '.join(map(spelled, shapes))} do not broadcast")
        if any(len(shape) != rank for shape in shapes):
            lenient("operands of different ranks")
        shapes[0] = tuple(next(iter(column - {None}), None) if column else 1 for column in columns)
    return shapes[0] if len(shapes) == len(operands) else None


def check_axis(x: Operand, axis: int) -> None:
    outside = axis < 0 or (x.shape is not None and axis >= len(x.shape))
    error_if(outside, f"axis {axis} is not an axis of {x.name}, which has shape {spelled(x.shape)}")


def check_scalar(operand: Operand) -> None:
    """The operand has shape [1]."""
    if operand.shape == ():
        lenient(f"a {operand.name} of rank 0")
    else:
        error_if(operand.sizes(1)[0] not in (1, None), f"{operand.name} has shape {spelled(operand.shape)}, not [1]")


def check_zero_point(zero_point: Operand) -> None:
    """Only 8-bit integers have a zero point other than 0."""
    check_scalar(zero_point)
    if isinstance(zero_point.element, FloatType) or width_of(zero_point.element) != 8:
        value = zero_point.value
        if value is not None and value.size:
            number = value.item()
            error_if_value(number != 0, f"{zero_point.name} must be 0 for {zero_point.element}, but is {number}")
