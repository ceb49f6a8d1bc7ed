"""Users' arrays: converting them to a type without changing a value, and their encoding in `.npy` files."""

from __future__ import annotations

import zlib
from pathlib import Path
from tokenize import TokenError
from types import SimpleNamespace
from zipfile import BadZipFile

import numpy as np

from tosaref.ir import (
    FLOAT_DTYPES,
    Array,
    FloatType,
    Type,
    UsageError,
    dtype_of,
    integer_range,
    shape_of,
    shapes_agree,
    storage_of,
)

_E5M2 = FLOAT_DTYPES["f8E5M2"]


def converted(array: Array, type_: Type, name: str) -> Array:
    """`array` as a value of this type. `name` says in a message what it is."""
    array, dtype = np.asarray(array), dtype_of(type_)
    if not shapes_agree(array.shape, shape_of(type_)):
        raise UsageError(f"{name} has the shape {list(array.shape)}, but must be {type_}")
    if array.dtype.type is np.void and not array.dtype.names and array.itemsize == dtype.itemsize and dtype.kind == "V":
        return array.view(dtype)
    if array.dtype.kind not in "biuf" and array.dtype not in FLOAT_DTYPES.values():
        raise UsageError(f"{name} has the dtype {array.dtype}, which does not convert to {type_}")
    if isinstance(storage_of(type_), FloatType):
        return array if array.dtype == dtype else _floats(array, type_, name)
    low, high = integer_range(type_)
    if array.dtype == dtype and (dtype.kind == "b" or high == np.iinfo(dtype).max):
        return array
    with np.errstate(invalid="ignore"):
        if array.dtype.kind in "biu":
            numbers = array.astype(np.uint8) if array.dtype.kind == "b" else array
            fits = (numbers >= low) & (numbers <= high)
        else:
            numbers = array.astype(np.float64)
            fits = (numbers >= low) & (numbers < high + 1) & (numbers == np.floor(numbers))
    _expect_all(fits, array, name, f"which is not an integer from {low} to {high}, as {type_} needs")
    return numbers.astype(dtype, order="C")


def _floats(array: Array, type_: Type, name: str) -> Array:
    with np.errstate(all="ignore"):
        wide = array.astype(np.float64)
        result = wide.astype(dtype_of(type_), order="C")
        back = result.astype(np.float64)
        same = (back.astype(array.dtype) == array) & (back == wide) | np.isnan(wide) & np.isnan(back)
    _expect_all(same, array, name, f"which {storage_of(type_)} cannot hold exactly; round it to that type first")
    return result


def _expect_all(fine: Array, array: Array, name: str, problem: str) -> None:
    if not fine.all():
        index = np.unravel_index(np.argmin(fine), array.shape)
        raise UsageError(f"{name} holds {array[index]} at {list(map(int, index))}, {problem}")


def read_stored(path: Path) -> Array | dict[str, Array]:
    """The array in a `.npy` file, or those in a `.npz` file, as they are stored."""
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise UsageError(f"{path} is empty")
            if not file.peek(2).startswith(b"PK"):
                return np.lib.format.read_array(file, allow_pickle=False)
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (BadZipFile, zlib.error, RuntimeError) as error:
        raise UsageError(f"{path} is not a whole .npz file: {error}") from None
    except (ValueError, EOFError, SyntaxError, TokenError, TypeError, IndexError, OverflowError, MemoryError) as error:
        raise UsageError(f"{path} is not a whole .npy file of plain numbers: {error}") from None
    if strays := [key for key, array in arrays.items() if not isinstance(array, np.ndarray)]:
        raise UsageError(f"{path} is not a .npz file: its member {strays[0]} is no array")
    return arrays


def decoded(array: Array, type_: Type, name: str) -> Array:
    """A stored array as a value of this type."""
    bits = dtype_of(type_) == _E5M2 and array.dtype == np.uint8
    return converted(array.view(_E5M2) if bits else array, type_, name)


def read_array(path: Path, type_: Type, name: str) -> Array:
    """The value of this type in a `.npy` file."""
    stored = read_stored(path)
    if isinstance(stored, dict):
        raise UsageError(f"{path} is a .npz file, but {name} must be a .npy file")
    return decoded(stored, type_, f"{path} ({name})")


def write_array(path: Path, array: Array) -> None:
    """Save in the encoding of Arm's tools."""
    with path.open("wb") as file:
        # Given a real file, NumPy writes through C's stdio, and misses a disk that fills up in the last block.
        stream = SimpleNamespace(write=file.write)
        np.save(stream, np.asarray(array.view(np.uint8) if array.dtype == _E5M2 else array, order="C"))
