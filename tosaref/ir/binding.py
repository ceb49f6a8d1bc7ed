"""Binds an operation's attributes to a typed record."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError
from functools import cache
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from tosaref.ir.attributes import Attribute, Dense, Number, plain
from tosaref.ir.errors import IllegalError, UnsupportedError
from tosaref.ir.types import I1

if TYPE_CHECKING:
    from tosaref.ir.operations import Operation

_NOUNS = {bool: "true or false", int: "an integer", float: "a number", str: "a string", Dense: "a dense constant"}
_SEGMENTS = "operandSegmentSizes"


class Reader(NamedTuple):
    """`read` gives the value of an attribute, or None if it is not `noun`."""

    noun: str
    read: Callable[[Attribute], Any]


class _Field(NamedTuple):
    key: str
    """The attribute's name. A trailing underscore keeps that of the field apart from a keyword of Python."""
    reader: Reader
    default: Any


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Attributes:
    """The attributes of an operation. A subclass has a field for each, by MLIR's name; one with no default is required.

    A field is a bool (a unit attribute too), int, float, str (a symbol too), `Literal` of an enumeration's cases, a
    tuple of any of these, a class of the IR, `Any` for the attribute as written, or `Annotated[T, Reader(...)]`.

    It behaves as a frozen dataclass, but is none: making the hundred that there are would slow every start by a sixth.
    """

    without_effect: ClassVar[tuple[str, ...]] = ()
    """Attributes that MLIR defines for the operation, and that change nothing that it computes."""

    def __init__(self, **values: Any) -> None:
        values = {name: field.default for name, field in self._fields().items()} | values
        if len(values) > len(self._fields()) or any(value is MISSING for value in values.values()):
            raise TypeError(f"{type(self).__name__} has the fields {', '.join(self._fields())}")
        vars(self).update(values)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._fields())})"

    def _values(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self._fields())

    @classmethod
    def of(cls, op: Operation) -> Self:
        record, written = object.__new__(cls), op.attributes
        values = record.__dict__
        for name, (key, reader, default) in cls._fields().items():
            if key in written:
                values[name] = bound(key, written[key], reader)
            elif default is MISSING:
                raise IllegalError(f"needs the attribute '{key}'").at(op)
            else:
                values[name] = default
        return record

    @classmethod
    @cache
    def _fields(cls) -> dict[str, _Field]:
        return {
            name: _Field(name.removesuffix("_"), reader_of(hint), getattr(cls, name, MISSING))
            for name, hint in get_type_hints(cls, include_extras=True).items()
            if get_origin(hint) is not ClassVar
        }

    @classmethod
    @cache
    def names(cls) -> frozenset[str]:
        return frozenset((*(field.key for field in cls._fields().values()), *cls.without_effect))

    @classmethod
    def expect_known(cls, op: Operation) -> None:
        """An attribute that is not declared may change the meaning, unless it is plainly a discardable one."""
        known = cls.names()
        for name in op.attributes:
            if not (name in known or name == _SEGMENTS or "." in name or name[:1] == "_" or name in op.discardable):
                raise UnsupportedError(f"tosaref does not know the attribute '{name}', which may change the meaning")


def bound(name: str, attribute: Attribute, reader: Reader) -> Any:
    try:
        value = reader.read(attribute)
    except UnsupportedError as error:
        raise UnsupportedError(f"{error.message} of the attribute '{name}'") from None
    if value is None:
        shown = attribute.type if isinstance(attribute, Dense) else plain(attribute)
        raise IllegalError(f"the attribute '{name}' must be {reader.noun}, but is {str(shown)[:80]}")
    return value


def reader_of(annotation: Any) -> Reader:
    origin, options = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return next(option for option in options if isinstance(option, Reader))
    if origin in (Union, UnionType):
        return _either([reader_of(option) for option in options if option is not NoneType])
    if origin is Literal:
        return Reader(f"one of {', '.join(options)}", lambda attribute: _case(attribute, options))
    if origin is tuple:
        return _list(reader_of(options[0]), None if ... in options else len(options))
    if annotation is Any:
        return Reader("an attribute", lambda attribute: attribute)
    if annotation in (bool, int, float, str):
        return Reader(_NOUNS[annotation], lambda attribute: _scalar(attribute, annotation))
    noun = _NOUNS.get(annotation, f"of the kind {annotation.__name__}")
    return Reader(noun, lambda attribute: attribute if isinstance(attribute, annotation) else None)


def _either(readers: list[Reader]) -> Reader:
    def read(attribute: Attribute) -> Any:
        return next((value for reader in readers if (value := reader.read(attribute)) is not None), None)

    return readers[0] if len(readers) == 1 else Reader(" or ".join(reader.noun for reader in readers), read)


def _scalar(attribute: Attribute, kind: type) -> Any:
    if kind is bool and isinstance(attribute, Number) and attribute.type == I1:
        return bool(attribute.value)
    value = None if isinstance(attribute, Dense) else plain(attribute)
    return value if type(value) is kind or (kind is float and type(value) is int) else None


def _case(attribute: Attribute, cases: tuple[str, ...]) -> str | None:
    """An enumeration is written by name or by number. A name that is not known may be a newer release's."""
    value = None if isinstance(attribute, Dense) else plain(attribute)
    if type(value) is int:
        return cases[value] if 0 <= value < len(cases) else None
    if isinstance(value, str) and value not in cases:
        raise UnsupportedError(f"tosaref does not know the value {value[:80]}")
    return value if isinstance(value, str) else None


def _list(element: Reader, count: int | None) -> Reader:
    def read(attribute: Attribute) -> tuple[Any, ...] | None:
        entries = None if isinstance(attribute, Dense) else attribute if type(attribute) is tuple else plain(attribute)
        if type(entries) is not tuple or count not in (None, len(entries)):
            return None
        values = tuple(map(element.read, entries))
        return None if any(value is None for value in values) else values

    return Reader(f"a list{f' of {count}' if count else ''}, each {element.noun}", read)
