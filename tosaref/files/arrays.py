"""Users' arrays: converting them to a type without changing a value, and their encodings in files."""

from __future__ import annotations

import json
import math
import zlib
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from types import SimpleNamespace
from typing import Any
from zipfile import BadZipFile, ZipFile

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
from tosaref.ir.float_formats import encoding_of
from tosaref.ir.parts import from_parts, has_parts, integers, is_wide, part_type, wide_integers
from tosaref.ir.types import MXINT8, bit_width

_E5M2 = FLOAT_DTYPES["f8E5M2"]
_NOT_IN_NUMPY = {dtype for dtype in FLOAT_DTYPES.values() if not issubclass(dtype.type, np.floating)}
_MAGIC = np.lib.format.MAGIC_PREFIX


def decoded(array: Array, type_: Type, name: str) -> Array:
    """A user's array as a value of this type. Unsigned integers as wide as a float that NumPy lacks are its bits."""
    array, dtype = unpacked(np.asarray(array), type_), dtype_of(type_)
    if storage_of(type_) == MXINT8 and array.dtype.kind in "iV" and array.itemsize == 1:
        array = array.view(np.uint8)
    if dtype in _NOT_IN_NUMPY and array.dtype.kind == "u" and array.itemsize == dtype.itemsize:
        array = array.astype(array.dtype.newbyteorder("="), copy=False).view(f"V{dtype.itemsize}")
    return converted(array, type_, name)


