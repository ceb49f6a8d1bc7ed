"""The ways in which reading, verifying or running a program can fail."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple, Self

from tosaref.ir.locations import Location

if TYPE_CHECKING:
    from tosaref.ir.operations import Operation


class Cause(StrEnum):
    """Why a finding has its kind, where a kind has several reasons."""

    VALUES = auto()
    SHAPE = auto()
    TYPE = auto()
    SIGNATURE = auto()
    """The number or the kind of the arguments or results."""
    SEQUENCE = auto()
    """A call or a print is missing, is extra, or is another."""
    ORDER = auto()
    """The same calls and prints come in another order."""
    POISON = auto()
    """An undefined element is used."""
    RACE = auto()
    """Two iterations of a parallel loop touch one element, and one changes it."""
    UNREADABLE = auto()
    """A compiler cannot read its own output."""
    DISPUTED = auto()
    """The programs differ only by one reading of what MLIR leaves open."""


class Misfit(NamedTuple):
    """A size or an index that is above its limit or, if it must be `exact`, differs from it."""

    found: int
    limit: int
    exact: bool = False


def unequal(found: Iterable[int | None], wanted: Iterable[int | None]) -> list[Misfit]:
    """The sizes that differ. None agrees with any."""
    return [Misfit(int(a), int(b), True) for a, b in zip(found, wanted) if a is not None and b is not None and a != b]


def outside(indices: Iterable[int], shape: Iterable[int]) -> list[Misfit]:
    """The indices that are out of bounds, each as the size that it needs or as how far it is below 0."""
    pairs = zip(map(int, indices), map(int, shape))
    return [
        Misfit(-index, 0) if index < 0 else Misfit(index + 1, size) for index, size in pairs if not 0 <= index < size
    ]


class Error(Exception):
    """A diagnostic. `verdict` is what it means when it concerns the program under test, not a compiler's output."""

    verdict = "usage"
    misfits: tuple[Misfit, ...] = ()
    """The numbers that did not fit, by which generated inputs are repaired."""

    def __init__(
        self,
        message: str,
        location: Location | None = None,
        op: str | None = None,
        *,
        waivable: bool = False,
        cause: Cause | None = None,
        origin: Operation | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.location = location
        self.op = op
        self.cause = cause
        self.origin = origin
        """The operation that made the poison, if that is the cause."""
        self.waivable = waivable
        """Whether `--allow-unpredictable` goes on past this error."""

    @property
    def excerpt(self) -> str:
        return self.location.excerpt() if self.location else ""

    def at(self, op: Operation) -> Error:
        """Attribute this error to `op`, unless it has a place already."""
        if self.location is None and self.op is None:
            self.location, self.op = op.location, op.spelled
        return self

    def about(self, misfits: Iterable[Misfit]) -> Self:
        self.misfits = tuple(misfits)
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """Findings hold errors and may be copied, but a subclass's constructor need not take just a message."""
        return Exception.__new__, (type(self), self.message), vars(self)

    def __str__(self) -> str:
        head = ": ".join(str(part) for part in (self.location, self.op, self.message) if part)
        return f"{head}\n{self.location.excerpt()}" if self.location else head


class UsageError(Error):
    """A bad argument, file or input."""


class ParseError(UsageError):
    """Text that is not MLIR."""


class LimitError(UsageError):
    """A stated limit would be passed."""


class ToolError(UsageError):
    """An outside tool cannot start, or refuses its command line. Another build of it may not."""


class IllegalError(Error):
    """The IR breaks a rule of its dialect, or one of TOSA's `ERROR_IF` rules."""

    verdict = "source-error"


class UnpredictableError(Error):
    """These values fail one of TOSA's `REQUIRE` rules, or give lowered IR undefined behaviour."""

    verdict = "source-unpredictable"


class UnsupportedError(Error):
    """The IR may well be right, but it uses something that tosaref lacks."""

    verdict = "unsupported"


class InconclusiveError(Error):
    """tosaref could not finish, or cannot tell."""

    verdict = "inconclusive"
