"""Shows where two arrays differ."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tosaref.ir import FLOAT_DTYPES, Array, is_float
from tosaref.ir.parts import has_parts, in_parts, integers
from tosaref.report.verdicts import table

_ROWS = 8
_MOST_INPUTS = 4


def unequal(expected: Array, actual: Array) -> Array:
    """Where two arrays of one shape differ. All NaNs are alike, and so are the two zeros, as in every accuracy rule."""
    if has_parts(expected.dtype) and expected.dtype == actual.dtype:
        return np.asarray(unequal(in_parts(expected), in_parts(actual)).any(-1))
    if not is_float(expected) and not is_float(actual):
        return np.asarray(expected != actual)
    with np.errstate(invalid="ignore"):
        a, b = expected.astype(np.float64), actual.astype(np.float64)
    return np.asarray((a != b) & ~(np.isnan(a) & np.isnan(b)))


def element_text(value: Array) -> str:
    if isinstance(value, np.void):
        return str(integers(value))
    if isinstance(value, np.floating):
        # Where `str` changes to an exponent depends on NumPy's version.
        return repr(float(np.format_float_scientific(value)))
    text = str(value).lower()
    # ml_dtypes prints a whole float as an integer, which would look like its bits.
    whole = text.lstrip("-").isdecimal() and np.asarray(value).dtype in FLOAT_DTYPES.values()
    return f"{text}.0" if whole else text


def count_text(wrong: Array) -> str:
    return f"{np.count_nonzero(wrong):,} of {wrong.size:,} element{'s' * (wrong.size != 1)}"


def element_table(wrong: Array, inputs: Mapping[str, Array], columns: Mapping[str, Array], first: int = -1) -> str:
    """The first wrong elements, beside those of each input of the same shape. The flat index `first` leads."""
    alike = dict([(name, value) for name, value in inputs.items() if value.shape == wrong.shape][:_MOST_INPUTS])
    flat = np.flatnonzero(wrong)
    chosen = list(dict.fromkeys([*([first] if first >= 0 else []), *flat[:_ROWS].tolist()]))[:_ROWS]
    arrays = [np.broadcast_to(array, wrong.shape) for array in (*alike.values(), *columns.values())]
    indices = [tuple(map(int, np.unravel_index(position, wrong.shape))) for position in chosen]
    rows = [[list(index), *(element_text(array[index]) for array in arrays)] for index in indices]
    more = f"\n  and {flat.size - len(rows):,} more" if flat.size > len(rows) else ""
    return table(rows, ["index", *alike, *columns], numbers_from=1) + more
