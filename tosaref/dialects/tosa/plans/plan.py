"""A list of steps for inputs of given shapes, and what is known of each tensor while it is made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tosaref.dialects.tosa.attributes import keywords_of
from tosaref.dialects.tosa.shortcut import is_within
from tosaref.ir import Array, IntegerType, Kernel, Type, dtype_of, integer_range
from tosaref.runtime import DeclinedError
from tosaref.runtime.registers import Registers

KEPT_BYTES = 3 * 2**17
"""For the widened weights of one plan. Those that find no room are widened in each run."""


class Held(Enum):
    """The forms in which a register holds a tensor."""

    STORED = auto()
    """As an operator takes and gives it."""
    RAISED = auto()
    """An i8 plus 128, as u8. That is an index into a table, and converting a float to it rounds down."""
    WIDE = auto()
    """As i64, or as a Python integer if it has one element."""


Recipe: TypeAlias = Callable[["Plan", "Tensor", Held], None]
"""Adds the steps that make a tensor, in the given form if that costs no more."""


@dataclass(eq=False)
class Tensor:
    shape: tuple[int, ...]
    element: Type
    low: int = 0
    high: int = 0
    """No integer element is outside this closed range."""
    constant: Array | None = None
    recipe: Recipe | None = None
    """It is followed only when a step needs the tensor, so that a later operator can extend it instead."""
    shared: bool = False
    """Whether it has several users."""
    registers: dict[Held, int] = field(default_factory=dict)

    @staticmethod
    def of_type(shape: tuple[int, ...], element: Type) -> Tensor:
        return Tensor(shape, element, *(integer_range(element) if isinstance(element, IntegerType) else ()))

    @staticmethod
    def of_constant(x: Array, element: Type) -> Tensor:
        tensor = Tensor.of_type(x.shape, element)
        tensor.constant = x
        if x.size == 1 and x.dtype.kind in "iu":
            tensor.low = tensor.high = x.item()
        return tensor

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.element)

    @property
    def signed(self) -> bool:
        """Whether it is of one of the specification's signed integer types."""
        return self.dtype.kind == "i" and isinstance(self.element, IntegerType) and self.element.width in _WIDTHS

    def narrowed(self, low: int, high: int, recipe: Recipe | None = None) -> Tensor:
        """A tensor of the same type that is not made yet."""
        return Tensor(self.shape, self.element, low, high, recipe=recipe)


_WIDTHS = (8, 16, 32, 48)
_SIGN = np.uint8(128)

Planner: TypeAlias = Callable[..., Tensor | None]
"""Takes a `Plan`, the result as its type describes it, and the operands, of which those that the specification wants
at compile time are constant. Its keywords are as for a shortcut. It gives the result, or None if it does not apply."""


class Plan(Registers):
    def __init__(self) -> None:
        super().__init__()
        self._room = KEPT_BYTES

    def attempt(self, planner: Planner, keywords: Mapping[str, Any], *tensors: Tensor) -> Tensor | None:
        return planner(self, *tensors, **{name: keywords[name] for name, _, _ in keywords_of(planner)})

    def held(self, tensor: Tensor, form: Held) -> int:
        """The register that holds a tensor in this form."""
        if form not in tensor.registers and tensor.constant is not None:
            tensor.registers[form] = self.register(_conversion(tensor, Held.STORED, form)(tensor.constant))
        found, register = self.somehow(tensor, form)
        if found is not form:
            tensor.registers[form] = self.step(_conversion(tensor, found, form), register)
        return tensor.registers[form]

    def somehow(self, tensor: Tensor, wish: Held) -> tuple[Held, int]:
        """A form in which the tensor is held, and its register."""
        if not tensor.registers:
            if tensor.recipe is None:
                return wish, self.held(tensor, wish)
            tensor.recipe(self, tensor, wish)
        form = wish if wish in tensor.registers else next(iter(tensor.registers))
        return form, tensor.registers[form]

    def makes_room(self, size: int) -> bool:
        """Whether so many more bytes may be kept. If so, they are counted."""
        fits = size <= self._room
        self._room -= size * fits
        return fits


def _conversion(tensor: Tensor, old: Held, new: Held) -> Kernel:
    shape, dtype, single = tensor.shape, tensor.dtype, tensor.size == 1
    conversions: dict[tuple[Held, Held], Kernel] = {
        (Held.STORED, Held.RAISED): lambda x: x.view(np.uint8) ^ _SIGN,
        (Held.STORED, Held.WIDE): lambda x: x.item() if single else x.astype(np.int64),
        (Held.RAISED, Held.STORED): lambda x: (x ^ _SIGN).view(np.int8),
        (Held.RAISED, Held.WIDE): lambda x: (x.item() if single else x.astype(np.int64)) - 128,
        (Held.WIDE, Held.STORED): lambda x: np.array(x, dtype).reshape(shape),
        (Held.WIDE, Held.RAISED): lambda x: np.array(x + 128, np.uint8).reshape(shape),
    }
    return conversions.get((old, new), np.asarray)


def reshape(plan: Plan, result: Tensor, x: Tensor, shape: Tensor) -> Tensor | None:
    """A recipe gives its elements in order, whatever the shape."""
    if x.element != result.element:
        return None
    tensor = result.narrowed(x.low, x.high, x.recipe)
    if x.recipe is None or x.shared or x.registers:
        tensor.recipe = partial(_reshaped, x)
    return tensor


def _reshaped(x: Tensor, plan: Plan, tensor: Tensor, wish: Held) -> None:
    (form, register), shape = plan.somehow(x, wish), tensor.shape
    number = form is Held.WIDE and x.size == 1
    tensor.registers[form] = register if number else plan.step(lambda x: x.reshape(shape), register)


def guarded(plan: Plan, register: int, low: int, high: int) -> int:
    """A register for the same integers. The run is declined unless they are in a closed range."""

    def guard(x: Any) -> Any:
        if low <= x <= high if type(x) is int else is_within(x, low, high):
            return x
        raise DeclinedError

    return plan.step(guard, register)
