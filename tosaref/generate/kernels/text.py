"""Values, and the pieces of syntax that every family writes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Shape = tuple[int, ...]


class Dynamic(int):
    """A size that the generator knows, and that the type of a tensor or a memref shows as `?`."""


def derived(size: int, *parts: int) -> int:
    """A size that follows from others is dynamic if one of them is."""
    return Dynamic(size) if any(isinstance(part, Dynamic) for part in parts) else int(size)


def static(shape: Shape) -> Shape:
    return tuple(map(int, shape))


def is_static(shape: Shape) -> bool:
    return not any(isinstance(size, Dynamic) for size in shape)


@dataclass(frozen=True)
class Value:
    """`kind` is "tensor", "memref", "vector", or empty for a scalar."""

    name: str
    element: str
    kind: str = ""
    shape: Shape = ()
    layout: str = ""

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        return type_of(self.element + self.layout, self.kind, self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)


def type_of(element: str, kind: str, shape: Shape) -> str:
    sizes = "".join("?x" if isinstance(size, Dynamic) and kind != "vector" else f"{size}x" for size in shape)
    return f"{kind}<{sizes}{element}>" if kind else element


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def typed(*values: Value) -> str:
    return f"{listed(values)} : {listed(value.type for value in values)}"


def declared(values: Iterable[Value]) -> str:
    return listed(f"{value}: {value.type}" for value in values)


def affine_map(loops: int, results: Iterable[int | str]) -> str:
    """A number stands for that loop, and text for itself."""
    entries = (f"d{result}" if isinstance(result, int) else result for result in results)
    return f"affine_map<({listed(f'd{loop}' for loop in range(loops))}) -> ({listed(entries)})>"


def trait(maps: Iterable[Iterable[int | str]], parallel: Sequence[bool]) -> str:
    """The attributes that `linalg.generic` and `vector.contract` share."""
    iterators = listed('"parallel"' if flag else '"reduction"' for flag in parallel)
    return f"indexing_maps = [{listed(affine_map(len(parallel), m) for m in maps)}], iterator_types = [{iterators}]"


def indented(lines: Iterable[str]) -> str:
    return "\n".join(f"  {part}" for line in lines for part in line.split("\n"))


def at(shape: Sequence[int], axes: Iterable[int]) -> Shape:
    return tuple(shape[axis] for axis in axes)
