"""`golden.h`: the sets as C arrays, and a function that judges an output."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import ml_dtypes
import numpy as np

from tosaref.dialects.tosa.signatures import FLOATS, FP8, MX
from tosaref.ir import Array, FloatType, QuantizedType, Type, UnsupportedError, element_of, storage_of
from tosaref.ir.float_formats import encoding_of
from tosaref.workflows.bounds import Bounds, Expected
from tosaref.workflows.golden.vectors import Suite

_NATIVE_FLOATS = {"float32": "float", "float64": "double"}
_NONE = "NULL"


def write(folder: Path, suite: Suite) -> list[str]:
    header = _Header()
    arguments, results, sets = suite.program.inputs, suite.program.outputs, []
    for k, vectors in enumerate(suite.sets):
        inputs = [
            header.tensor(f"set{k}_input{n}", argument.name, argument.type, Expected(array, None))
            for n, (argument, array) in enumerate(zip(arguments, vectors.inputs))
        ]
        outputs = [
            header.tensor(f"set{k}_expected{n}", result.name, result.type, expected)
            for n, (result, expected) in enumerate(zip(results, vectors.outputs))
        ]
        tables = header.table(f"set{k}_inputs", inputs), header.table(f"set{k}_outputs", outputs)
        sets.append(f"{{{_string(vectors.style)}, {', '.join(tables)}}}")
    header.table("sets", sets, "golden_set")
    counts = {"SETS": len(sets), "INPUTS": len(arguments), "OUTPUTS": len(results)}
    data = "\n".join([*(f"#define GOLDEN_{name} {count}" for name, count in counts.items()), "", *header.lines])
    template = files(__package__).joinpath("golden.h.in").read_text(encoding="ascii")
    (folder / "golden.h").write_bytes(template.replace("@DATA@", data).encode("ascii"))
    return ["include golden.h; golden_compare(&golden_sets[K].outputs[N], actual, NULL) counts the wrong elements"]


class _Header:
    """Collects definitions. C has no empty array, so a method that defines one gives its name or NULL."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def table(self, name: str, rows: Iterable[str], element: str = "golden_tensor") -> str:
        if not (body := ",\n".join(f"  {row}" for row in rows)):
            return _NONE
        self.lines.append(f"static const {element} golden_{name}[] = {{\n{body}\n}};")
        return f"golden_{name}"

    def array(self, name: str, array: Array, element: str | None = None) -> str:
        own, literals = _literals(np.ravel(array))
        step = max(1, 116 // (max(map(len, literals), default=0) + 2))
        rows = (", ".join(literals[start : start + step]) for start in range(0, len(literals), step))
        return self.table(name, rows, element or own)

    def tensor(self, stem: str, name: str, type_: Type, expected: Expected) -> str:
        """The initializer of a `golden_tensor`."""
        value, element = expected.value, element_of(type_)
        fields = [_string(name), _string(str(storage_of(type_))), _kind(value, type_), str(value.itemsize)]
        fields += [str(value.ndim), self.array(f"{stem}_shape", np.array(value.shape, np.int64), "size_t")]
        fields += [str(value.size), self.array(stem, value)]
        if isinstance(element, QuantizedType):
            fields += [str(len(element.scales)), str(-1 if element.axis is None else element.axis)]
            fields.append(self.array(f"{stem}_scales", np.array(element.scales, np.float64)))
            fields.append(self.array(f"{stem}_zero_points", np.array(element.zero_points, np.int64)))
        else:
            fields += ["0", "-1", _NONE, _NONE]
        if bounds := expected.bounds:
            low, high = _ends(bounds, value.dtype)
            fields += [self.array(f"{stem}_low", low), self.array(f"{stem}_high", high)]
            fields.append(self.array(f"{stem}_nan", bounds.nan) if bounds.nan.any() else _NONE)
        else:
            fields += [_NONE] * 3
        return f"{{{', '.join(fields)}}}"


def _kind(value: Array, type_: Type) -> str:
    if isinstance(storage := storage_of(type_), FloatType):
        if storage.name not in {"f64", *FLOATS, *FP8, *MX}:
            raise UnsupportedError(f"--format c cannot hold {storage}")
        return f"GOLDEN_{storage.name.upper()}"
    return "GOLDEN_SIGNED" if value.dtype.kind == "i" else "GOLDEN_UNSIGNED"


def _ends(bounds: Bounds, dtype: np.dtype[np.generic]) -> tuple[Array, Array]:
    """The least and the greatest permitted value of the output's own type; low is above high where there is none."""
    if bounds.low.dtype.kind == "i":
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype.name).min, min(np.iinfo(dtype.name).max, 2**63 - 1))
        return np.clip(bounds.low, *limits).astype(dtype), np.clip(bounds.high, *limits).astype(dtype)
    none = np.isnan(bounds.low)
    return _rounded(np.where(none, 1.0, bounds.low), dtype, 1), _rounded(np.where(none, 0.0, bounds.high), dtype, -1)


def _rounded(wide: Array, dtype: np.dtype[np.generic], direction: int) -> Array:
    """Rounded up for a direction of 1, and down for -1. Neighbouring floats have neighbouring bits."""
    encoding = encoding_of(dtype)
    wide, sign = np.ravel(wide), np.uint64(1 << encoding.width - encoding.has_sign)
    with np.errstate(all="ignore"):
        info = ml_dtypes.finfo(dtype)
        near = (wide if encoding.has_infinity else np.clip(wide, float(info.min), float(info.max))).astype(dtype)
        outside = direction * near.astype(np.float64) < direction * wide
    bits = near.view(f"u{dtype.itemsize}").astype(np.uint64)
    magnitude = (bits & ~sign).astype(np.int64)
    place = np.where(bits & sign, -magnitude, magnitude) + direction * outside
    if not encoding.has_nan:  # No bits lie beyond the greatest number, which is what such a format saturates to.
        place = np.clip(place, 1 - int(sign), int(sign) - 1)
    return (np.abs(place).astype(np.uint64) | (place < 0) * sign).astype(f"u{dtype.itemsize}").view(dtype)


def _literals(flat: Array) -> tuple[str, list[str]]:
    """The C type of the elements, and their text. Floats that C99 lacks are given as bits."""
    width = 8 * flat.itemsize
    if element := _NATIVE_FLOATS.get(flat.dtype.name):
        special, suffix = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}, "f" * (width == 32)
        return element, [special.get(text, text + suffix) for text in map(str, flat)]
    if flat.dtype.kind == "i":
        least = -(1 << width - 1) if width > 16 else None
        return f"int{width}_t", [f"INT{width}_MIN" if n == least else str(n) for n in flat.tolist()]
    form = "{}u" if flat.dtype.kind in "ub" else f"0x{{:0{width // 4}X}}"
    return f"uint{width}_t", list(map(form.format, flat.view(f"u{flat.itemsize}").tolist()))


def _string(text: str) -> str:
    """A string literal. `?` is escaped because of trigraphs."""
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in text.encode()) + '"'
