"""What a program prints. Each piece is an observation, and gives the text that `mlir-runner` would show.

A piece is one number or one mark, so a vector and the loop of scalar prints that it is lowered to show the same.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import copysign, isnan
from typing import Any

import numpy as np

from tosaref.ir import Array, Operation
from tosaref.runtime import Machine, Shadowed, data_of, rearranged

PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}
UNDEFINED = "?"
_PIECES = "printed"


def printout(machine: Machine) -> str:
    """The text that the last run printed. It is made only now, since a comparison needs none."""
    return "".join(piece() for piece in machine.state.get(_PIECES, ()))


def show(machine: Machine, op: Operation, label: str, values: list[Any], text: Callable[..., str]) -> None:
    """Print `values`, which `text` puts into words."""
    machine.observe(op, label, values)
    machine.state.setdefault(_PIECES, []).append(partial(text, *machine.observations[-1].values))


def show_text(machine: Machine, op: Operation, text: str) -> None:
    if text:
        show(machine, op, f"print {text!r}", [], lambda: text)


def show_number(machine: Machine, op: Operation, value: Any, unsigned: bool) -> None:
    """An integer is printed in 64 bits, so a lowering may widen it. Only at that width does `unsigned` matter."""
    dtype = data_of(value).dtype
    if dtype.kind in "biu":
        data = np.asarray(data_of(value)).astype(np.int64)
        value = Shadowed(data, value.shadow) if type(value) is Shadowed else data
    if unsigned and dtype.itemsize == 8:
        show(machine, op, "print unsigned", [value], lambda value: words(value, np.dtype(np.uint64)).item())
    else:
        show(machine, op, "print", [value], lambda value: words(value).item())


def show_vector(machine: Machine, op: Operation, value: Any, unsigned: bool) -> None:
    if not value.shape:
        return show_number(machine, op, value, unsigned)
    for position in range(value.shape[0]):
        show_text(machine, op, PUNCTUATION["comma" if position else "open"])
        show_vector(machine, op, rearranged(partial(np.take, indices=position, axis=0), value), unsigned)
    return show_text(machine, op, PUNCTUATION["close"])


def words(value: Any, dtype: np.dtype[Any] | None = None) -> Array:
    """The text of each element, with its bits read as `dtype` if that has their width."""
    data = np.asarray(data_of(value))
    data = data.view(dtype) if dtype is not None and dtype.itemsize == data.dtype.itemsize else data
    word = _WORDS.get(data.dtype.kind, _float_word)
    texts = np.array([word(element) for element in data.flat], object).reshape(data.shape)
    return np.where(value.shadow != 0, UNDEFINED, texts) if type(value) is Shadowed else texts


def _float_word(element: Any) -> str:
    """As C's `%g`, which shows the sign of a NaN."""
    number = float(element)
    return "-nan" if isnan(number) and copysign(1, number) < 0 else f"{number:g}"


_WORDS: dict[str, Callable[[Any], str]] = {
    "b": lambda element: str(int(element)),
    "i": str,
    "u": str,
    "S": lambda element: (bytes(element) or b"\0").decode("latin-1"),
}