def unpacked(array: Array, type_: Type) -> Array:
    """Arm's tools pack each row of fp4 or fp6 into uint8, from the low end. Any other array stays as it is."""
    width, shape = _packed_width(dtype_of(type_)), shape_of(type_)
    if not width or array.dtype != np.uint8 or not array.ndim:
        return array
    count = shape[-1] if shape and shape[-1] is not None else 8 * array.shape[-1] // width
    if array.shape[-1] != -(-count * width // 8):
        return array
    bits = np.unpackbits(array, -1, count * width, "little").reshape(*array.shape[:-1], count, width)
    return np.packbits(bits, -1, "little")[..., 0].view(dtype_of(type_))


def encoded(array: Array) -> Array:
    """As Arm's tools save it. Rows that would end within a byte are not packed, since that would lose their length."""
    width = _packed_width(array.dtype)
    if not width or not array.ndim or array.shape[-1] * width % 8:
        return array.view(np.uint8) if array.dtype == _E5M2 else array
    bits = np.unpackbits(array.view(np.uint8)[..., None], -1, width, "little")
    return np.packbits(bits.reshape(*array.shape[:-1], array.shape[-1] * width), -1, "little")


def _packed_width(dtype: np.dtype[Any]) -> int | None:
    return width if dtype in _NOT_IN_NUMPY and (width := encoding_of(dtype).width) < 8 else None


def converted(array: Array, type_: Type, name: str) -> Array:
    """The same numbers in this type. `name` says in a message what they are."""
    array, dtype = np.asarray(array), dtype_of(type_)
    if not shapes_agree(array.shape, shape_of(type_)):
        raise UsageError(f"{name} has the shape {list(array.shape)}, but must be {type_}")
    raw = array.dtype.type is np.void and not array.dtype.names and array.itemsize == dtype.itemsize
    if dtype in _NOT_IN_NUMPY and (raw or array.dtype == dtype):
        if bit_width(type_) < 8:
            bits = array.view(np.uint8)
            _expect_all(bits < 2 ** bit_width(type_), bits, name, f"which is no bit pattern of {storage_of(type_)}")
        return array.view(dtype)
    if has_parts(dtype):
        return _with_parts(array, type_, name)
    if not _is_real(array.dtype):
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


def _with_parts(array: Array, type_: Type, name: str) -> Array:
    dtype, part = dtype_of(type_), part_type(type_)
    assert part
    if is_wide(dtype) and (array.dtype == dtype or array.dtype.kind in "iu"):
        return wide_integers(integers(array) if array.dtype == dtype else array, bit_width(type_), dtype)
    if is_wide(dtype) or not (array.dtype.kind == "c" or _is_real(array.dtype)):
        raise UsageError(f"{name} has the dtype {array.dtype}, which does not convert to {type_}")
    return from_parts(_floats(np.stack([array.real, array.imag], -1), part, name), dtype)


def _is_real(dtype: np.dtype[Any]) -> bool:
    """Most of the types of ml_dtypes have the kind `V`, like plain bytes."""
    return dtype.kind in "biuf" or (dtype.kind == "V" and not issubclass(dtype.type, np.void))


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


def read_stored(path: Path) -> Array | bytes | dict[str, Array]:
    """The array in a `.npy` or `.json` file, the bytes of a `.bin` file, or the arrays in a `.npz` file."""
    try:
        with path.open("rb") as file:
            start, suffix = file.peek(len(_MAGIC)), path.suffix.lower()
            if suffix == ".bin" and not start.startswith(_MAGIC):
                return file.read()
            if not start:
                raise UsageError(f"{path} is empty")
            if suffix == ".json":
                return _from_json(file.read(), path)
            return _from_npz(file, path) if start.startswith(b"PK") else _from_npy(file)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (BadZipFile, zlib.error, RuntimeError) as error:
        raise UsageError(f"{path} is not a whole .npz file: {error}") from None
    except (ValueError, EOFError, SyntaxError, TokenError, TypeError, IndexError, OverflowError, MemoryError) as error:
        raise UsageError(f"{path} is not a whole .npy file of plain numbers: {error}") from None


def _from_npy(file: Any) -> Array:
    # NumPy saves the float8_e5m2 of ml_dtypes as `<f1`, which it cannot read back.
    if b"{'descr': '<f1'" in file.peek(32)[:32]:
        bits = BytesIO(file.read().replace(b"'<f1'", b"'|u1'", 1))
        return np.lib.format.read_array(bits, allow_pickle=False).view(_E5M2)
    return np.lib.format.read_array(file, allow_pickle=False)


def _from_npz(file: Any, path: Path) -> dict[str, Array]:
    arrays = {}
    with ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                if member.read(len(_MAGIC)) != _MAGIC:
                    raise UsageError(f"{path} is not a .npz file: its member {name} is no array")
                member.seek(0)
                arrays[name.removesuffix(".npy")] = _from_npy(member)
    return arrays


def _from_json(text: bytes, path: Path) -> Array:
    """What Arm's `json2numpy` writes. Floats are rounded to the file's type, as it rounds them."""
    problem = f'{path} is not an array in the JSON of Arm\'s suite, {{"type": DTYPE, "data": [...]}}'
    try:
        fields = json.loads(text)
        dtype, numbers = np.dtype(str(fields["type"])), np.asarray(fields["data"])
    except KeyError as error:
        raise UsageError(f"{problem}: it has no {error}") from None
    except (ValueError, TypeError, SyntaxError, RecursionError) as error:
        raise UsageError(f"{problem}: {error}") from None
    if not _is_real(dtype) or not _is_real(numbers.dtype):
        raise UsageError(f"{problem}: its type and data must be of plain numbers")
    with np.errstate(all="ignore"):
        array = numbers.astype(dtype)
    if dtype.kind in "biu":
        _expect_all(array == numbers, numbers, str(path), f"which is not of its type, {dtype}")
    return array


def from_raw(data: bytes, type_: Type, name: str) -> Array:
    """Row-major, little-endian data in the shape of this type. One dynamic size follows from the length."""
    dtype, shape = dtype_of(type_), shape_of(type_)
    step = math.prod(size for size in shape or () if size is not None) * dtype.itemsize
    if shape is None or shape.count(None) > 1 or (None in shape and not step):
        raise UsageError(f"{name} is raw data, whose shape does not follow from {type_}; give a .npy file")
    if len(data) % step if None in shape else len(data) != step:
        raise UsageError(f"{name} has {len(data)} bytes, but {type_} takes {'a multiple of ' * (None in shape)}{step}")
    bits = np.frombuffer(data, f"<u{dtype.itemsize}").astype(f"=u{dtype.itemsize}")
    # A byte above 1 is no bool, so it stays a number for `converted` to refuse.
    values = bits if dtype.kind == "b" else bits.view(dtype)
    return values.reshape([len(data) // step if size is None else size for size in shape])


def read_array(path: Path, type_: Type, name: str) -> Array:
    """The value of this type in a file of one array."""
    stored, label = read_stored(path), f"{path} ({name})"
    if isinstance(stored, dict):
        raise UsageError(f"{path} is a .npz file, but {name} must be a .npy file")
    return decoded(from_raw(stored, type_, label) if isinstance(stored, bytes) else stored, type_, label)


def write_array(path: Path, array: Array) -> None:
    """Save in the encoding of Arm's tools."""
    with path.open("wb") as file:
        # Given a real file, NumPy writes through C's stdio, and misses a disk that fills up in the last block.
        stream = SimpleNamespace(write=file.write)
        np.save(stream, np.asarray(encoded(array), order="C"))
